// A fix that is tried on a live database, and the proof that it holds for every scope.
import {
  at,
  count,
  formatInteger,
  formatShare,
  sum,
  WORK_TIE_FACTOR,
  type AuditVerdict,
} from '../../../core/index.js';
import type { LiveScope } from '../../../corpus/index.js';
import {
  findNearFlip,
  runSurveys,
  STANDARDS,
  Survey,
  type Subject,
  type SurveyedScope,
} from '../../../measure/index.js';
import { describeScope, Pacer } from '../../../postgres/index.js';
import { classifyChanges, type Candidate } from '../../../project/index.js';
import type { Design } from '../../suggest/design.js';
import { throttled } from '../progress.js';
import type { FailingSearch, Panel } from './panel.js';

export interface SearchCost {
  readonly work: number;
  readonly meanMs: number;
}

export class TriedFix {
  verdict: AuditVerdict = 'unproven';
  reason = 'it worked for the few tenants that it was first tried on';
  /** The figures of the worst scope so far. */
  recall = 1;
  fill = 1;
  /** Its mean cost. If it failed before all of the panel was tried, that is only a floor, and `isCosted` is false. */
  cost: SearchCost = { work: 0, meanMs: 0 };
  isCosted = false;
  /** Whether it has been tried beyond the panel. */
  isVerified = false;
  scopesPassed = 0;

  /** `subjects` has the candidate's form of each statement. */
  constructor(
    readonly design: Design,
    readonly candidate: Candidate,
    readonly subjects: ReadonlyMap<FailingSearch, Subject>,
  ) {}

  /** Plans some scopes of a statement under this fix, until the budget is spent to `until`. */
  async survey(search: FailingSearch, scopes: readonly LiveScope[], until: number): Promise<Survey> {
    const survey = new Survey(
      search.opened.prober,
      this.subjects.get(search) as Subject,
      scopes,
      STANDARDS.fix,
    );
    await survey.plan(until, search.survey.prefersGenericPlan);
    return survey;
  }

  record({ tally }: SurveyedScope): void {
    const { recall, fill } = tally.summarise();
    this.recall = Math.min(this.recall, recall ?? 1);
    this.fill = Math.min(this.fill, fill ?? 1);
  }

  reject({ subject: { query } }: Survey, { scope, tally }: SurveyedScope, lead = ''): void {
    const { recall, fill } = tally.summarise();
    const where = query.scopes[0] ? `for ${describeScope(query, scope.scope)}, ` : '';
    this.verdict = 'fail';
    this.reason = `${lead}${where}searches got ${formatShare(fill ?? 0)} of the expected rows and ${formatShare(recall ?? 0)} of the nearest ones`;
  }

  /** Tries the fix on every scope, until one fails or the budget is spent to `until`. A scope that fails joins the panel. */
  async verify(
    pacer: Pacer,
    panel: Panel,
    until: number,
    progress: (message: string) => void,
  ): Promise<void> {
    this.isVerified = true;
    const searches = new Map<Survey, FailingSearch>();
    for (const search of panel.searches) {
      const scopes = search.survey.scopes.filter(({ tally }) => !tally.isEmpty).map(({ scope }) => scope);
      const survey = await this.survey(search, fromBothEnds(scopes), until);
      searches.set(survey, search);
      // A wider scan is costed higher, so it can seem to fix a scope by tipping it to an exact plan that will not last.
      const flip = await findNearFlip(survey);
      if (!flip) continue;
      this.reject(survey, flip.surveyed, 'it works only until Postgres switches to the vector index: then, ');
      return;
    }

    const surveys = [...searches.keys()];
    const total = sum(surveys.map(({ scopes }) => scopes.length));
    const holds = (survey: Survey, each: SurveyedScope) =>
      each.tally.isEmpty || survey.verdictOf(each) === 'pass';
    const countPassed = () =>
      sum(surveys.map((survey) => survey.scopes.filter((each) => holds(survey, each)).length));
    const report = throttled(() =>
      progress(
        `${this.candidate.name} works for ${formatInteger(countPassed())} of ${count(total, 'tenant')} so far`,
      ),
    );
    await runSurveys(pacer, surveys, {
      until,
      afterRound: (survey, probed) => {
        report();
        // A scope that stays too close to a bar to call rules the fix out too.
        if (holds(survey, probed) || probed.tally.inDoubt.length > 0) return false;
        this.reject(survey, probed);
        panel.putFirst(searches.get(survey) as FailingSearch, probed.scope);
        return true;
      },
    });
    for (const each of surveys.flatMap(({ scopes }) => scopes)) this.record(each);
    this.scopesPassed = countPassed();
    if (this.verdict === 'fail') return;
    if (this.scopesPassed === total) this.verdict = 'pass';
    // A tenant counts once for each statement, so with several the total is not a number of tenants.
    const everyone =
      surveys.length > 1
        ? `every tenant in ${count(surveys.length, 'statement')}`
        : `all ${count(total, 'tenant')}`;
    this.reason =
      this.verdict === 'pass'
        ? `it works for ${total === 1 ? 'the search' : everyone}`
        : `it failed for no tenant, and was proven for ${formatInteger(this.scopesPassed)} of ${formatInteger(total)} before the time budget ran out`;
  }
}

/** The least work wins. In a tie, a fix that changes no statement does. */
export function chooseCheapest(fixes: readonly TriedFix[]): TriedFix | undefined {
  const byWork = fixes.toSorted((a, b) => a.cost.work - b.cost.work);
  const tied = byWork.filter(({ cost }) => cost.work <= WORK_TIE_FACTOR * at(byWork, 0).cost.work);
  return tied.find(({ candidate }) => !classifyChanges(candidate).includes('statement')) ?? tied[0];
}

/** Orders scopes by turns from the largest and the smallest, since a fix fails first at one end or the other. */
function fromBothEnds(scopes: readonly LiveScope[]): LiveScope[] {
  const bySize = scopes.toSorted((a, b) => b.rows - a.rows);
  return bySize.map((_, index) => at(bySize, index % 2 === 0 ? index / 2 : bySize.length - (index + 1) / 2));
}
