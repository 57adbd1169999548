import { count, formatBytes, formatInteger, minBy } from '../../core/index.js';
import type { Project } from '../../project/index.js';
import type { MeasuredCandidate } from '../runner/candidates.js';

/** Why a candidate is over a cap, if it is. One without DDL makes nothing worse, so it never is. */
export function describeCapExcess(
  { candidate, trials }: MeasuredCandidate,
  { caps, productionRows }: Pick<Project, 'caps' | 'productionRows'>,
): string | undefined {
  if (candidate.ddl.length === 0 || trials.length === 0) return undefined;
  const indexes = Math.max(...trials.map(({ indexCount }) => indexCount));
  if (caps.indexes !== undefined && indexes > caps.indexes) {
    return `it leaves ${count(indexes, 'index', 'indexes')}, and the cap is ${formatInteger(caps.indexes)}`;
  }

  // The fixed part of each index weighs least in the largest table.
  const { rows, indexBytes } = minBy(trials, (trial) => -trial.rows);
  const bytes = (indexBytes * (productionRows ?? rows)) / rows;
  if (caps.indexBytes === undefined || bytes <= caps.indexBytes) return undefined;
  const taken =
    productionRows && productionRows !== rows
      ? `are projected to take ${formatBytes(bytes)} at ${count(productionRows, 'row')}`
      : `take ${formatBytes(bytes)}`;
  return `its indexes ${taken}, and the cap is ${formatBytes(caps.indexBytes)}`;
}
