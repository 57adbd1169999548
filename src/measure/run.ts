import { indexMethod, sum } from '../core/index.js';
import type { Probe } from '../corpus/index.js';
import {
  bindParameters,
  checkSettings,
  rethrowAtSource,
  setupSql,
  type InlinedStatement,
  type SettingOverrides,
} from '../postgres/index.js';
import { literal, type Index, type Table } from '../sql/index.js';
import { counterDeltas, countersSql, watchedIndexes, type StatCounters } from './counters.js';
import { STATEMENT_HELP } from './explain.js';
import type { QueryPlan } from './plan.js';
import { checkColumns, checkLength } from './rewritten.js';
import { checkReadBack, checkScans } from './self-checks.js';
import { subjectSetupSql, type Subject } from './subject.js';
import { keysOf } from './witness.js';
import type { WorkCounts } from './work.js';

/** One execution of one statement. */
export interface Pass extends WorkCounts {
  readonly plan: QueryPlan;
  /** Of the rows that are scored, which for a channel are not those of the result. */
  readonly keys: readonly string[];
  readonly returnedRows: number;
  readonly elapsedMs: number;
  /** Rows that a vector index handed over. */
  readonly scannedRows: number;
}

/** Runs a statement for one probe, in a transaction of its own, as the application would. */
export async function runPass(
  subject: Subject,
  statement: InlinedStatement,
  probe: Probe,
  plan: QueryPlan,
  overrides: SettingOverrides,
): Promise<Pass> {
  const { database, query } = subject;
  const { source } = statement;
  const watched = watchedIndexes(subject, plan);
  const counting = countersSql(subject, watched);
  // Each step shares a round trip with another, since this runs thousands of times.
  const before = await database.queryText({
    text: `${database.transaction.begin}; ${subjectSetupSql(subject, probe.scope, overrides)} ${counting}`,
  });
  const result = await database
    .queryText({ text: source.text, ...bindParameters(query, probe) })
    .catch(async (error: unknown) => {
      if (database.isOpen) await database.query(database.transaction.rollback);
      return rethrowAtSource(source, STATEMENT_HELP)(error);
    });
  const after = await database.queryText({ text: `${counting}; ${database.transaction.rollback}` });
  const counters = counterDeltas(before.rows, after.rows);
  checkScans(subject, plan, counters, result.rowCount);
  checkColumns(query, source, result.columns);
  const keys = await keysOf(subject, { statement, input: probe, overrides, plan, result, counters });
  checkLength(query, source, keys.length);

  const rowsOf = (oids: readonly number[]) => sum(oids.map((oid) => counters.get(oid)?.rows ?? 0));
  const rowsIn = (tables: readonly Table[]) => {
    const indexes = watched.filter((index) => tables.some(({ oid }) => oid === index.table));
    return rowsOf([...tables.flatMap(({ partitions }) => partitions), ...indexes.map(({ oid }) => oid)]);
  };
  const scannedRows = rowsOf(plan.vectorIndexes.map(({ oid }) => oid));
  // Rows that did not come from a vector index are sorted exactly, once the filter has thinned them.
  const sorted = Math.min(probe.truth.eligible.size, rowsIn([subject.table]) - scannedRows);
  return {
    plan,
    keys,
    returnedRows: result.rowCount,
    elapsedMs: result.elapsedMs,
    scannedRows,
    buffers: sum([...counters.values()].map(({ buffers }) => buffers)),
    rowsRead: rowsIn(subject.tables),
    distances: sorted + sum(plan.vectorIndexes.map((index) => distancesIn(index, counters, subject))),
  };
}

/** Runs the statement once unmeasured, and checks that each setting is still as it was set. */
export async function checkSettingsHold(subject: Subject, probe: Probe): Promise<void> {
  const { database, query, session } = subject;
  const { source } = subject.statement;
  const values = await checkSettings(database, session.settings, probe.scope);
  const expected = new Map(
    [...values].filter(([name]) => session.settings.some((each) => each.name === name)),
  );
  const text = `SELECT ${[...expected.keys()].map((name) => `current_setting(${literal(name)})`).join(', ')}`;
  const { rows } = await database.inRolledBackTransaction(
    async () => {
      await database
        .queryText({ text: source.text, ...bindParameters(query, probe) })
        .catch(rethrowAtSource(source, STATEMENT_HELP));
      await database.query('SET LOCAL ROLE NONE');
      return database.queryText({ text });
    },
    setupSql(session, probe.scope),
  );
  checkReadBack(subject, expected, rows[0] ?? []);
}

function distancesIn({ oid, method }: Index, counters: StatCounters, { query }: Subject): number {
  return (counters.get(oid)?.buffers ?? 0) * indexMethod(method).distancesPerBuffer(query.column.width ?? 0);
}
