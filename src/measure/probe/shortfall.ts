// Explains why a probe returned fewer rows than its true answer has.
import {
  canIterate,
  count,
  findIndexMethod,
  formatInteger,
  list,
  meetsBar,
  minBy,
  type Starvation,
} from '../../core/index.js';
import { rowKey, type Probe, type Workload } from '../../corpus/index.js';
import {
  bindParameters,
  describeScope,
  PostgresError,
  setupSql,
  type SettingOverrides,
} from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import { findDistanceBounds, identifier, literal, type Index } from '../../sql/index.js';
import { explain, planActuals } from './explain.js';
import { createObserver, gradePass, ifFlipped, type ProbeRun } from './observe.js';
import { runPass, type Pass } from './pass.js';
import type { SliceResult } from './slice.js';
import type { Subject } from './subject.js';

export type Shortfall =
  /** The statement returns too few rows even as an exact search, so no index is to blame. */
  | { readonly kind: 'statement' }
  /** The statement's shortlist has too few rows to fill the result once they are grouped. */
  | { readonly kind: 'shortlist'; readonly rows: number }
  | {
      readonly kind:
        | 'filter' // The scan ended, and the filter had discarded some of its rows.
        | 'dead-rows' // The scan ended, and some of its rows had been deleted.
        | 'scan-too-short' // The scan ended too soon, although all of its rows were kept.
        | 'budget' // An iterative scan stopped at its limit.
        | 'strict-order' // An iterative scan dropped rows that it found out of order.
        | 'unreachable'; // Even a scan with no limits does not find enough rows in this index.
      readonly index: string;
      readonly method: string;
      /** Whether iterative scans are available. They came with pgvector 0.8. */
      readonly canIterate: boolean;
      /** Whether the statement pages by distance, so that a scan in relaxed order would skip rows. */
      readonly hasCursor: boolean;
      readonly scannedRows: number;
      readonly keptRows: number;
    };

/** A slice's result, with the subject that it was measured on. */
export interface MeasuredSlice {
  readonly subject: Subject;
  readonly result: SliceResult;
}

/** Where a starved probe's rows lie among all indexed rows, in order of distance. The HTML report draws this. */
export type StarvationTrace = Omit<Starvation, 'query' | 'corpus'>;

const FETCH_ROWS = 5000;

/** Finds the cause by experiment: the probe is run again with one limit lifted at a time. */
export async function diagnoseShortfall(measured: Subject, run: ProbeRun): Promise<Shortfall> {
  const { probe } = run;
  // If the fallback ran, its result is the one that was short.
  const fallback = run.second && measured.fallback;
  const subject = fallback ? { ...measured, statement: fallback } : measured;
  const overrides = fallback ? {} : run.overrides;
  const pass = run.second ?? run.first;
  const { database, statement, query } = subject;
  const rerunWith = async (more: SettingOverrides) => {
    const changed = { ...overrides, ...more };
    return runPass(subject, statement, probe, await explain(subject, probe, changed), changed);
  };
  const isFull = (rerun: Pass) => gradePass(rerun, probe.truth, query).fill === 1;

  const [index] = pass.plan.vectorIndexes;
  const exact = index ? await rerunWith({ enable_indexscan: 'off', enable_sort: 'on' }) : pass;
  // A function may set its own way back to the index.
  if (!index || (!isFull(exact) && exact.scannedRows === 0)) {
    return probe.truth.exact?.outgrowsShortlist
      ? { kind: 'shortlist', rows: exact.resultKeys.length }
      : { kind: 'statement' };
  }

  const method = findIndexMethod(index.method);
  const countFilteredOut = async () =>
    planActuals(await explain(subject, probe, overrides, { analyze: true })).rowsRemovedByFilter;
  // Rows that an OFFSET skips or a later step merges did pass the filter, though they are not in the result.
  const removed = query.offset > 0 || !probe.truth.ranked ? await countFilteredOut() : 0;
  const keptRows =
    query.offset > 0 || removed > 0 ? Math.max(0, pass.scannedRows - removed) : pass.keys.length;
  const facts = {
    index: index.name,
    method: index.method,
    canIterate: method !== undefined && canIterate(method, subject.settings),
    hasCursor: findDistanceBounds(query.search).cursors.length > 0,
    scannedRows: pass.scannedRows,
    keptRows,
  };
  if (!method) return { kind: pass.scannedRows <= keptRows ? 'scan-too-short' : 'filter', ...facts };
  const { setting, limits } = method.iteration;
  const [current] = await database.inRolledBackTransaction(
    () => database.query<{ mode: string | null }>('SELECT current_setting($1, true) AS mode', [setting]),
    setupSql(statement.innerSetup, probe.scope),
  );
  if (!facts.canIterate || current?.mode === 'off') {
    if (pass.scannedRows <= keptRows) return { kind: 'scan-too-short', ...facts };
    // A join can discard rows without the plan counting them, so a plan with a join is taken to filter.
    const isUnfiltered =
      probe.truth.ranked && !/Join|Nested Loop/.test(pass.plan.shape) && (await countFilteredOut()) === 0;
    return { kind: isUnfiltered ? 'dead-rows' : 'filter', ...facts };
  }
  if (isFull(await rerunWith(limits))) return { kind: 'budget', ...facts };
  const relaxed = await rerunWith({ ...limits, [setting]: 'relaxed_order' });
  if (isFull(relaxed)) return { kind: 'strict-order', ...facts };
  return { kind: 'unreachable', ...facts, scannedRows: relaxed.scannedRows, keptRows: relaxed.keys.length };
}

