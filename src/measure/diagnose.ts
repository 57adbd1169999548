import { canIterate } from '../pgvector.js';
import { enter, type Overrides } from '../query/session.js';
import type { Outcome } from './observe.js';
import { explain } from './explain.js';
import { actualsOf } from './plan.js';
import { runPass, type Pass } from './run.js';
import type { Subject } from './subject.js';

/** Why one probe came back short. */
export type Shortfall =
  /** It is short even as an exact search. */
  | { readonly kind: 'statement' }
  | {
      readonly kind:
        | 'filter' // the scan ended, and the filter had discarded some of its rows
        | 'dead-rows' // the scan ended, and some of its rows had been deleted
        | 'scan-too-short' // the scan ended with every row kept
        | 'budget' // an iterative scan stopped at its limit
        | 'strict-order' // an iterative scan dropped rows that it found late
        | 'unreachable'; // no scan of this graph finds enough
      readonly index: string;
      readonly method: string;
      /** False before pgvector 0.8. */
      readonly canIterate: boolean;
      readonly scannedRows: number;
      readonly keptRows: number;
    };

const NO_LIMITS: Partial<Record<string, Overrides>> = {
  hnsw: { 'hnsw.max_scan_tuples': '2147483647', 'hnsw.scan_mem_multiplier': '1000' },
  ivfflat: { 'ivfflat.max_probes': '32768' },
};

/** Finds the cause by experiment: the probe is run again with one limit lifted at a time. */
export async function diagnose(
  whole: Subject,
  { probe, overrides: forced, first, second }: Outcome,
): Promise<Shortfall> {
  // Where a fallback fired, it is the fallback that came back short.
  const [subject, pass, overrides] =
    second && whole.fallback ? [{ ...whole, statement: whole.fallback }, second, {}] : [whole, first, forced];
  const [index] = pass.plan.vectorIndexes;
  if (!index) return { kind: 'statement' };
  const { method } = index;

  // Rows that an OFFSET skips did pass the filter, though they are not in the result.
  const removed = async () =>
    actualsOf(await explain(subject, probe, overrides, { analyze: true })).rowsRemovedByFilter;
  const keptRows = subject.query.offset > 0 ? pass.scannedRows - (await removed()) : pass.keys.length;
  const facts = {
    index: index.name,
    method,
    canIterate: canIterate(method, subject.settings),
    scannedRows: pass.scannedRows,
    keptRows,
  };

  const passWith = async (more: Overrides) => {
    const changed = { ...overrides, ...more };
    return runPass(subject, subject.statement, probe, await explain(subject, probe, changed), changed);
  };
  const isFull = ({ keys }: Pass) => keys.length >= probe.truth.rows;
  if (!isFull(await passWith({ enable_indexscan: 'off', enable_sort: 'on' }))) return { kind: 'statement' };

  const iterative = `${method}.iterative_scan`;
  const [setting] = await subject.database.tentatively(
    () =>
      subject.database.query<{ mode: string | null }>('SELECT current_setting($1, true) AS mode', [
        iterative,
      ]),
    enter(subject.statement.innerSession, probe.scope),
  );
  if (!facts.canIterate || setting?.mode === 'off') {
    if (pass.scannedRows <= keptRows) return { kind: 'scan-too-short', ...facts };
    // The plan does not count the rows that a join discards.
    const isUnfiltered = !/Join|Nested Loop/.test(pass.plan.shape) && (await removed()) === 0;
    return { kind: isUnfiltered ? 'dead-rows' : 'filter', ...facts };
  }
  if (isFull(await passWith({ ...NO_LIMITS[method] }))) return { kind: 'budget', ...facts };
  const relaxed = await passWith({ ...NO_LIMITS[method], [iterative]: 'relaxed_order' });
  if (isFull(relaxed)) return { kind: 'strict-order', ...facts };
  return { kind: 'unreachable', ...facts, scannedRows: relaxed.scannedRows, keptRows: relaxed.keys.length };
}
