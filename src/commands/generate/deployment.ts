// The order in which to deploy a fix that has both a migration and a change to the application.
import { at, describeScore, list, meetsBar, type DeploymentState } from '../../core/index.js';
import {
  judgeSlices,
  sliceId,
  statementFindings,
  type JudgedSlice,
  type Trial,
} from '../../measure/index.js';
import type { Project } from '../../project/index.js';
import { EMPTY_PLAN, isEmptyPlan, type IndexSet, type MigrationPlan } from './plan/plan.js';
import { qualifiedName } from './sql-text.js';

export type StateName = DeploymentState['state'];

/** The trials of each state, all on the same builds. A state in which a statement cannot run has none. */
export type StateTrials = ReadonlyMap<StateName | 'today', readonly Trial[] | undefined>;

type Score = 'fill' | 'recall';

/** A score must fall by more than this to count, since new indexes change which slices are probed for how long. */
const NOTICEABLE_FALL = 0.05;

/**
 * Takes the drops of the old indexes out of a plan, which may leave no first part. Those of a set that is only being
 * brought up to date stay.
 */
export function splitOffDrops(plan: MigrationPlan): { first?: MigrationPlan; later?: MigrationPlan } {
  const isForAllScopes = (set: IndexSet) => set.kind === 'one' && set.scopeSet === undefined;
  if (!plan.drops.some(isForAllScopes)) return { first: plan };
  const { builds, additions, tables, vectorSchema } = plan;
  const drops = plan.drops.filter((set) => !isForAllScopes(set));
  // A scope's index may be gone again by the time of the drop, so only the others are required.
  const requires = builds.filter(isForAllScopes).map(qualifiedName);
  const touchesTables = builds.length + drops.length + additions.length > 0;
  const first = { ...plan, drops, tables: touchesTables ? tables : [] };
  return {
    first: isEmptyPlan(first) ? undefined : first,
    later: { ...EMPTY_PLAN, drops: plan.drops.filter(isForAllScopes), requires, tables, vectorSchema },
  };
}

/** Compares each state with today's, slice by slice. */
export function judgeStates(trials: StateTrials, project: Project): DeploymentState[] {
  const slicesOf = (state: StateName | 'today') => judgeSlices(trials.get(state) ?? [], project);
  // The scores take no account of order, which a stored relaxed_order takes from a statement that does not sort again.
  const countUnsorted = (state: StateName | 'today') =>
    statementFindings(
      (trials.get(state) ?? []).flatMap(({ queries }) => queries),
      project,
    ).filter(({ rule }) => rule === 'relaxed-order-unsorted').length;
  const today = new Map(slicesOf('today').map((slice) => [sliceId(slice), slice]));
  return [...trials.keys()].flatMap((state) => {
    if (state === 'today') return [];
    const slices = slicesOf(state);
    if (slices.length === 0) return { state, isWorse: true, recall: null, fill: null };
    const missesRows = slices.some((slice) => {
      const before = today.get(sliceId(slice));
      if (!before) return false;
      const leaks = ({ misses }: JudgedSlice) => misses.some(({ rule }) => rule === 'scope-leak');
      const hasFallen = (score: Score) =>
        scoresByPlan(slice, score).some(
          (now, plan) =>
            !meetsBar(now, project.bars[score]) &&
            now < at(scoresByPlan(before, score), plan) - NOTICEABLE_FALL,
        );
      return hasFallen('fill') || hasFallen('recall') || (leaks(slice) && !leaks(before));
    });
    const lowest = (score: Score) => Math.min(...slices.flatMap((slice) => scoresByPlan(slice, score)));
    const isWorse = missesRows || countUnsorted(state) > countUnsorted('today');
    return { state, isWorse, recall: lowest('recall'), fill: lowest('fill') };
  });
}

/** A slice's score under the plan that Postgres chose, and under the vector index, which a larger table may bring it to take. */
function scoresByPlan({ result: { chosen, forced } }: JudgedSlice, score: Score): number[] {
  return [chosen[score], (forced ?? chosen)[score]];
}

/** Says what to deploy first, and what the searches get meanwhile. `changes` sums up the application's part. */
export function describeOrder(states: readonly DeploymentState[], changes: string): string {
  const find = (name: StateName) => states.find(({ state }) => state === name);
  const migrationOnly = find('migration-only');
  const needs = `The fix also needs a change to the application: ${changes}.`;
  if (!migrationOnly?.isWorse) return `${needs} Apply this migration first, and then ship that.`;
  const harm = `Without it, this migration can make a search worse than it is today${describeScores(migrationOnly)}.`;
  return find('application-only')?.isWorse
    ? `${needs} ${harm} So can that change without this migration, so deploy them together.`
    : `${needs} SHIP THAT FIRST. ${harm}`;
}

/** Says that the old indexes stay, and how to drop them. */
export function describeLaterDrop(
  { drops }: MigrationPlan,
  states: readonly DeploymentState[],
  next: string,
): string {
  const names = drops.length > 3 ? 'the old indexes' : list(drops.map(({ name }) => name));
  const meanwhile = states.find(({ state }) => state === 'old-index-kept');
  const scores =
    meanwhile && meanwhile.fill !== 1
      ? ` While the old index stays, a search can still come back short${describeScores(meanwhile)}.`
      : '';
  return `Once the application's change has shipped, ${next} to write the migration that drops ${names}.${scores}`;
}

function describeScores({ fill, recall }: DeploymentState): string {
  if (fill === null || recall === null) return ': it fails';
  return ` (the worst gets ${describeScore('fill', fill)}, and ${describeScore('recall', recall)})`;
}