const EXACT_FALLBACK = 'run an exact search whenever too few rows come back';

/** Says in words why a probe came back short, and what to try. */
export function describeShortfall(shortfall: Shortfall): { cause: string; help: string } {
  if (shortfall.kind === 'statement') {
    return {
      cause: 'the statement returns too few rows even without the vector index',
      help: 'keep the original LIMIT and filters, and apply the filters before the LIMIT that chooses the nearest rows',
    };
  }
  if (shortfall.kind === 'shortlist') {
    return {
      cause: `the inner LIMIT leaves only ${count(shortfall.rows, 'row')} for the result, even without the vector index`,
      help: 'raise the inner LIMIT, and let the index scan return at least as many rows; advisor suggest finds values that work',
    };
  }
  const { kind, method, scannedRows, keptRows } = shortfall;
  const scanned = count(scannedRows, 'row');
  const known = findIndexMethod(method);
  if (!known) {
    return {
      cause: `the index scan ended after ${scanned}, of which ${formatInteger(keptRows)} passed the filter`,
      help: `use the settings of ${method} to scan more rows, give each tenant a partial index, or ${EXACT_FALLBACK}`,
    };
  }
  const { width, iteration } = known;
  const order = shortfall.hasCursor ? iteration.hasStrictOrder && 'strict_order' : 'relaxed_order';
  const iterate = !order
    ? `a higher ${width.setting}`
    : shortfall.canIterate
      ? `SET LOCAL ${iteration.setting} = ${order}`
      : 'the iterative scans of pgvector 0.8';
  switch (kind) {
    case 'filter':
      return {
        cause: `the filter discarded ${keptRows === 0 ? '' : `${formatInteger(scannedRows - keptRows)} of `}the ${scanned} that the index found`,
        help: `try ${iterate}, give each tenant a partial index, or ${EXACT_FALLBACK}`,
      };
    case 'dead-rows':
      return {
        cause: `deleted rows took up ${formatInteger(scannedRows - keptRows)} of the ${scanned} that the index found`,
        help: `vacuum the table more often, or try ${iterate}`,
      };
    case 'scan-too-short':
      return {
        cause: `the index scan ends after ${scanned}, and the statement needs more`,
        help: `raise ${width.setting}, or try ${iterate}`,
      };
    case 'budget':
      return {
        cause: `the iterative scan reached its limit after ${scanned}`,
        help: `raise ${list(Object.keys(iteration.limits))}, or ${EXACT_FALLBACK}`,
      };
    case 'strict-order':
      return {
        cause: 'strict_order dropped rows that the scan found late',
        help: shortfall.hasCursor
          ? `raise ${width.setting}, or ${EXACT_FALLBACK}`
          : `try ${iterate}, and sort the result again`,
      };
    case 'unreachable':
      return {
        cause: `the matching rows are unreachable in the index's graph, where even a scan with no limit finds ${formatInteger(keptRows)} of them`,
        help: `no scan setting can reach the other rows, so give each tenant a partial index, or ${EXACT_FALLBACK}`,
      };
  }
}

