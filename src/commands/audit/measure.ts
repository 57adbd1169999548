// The order of an audit's work, and how its budget is divided: every scope is planned and probed, and if some fail, the
// rest of the time goes to finding a fix.
import { count, formatInteger, sum, type AuditVerdict } from '../../core/index.js';
import { scopeId, type LiveScope } from '../../corpus/index.js';
import {
  findNearFlip,
  isExact,
  runSurveys,
  STANDARDS,
  Survey,
  type NearFlip,
  type SurveyedScope,
} from '../../measure/index.js';
import { LiveFailure } from '../../postgres/index.js';
import { checkAssumptions } from './cross-check.js';
import { throttled } from './progress.js';
import { concerns } from '../observed/assumptions.js';
import { explainProblem, type UnmeasuredSearch } from './statements/open-all.js';
import type { AuditSite, OpenedSearch } from './statements/open.js';
import { Tuner } from './tuning/tuner.js';

export interface SurveyedSearch {
  readonly opened: OpenedSearch;
  readonly survey: Survey;
  nearFlip?: NearFlip;
  /** Why the statement could not be run, or not for every scope. */
  problem?: UnmeasuredSearch['problem'];
}

export interface AuditMeasurements {
  readonly searches: readonly SurveyedSearch[];
  /** It is set if a fix was searched for. */
  readonly tuner?: Tuner;
  /** What ended the audit early, other than its budget. */
  readonly interruption?: LiveFailure;
}

interface MeasureOptions {
  readonly progress: (message: string) => void;
  /** Whether a fix is worth searching for. */
  readonly needsFix: (searches: readonly SurveyedSearch[]) => boolean;
}

/** The shares of the budget by which each phase ends. The last round must still fit after `end`. */
const UNTIL = { planning: 0.5, surveyIfFailing: 0.5, end: 0.97 };

export async function measureSearches(
  site: AuditSite,
  opened: readonly OpenedSearch[],
  { progress, needsFix }: MeasureOptions,
): Promise<AuditMeasurements> {
  const { pacer } = site;
  const searches = opened.map((each): SurveyedSearch => {
    return { opened: each, survey: new Survey(each.prober, each.subject, byExposure(each), STANDARDS.today) };
  });
  const live = () => searches.filter(({ problem }) => !problem);
  const report = throttled(() => progress(describeProgress(live())));
  const surveyUntil = (isDone: () => boolean) => {
    const bySurvey = new Map(live().map((each) => [each.survey, each]));
    return runSurveys(pacer, [...bySurvey.keys()], {
      until: UNTIL.end,
      probeNext: (survey) =>
        unlessRefusedIn(bySurvey.get(survey) as SurveyedSearch, () => survey.probeNext()),
      afterRound: () => {
        report();
        return isDone();
      },
    });
  };

  let tuner, interruption;
  try {
    progress(`planning ${count(sum(searches.map(({ survey }) => survey.scopes.length)), 'tenant')}`);
    for (const each of searches) await unlessRefusedIn(each, () => each.survey.plan(UNTIL.planning));
    for (const each of live()) each.nearFlip = await unlessRefusedIn(each, () => findNearFlip(each.survey));
    progress('searching as each tenant, with those most at risk first');
    await surveyUntil(() => pacer.spent >= UNTIL.surveyIfFailing && needsFix(live()));
    if (needsFix(live())) {
      tuner = new Tuner(
        site,
        live().filter((each) => findFailing(each).length > 0),
        progress,
      );
      await tuner.run(UNTIL.end);
      await surveyUntil(() => false);
    }
  } catch (error) {
    if (!(error instanceof LiveFailure)) throw error;
    if (error.timeout !== 'duration' || pacer.spent < 1) interruption = error;
  }
  checkAssumptions(searches);
  return { searches, tuner, interruption };
}

/** If a statement cannot be run, this records why, and the audit goes on without it. */
async function unlessRefusedIn<T>(search: SurveyedSearch, work: () => Promise<T>): Promise<T | undefined> {
  try {
    return await work();
  } catch (error) {
    if (error instanceof LiveFailure) throw error;
    search.problem = explainProblem(error);
    return undefined;
  }
}

/** A scope's verdict, once the doubts about its statement have been allowed for. */
export function judgeScope({ opened, survey }: SurveyedSearch, surveyed: SurveyedScope): AuditVerdict {
  const verdict = survey.verdictOf(surveyed);
  const isInDoubt = opened.assumptions.doubts.some((doubt) => concerns(doubt, verdict, isExact(surveyed)));
  return isInDoubt ? 'unproven' : verdict;
}

export function findFailing(search: SurveyedSearch): SurveyedScope[] {
  return search.survey.failing.filter((each) => judgeScope(search, each) === 'fail');
}

/** The scopes that the log shows in use come first. Then the smallest do, since a filter discards the most for them. */
function byExposure({ prober, callsByScope }: OpenedSearch): LiveScope[] {
  const { census, query } = prober.search;
  const calls = new Map(
    census.scopes.map((each) => [each, callsByScope.get(scopeId(query, each.scope)) ?? 0]),
  );
  const isUsed = (scope: LiveScope) => Math.sign(calls.get(scope) ?? 0);
  return census.scopes.toSorted((a, b) => isUsed(b) - isUsed(a) || a.rows - b.rows);
}

function describeProgress(searches: readonly SurveyedSearch[]): string {
  const verdicts = searches.flatMap(({ survey }) => survey.scopes.map((each) => survey.verdictOf(each)));
  const having = (verdict: AuditVerdict) => formatInteger(verdicts.filter((each) => each === verdict).length);
  return `of ${count(verdicts.length, 'tenant')}, ${having('fail')} fail and ${having('pass')} pass so far`;
}
