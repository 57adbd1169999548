// Turns what the tuner found into the audit's recommendation.
import {
  at,
  capitalised,
  count,
  formatDuration,
  formatInteger,
  WORK_TIE_FACTOR,
  type AuditedCandidate,
  type AuditRecommendation,
} from '../../core/index.js';
import { computeWork } from '../../measure/index.js';
import { classifyChanges } from '../../project/index.js';
import { restorePlaceholders } from '../../sql/index.js';
import { applicationChanges } from '../generate/application.js';
import { canBeStored, planStoredSettings } from '../generate/plan/settings.js';
import type { ScanMode } from '../suggest/design.js';
import type { AuditSite } from './statements/open.js';
import { chooseCheapest, Tuner, type FailingSearch, type TriedDesign } from './tune.js';

/** A proven fix wins over an unproven one, unless it would put this many times the work on the server. */
const FAR_DEARER = 5;
/** An index is worth a build if it would likely cut the work of a search by this factor. */
const MUCH_BETTER = 3;
/** About how many rows a graph of one scope alone visits in a search that meets the default bars. */
const GRAPH_VISITS = 2000;

export function recommendNothing(
  candidate: string | null,
  reason: string,
  proven = false,
): AuditRecommendation {
  return {
    candidate,
    changes: [],
    settings: {},
    fallback: false,
    proven,
    reason,
    application: [],
    stored: [],
  };
}

/** `isAlone` says that the failing statements are the only ones that scan a vector index. */
export function recommendFix(
  tuner: Tuner,
  searches: readonly FailingSearch[],
  { schema }: AuditSite,
  isAlone: boolean,
): AuditRecommendation {
  const standing = tuner.attempts.filter(({ verdict }) => verdict !== 'fail');
  const cheapestOf = (some: readonly TriedDesign[]) => (some.length > 0 ? chooseCheapest(some) : undefined);
  const proven = cheapestOf(standing.filter(({ verdict }) => verdict === 'pass'));
  const likely = cheapestOf(
    standing.filter(({ verdict, isVerified }) => verdict === 'unproven' && (isVerified || !proven)),
  );
  const winner = proven && !(likely && proven.work > FAR_DEARER * likely.work) ? proven : likely;
  if (!winner) {
    const reason =
      tuner.attempts.length > 0
        ? `none of the ${count(tuner.attempts.length, 'change')} that were tried in place holds for every scope`
        : 'no change could be tried in place';
    return {
      ...recommendNothing(null, reason),
      index: { reason: 'advisor suggest can try new indexes on a sample' },
    };
  }

  const { candidate, subjects } = winner;
  const queries = searches.map(({ opened }) => opened.projectQuery);
  const fallbacks = subjects.flatMap(({ query, fallback }) =>
    fallback ? { query: query.name, sql: restorePlaceholders(fallback.source.text, query.placeholders) } : [],
  );
  // A stored setting holds for every statement of a role, so it is offered only if each of them was measured under it.
  const isStorable = isAlone && candidate.settings.every((setting) => canBeStored(setting, queries));
  const asLoggedIn = searches.map(({ opened: { found, subject } }) => {
    return {
      ...subject.query,
      setup: { ...subject.query.setup, role: found.role ?? found.user ?? subject.query.setup.role },
    };
  });
  const gain = winner.work / estimateWorkWithIndexes(tuner, searches);
  const other =
    winner === proven
      ? likely &&
        likely.work < winner.work / WORK_TIE_FACTOR &&
        ` ${likely.candidate.name} is cheaper, and a larger --budget may prove it.`
      : proven &&
        ` ${proven.candidate.name} is proven, but is ${formatInteger(proven.work / winner.work)} times the work.`;
  return {
    candidate: candidate.name,
    changes: classifyChanges(candidate),
    settings: Object.fromEntries(candidate.settings.map(({ name, value }) => [name, value])),
    fallback: candidate.fallback,
    proven: winner === proven,
    reason: `${MODE_WORDS[winner.design.mode]}. ${capitalised(winner.reason)}, at about ${formatDuration(winner.meanMs)} a search.${other || ''}`,
    application: applicationChanges(candidate, fallbacks, queries),
    stored: isStorable ? planStoredSettings(candidate.settings, asLoggedIn, schema) : [],
    ...(gain >= MUCH_BETTER && {
      index: {
        reason: `new indexes could cut that work by an estimated ${formatInteger(gain)} times, and advisor suggest finds them`,
      },
    }),
  };
}

const MODE_WORDS: Record<ScanMode, string> = {
  exact: 'search each scope exactly',
  fallback: 'follow a short result with an exact search',
  relaxed: 'let the scan go on until it has enough rows, and sort them again',
  strict: 'let the scan go on until it has enough rows',
  'one-pass': 'widen the scan',
};

export function toAuditedCandidate(attempt: TriedDesign): AuditedCandidate {
  const { candidate, verdict, reason, recall, fill, scopesPassed, isCosted } = attempt;
  const [work, meanMs] = isCosted ? [attempt.work, attempt.meanMs] : [null, null];
  const settings = Object.fromEntries(candidate.settings.map(({ name, value }) => [name, value]));
  const { name, fallback } = candidate;
  return {
    name,
    changes: classifyChanges(candidate),
    settings,
    fallback,
    verdict,
    reason,
    recall,
    fill,
    work,
    meanMs,
    scopesPassed,
  };
}

/** With the right indexes, a small scope is read through a btree and sorted, and a large one has a graph of its own. */
function estimateWorkWithIndexes(tuner: Tuner, searches: readonly FailingSearch[]): number {
  return tuner.weigh(({ search, scope }) => {
    const visited = Math.min(scope.rows, GRAPH_VISITS);
    const { width } = at(searches, search).opened.subject.query.column;
    return computeWork({ buffers: 2 * visited, rowsRead: visited, distances: visited }, width ?? 0);
  });
}
