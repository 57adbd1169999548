import type { Probe } from '../corpus/slices.js';
import { keyOf } from '../corpus/stored-rows.js';
import { bind, enter, type Overrides } from '../query/session.js';
import { checkSettings } from '../query/settings.js';
import { blame } from '../sandbox/blame.js';
import type { Index } from '../sandbox/catalog.js';
import { literal } from '../sql/quote.js';
import { errorAt, type Source } from '../sql/source.js';
import { sum } from '../statistics.js';
import { countersSql, difference, watchedIndexes, type Counters } from './counters.js';
import { STATEMENT_HELP, type Plan } from './plan.js';
import { checkReadBack, checkScans } from './self-checks.js';
import type { Subject } from './subject.js';
import type { Effort } from './work.js';

/** One execution of one statement. */
export interface Pass extends Effort {
  readonly keys: readonly string[];
  readonly elapsedMs: number;
  /** Rows that a vector index handed over. */
  readonly scannedRows: number;
}

const PAGE_BYTES = 8192;

/** Runs a statement for one probe, in a transaction of its own, as the application would. */
export async function runPass(
  subject: Subject,
  source: Source,
  probe: Probe,
  plan: Plan,
  overrides: Overrides,
): Promise<Pass> {
  const { database, query, session } = subject;
  const counting = countersSql(subject, plan);
  // Each step shares a round trip with another, since this runs thousands of times.
  const before = await database.queryText({
    text: `BEGIN; ${enter(session, probe.scope, overrides)} ${counting}`,
  });
  const { rows, columns, elapsedMs } = await database
    .queryText({ text: source.text, ...bind(query, probe) })
    .catch(async (error: unknown) => {
      if (database.isOpen) await database.query('ROLLBACK');
      return blame(source, STATEMENT_HELP)(error);
    });
  const after = await database.queryText({ text: `${counting}; ROLLBACK` });
  const counters = difference(before.rows, after.rows);
  checkScans(subject, plan, counters, rows.length);

  const positions = query.key.map(({ output }) => {
    if (columns.includes(output)) return columns.indexOf(output);
    throw errorAt(
      source,
      0,
      `this statement does not return ${output}, as ${query.name} does`,
      'keep the same select list',
    );
  });
  const all = [...counters.values()];
  const ofPlan = (count: (index: Index) => number) => sum(plan.vectorIndexes.map(count));
  const visible = [
    ...subject.tables.map(({ oid }) => oid),
    ...watchedIndexes(subject, plan).map(({ oid }) => oid),
  ];
  return {
    keys: rows.map((row) => keyOf(positions.map((position) => row[position] ?? null))),
    elapsedMs,
    scannedRows: ofPlan(({ oid }) => counters.get(oid)?.rows ?? 0),
    buffers: sum(all.map(({ buffers }) => buffers)),
    rowsRead: sum(visible.map((oid) => counters.get(oid)?.rows ?? 0)),
    distances:
      plan.vectorIndexes.length > 0
        ? ofPlan((index) => distancesIn(index, counters, subject))
        : probe.truth.eligible.size,
  };
}

/** Runs the statement once unmeasured, and checks that each setting is still as it was set. */
export async function rehearse(subject: Subject, probe: Probe): Promise<void> {
  const { database, query, session, statement } = subject;
  const expected = await checkSettings(database, session.settings, probe.scope);
  const text = `SELECT ${[...expected.keys()].map((name) => `current_setting(${literal(name)})`).join(', ')}`;
  const { rows } = await database.tentatively(
    async () => {
      await database
        .queryText({ text: statement.text, ...bind(query, probe) })
        .catch(blame(statement, STATEMENT_HELP));
      await database.query('SET LOCAL ROLE NONE');
      return database.queryText({ text });
    },
    enter(session, probe.scope),
  );
  checkReadBack(subject, expected, rows[0] ?? []);
}

/** HNSW reads about one buffer for each vector that it compares. IVFFlat compares all on a page. */
function distancesIn({ oid, method }: Index, counters: Counters, { query }: Subject): number {
  const perPage =
    method === 'ivfflat' ? Math.max(1, Math.floor(PAGE_BYTES / (4 * (query.column.width ?? 0) + 24))) : 1;
  return (counters.get(oid)?.buffers ?? 0) * perPage;
}
