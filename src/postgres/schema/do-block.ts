import type { CreateFunctionStmt, DoStmt, Node } from 'libpg-query';
import { AdvisorError, at } from '../../core/index.js';
import {
  applyEdits,
  findNodes,
  literal,
  parseScript,
  spanOf,
  textOf,
  tokenize,
  type Edit,
  type Source,
  type Token,
} from '../../sql/index.js';
import { ignoreDuplicates } from './plpgsql.js';

type Confine = (source: Source, node: Node) => string;

const BEFORE_A_STATEMENT = /^(;|BEGIN|THEN|ELSE|LOOP)$/i;
const FIRST_WORD = /^(CREATE|ALTER|DROP|GRANT|REVOKE|REASSIGN|COMMENT|DO|EXECUTE|COMMIT)$/i;
const CREATES_ROLE = /\bCREATE\s+(ROLE|GROUP|USER(?!\s+MAPPING))\b/i;

/** Confines each statement that is written out in a DO block. */
export function confineBlock(source: Source, { args }: DoStmt, confine: Confine, isShared: boolean): string {
  const body = readBody(args, 'plpgsql');
  if (body === undefined) return source.text;

  // Whatever is said of a statement in the block points at the block.
  const inner = (text: string): Source => ({ file: source.file, text, trace: () => ({ source, offset: 0 }) });
  const edits = statementsIn(inner(body)).flatMap((tokens): Edit[] => {
    const span = spanOf(tokens);
    const written = textOf({ text: body }, span);
    const text =
      at(tokens, 0).keyword === 'EXECUTE'
        ? confineExecute(inner(written), confine)
        : confineText(inner(written), confine);
    return text === written ? [] : [{ ...span, text }];
  });
  const edited = applyEdits(body, edits);
  const confined = isShared ? withoutCommits(inner(edited)) : edited;
  return confined === body ? source.text : `DO ${literal(confined)}`;
}

/** The statement that creates a procedure, for a shared server. */
export function confineProcedure(source: Source, { options }: CreateFunctionStmt): string {
  const body = readBody(options, 'sql');
  const confined = body && withoutCommits({ ...source, text: body });
  if (!confined || confined === body) return source.text;
  const { tokens } = tokenize(source);
  const quoted = tokens.filter((_, index) => tokens[index - 1]?.keyword === 'AS');
  return applyEdits(
    source.text,
    quoted.map((token) => ({ ...token, text: literal(confined) })),
  );
}

/** The code of a block or a routine, if it is PL/pgSQL. */
function readBody(options: readonly Node[] | undefined, defaultLanguage: string): string | undefined {
  const option = (name: string) =>
    findNodes(
      findNodes(options, 'DefElem').find(({ defname }) => defname === name),
      'String',
    )[0]?.sval;
  return (option('language') ?? defaultLanguage) === 'plpgsql' ? option('as') : undefined;
}

/** The guard cannot check a commit inside a statement, so a batched backfill runs as one transaction. */
function withoutCommits(body: Source): string {
  const commits = statementsIn(body).filter((tokens) => at(tokens, 0).keyword === 'COMMIT');
  return applyEdits(
    body.text,
    commits.map((tokens) => ({ ...spanOf(tokens), text: 'NULL' })),
  );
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

/** A role that is named only at run time may be there already, from an earlier schema or another run. */
function confineExecute(source: Source, confine: Confine): string {
  const [, constant, ...rest] = tokenize(source).tokens;
  if (constant && rest.length === 0) {
    const parsed = unlessMalformed(() => parseScript({ ...source, text: `SELECT ${constant.text}` }));
    const sql = findNodes(parsed?.statements, 'A_Const')[0]?.sval?.sval;
    if (sql !== undefined) {
      const confined = confineText({ ...source, text: sql }, confine);
      return confined === sql ? source.text : `EXECUTE ${literal(confined)}`;
    }
  }
  // It may use the block's variables, so it cannot move into a block of its own.
  return CREATES_ROLE.test(source.text) ? ignoreDuplicates(`${source.text};`).slice(0, -1) : source.text;
}

function unlessMalformed<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof AdvisorError) return undefined;
    throw error;
  }
}
