// plan-changed: Postgres chooses a different plan for a statement in the head than in the base.
import { count, groupBy, list, unique } from '../../../core/index.js';
import { applyWaiver, type FindingDraft, type QueryPlan } from '../../../measure/index.js';
import { hasIndex, indexKey, isVectorIndex } from '../../../sql/index.js';
import { attributeToChange } from '../findings.js';
import type { SlicePair } from '../pairs.js';
import type { PullRequest } from '../pull-request.js';
import type { SliceComparison } from '../slice-comparison.js';

/** Returns at most one finding for each statement. If the pull request changes the responsible index, it points at that change. */
export function planChanged(comparisons: readonly SliceComparison[], change: PullRequest): FindingDraft[] {
  return groupBy(comparisons, ({ query }) => query).flatMap((own) => {
    // A change counts only if every build shows it. Between plans of nearly equal cost, the size of one build's
    // index can decide.
    const changed = own.filter(({ pairs }) => pairs.every((pair) => findPlanChanges(pair).length > 0));
    const examples = changed.flatMap(({ pairs: [pair] }) => findPlanChanges(pair));
    const example = examples.find(({ responsibleIndex }) => responsibleIndex?.isCertain) ?? examples[0];
    if (!example) return [];

    const [{ query, pairs }] = own;
    const { before, after, responsibleIndex } = example;
    const from = describePlan(before);
    const to = describePlan(after);
    const cause =
      from === to
        ? `The plan of ${query} still uses ${to}, but its other steps change`
        : `The plan of ${query} goes from ${from} to ${to}`;
    const finding: FindingDraft = {
      rule: 'plan-changed',
      severity: 'warning',
      query,
      cause,
      message: `${cause}, on ${changed.length} of ${count(own.length, 'slice')}${responsibleIndex ? `: ${responsibleIndex.text}` : ''}.`,
      help: 'check that the new plan suits a table of the size that production has',
      position: pairs[0].head.trial.position,
    };
    const all = change.differencesIn(query);
    const ofIndex = all.filter(
      ({ index }) => index && responsibleIndex && hasIndex([index], responsibleIndex.index),
    );
    const causes = ofIndex.length > 0 ? ofIndex : all;
    return applyWaiver(attributeToChange(finding, causes), change.head.project.waivers);
  });
}

function findPlanChanges(pair: SlicePair) {
  return pair.probes
    .map(({ base, head }) => ({ before: base.plan, after: head.plan }))
    .filter(
      ({ before, after }) =>
        before.shape !== after.shape && shapeWithoutNames(before) !== shapeWithoutNames(after),
    )
    .map((plans) => ({ ...plans, responsibleIndex: findResponsibleIndex(plans, pair) }));
}

/** The shape of a plan with its indexes identified by definition, so that renaming an index or a table is no change of plan. */
function shapeWithoutNames({ shape, indexes }: QueryPlan): string {
  const keyOf = (name: string) =>
    indexes
      .filter((index) => index.name === name)
      .map(indexKey)
      .join();
  const steps = shape.split(' > ').map((step) => step.replace(/ on .*/, '').replace(/(?<= using ).*/, keyOf));
  return steps.join();
}

/** `isCertain` is true if the index exists on only one side, so that the pull request must have added or dropped it. */
function findResponsibleIndex(
  { before, after }: Record<'before' | 'after', QueryPlan>,
  { base, head }: SlicePair,
) {
  const vectorFirst = ({ vectorIndexes, indexes }: QueryPlan) => unique([...vectorIndexes, ...indexes]);
  const taken = vectorFirst(after).filter((index) => !hasIndex(before.indexes, index));
  const left = vectorFirst(before).filter((index) => !hasIndex(after.indexes, index));
  const reasons = [
    [taken.find((index) => !hasIndex(base?.indexes, index)), 'is new, and the planner takes it', true],
    [left.find((index) => !hasIndex(head.indexes, index)), 'is gone', true],
    [taken.find(isVectorIndex), 'is now used', false],
    [left[0], 'is no longer used', false],
    [taken[0], 'is now used', false],
  ] as const;
  const [index, what, isCertain] = reasons.find(([found]) => found) ?? [];
  return index && { index, text: `${index.name} ${what}`, isCertain };
}

function describePlan({ indexes, vectorIndexes }: QueryPlan): string {
  const names = (some: QueryPlan['indexes']) => {
    const all = unique(some.map(({ name }) => name));
    return all.length > 3 ? count(all.length, 'index', 'indexes') : list(all);
  };
  if (vectorIndexes.length > 0) return `a scan of ${names(vectorIndexes)}`;
  return indexes.length > 0
    ? `an exact search through ${names(indexes)}`
    : 'an exact search of the whole table';
}
