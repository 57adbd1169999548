import { canIterate, indexMethod } from '../core/index.js';
import { setupSql, type SettingOverrides } from '../postgres/index.js';
import { explain } from './explain.js';
import type { ProbeRun } from './observe.js';
import { planActuals } from './plan.js';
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

/** Finds the cause by experiment: the probe is run again with one limit lifted at a time. */
export async function diagnoseShortfall(
  whole: Subject,
  { probe, overrides: forced, first, second }: ProbeRun,
): Promise<Shortfall> {
  // Where a fallback fired, it is the fallback that came back short.
  const [subject, pass, overrides] =
    second && whole.fallback ? [{ ...whole, statement: whole.fallback }, second, {}] : [whole, first, forced];
  const [index] = pass.plan.vectorIndexes;
  if (!index) return { kind: 'statement' };
  const method = indexMethod(index.method);

  // Rows that an OFFSET skips did pass the filter, though they are not in the result.
  const removed = async () =>
    planActuals(await explain(subject, probe, overrides, { analyze: true })).rowsRemovedByFilter;
  const keptRows = subject.query.offset > 0 ? pass.scannedRows - (await removed()) : pass.keys.length;
  const facts = {
    index: index.name,
    method: method.name,
    canIterate: canIterate(method, subject.settings),
    scannedRows: pass.scannedRows,
    keptRows,
  };

  const passWith = async (more: SettingOverrides) => {
    const changed = { ...overrides, ...more };
    return runPass(subject, subject.statement, probe, await explain(subject, probe, changed), changed);
  };
  const isFull = ({ keys }: Pass) => keys.length >= probe.truth.rows;
  if (!isFull(await passWith({ enable_indexscan: 'off', enable_sort: 'on' }))) return { kind: 'statement' };

  const { setting: iterative, limits } = method.iteration;
  const [setting] = await subject.database.inRolledBackTransaction(
    () =>
      subject.database.query<{ mode: string | null }>('SELECT current_setting($1, true) AS mode', [
        iterative,
      ]),
    setupSql(subject.statement.innerSetup, probe.scope),
  );
  if (!facts.canIterate || setting?.mode === 'off') {
    if (pass.scannedRows <= keptRows) return { kind: 'scan-too-short', ...facts };
    // The plan does not count the rows that a join discards.
    const isUnfiltered = !/Join|Nested Loop/.test(pass.plan.shape) && (await removed()) === 0;
    return { kind: isUnfiltered ? 'dead-rows' : 'filter', ...facts };
  }
  if (isFull(await passWith(limits))) return { kind: 'budget', ...facts };
  const relaxed = await passWith({ ...limits, [iterative]: 'relaxed_order' });
  if (isFull(relaxed)) return { kind: 'strict-order', ...facts };
  return { kind: 'unreachable', ...facts, scannedRows: relaxed.scannedRows, keptRows: relaxed.keys.length };
}
