import { count, formatInteger, SelfCheckError } from '../core/index.js';
import { readPlacement, type Workload } from '../corpus/index.js';
import { countRows, type Session, type TextRow } from '../postgres/index.js';
import { isVectorIndex } from '../sql/index.js';
import { watchedIndexes, type StatCounters } from './counters.js';
import type { QueryPlan } from './plan.js';
import type { Subject } from './subject.js';

/** ANALYZE estimates the row count of a large table from a sample. */
const ESTIMATE_TOLERANCE = 0.1;

/** The table is still the corpus, and the planner knows it. */
export async function checkTable(
  database: Session,
  { query, rows, placement }: Pick<Workload, 'query' | 'rows' | 'placement'>,
  file: string,
): Promise<void> {
  const { sqlName, name } = query.table;
  const found = await countRows(database, sqlName);
  if (found !== rows) {
    const cause = `${name} holds ${count(found, 'row')}, and the truth was worked out for ${formatInteger(rows)}`;
    throw new SelfCheckError(
      'row-count',
      cause,
      'a candidate may change how rows are stored, but not which rows there are',
      file,
    );
  }

  if (placement !== (await readPlacement(database, query))) {
    throw new SelfCheckError(
      'row-count',
      `the rows of ${name} have moved, and it has no key to know them by`,
      'give the table a primary key',
      file,
    );
  }

  const [statistics] = await database.query<{ estimate: number; described: boolean }>(
    `SELECT reltuples::float8 AS estimate,
       EXISTS (SELECT FROM pg_stats WHERE schemaname = $2 AND tablename = relname) AS described
     FROM pg_class WHERE oid = $1::regclass`,
    [sqlName, query.table.schema],
  );
  if (statistics?.described && Math.abs(statistics.estimate - rows) <= ESTIMATE_TOLERANCE * rows) return;
  const cause = statistics?.described
    ? `the planner takes ${name} to hold ${count(statistics.estimate, 'row')}, and it holds ${formatInteger(rows)}`
    : `ANALYZE left no statistics for ${name}`;
  throw new SelfCheckError(
    'statistics',
    cause,
    'advisor must own the table, and its statistics targets must not be 0',
    file,
  );
}

export function checkReadBack(
  { statement }: Subject,
  expected: ReadonlyMap<string, string>,
  found: Readonly<TextRow>,
): void {
  for (const [index, [name, value]] of [...expected].entries()) {
    if (found[index] === value) continue;
    const cause = `${name} was set to ${value}, and reads back as ${found[index] ?? 'NULL'} after the statement`;
    throw new SelfCheckError(
      'settings',
      cause,
      'move the change from the statement to its settings',
      statement.source.file,
    );
  }
}

/** The plan that is reported is the plan that ran. */
export function checkScans(
  subject: Subject,
  plan: QueryPlan,
  counters: StatCounters,
  returnedRows: number,
): void {
  const moved = watchedIndexes(subject, plan).filter(({ oid }) => (counters.get(oid)?.scans ?? 0) > 0);
  const stranger = moved.find((index) => isVectorIndex(index) && !plan.indexes.includes(index));
  // An empty result needs the check most, but a btree on the inner side of a join may then never be read.
  const owed = plan.vectorIndexes.length > 0 || returnedRows === 0 ? plan.vectorIndexes : plan.indexes;
  const idle = owed.some((index) => moved.includes(index)) ? undefined : owed[0];
  const blind = returnedRows > 0 && [...counters.values()].every(({ buffers }) => buffers === 0);

  const fail = (cause: string, help = 'check that track_counts is on') =>
    new SelfCheckError('scan-counter', cause, help, subject.statement.source.file);
  if (stranger) {
    throw fail(
      `${stranger.name} was scanned, and the plan does not name it`,
      'take the search out of the function that hides it',
    );
  }
  if (idle) {
    const help =
      subject.query.channel &&
      'fill the other tables of the statement with an sql corpus, so that it runs this channel';
    throw fail(`the plan names ${idle.name}, and its scan counter did not move`, help);
  }
  if (blind) throw fail(`rows came back, and no counter of ${subject.table.name} moved`);
}

export function checkPlanRows({ statement }: Subject, planRows: number, returnedRows: number): void {
  if (planRows === returnedRows) return;
  const cause = `the statement returned ${count(returnedRows, 'row')}, and ${formatInteger(planRows)} under EXPLAIN ANALYZE`;
  throw new SelfCheckError(
    'plan-rows',
    cause,
    'take out whatever makes it differ between runs, such as random()',
    statement.source.file,
  );
}
