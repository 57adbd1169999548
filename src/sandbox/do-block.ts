import type { DoStmt, Node } from 'libpg-query';
import { at } from '../collections.js';
import { AdvisorError } from '../errors.js';
import { findNodes, parseScript, spanOf, tokenize, type Token } from '../sql/parse.js';
import { literal } from '../sql/quote.js';
import { applyEdits, textOf, type Edit, type Source } from '../sql/source.js';
import { block, raise, unlessDone, USE_A_PRIVATE_SERVER } from './plpgsql.js';

type Confine = (source: Source, node: Node) => string;

const BEFORE_A_STATEMENT = /^(;|BEGIN|THEN|ELSE|LOOP)$/i;
const FIRST_WORD = /^(CREATE|ALTER|DROP|GRANT|REVOKE|REASSIGN|COMMENT|DO|EXECUTE)$/i;
const CREATES_ROLE = /\bCREATE\s+(ROLE|GROUP|USER(?!\s+MAPPING))\b/i;
const CHANGES_ROLE = /\b(ALTER|DROP)\s+(ROLE|GROUP|USER(?!\s+MAPPING))\b(?![^;]*\bIN\s+DATABASE\b)/i;

/** Confines each statement that is written out in a DO block. */
export function confineBlock(source: Source, { args }: DoStmt, confine: Confine, isShared: boolean): string {
  const option = (name: string) =>
    findNodes(
      findNodes(args, 'DefElem').find(({ defname }) => defname === name),
      'String',
    )[0]?.sval;
  if ((option('language') ?? 'plpgsql') !== 'plpgsql') return source.text;

  const body = option('as') ?? '';
  // Whatever is said of a statement in the block points at the block.
  const inner = (text: string): Source => ({ file: source.file, text, trace: () => ({ source, offset: 0 }) });
  const edits = statementsIn(inner(body)).flatMap((tokens): Edit[] => {
    const span = spanOf(tokens);
    const written = textOf({ text: body }, span);
    const text =
      at(tokens, 0).keyword === 'EXECUTE'
        ? confineExecute(inner(written), confine, isShared)
        : confineText(inner(written), confine);
    return text === written ? [] : [{ ...span, text }];
  });
  return edits.length === 0 ? source.text : `DO ${literal(applyEdits(body, edits))}`;
}

/** Confines each statement of some SQL. What does not parse is left for Postgres to report. */
export function confineText(source: Source, confine: Confine): string {
  const { statements = [] } = unlessMalformed(() => parseScript(source)) ?? {};
  const edits = statements.map((statement) => ({
    ...statement,
    text: confine({ ...source, text: textOf(source, statement) }, statement.node),
  }));
  return applyEdits(source.text, edits);
}

function statementsIn(body: Source): Token[][] {
  const { tokens = [] } = unlessMalformed(() => tokenize(body)) ?? {};
  const statements: Token[][] = [];
  let open: Token[] | undefined;
  for (const [index, token] of tokens.entries()) {
    if (token.text === ';') open = undefined;
    else if (open) open.push(token);
    else if (FIRST_WORD.test(token.text) && BEFORE_A_STATEMENT.test(tokens[index - 1]?.text ?? '')) {
      statements.push((open = [token]));
    }
  }
  return statements;
}

/** A statement that is put together at run time can be judged only by its words. */
function confineExecute(source: Source, confine: Confine, isShared: boolean): string {
  const [, constant, ...rest] = tokenize(source).tokens;
  if (constant && rest.length === 0) {
    const parsed = unlessMalformed(() => parseScript({ ...source, text: `SELECT ${constant.text}` }));
    const sql = findNodes(parsed?.statements, 'A_Const')[0]?.sval?.sval;
    if (sql !== undefined) {
      const confined = confineText({ ...source, text: sql }, confine);
      return confined === sql ? source.text : `EXECUTE ${literal(confined)}`;
    }
  }
  if (isShared && CHANGES_ROLE.test(source.text)) {
    return block(
      raise('this changes a role that is named only at run time, on a shared server', USE_A_PRIVATE_SERVER),
    );
  }
  // It may use the block's variables, so it cannot move into a block of its own.
  return CREATES_ROLE.test(source.text) ? unlessDone(`${source.text};`).slice(0, -1) : source.text;
}

function unlessMalformed<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof AdvisorError) return undefined;
    throw error;
  }
}
