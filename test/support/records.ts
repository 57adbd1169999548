// Made-up measurements, for the tests of what is concluded from them.
import { range } from '../../src/core/collections.js';
import { judge } from '../../src/measure/verdict/judge.js';
import { baseline } from '../../src/project/candidates/candidate.js';

export const BARS = { k: 10, recall: 0.9, fill: 0.99, planMargin: 3 };
export const TABLE_ROWS = 10_000;

const RUN = { fill: 1, recall: 1, work: 100, exactWork: 0, elapsedMs: 1 };
export const EXACT_RUN = { ...RUN, exactWork: 100 };

/** One pass of a graph whose rows are all in scope. */
const SCAN = {
  index: 'graph',
  isGraph: true,
  indexRows: TABLE_ROWS,
  visitedRows: 700,
  scannedRows: 10,
  keptRows: 10,
  wantedRows: 10,
  inflation: 1,
  width: 40,
  endsAtFloor: false,
};

/** Probes of one scope on a vector index. The first `missing` of them each miss one of their ten rows. */
export function indexProbes(count, { missing = 0, scope = 'a', scopeRows = TABLE_ROWS, scan, ...rest } = {}) {
  return range(count).map((number) => ({
    id: `${scope}/${number}`,
    scope,
    kind: 'near',
    scopeRows,
    tableShare: scopeRows / TABLE_ROWS,
    index: {
      ...RUN,
      recall: number < missing ? 0.9 : 1,
      scan: { ...SCAN, eligibleRows: scopeRows, scopeRows, ...scan },
    },
    ...rest,
  }));
}

export const exactProbes = (count) => indexProbes(count, { index: undefined, exact: EXACT_RUN });

export function trialOf({ build = 1, records = [], scale, ...scores }) {
  const chosen = { fill: 1, recall: 1, leaks: 0, p95Ms: 1, probes: 30, ...scores };
  const scopes = [{ scope: 'a', ...chosen }];
  const result = {
    name: 'slice',
    slice: {},
    chosen,
    ifFlipped: chosen,
    forced: null,
    worst: {},
    scopes,
    records,
  };
  const review = { indexes: [], invalid: [], filterChanges: [], lostIndexes: [], unindexedPartitions: [] };
  const probed = { slices: [result], scopeRecords: [], unlikeRecords: [], rows: TABLE_ROWS, scale };
  return {
    corpus: 'c',
    build,
    ddlRuns: [],
    queries: [{ query: 'q', exactOnPurpose: true, ...review, ...probed }],
  };
}

/** Judges a candidate that makes one setting. */
export function judgeTrials(trials, { lowTrials, setting = 'hnsw.ef_search', ...criteria } = {}) {
  const candidate = { ...baseline, name: 'set', settings: [{ name: setting, value: '99' }] };
  const traffic = { queries: {}, sizes: {}, scopes: {} };
  return judge(
    { candidate, trials, lowTrials },
    { bars: BARS, allow: ['setting'], waivers: [], traffic, productionVersions: {}, ...criteria },
  );
}
