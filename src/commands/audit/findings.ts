// Runs the rules on what an audit measured.
import { BASELINE, type Finding } from '../../core/index.js';
import {
  applyWaiver,
  failingScopeFindings,
  indexMissing,
  indexUnused,
  invalidLiveIndex,
  isError,
  ivfflatTooFewLists,
  nearFlipFinding,
  statementFindings,
  tierOutgrown,
  toFinding,
  type FindingDraft,
  type IndexUsage,
} from '../../measure/index.js';
import { findFailing, type SurveyedSearch } from './measure.js';
import type { AuditResults } from './report.js';
import type { AuditSite } from './statements/open.js';

/** `fix` names the recommended candidate, if there is one. */
export function collectFindings(
  { schema, project }: AuditSite,
  { searches, server, scopeIndexes }: AuditResults,
  indexes: readonly IndexUsage[],
  fix: string | null,
): Finding[] {
  const drafts = [
    ...searches.flatMap((search) => findingsOf(search, fix, scopeIndexes.tables)),
    ...scopeIndexes.findings,
    ...invalidLiveIndex({ schema, reviews: [], newFiles: new Set() }).map(asWarning),
    ...ivfflatTooFewLists(indexes),
    ...indexUnused(indexes, server.isStandby),
  ];
  return drafts.map((draft) => toFinding(applyWaiver(draft, project.waivers), { name: BASELINE }));
}

/** `keptUp` names the tables whose per-scope indexes have a recorded rule, so that none has to be guessed. */
function findingsOf(search: SurveyedSearch, fix: string | null, keptUp: readonly string[]): FindingDraft[] {
  const { opened, survey, nearFlip } = search;
  const { review, found, assumptions } = opened;
  const failing = findFailing(search);
  const knowsSettings = !assumptions.doubts.some(({ covers }) => covers === 'index' || covers === 'all');
  const known = { ...review, invalid: [], settings: knowsSettings ? review.settings : undefined };
  const drafts = [
    ...failingScopeFindings(survey, failing, fix),
    ...(nearFlip && knowsSettings && failing.length === 0 ? [nearFlipFinding(survey, nearFlip)] : []),
    // The review takes each constant that was lifted out of the statement for a parameter.
    ...statementFindings([known], { waivers: [] })
      .filter(
        ({ rule }) => rule !== 'predicate-needs-custom-plan' || opened.prober.search.constants.size === 0,
      )
      .map(asWarning),
    ...indexMissing(survey, review),
    ...(keptUp.includes(opened.subject.table.sqlName) ? [] : tierOutgrown(survey, review)),
  ];
  // Only the config's statements are in a file.
  return drafts.map((each) => ({
    ...each,
    position: found.configured && (each.position ?? review.position),
  }));
}

/** What was measured decides the exit code, so a rule that measures nothing gives at most a warning. */
function asWarning(draft: FindingDraft): FindingDraft {
  return isError(draft) ? { ...draft, severity: 'warning' } : draft;
}
