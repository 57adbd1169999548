// Where the rows that a starved probe was owed lie among all that its scan could have found.
import { meetsBar, minBy, type Starvation } from '../core/index.js';
import { rowKey, type Probe, type Workload } from '../corpus/index.js';
import { bindParameters, describeScope, PostgresError, setupSql } from '../postgres/index.js';
import type { Bars } from '../project/index.js';
import { identifier, literal, type Index } from '../sql/index.js';
import { diagnoseShortfall } from './diagnose.js';
import { createObserver, ifFlipped } from './observe.js';
import { describeShortfall } from './rules/shortfall.js';
import type { SliceResult } from './slice.js';
import type { Subject } from './subject.js';

export interface MeasuredSlice {
  readonly subject: Subject;
  readonly result: SliceResult;
}

export type StarvationTrace = Omit<Starvation, 'query' | 'corpus'>;

const FETCH_ROWS = 5000;

/** Follows the emptiest probe of the slices that starve. One that starves today goes before one that will. */
export async function traceStarvation(
  slices: readonly MeasuredSlice[],
  workload: Workload,
  bars: Bars,
): Promise<StarvationTrace | undefined> {
  const starved = slices.flatMap(({ subject, result }) => {
    const isLatent = meetsBar(result.chosen.fill, bars.fill);
    if (isLatent && meetsBar(result.ifFlipped.fill, bars.fill)) return [];
    return result.readings.map(({ probe, chosen, forced }) => {
      const { fill } = isLatent && forced?.near ? forced.grade : chosen;
      return { subject, slice: result.name, probe, isLatent, fill };
    });
  });
  if (starved.length === 0) return undefined;
  const { subject, slice, probe, isLatent } = minBy(starved, (each) => 2 * Number(each.isLatent) + each.fill);

  const observation = await createObserver(subject, workload, bars)(probe);
  const outcome = isLatent ? ifFlipped(observation) : observation.chosen;
  const shortfall = await diagnoseShortfall(subject, outcome);
  if (shortfall.kind === 'statement') return undefined;

  const { plan, keys, scannedRows } = outcome.second ?? outcome.first;
  const places = await placesInScope(subject, probe, plan.vectorIndexes, scannedRows);
  if (!places) return undefined;
  return {
    slice,
    scope: describeScope(subject.query, probe.scope),
    indexes: plan.vectorIndexes.map(({ name }) => name),
    forced: isLatent,
    kind: shortfall.kind,
    cause: describeShortfall(shortfall).cause,
    scannedRows,
    rows: keys.filter((key) => probe.truth.eligible.has(key)).length,
    trueRows: probe.truth.rows,
    offset: subject.query.offset,
    places,
  };
}

/** Sorts the rows that the indexes hold exactly, and counts along them to the end of the true answer and of the scan. */
async function placesInScope(
  { database, query }: Subject,
  probe: Probe,
  indexes: readonly Index[],
  scannedRows: number,
) {
  const { table, key, metric, innerSetup, offset } = query;
  const distance = `${metric.storedSql} ${metric.operatorSql} ${metric.querySql}`;
  const held = indexes.map(
    ({ predicate, partition }) =>
      `(${predicate ?? 'true'})${partition === null ? '' : ` AND tableoid = ${literal(partition)}::regclass`}`,
  );
  const text = `DECLARE nearest CURSOR FOR SELECT ${key.map(identifier).join(', ')} FROM ${table.sqlName}
    WHERE ${held.join(' OR ')} ORDER BY (${distance}) + 0`;
  const wanted = offset + probe.truth.rows;

  const walk = async () => {
    await database.queryText({ text, ...bindParameters(query, probe) });
    const places: number[] = [];
    for (let passed = 0; places.length < wanted || passed < scannedRows; passed += FETCH_ROWS) {
      const { rows } = await database.queryText({ text: `FETCH ${FETCH_ROWS} FROM nearest` });
      rows.forEach((row, index) => probe.truth.eligible.has(rowKey(row)) && places.push(passed + index + 1));
      if (rows.length < FETCH_ROWS) break;
    }
    return places.filter((place, index) => index < wanted || place <= scannedRows);
  };
  const setup = setupSql({ settings: innerSetup.settings }, probe.scope, { row_security: 'off' });
  // A predicate may not resolve on the application's search path. No figure rests on the picture, so it is then left out.
  return database.inRolledBackTransaction(walk, setup).catch((error: unknown) => {
    if (!(error instanceof PostgresError)) throw error;
    return undefined;
  });
}
