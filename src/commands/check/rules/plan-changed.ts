import { count, groupBy, list, unique } from '../../../core/index.js';
import type { FindingDraft, QueryPlan } from '../../../measure/index.js';
import { hasIndex, indexKey, isVectorIndex, type Index } from '../../../sql/index.js';
import type { SliceComparison } from '../contrast.js';
import type { SlicePair } from '../pairs.js';

/** One finding for each statement, with the index that is responsible. */
export function planChanged(
  contrasts: readonly SliceComparison[],
): { fault: FindingDraft; index: Index | undefined }[] {
  return groupBy(contrasts, ({ query }) => query).flatMap((own) => {
    // Where two plans are costed almost alike, the size of one build's graph can tip the choice.
    const changed = own.filter(({ pairs }) => pairs.every((pair) => changesIn(pair).length > 0));
    const examples = changed.flatMap(({ pairs: [pair] }) => changesIn(pair));
    const example = examples.find(({ blame }) => blame?.isCertain) ?? examples[0];
    if (!example) return [];

    const [{ query, pairs }] = own;
    const { before, after, blame } = example;
    const [from, to] = [describe(before), describe(after)];
    const cause =
      from === to
        ? `The plan of ${query} changes around ${to}`
        : `The plan of ${query} goes from ${from} to ${to}`;
    const fault: FindingDraft = {
      rule: 'plan-changed',
      severity: 'warning',
      query,
      cause,
      message: `${cause}, on ${changed.length} of ${count(own.length, 'slice')}${blame ? `: ${blame.text}` : ''}.`,
      help: 'check that the new plan suits a table of the size that production has',
      ...pairs[0].head.trial.position,
    };
    return { fault, index: blame?.index };
  });
}

function changesIn(pair: SlicePair) {
  return pair.readings
    .map(({ base, head }) => ({ before: base.plan, after: head.plan }))
    .filter(({ before, after }) => before.shape !== after.shape && unnamed(before) !== unnamed(after))
    .map((plans) => ({ ...plans, blame: responsible(plans, pair) }));
}

/** An index or a table that is only renamed changes no plan. */
function unnamed({ shape, indexes }: QueryPlan): string {
  const keyOf = (name: string) =>
    indexes
      .filter((index) => index.name === name)
      .map(indexKey)
      .join();
  const steps = shape.split(' > ').map((step) => step.replace(/ on .*/, '').replace(/(?<= using ).*/, keyOf));
  return steps.join();
}

function responsible({ before, after }: Record<'before' | 'after', QueryPlan>, { base, head }: SlicePair) {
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

function describe({ indexes, vectorIndexes }: QueryPlan): string {
  const names = (some: QueryPlan['indexes']) => {
    const all = unique(some.map(({ name }) => name));
    return all.length > 3 ? count(all.length, 'index', 'indexes') : list(all);
  };
  if (vectorIndexes.length > 0) return `a scan of ${names(vectorIndexes)}`;
  return indexes.length > 0
    ? `an exact search through ${names(indexes)}`
    : 'an exact search of the whole table';
}
