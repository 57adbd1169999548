// Turns what the tuner found into the audit's recommendation.
import {
  capitalised,
  count,
  formatDuration,
  formatInteger,
  WORK_TIE_FACTOR,
  type AuditedCandidate,
  type AuditRecommendation,
} from '../../../core/index.js';
import { computeWork } from '../../../measure/index.js';
import type { Schema } from '../../../postgres/index.js';
import { classifyChanges, type Candidate } from '../../../project/index.js';
import { restorePlaceholders } from '../../../sql/index.js';
import { applicationChanges } from '../../generate/application.js';
import { canBeStored, planStoredSettings } from '../../generate/plan/settings.js';
import type { ScanMode } from '../../suggest/design.js';
import { chooseCheapest, TriedFix } from './fix.js';
import type { Panel } from './panel.js';
import { Tuner } from './tuner.js';

/** A proven fix wins over an unproven one, unless it would put this many times the work on the server. */
const FAR_DEARER = 5;
/** An index is worth a build if it would likely cut the work of a search by this factor. */
const MUCH_BETTER = 3;
/** About how many rows a graph of one scope alone visits in a search that meets the default bars. */
const GRAPH_VISITS = 2000;

const MODE_WORDS: Record<ScanMode, string> = {
  exact: "search each tenant's rows exactly",
  fallback: 'follow a short result with an exact search',
  relaxed: 'let the scan go on until it has enough rows, and sort them again',
  strict: 'let the scan go on until it has enough rows',
  'one-pass': 'widen the scan',
};

const EXACT_BY_SETTING =
  "search each tenant's rows exactly, in a transaction of the search's own, since these settings would slow other statements";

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

/** `isAlone` says that the statements which were tuned are the only ones that may scan a vector index. */
export function recommendFix({ fixes, panel }: Tuner, schema: Schema, isAlone: boolean): AuditRecommendation {
  const proven = chooseCheapest(fixes.filter(({ verdict }) => verdict === 'pass'));
  const likely = chooseCheapest(
    fixes.filter(({ verdict, isVerified }) => verdict === 'unproven' && (isVerified || !proven)),
  );
  const winner = proven && !(likely && proven.cost.work > FAR_DEARER * likely.cost.work) ? proven : likely;
  if (!winner) {
    const reason =
      fixes.length > 0
        ? `the audit tried ${count(fixes.length, 'change')} without a new index, and found none that works for every tenant`
        : 'the audit had no change to try that needs no new index';
    return {
      ...recommendNothing(null, reason),
      index: { reason: 'new indexes may help, and advisor suggest tries them on a sample' },
    };
  }

  const { candidate, subjects, design, cost } = winner;
  const queries = panel.searches.map(({ opened }) => opened.projectQuery);
  const fallbacks = [...subjects.values()].flatMap(({ query, fallback }) =>
    fallback ? { query: query.name, sql: restorePlaceholders(fallback.source.text, query.placeholders) } : [],
  );
  // A stored setting holds for every statement of a role, so it is offered only if each of them was measured under it.
  // If the application has to change anyway, its settings go with that change, and never reach the old statement.
  const isOnlySettings = candidate.replacements.size === 0 && !candidate.fallback;
  const isStorable =
    isAlone && isOnlySettings && candidate.settings.every((setting) => canBeStored(setting, queries));
  const asApplication = panel.searches.map(
    ({
      opened: {
        found,
        subject: { query },
      },
    }) => {
      return { ...query, setup: { ...query.setup, role: found.role ?? found.user ?? query.setup.role } };
    },
  );
  const { settings } = describeCandidate(candidate);
  const gain = cost.work / estimateWorkWithIndexes(panel);
  const sentences = [
    'enable_indexscan' in settings ? EXACT_BY_SETTING : MODE_WORDS[design.mode],
    `${capitalised(winner.reason)}, at about ${formatDuration(cost.meanMs)} a search`,
    ...describeRunnerUp(winner, winner === proven ? likely : proven),
  ];
  return {
    ...describeCandidate(candidate),
    candidate: candidate.name,
    proven: winner === proven,
    reason: `${sentences.join('. ')}.`,
    application: applicationChanges(candidate, fallbacks, queries),
    stored: isStorable ? planStoredSettings(candidate.settings, asApplication, schema) : [],
    ...(gain >= MUCH_BETTER && {
      index: {
        reason: `new indexes could make each search about ${formatInteger(gain)} times cheaper, and advisor suggest finds them`,
      },
    }),
  };
}

export function toAuditedCandidate(fix: TriedFix): AuditedCandidate {
  const { candidate, verdict, reason, recall, fill, scopesPassed } = fix;
  const cost = fix.isCosted ? fix.cost : { work: null, meanMs: null };
  return {
    name: candidate.name,
    ...describeCandidate(candidate),
    verdict,
    reason,
    recall,
    fill,
    ...cost,
    scopesPassed,
  };
}

function describeCandidate(candidate: Candidate) {
  const settings = Object.fromEntries(candidate.settings.map(({ name, value }) => [name, value]));
  return { changes: classifyChanges(candidate), settings, fallback: candidate.fallback };
}

function describeRunnerUp(winner: TriedFix, other: TriedFix | undefined): string[] {
  if (!other) return [];
  const { name } = other.candidate;
  const ratio = other.cost.work / winner.cost.work;
  if (other.verdict === 'pass') {
    return [`The candidate ${name} is proven, but costs ${formatInteger(ratio)} times as much`];
  }
  return ratio < 1 / WORK_TIE_FACTOR
    ? [`The candidate ${name} is cheaper, and a larger --budget may prove it`]
    : [];
}

/** With the right indexes, a small scope is read through a btree and sorted, and a large one has a graph of its own. */
function estimateWorkWithIndexes(panel: Panel): number {
  return panel.mean(({ search, scope }) => {
    const visited = Math.min(scope.rows, GRAPH_VISITS);
    const { width } = search.opened.subject.query.column;
    return computeWork({ buffers: 2 * visited, rowsRead: visited, distances: visited }, width ?? 0);
  });
}
