// Says why a scope of a live database misses a bar, from the counters of its probes. Unlike `diagnoseShortfall`, it runs
// no experiment, since a scan with its limits lifted could take minutes and gigabytes there.
import {
  canIterate,
  findIndexMethod,
  meetsBar,
  scansIteratively,
  type AuditCause,
} from '../../core/index.js';
import { findDistanceBounds } from '../../sql/index.js';
import { describeShortfall } from '../probe/shortfall.js';
import type { Subject } from '../probe/subject.js';
import { recallHelp } from '../rules/slice/low-recall.js';
import type { Survey, SurveyedScope } from './survey.js';

/** Deleted rows are blamed if they take up this share of a scan, or if the result would be full without them. */
const MOSTLY_DEAD = 0.5;

export function findCause({ tally }: SurveyedScope, { subject, prober, hasLateFilter }: Survey): AuditCause {
  const { bars } = prober.search;
  const { settings, query } = subject;
  const fill = tally.summarise().fill ?? 1;
  const { searches, scannedRows, deadRows, indexes } = tally.cost;
  if (meetsBar(fill, bars.fill)) return 'inexact';
  if (indexes.length === 0 || hasLateFilter) return 'statement';
  const deadShare = deadRows / Math.max(1, scannedRows);
  if (deadShare >= MOSTLY_DEAD || (deadShare > 0.1 && meetsBar(fill / (1 - deadShare), bars.fill))) {
    return 'dead-rows';
  }
  const method = findIndexMethod(indexes[0]?.method);
  if (method && scansIteratively(method, settings)) return 'budget';
  return scannedRows / searches < query.limit + query.offset && query.limit < Infinity
    ? 'scan-too-short'
    : 'filter';
}

/** Describes the cause for one scope, with its mean search as the example. */
export function describeCause(
  cause: AuditCause,
  { tally }: SurveyedScope,
  { settings, query }: Subject,
): { cause: string; help: string } {
  const { searches, scannedRows, deadRows, indexes } = tally.cost;
  const [index] = indexes;
  if (cause === 'inexact') {
    return index
      ? { cause: `${index.name} returns enough rows, but not the nearest`, help: recallHelp(index.method) }
      : {
          cause: 'the statement misses the nearest rows even as an exact search',
          help: 'raise its inner LIMIT',
        };
  }
  if (!index) return describeShortfall({ kind: 'statement' });
  if (cause === 'statement') {
    return {
      cause: 'the filter discards rows that a LIMIT has already chosen',
      help: 'apply the filter before that LIMIT, and audit again',
    };
  }
  const method = findIndexMethod(index.method);
  const kept =
    cause === 'dead-rows' ? (scannedRows - deadRows) / searches : (tally.summarise().returnedRows ?? 0);
  return describeShortfall({
    kind: cause,
    index: index.name,
    method: index.method,
    canIterate: method !== undefined && canIterate(method, settings),
    hasCursor: findDistanceBounds(query.search).cursors.length > 0,
    scannedRows: Math.round(scannedRows / searches),
    keptRows: Math.round(kept),
  });
}