/** Traces the emptiest probe of the slices that starve. A slice that starves today is preferred to one that would after a flip. */
export async function traceStarvation(
  slices: readonly MeasuredSlice[],
  workload: Workload,
  bars: Bars,
): Promise<StarvationTrace | undefined> {
  const starved = slices.flatMap(({ subject, result }) => {
    const isLatent = meetsBar(result.chosen.fill, bars.fill);
    if (isLatent && meetsBar(result.ifFlipped.fill, bars.fill)) return [];
    return result.probeResults.map(({ probe, chosen, forced }) => {
      const { fill } = isLatent && forced?.near ? forced.grade : chosen;
      return { subject, slice: result.name, probe, isLatent, fill };
    });
  });
  if (starved.length === 0) return undefined;
  const { subject, slice, probe, isLatent } = minBy(starved, (each) => 2 * Number(each.isLatent) + each.fill);

  const observation = await createObserver(subject, workload, bars)(probe);
  const run = isLatent ? ifFlipped(observation) : observation.chosen;
  const shortfall = await diagnoseShortfall(subject, run);
  if (shortfall.kind === 'statement' || shortfall.kind === 'shortlist') return undefined;

  const { plan, keys, scannedRows } = run.second ?? run.first;
  const places = await readEligibleRanks(subject, probe, plan.vectorIndexes, scannedRows);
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

/**
 * Sorts all rows of the indexes by their exact distance, and returns the ranks of those that pass the probe's filter.
 * It reads on until it is past both the true answer and the length of the scan.
 */
async function readEligibleRanks(
  { database, query }: Subject,
  probe: Probe,
  indexes: readonly Index[],
  scannedRows: number,
) {
  const { table, key, metric, innerSetup, offset } = query;
  if (!metric || !probe.truth.ranked) return undefined;
  const distance = `${metric.storedSql} ${metric.operatorSql} ${metric.querySql}`;
  const isIndexed = indexes.map(
    ({ predicate, partition }) =>
      `(${predicate ?? 'true'})${partition === null ? '' : ` AND tableoid = ${literal(partition)}::regclass`}`,
  );
  const text = `DECLARE nearest CURSOR FOR SELECT ${key.map(identifier).join(', ')} FROM ${table.sqlName}
    WHERE ${isIndexed.join(' OR ')} ORDER BY (${distance}) + 0`;
  const wanted = offset + probe.truth.rows;

  const readRanks = async () => {
    await database.queryText({ text, ...bindParameters(query, probe) });
    const ranks: number[] = [];
    for (let passed = 0; ranks.length < wanted || passed < scannedRows; passed += FETCH_ROWS) {
      const { rows } = await database.queryText({ text: `FETCH ${FETCH_ROWS} FROM nearest` });
      for (const [index, row] of rows.entries()) {
        if (probe.truth.eligible.has(rowKey(row))) ranks.push(passed + index + 1);
      }
      if (rows.length < FETCH_ROWS) break;
    }
    return ranks.filter((rank, index) => index < wanted || rank <= scannedRows);
  };
  const setup = setupSql({ settings: innerSetup.settings }, probe.scope, { row_security: 'off' });
  // An index's predicate may not resolve on the application's search path. No verdict needs the trace, so it is then left out.
  return database.inRolledBackTransaction(readRanks, setup).catch((error: unknown) => {
    if (!(error instanceof PostgresError)) throw error;
    return undefined;
  });
}
