// A read-only transaction stops every write to the database. This file refuses what it would not stop, before a
// statement is ever run: a function that takes a session's lock, signals a server process, or calls another system.
import { AdvisorError } from '../../../core/index.js';
import { findStatementDependencies, type BoundQuery } from '../../../postgres/index.js';
import { findNodes, parseScript, withoutComments } from '../../../sql/index.js';

/** These volatile functions change nothing that outlasts a rollback, or fail in a read-only transaction. */
const HARMLESS =
  /^(?:random\w*|gen_random_\w+|uuid\w+|clock_timestamp|timeofday|set_config|pg_sleep|nextval|system|bernoulli)$/;
const CALL = /([\p{L}\w$]+)"?\s*\(/gu;
const HELP = 'name the SELECT of its search alone in advisor.yaml';

/** @throws AdvisorError if running the statement could do anything but read. */
export function checkOnlyReads({
  source,
  whole,
  unfollowed,
  catalog,
  access,
  innerPath,
  setup,
}: BoundQuery): void {
  const { statements } = parseScript(source);
  const writes = (['InsertStmt', 'UpdateStmt', 'DeleteStmt', 'MergeStmt', 'LockingClause'] as const).some(
    (kind) => findNodes(statements, kind).length > 0,
  );
  if (writes) throw new AdvisorError('it writes or locks rows, so it is never run', { help: HELP });

  const run = whole && !unfollowed ? whole.script.source : source;
  const context = { catalog, access, searchPath: innerPath, role: setup.role };
  const bodies = findStatementDependencies(run, context).dependencies.map(({ text }) => text);
  const called = [run.text, ...bodies].flatMap((text) =>
    [...withoutComments(text).matchAll(CALL)].map(([, name = '']) => name.toLowerCase()),
  );
  const isReadable = (name: string) => catalog.helpers.some((helper) => helper.name === name);
  const unsafe = called.find(
    (name) => catalog.volatile.includes(name) && !isReadable(name) && !HARMLESS.test(name),
  );
  if (unsafe) {
    throw new AdvisorError(`it calls ${unsafe}, whose effects a rollback may not undo, so it is never run`, {
      help: HELP,
    });
  }
}
