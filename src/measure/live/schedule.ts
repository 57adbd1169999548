// Shares a budget of time among the surveys of several statements.
import { minBy } from '../../core/index.js';
import { Pacer } from '../../postgres/index.js';
import { Survey, type SurveyedScope } from './survey.js';

interface Schedule {
  /** The share of the budget at which to stop. */
  readonly until: number;
  /** Is called after each round, and ends the work by returning true. */
  readonly afterRound?: (survey: Survey, probed: SurveyedScope) => boolean;
  /** Runs a survey's next round. Default: its own `probeNext`. */
  readonly probeNext?: (survey: Survey) => Promise<SurveyedScope | undefined>;
}

/** Probes until no round would help. The survey that has had the least time goes next. */
export async function runSurveys(
  pacer: Pacer,
  surveys: readonly Survey[],
  schedule: Schedule,
): Promise<void> {
  const { until, afterRound, probeNext = (survey: Survey) => survey.probeNext() } = schedule;
  const spent = new Map(surveys.map((survey) => [survey, 0]));
  while (spent.size > 0 && pacer.spent < until) {
    const [survey, own] = minBy([...spent], ([, share]) => share);
    const before = pacer.spent;
    const probed = await probeNext(survey);
    if (!probed) spent.delete(survey);
    else if (afterRound?.(survey, probed)) return;
    else spent.set(survey, own + pacer.spent - before);
  }
}
