// Looks for scopes of a live table that are right today only because Postgres sorts them exactly, and that the planner
// is close to sending to the vector index.
import { minBy } from '../../core/index.js';
import { FORCE_INDEX } from '../probe/explain.js';
import { isExact, Survey, type SurveyedScope } from './survey.js';
import { ScopeTally, STANDARDS } from './tally.js';

export interface NearFlip {
  /** The scope that is closest to flipping, with the probes that were run on the index. */
  readonly surveyed: SurveyedScope;
  /** The planner's cost for the index, over its cost for the exact search. */
  readonly costRatio: number;
}

/** The largest of the exact scopes flip first, so only these are asked about. */
const SCOPES_ASKED = 5;
const PROBES_OF_EACH_KIND = 12;

/** Returns the scope that is closest to flipping, if that is within the config's margin and it would then fail. */
export async function findNearFlip({ prober, subject, scopes }: Survey): Promise<NearFlip | undefined> {
  const { vectors, bars } = prober.search;
  const exact = subject.exactOnPurpose ? [] : scopes.filter(isExact).slice(0, SCOPES_ASKED);
  const forced = await prober.plan(
    subject,
    exact.map(({ scope }) => scope),
    { overrides: FORCE_INDEX },
  );
  const near = exact.flatMap(({ scope, plan: chosen }, index) => {
    const plan = forced[index];
    const costRatio = plan?.vectorIndexes[0] && chosen?.cost ? plan.cost / chosen.cost : Infinity;
    return costRatio <= bars.planMargin ? { scope, plan, costRatio } : [];
  });
  if (near.length === 0) return undefined;

  const { scope, plan, costRatio } = minBy(near, (each) => each.costRatio);
  const tally = new ScopeTally(vectors.kindsFor(scope), bars, STANDARDS.today, subject.hasExactFallback);
  for (const { kind, left } of tally.inDoubt) {
    const probes = await vectors.draw(scope, kind, { done: 0, count: Math.min(left, PROBES_OF_EACH_KIND) });
    if (probes.length === 0) continue;
    const { grades, cost } = await prober.probe(subject, scope, plan, probes, FORCE_INDEX);
    tally.addGrades(kind, grades);
    tally.addCost(cost);
  }
  return tally.verdict === 'fail' ? { surveyed: { scope, tally, plan }, costRatio } : undefined;
}
