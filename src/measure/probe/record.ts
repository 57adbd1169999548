import { at, findIndexMethod, scanBudget, scansIteratively, sum, unique } from '../../core/index.js';
import { hashPoint, tableGrowth, type Workload } from '../../corpus/index.js';
import { describeScope, scopeInflation, type Query } from '../../postgres/index.js';
import { columnsIn, isVectorColumn, searchConjuncts, type Conjunct, type Search } from '../../sql/index.js';
import type { PlanCosts } from '../growth/plan-cost.js';
import { computeWork } from './counters.js';
import { latencyOf, type Grade, type Observation, type ProbeRun } from './observe.js';
import type { Pass } from './pass.js';
import { sliceName } from './slice.js';
import type { Subject } from './subject.js';

// Reduces an observation to the figures from which it can be projected to a larger table. A record holds no vector and
// no row, so it can be saved with its build.
export interface ProbeRecord {
  /** It is the same for one probe in every build. */
  readonly id: string;
  readonly scope: string;
  /** Records of one kind and similar scopes are averaged. The kind tells near queries from far ones, and custom plans from generic. */
  readonly kind: string;
  /** How many rows the filters let through, and what share of the table that is. */
  readonly scopeRows: number;
  readonly tableShare: number;
  /** The run without a vector index. It is absent if the planner chose the index. */
  readonly exact: RunRecord | undefined;
  /** The run on a vector index, whether the planner chose it or was forced. */
  readonly index: (RunRecord & { readonly scan: ScanRecord }) | undefined;
  /** It is set if there are both runs. */
  readonly costs: PlanCosts | undefined;
}

export interface RunRecord extends Pick<Grade, 'fill' | 'recall'> {
  readonly work: number;
  /** The part of the work that went into exact searches, whether in the first pass or in the fallback. */
  readonly exactWork: number;
  readonly elapsedMs: number;
}

/** The first pass of a run on a vector index. */
export interface ScanRecord {
  readonly index: string;
  readonly isGraph: boolean;
  /** How many rows the scanned indexes hold. */
  readonly indexRows: number;
  /** About how many of those the scan compared with the query, how many it returned, and how many the filters kept. */
  readonly visitedRows: number;
  readonly scannedRows: number;
  readonly keptRows: number;
  /** How many rows pass the filters, and how many would without a similarity floor. */
  readonly eligibleRows: number;
  readonly scopeRows: number;
  /** See `scopeInflation`. */
  readonly inflation: number;
  /** How many rows the statement asks for, with those that it skips. */
  readonly wantedRows: number;
  /** The setting that limits one pass, such as `ef_search`. */
  readonly width: number;
  /** The most rows that the scan may visit. It is undefined if the scan does not iterate. */
  readonly budget: number | undefined;
  /** Whether an exact fallback made up for a short result, or would have. Any other fallback has limits of its own, and does not count. */
  readonly fallback: 'ran' | 'idle' | undefined;
  /** Whether a similarity floor, and not the scan, limits the result. */
  readonly endsAtFloor: boolean;
}

export function toProbeRecord(subject: Subject, workload: Workload, observation: Observation): ProbeRecord {
  const { chosen, forced } = observation;
  const { scope, truth, origin } = chosen.probe;
  const onIndex = forced ?? (chosen.first.plan.vectorIndexes.length > 0 ? chosen : undefined);
  const side = origin.own && (truth.eligible.has(origin.own.key) ? 'near' : 'far');
  const recordRun = (run: ProbeRun) => ({
    fill: run.grade.fill,
    recall: run.grade.recall,
    ...costOf(run, workload.costDimensions),
  });
  const name = describeScope(subject.query, scope);
  return {
    id: `${name}/${hashPoint(origin.point)}`,
    scope: name,
    kind: sliceName(subject, { name: side ?? 'other' }),
    scopeRows: truth.eligible.size,
    tableShare: truth.eligible.size / workload.rows,
    exact: onIndex === chosen ? undefined : recordRun(chosen),
    index: onIndex && { ...recordRun(onIndex), scan: recordScan(subject, workload, onIndex) },
    costs: forced?.costs,
  };
}

function costOf(run: ProbeRun, dimensions: number): Omit<RunRecord, 'fill' | 'recall'> {
  const passes = [run.first, run.second ?? []].flat();
  const workOf = (some: readonly Pass[]) => sum(some.map((pass) => computeWork(pass, dimensions)));
  return {
    work: workOf(passes),
    exactWork: workOf(passes.filter(({ plan }) => plan.vectorIndexes.length === 0)),
    elapsedMs: latencyOf(run),
  };
}

function recordScan(subject: Subject, workload: Workload, { probe, first, second }: ProbeRun): ScanRecord {
  const { query, settings } = subject;
  const indexes = first.plan.vectorIndexes;
  // Of another extension's method, nothing is known but how far this scan went. It is projected as a graph that goes no further.
  const method = findIndexMethod(at(indexes, 0).method);
  // Each partition and each search has a scan of its own, with its own limits. The partitions of a table share one LIMIT.
  const { ranked } = probe.truth;
  const scans = ranked ? indexes.length : Math.max(1, first.scans);
  const searches = ranked ? 1 : (scans * unique(indexes.map(({ root }) => root)).length) / indexes.length;
  const limit = ranked || query.limit < Infinity ? searches * query.limit : probe.truth.rows;
  const endsAtFloor = workload.countBesideFloor !== undefined && probe.truth.rows < limit;
  const fill = Math.min(1, first.keys.length / probe.truth.rows);
  const returned = ranked || endsAtFloor ? first.keys.length : Math.min(first.scannedRows, fill * limit);
  // A sort above the scan reads all of its rows. With no filter, those beyond the LIMIT were not needed.
  const isOverread = fill === 1 && hasNoFilter(query);
  const keptRows = isOverread ? first.scannedRows : returned + (returned > 0 ? query.offset : 0);
  const eligibleRows = probe.truth.eligible.size;
  const scopeRows = workload.countBesideFloor?.(probe.scope);
  return {
    index: at(indexes, 0).name,
    isGraph: method?.structure !== 'lists',
    indexRows: Math.max(1, first.scannedRows, sum(indexes.map(({ rows }) => rows))),
    visitedRows: first.distances,
    scannedRows: first.scannedRows,
    keptRows,
    eligibleRows,
    scopeRows: Math.max(eligibleRows, scopeRows ?? 0),
    inflation: scopeInflation(tableGrowth([workload]), probe.scope),
    wantedRows: limit + query.offset,
    width: method ? scans * Number(settings.get(method.width.setting)) : Math.max(1, first.scannedRows),
    budget: method && scansIteratively(method, settings) ? scans * scanBudget(method, settings) : undefined,
    fallback: subject.hasExactFallback ? (second ? 'ran' : 'idle') : undefined,
    endsAtFloor,
  };
}

function hasNoFilter({ search, furtherSearches, conditions, unfollowed }: Query): boolean {
  const isAboutVector = ({ term }: Conjunct) =>
    term.kind === 'is' && columnsIn(term).every(({ column }) => isVectorColumn(column));
  const readsOneTable = ({ steps }: Search) => steps.every(({ level }) => level.relations.length === 1);
  const all = [...conditions, ...furtherSearches.flatMap(searchConjuncts)];
  return !unfollowed && [search, ...furtherSearches].every(readsOneTable) && all.every(isAboutVector);
}
