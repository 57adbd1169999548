// Shares a budget of time among the surveys of several statements.
import { minBy } from '../../core/index.js';
import { LiveFailure, Pacer } from '../../postgres/index.js';
import { Survey, type SurveyedScope } from './survey.js';

interface Schedule {
  /** The share of the budget at which to stop. */
  readonly until: number;
  /** Is called after each round, and ends the work by returning true. */
  readonly afterRound?: (survey: Survey, probed: SurveyedScope) => boolean;
  /** Is called if a statement cannot be run. Its survey then ends, and the others go on. Default: the error is thrown. */
  readonly onRefusal?: (survey: Survey, error: unknown) => void;
}

/** Probes until no round would help. The survey that has had the least time goes next. */
export async function runSurveys(
  pacer: Pacer,
  surveys: readonly Survey[],
  schedule: Schedule,
): Promise<void> {
  const { until, afterRound, onRefusal } = schedule;
  const spent = new Map(surveys.map((survey) => [survey, 0]));
  while (spent.size > 0 && pacer.spent < until) {
    const [survey, own] = minBy([...spent], ([, share]) => share);
    const before = pacer.spent;
    const probed = await survey.probeNext().catch((error: unknown) => {
      if (!onRefusal || error instanceof LiveFailure) throw error;
      onRefusal(survey, error);
      return undefined;
    });
    if (!probed) spent.delete(survey);
    else if (afterRound?.(survey, probed)) return;
    else spent.set(survey, own + pacer.spent - before);
  }
}
