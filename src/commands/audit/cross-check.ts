// Holds what was assumed about each statement against what was measured, and against the calls that were counted.
import { list, sum } from '../../core/index.js';
import { scopeId } from '../../corpus/index.js';
import { isExact } from '../../measure/index.js';
import type { SurveyedSearch } from './measure.js';
import { LOG_HELP } from '../observed/find.js';
import { doubtGuessedLimit, returnsWholeLimit } from '../observed/limits.js';

/** Counts from different sources are rough, so one is too low only if it is under this share of the other. */
const ABOUT_AS_OFTEN = 0.8;

/** Adds to each statement's doubts. */
export function checkAssumptions(searches: readonly SurveyedSearch[]): void {
  for (const search of searches) {
    const { found, assumptions } = search.opened;
    noteUnseenPreparing(search);
    noteRareFallback(search);
    noteSharedSettings(search, searches);
    const isOpen = assumptions.isLimitGuessed && search.survey.failing.length === 0;
    const doubt = isOpen && doubtGuessedLimit(found, search.survey);
    if (doubt) assumptions.doubts.push(doubt);
  }
}

/**
 * pg_stat_statements does not show whether a driver prepares a statement. That matters if its generic plan would take
 * exact scopes to the index, and is likely if the view has counted short results that no scope explains.
 */
function noteUnseenPreparing({ opened: { found, assumptions }, survey }: SurveyedSearch): void {
  if (!survey.prefersGenericPlan || survey.takesGenericPlan || !survey.scopes.some(isExact)) return;
  const help =
    'give --log, or say which plan it gets with --set plan_cache_mode=force_generic_plan or force_custom_plan';
  if (survey.failing.length === 0 && (found.meanRows ?? 0) < survey.subject.query.resultLimit) {
    const message =
      'some of its calls returned too few rows, as they would if a driver prepares it and its generic plan uses the index';
    assumptions.doubts.push({ message, help, covers: 'exact' });
  } else {
    assumptions.notes.push(
      'The audit assumed that this is not a prepared statement. If it is, every tenant goes through the vector index, and more may lose rows. To find out, give a Postgres log with --log.',
    );
  }
}

/** An application may run the exact form only after an empty result, and then most short results stay short. */
function noteRareFallback({ opened: { found, assumptions, callsByScope }, survey }: SurveyedSearch): void {
  const { query } = survey.subject;
  const { meanRows, calls, samples } = found;
  if (assumptions.fallbackCalls === undefined) return;
  const shortSamples = survey.scopes.map(
    ({ scope, tally: { cost } }) =>
      ((callsByScope.get(scopeId(query, scope.scope)) ?? 0) * cost.fallbacks) / Math.max(1, cost.searches),
  );
  const shortShare =
    meanRows === undefined ? sum(shortSamples) / samples.length : 1 - meanRows / query.resultLimit;
  if (assumptions.fallbackCalls >= Math.floor(ABOUT_AS_OFTEN * shortShare * (calls ?? 0))) return;
  assumptions.doubts.push({
    message:
      'it often returned too few rows, and the application did not always follow that with an exact search',
    help: 'run the exact form whenever fewer rows than the LIMIT come back, and then give --fallback',
    covers: 'passes',
  });
}

/** `--set` applies to every statement, but the application may make a setting for only some of them. */
function noteSharedSettings(
  { opened: { found, assumptions }, survey }: SurveyedSearch,
  all: readonly SurveyedSearch[],
): void {
  const ofUser = all
    .map(({ opened }) => opened.found)
    .filter(({ source, user }) => source === 'pg_stat_statements' && user === found.user);
  const isShort = !returnsWholeLimit(found, survey.subject.query.resultLimit);
  if (!isShort || ofUser.length < 2 || !ofUser.includes(found)) return;
  const calls = sum(ofUser.map((each) => each.calls ?? 0));
  const rare = Object.entries(found.seen?.localCalls ?? {}).filter(
    ([, made]) => made < ABOUT_AS_OFTEN * calls,
  );
  if (rare.length === 0) return;
  assumptions.doubts.push({
    message: `its calls returned too few rows, and the application sets ${list(rare.map(([name]) => name))} less often than it searches`,
    help: `if every search has that setting now, reset pg_stat_statements. Or ${LOG_HELP}`,
    covers: 'passes',
  });
}
