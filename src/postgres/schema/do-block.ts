// Confines the statements inside the user's DO blocks and procedures, and writes the DO blocks that replace a
// statement. A replacement is a DO block because that can stand wherever the user's statement did.
import type { CreateFunctionStmt, DoStmt, Node } from 'libpg-query';
import { at, unlessRefused } from '../../core/index.js';
import {
  applyEdits,
  findNodes,
  literal,
  parseScript,
  spanOf,
  syntheticSource,
  textOf,
  tokenize,
  type Source,
  type Token,
} from '../../sql/index.js';

/** Returns the SQL to run in place of one statement. */
type ConfineStatement = (source: Source, node: Node) => string;

const BEFORE_A_STATEMENT = /^(;|BEGIN|THEN|ELSE|LOOP)$/i;
const FIRST_WORD = /^(CREATE|ALTER|DROP|GRANT|REVOKE|REASSIGN|COMMENT|DO|EXECUTE|COMMIT)$/i;
const CREATES_ROLE = /\bCREATE\s+(ROLE|GROUP|USER(?!\s+MAPPING))\b/i;

/** This replaces a statement that is skipped. */
export const EMPTY_BLOCK = plpgsqlBlock('');

/** The help for a statement that is refused on a shared server. */
export const USE_A_PRIVATE_SERVER =
  'leave out --server, or use --pg-bin: both give advisor a server of its own, on which it may change any role';

export function plpgsqlBlock(body: string): string {
  return `DO ${literal(`BEGIN ${body} END`)}`;
}

/** Writes a refusal for Postgres to raise, so that it has no effect in a branch that does not run. */
export function raiseException(message: string, help: string): string {
  return `RAISE EXCEPTION USING MESSAGE = ${literal(message)}, HINT = ${literal(help)};`;
}

/** Lets statements succeed when an earlier or concurrent run has already created the same object. */
export function ignoreDuplicates(statements: string): string {
  return `BEGIN ${statements} EXCEPTION WHEN duplicate_object OR unique_violation THEN NULL; END;`;
}

/** Confines each statement that is written out in a DO block. On a shared server, it removes each COMMIT. */
export function confineBlock(
  source: Source,
  { args }: DoStmt,
  confine: ConfineStatement,
  isShared: boolean,
): string {
  const body = findPlpgsqlBody(args, 'plpgsql');
  if (body === undefined) return source.text;

  // An error about a statement inside the block is reported at the start of the block.
  const inBlock = (text: string) => syntheticSource(source, 0, text);
  const edits = findInnerStatements(inBlock(body)).map((tokens) => {
    const span = spanOf(tokens);
    const statement = inBlock(textOf({ text: body }, span));
    const isExecute = at(tokens, 0).keyword === 'EXECUTE';
    return {
      ...span,
      text: isExecute ? confineExecute(statement, confine) : confineText(statement, confine),
    };
  });
  const edited = applyEdits(body, edits);
  const confined = isShared ? withoutCommits(inBlock(edited)) : edited;
  return confined === body ? source.text : `DO ${literal(confined)}`;
}

/** Removes each COMMIT from the body in a CREATE PROCEDURE, which a shared server requires. */
export function confineProcedure(source: Source, { options }: CreateFunctionStmt): string {
  const body = findPlpgsqlBody(options, 'sql');
  const confined = body && withoutCommits({ ...source, text: body });
  if (!confined || confined === body) return source.text;
  const { tokens } = tokenize(source);
  const edits = tokens
    .filter((_, index) => tokens[index - 1]?.keyword === 'AS')
    .map((token) => ({ ...token, text: literal(confined) }));
  return applyEdits(source.text, edits);
}

/** Confines each statement of some SQL. Text that does not parse is left for Postgres to report. */
export function confineText(source: Source, confine: ConfineStatement): string {
  const { statements = [] } = unlessRefused(() => parseScript(source)) ?? {};
  const edits = statements.map((statement) => ({
    ...statement,
    text: confine({ ...source, text: textOf(source, statement) }, statement.node),
  }));
  return applyEdits(source.text, edits);
}

/**
 * Confines the SQL in an EXECUTE of a constant string. Of SQL that is built at run time, only CREATE ROLE is
 * handled.
 */
function confineExecute(source: Source, confine: ConfineStatement): string {
  const [, argument, ...rest] = tokenize(source).tokens;
  if (argument && rest.length === 0) {
    const parsed = unlessRefused(() => parseScript({ ...source, text: `SELECT ${argument.text}` }));
    const sql = findNodes(parsed?.statements, 'A_Const')[0]?.sval?.sval;
    if (sql !== undefined) {
      const confined = confineText({ ...source, text: sql }, confine);
      return confined === sql ? source.text : `EXECUTE ${literal(confined)}`;
    }
  }
  // The role may exist already, from an earlier schema or another run. The statement may use the block's
  // variables, so it gets a nested BEGIN and not a DO block of its own.
  return CREATES_ROLE.test(source.text) ? ignoreDuplicates(`${source.text};`).slice(0, -1) : source.text;
}

/** The guard cannot check a commit inside a statement, so a batched backfill runs as one transaction. */
function withoutCommits(body: Source): string {
  const edits = findInnerStatements(body)
    .filter((tokens) => at(tokens, 0).keyword === 'COMMIT')
    .map((tokens) => ({ ...spanOf(tokens), text: 'NULL' }));
  return applyEdits(body.text, edits);
}

/** Returns the code of a DO block or a procedure, if its language is PL/pgSQL. */
function findPlpgsqlBody(options: readonly Node[] | undefined, defaultLanguage: string): string | undefined {
  const readOption = (name: string) => {
    const option = findNodes(options, 'DefElem').find(({ defname }) => defname === name);
    return findNodes(option, 'String')[0]?.sval;
  };
  return (readOption('language') ?? defaultLanguage) === 'plpgsql' ? readOption('as') : undefined;
}

/**
 * Finds the statements in a PL/pgSQL body that may need confining, by their first word. libpg-query's
 * PL/pgSQL parser is not used, because a block that it rejects would go unconfined, and it rejects some that
 * Postgres runs. One is a block with invalid SQL in an untaken branch, under the
 * `check_function_bodies = off` that every dump sets.
 */
function findInnerStatements(body: Source): Token[][] {
  const { tokens = [] } = unlessRefused(() => tokenize(body)) ?? {};
  const statements: Token[][] = [];
  let current: Token[] | undefined;
  for (const [index, token] of tokens.entries()) {
    if (token.text === ';') current = undefined;
    else if (current) current.push(token);
    else if (FIRST_WORD.test(token.text) && BEFORE_A_STATEMENT.test(tokens[index - 1]?.text ?? '')) {
      current = [token];
      statements.push(current);
    }
  }
  return statements;
}
