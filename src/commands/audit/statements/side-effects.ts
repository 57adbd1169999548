// A read-only transaction stops every write to the database. This file refuses what it would not stop, before a
// statement is ever run: a function that takes a lock, signals a server process, or calls another system.
import { AdvisorError } from '../../../core/index.js';
import { findStatementDependencies, mentionsName, type BoundQuery } from '../../../postgres/index.js';
import { findNodes, parseScript, withoutComments, type Catalog, type Source } from '../../../sql/index.js';

/** These volatile functions change nothing that outlasts a rollback, or fail in a read-only transaction. */
const HARMLESS =
  /^(?:random\w*|gen_random_\w+|uuid\w+|clock_timestamp|timeofday|set_config|pg_sleep|nextval|system|bernoulli)$/;
/** These are not marked volatile, but each call uses up a transaction ID, even in a read-only transaction. */
const TAKE_TRANSACTION_ID = ['txid_current', 'pg_current_xact_id'];
/** A read-only transaction allows these in a function, though one blocks other sessions and one can write a file. */
const UNSAFE_COMMAND = /(?:^|[;']|\b(?:begin|then|else|loop)\s)\s*(lock|copy)\s+(?!:?=)[\w"(%]/i;
const CALL = /([\p{L}\w$]+)"?\s*\(/gu;
const HELP = 'put only the SELECT that searches in a file, and add that under queries in advisor.yaml';

/** @throws AdvisorError if the statement writes or locks rows. Such a one is not even prepared. */
export function checkIsPlainSelect(source: Source): void {
  const { statements } = parseScript(source);
  const writes = (['InsertStmt', 'UpdateStmt', 'DeleteStmt', 'MergeStmt', 'LockingClause'] as const).some(
    (kind) => findNodes(statements, kind).length > 0,
  );
  if (writes) throw new AdvisorError('it writes or locks rows, so it is never run', { help: HELP });
}

/** @throws AdvisorError if running the statement could do anything but read. */
export function checkOnlyReads({
  source,
  whole,
  unfollowed,
  keepsColumns,
  catalog,
  access,
  innerPath,
  setup,
}: BoundQuery): void {
  // A function is still called if writing it out would change the statement's columns, as in `SELECT search($1)`.
  const run = whole && !unfollowed && keepsColumns ? whole.script.source : source;
  const context = { catalog, access, searchPath: innerPath, role: setup.role };
  const bodies = findStatementDependencies(run, context).dependencies.map(({ text }) => text);
  const texts = [run.text, ...bodies].map((text) => withoutComments(text));
  const unsafe = findUnsafeCall(texts, catalog);
  if (unsafe) {
    throw new AdvisorError(`it calls ${unsafe}, whose effects a rollback may not undo, so it is never run`, {
      help: HELP,
    });
  }
  const command = texts.slice(1).flatMap((text) => UNSAFE_COMMAND.exec(text)?.[1] ?? [])[0];
  if (command) {
    throw new AdvisorError(`a function that it calls runs ${command.toUpperCase()}, so it is never run`, {
      help: HELP,
    });
  }
  const skipped = access.skippedNames?.find((name) =>
    [source.text, ...texts].some((text) => mentionsName(text, name)),
  );
  if (skipped !== undefined) {
    throw new AdvisorError(`another session held a lock on ${skipped}, so its definition could not be read`, {
      help: 'try again once that migration has finished',
    });
  }
}

/** A volatile function is safe if it is known to be, or if its body can be read, since that is among `texts`. */
function findUnsafeCall(texts: readonly string[], { volatile, helpers }: Catalog): string | undefined {
  const readable = new Set(helpers.map(({ name }) => name));
  const opaque = volatile.filter((name) => !readable.has(name) && !HARMLESS.test(name));
  const unsafe = new Set([...opaque.map((name) => name.toLowerCase()), ...TAKE_TRANSACTION_ID]);
  return texts
    .flatMap((text) => [...text.matchAll(CALL)].map(([, name = '']) => name.toLowerCase()))
    .find((name) => unsafe.has(name));
}
