import { count, formatInteger, indexMethod, list } from '../../core/index.js';
import type { Shortfall } from '../diagnose.js';
import type { WorstProbe } from '../slice.js';

/** Says in words why a probe came back short, and what to try. */
export function describeShortfall(shortfall: Shortfall): { cause: string; help: string } {
  if (shortfall.kind === 'statement') {
    return {
      cause: 'the statement is short even as an exact search',
      help: 'keep its LIMIT and its filters as they were, and filter before the nearest rows are chosen',
    };
  }
  const { kind, method, scannedRows, keptRows } = shortfall;
  const { width, iteration } = indexMethod(method);
  const scanned = count(scannedRows, 'row');
  const iterate = shortfall.canIterate
    ? `SET LOCAL ${iteration.setting} = relaxed_order`
    : 'the iterative scans of pgvector 0.8';
  switch (kind) {
    case 'filter':
      return {
        cause: `the filter discarded ${keptRows === 0 ? '' : `${formatInteger(scannedRows - keptRows)} of `}the scan's ${scanned}`,
        help: `try ${iterate}, an index for each scope, or an exact fallback`,
      };
    case 'dead-rows':
      return {
        cause: `deleted rows took up ${formatInteger(scannedRows - keptRows)} of the scan's ${scanned}`,
        help: `vacuum the table more often, or try ${iterate}`,
      };
    case 'scan-too-short':
      return {
        cause: `the scan ends after ${scanned}, short of the true answer`,
        help: `raise ${width.setting}, or try ${iterate}`,
      };
    case 'budget':
      return {
        cause: `the scan budget ran out after ${scanned}`,
        help: `raise ${list(Object.keys(iteration.limits))}, or add an exact fallback`,
      };
    case 'strict-order':
      return {
        cause: 'strict_order dropped rows that the scan found late',
        help: `try ${iterate}, and sort the result again`,
      };
    case 'unreachable':
      return {
        cause: `the scope is unreachable in the graph: with no budget, the scan finds ${count(keptRows, 'row')} of it`,
        help: 'no scan setting can reach it; add an exact fallback, or an index for each scope',
      };
  }
}

export function describeWorstProbe({ scope, rows, trueRows, index }: WorstProbe): string {
  return `${formatInteger(rows)} of ${count(trueRows, 'row')}${scope ? ` for ${scope}` : ''}${index ? `, through ${index.name}` : ''}`;
}
