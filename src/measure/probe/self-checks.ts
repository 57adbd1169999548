// Checks that a measurement means what the report will say. The checks of each single execution are in pass.ts.
import { count, formatInteger, SelfCheckError } from '../../core/index.js';
import { readPlacement, type Probe, type Workload } from '../../corpus/index.js';
import {
  bindParameters,
  checkSettings,
  countRows,
  rethrowAtSource,
  setupSql,
  type Session,
  type SettingOverrides,
} from '../../postgres/index.js';
import { errorAt, literal } from '../../sql/index.js';
import { explain, planActuals, STATEMENT_HELP, type QueryPlan } from './explain.js';
import type { Pass } from './pass.js';
import type { Subject } from './subject.js';

/** ANALYZE estimates the row count of a large table from a sample, so it may be off by this share. */
const ESTIMATE_TOLERANCE = 0.1;

/** Checks that the table still holds the rows that the true answers were computed for, and that it has been analyzed. */
export async function checkTable(
  database: Session,
  { query, rows, placement }: Pick<Workload, 'query' | 'rows' | 'placement'>,
  file: string,
): Promise<void> {
  const { sqlName, name, schema } = query.table;
  const found = await countRows(database, sqlName);
  if (found !== rows) {
    const cause = `${name} holds ${count(found, 'row')}, but the correct results were computed for ${formatInteger(rows)}`;
    const help = 'a candidate may change how rows are stored, but not which rows there are';
    throw new SelfCheckError('row-count', cause, help, file);
  }
  if (placement !== (await readPlacement(database, query))) {
    const cause = `the rows of ${name} have moved, and it has no key by which to identify them`;
    throw new SelfCheckError('row-count', cause, 'give the table a primary key', file);
  }

  const [statistics] = await database.query<{ estimate: number; described: boolean }>(
    `SELECT reltuples::float8 AS estimate,
       EXISTS (SELECT FROM pg_stats WHERE schemaname = $2 AND tablename = relname) AS described
     FROM pg_class WHERE oid = $1::regclass`,
    [sqlName, schema],
  );
  if (statistics?.described && Math.abs(statistics.estimate - rows) <= ESTIMATE_TOLERANCE * rows) return;
  const cause = statistics?.described
    ? `the planner takes ${name} to hold ${count(statistics.estimate, 'row')}, and it holds ${formatInteger(rows)}`
    : `ANALYZE left no statistics for ${name}`;
  const help = 'advisor must own the table, and its statistics targets must not be 0';
  throw new SelfCheckError('statistics', cause, help, file);
}

/** Runs the statement once without measuring it, and checks that it has changed none of the settings that were made for it. */
export async function checkSettingsHold(subject: Subject, probe: Probe): Promise<void> {
  const { database, query, setup } = subject;
  const { source } = subject.statement;
  const values = await checkSettings(database, setup.settings, probe.scope);
  const expected = [...values].filter(([name]) => setup.settings.some((each) => each.name === name));
  const text = `SELECT ${expected.map(([name]) => `current_setting(${literal(name)})`).join(', ')}`;
  const { rows } = await database.inRolledBackTransaction(
    async () => {
      await database
        .queryText({ text: source.text, ...bindParameters(query, probe) })
        .catch(rethrowAtSource(source, STATEMENT_HELP));
      await database.query('SET LOCAL ROLE NONE');
      return database.queryText({ text });
    },
    setupSql(setup, probe.scope),
  );
  for (const [index, [name, value]] of expected.entries()) {
    const found = rows[0]?.[index];
    if (found === value) continue;
    const cause = `${name} was set to ${value}, and reads back as ${found ?? 'NULL'} after the statement`;
    const help = 'move the change from the statement to its settings';
    throw new SelfCheckError('settings', cause, help, source.file);
  }
}

/** Repeats a pass under EXPLAIN ANALYZE, checks that it returns as many rows as before, and returns what was counted. */
export async function explainPass(subject: Subject, probe: Probe, overrides: SettingOverrides, pass: Pass) {
  const actuals = planActuals(await explain(subject, probe, overrides, { analyze: true }));
  if (actuals.rows === pass.returnedRows) return actuals;
  const cause = `the statement returned ${count(pass.returnedRows, 'row')}, and ${formatInteger(actuals.rows)} under EXPLAIN ANALYZE`;
  const help = 'take out whatever makes it differ between runs, such as random()';
  throw new SelfCheckError('plan-rows', cause, help, subject.statement.source.file);
}

/** Checks that the plan shows the search. An index inside a function that was not inlined could be neither seen nor forced. */
export function checkSearchIsVisible({ statement }: Subject, { readsTable, shape }: QueryPlan): void {
  if (readsTable || !/Function Scan|ProjectSet/.test(shape)) return;
  const cause = 'the search inside this function cannot be seen';
  throw errorAt(statement.source, 0, cause, 'write the search in the statement itself');
}
