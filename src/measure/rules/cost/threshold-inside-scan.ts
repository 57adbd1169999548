import { count, formatInteger, mean } from '../../../core/index.js';
import { findDistanceBounds, resortedSql } from '../../../sql/index.js';
import { usesIndexAt } from '../../growth/projection.js';
import type { CostRule } from '../rule.js';

/** A scan that returns this many times the rows that were asked for has gone on in vain. */
const FUTILE_FACTOR = 10;

/** Reports an iterative scan that walks on past a threshold on the distance, looking for rows that cannot come. */
export const thresholdInsideScan: CostRule = ({ records, scale }, { search, restate }) => {
  const thresholds = search ? findDistanceBounds(search).thresholds : [];
  const futile = records
    .flatMap((record) => (usesIndexAt(record, scale?.growth ?? 1) && record.index?.scan) || [])
    .filter(
      ({ budget, endsAtFloor, scopeRows, scannedRows, wantedRows }) =>
        budget !== undefined &&
        endsAtFloor &&
        scopeRows >= wantedRows &&
        scannedRows >= FUTILE_FACTOR * wantedRows,
    );
  const [scan] = futile;
  if (!search || !scan || thresholds.length === 0) return undefined;
  const named = thresholds.map(({ text }) => restate?.(text) ?? text).join(' AND ');
  const cause = `the threshold ${named} is inside an iterative scan`;
  const moved = resortedSql(search, thresholds);
  const scanned = count(Math.round(mean(futile.map(({ scannedRows }) => scannedRows))), 'row');
  return {
    rule: 'threshold-inside-scan',
    severity: 'warning',
    cause,
    message: `The rows are right, but ${cause}. When too few rows meet it, the scan goes on until it reaches its limit or the end of ${scan.index}: ${formatInteger(futile.length)} of ${count(records.length, 'test search', 'test searches')} read ${scanned} on average.`,
    help: 'take the nearest rows in a MATERIALIZED CTE, and apply the threshold outside its LIMIT',
    fix: moved && restate ? { statement: restate(moved) } : undefined,
  };
};
