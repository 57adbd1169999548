// What the head does wrong on rows, set against what the base does there.
import { groupBy, list, percentile, unique, type AdvisorError } from '../../core/index.js';
import {
  applyWaiver,
  judgeSlice,
  missesInEveryBuild,
  sliceFindings,
  type FindingDraft,
  type JudgedSlice,
  type JudgingCriteria,
  type RuleId,
} from '../../measure/index.js';
import { hasIndex } from '../../sql/index.js';
import { attributeToChange } from './cause.js';
import type { PullRequest } from './change.js';
import { asExisting, isError, type Charge } from './charge.js';
import type { SliceComparison } from './contrast.js';
import { regressionFindings } from './falls.js';
import type { SideResult } from './pairs.js';
import { planChanged } from './rules/plan-changed.js';

/** Latency is noisy, so only a median this many times the base's is spoken of. */
const MUCH_SLOWER = 2;

/** `doubtOf` says why the base was not measured on a slice, where it should have been. */
export function measuredFaults(
  contrasts: readonly SliceComparison[],
  change: PullRequest,
  doubtOf: (contrast: SliceComparison) => AdvisorError | undefined,
): Charge[] {
  const compared = contrasts.filter(({ scores }) => scores.length > 0);
  const alone = contrasts.filter(({ scores }) => scores.length === 0);
  const falls = regressionFindings(compared, change);
  return [
    ...groupBy(compared, ({ query }) => query).flatMap((own) => [
      ...newLeaks(own, change),
      ...missedBars(own, falls, change),
    ]),
    ...falls,
    ...groupBy(alone, (contrast) => doubtOf(contrast)).flatMap((own) =>
      judgedAlone(own, change.head.project).map((fault) => ({ ...fault, doubt: doubtOf(own[0]) })),
    ),
    ...planChanged(compared).map(({ fault, index }) => {
      const all = change.differencesIn(fault.query);
      const its = all.filter((each) => index && each.index && hasIndex([each.index], index));
      return applyWaiver(attributeToChange(fault, its.length > 0 ? its : all), change.head.project.waivers);
    }),
  ];
}

/** A statement, or a policy, that has stopped telling scopes apart. */
export function scopeLeakFinding(
  query: string,
  labels: readonly string[],
  { head, differencesIn }: PullRequest,
): FindingDraft {
  const cause = `${query} returns the same rows whatever the value of ${list(labels)}`;
  const fault: FindingDraft = {
    rule: 'scope-leak',
    severity: 'error',
    query,
    cause,
    message: `${cause}, so each scope sees the others' rows.`,
    help: 'restore the filter or the policy that kept scopes apart',
    ...head.reviews.find((review) => review.query === query)?.position,
  };
  return attributeToChange(fault, differencesIn(query));
}

function newLeaks(
  contrasts: readonly [SliceComparison, ...SliceComparison[]],
  change: PullRequest,
): FindingDraft[] {
  const pairs = contrasts.flatMap((each) => each.pairs);
  const idleIn = (side: 'base' | 'head') => pairs.flatMap((pair) => pair[side]?.workload.idleScopes ?? []);
  const idle = unique(idleIn('head')).filter((label) => !idleIn('base').includes(label));
  return idle.length > 0 ? [scopeLeakFinding(contrasts[0].query, idle, change)] : [];
}

/** The bars that one statement misses. Unless it also fell, that is no doing of the change. */
function missedBars(
  contrasts: readonly [SliceComparison, ...SliceComparison[]],
  falls: readonly FindingDraft[],
  change: PullRequest,
): Charge[] {
  const { project } = change.head;
  const [{ query }] = contrasts;
  const own = falls.filter((fall) => fall.query === query);
  const rulesIn = (some: readonly SliceComparison[], side: 'base' | 'head') =>
    sliceFindings(cellsIn(some, side, project), project).map(({ rule }) => rule);
  // A miss in the odd build would come and go from run to run.
  const steady = (rule: RuleId, some: readonly SliceComparison[]) => {
    const cells = cellsIn(some, 'head', project);
    const isSteady =
      rule === 'scope-leak' ||
      missesInEveryBuild(
        withMisses(cellsIn(some, 'head', { ...project, waivers: [] }), (each) => each === rule),
      );
    return sliceFindings(cells, project).filter((fault) => fault.rule === rule && isSteady);
  };

  return rulesIn(contrasts, 'head').flatMap((rule): Charge[] => {
    if (own.some((fall) => fall.rule === rule)) return [];
    const old =
      rule === 'scope-leak' && rulesIn(contrasts, 'base').includes(rule)
        ? contrasts
        : contrasts.filter((each) => rulesIn([each], 'base').includes(rule));
    const fresh = contrasts.filter((each) => !old.includes(each));
    const isWorthSaying =
      rule === 'scope-leak' || (!own.some(isError) && (rule !== 'slow-query' || fresh.some(isMuchSlower)));
    const news = (isWorthSaying ? steady(rule, fresh) : []).map((fault) =>
      rule === 'scope-leak'
        ? attributeToChange(fault, change.differencesIn(query))
        : excused(fault, rulesIn(fresh, 'base')),
    );
    return [...news, ...steady(rule, old).map(asExisting)];
  });
}

/** `before` are the rules that the base breaks on the same slices. */
function excused(fault: FindingDraft, before: readonly RuleId[]): FindingDraft {
  const why =
    fault.rule === 'slow-query'
      ? 'Timing fails no check.'
      : before.includes('latent-starvation') && fault.rule !== 'latent-starvation'
        ? 'That was latent in the base, where only a cost estimate kept the planner off the index.'
        : 'The base meets that bar, but by no more than noise or a near tie of plans.';
  return {
    ...fault,
    severity: isError(fault) ? 'warning' : fault.severity,
    message: `${fault.message} ${why}`,
  };
}

/** With no base to go by, it is an error if every build misses some bar, as in evaluate. */
function judgedAlone(contrasts: readonly SliceComparison[], standards: JudgingCriteria): FindingDraft[] {
  return groupBy(contrasts, ({ query }) => query).flatMap((own) => {
    const cells = cellsIn(own, 'head', standards);
    const untimed = withMisses(cells, (rule) => rule !== 'slow-query');
    return sliceFindings(cells, standards).map((fault) => {
      const isSure =
        fault.rule === 'scope-leak' || (fault.rule !== 'slow-query' && missesInEveryBuild(untimed));
      return isError(fault) && !isSure ? { ...fault, severity: 'warning' as const } : fault;
    });
  });
}

function cellsIn(
  contrasts: readonly SliceComparison[],
  side: 'base' | 'head',
  standards: JudgingCriteria,
): JudgedSlice[] {
  return contrasts
    .flatMap(({ pairs }) => pairs)
    .flatMap(({ corpus, build, [side]: half }) =>
      half ? judgeSlice({ corpus, build, trial: half.trial, result: half.result }, standards) : [],
    );
}

function withMisses(cells: readonly JudgedSlice[], counts: (rule: RuleId) => boolean): JudgedSlice[] {
  return cells.map((cell) => ({ ...cell, misses: cell.misses.filter(({ rule }) => counts(rule)) }));
}

function isMuchSlower({ pairs }: SliceComparison): boolean {
  const median = (half: SideResult | undefined) =>
    half ? percentile(half.result.latenciesMs, 50) : Infinity;
  return pairs.every(({ base, head }) => median(head) >= MUCH_SLOWER * median(base));
}
