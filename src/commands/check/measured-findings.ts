// Turns the measurements of both sides into findings: regressions, new leaks and missed bars.
import {
  capitalised,
  count,
  formatShare,
  groupBy,
  list,
  mean,
  meetsBar,
  minBy,
  percentile,
  qualityRank,
  unique,
} from '../../core/index.js';
import { describeSlice } from '../../corpus/index.js';
import {
  applyWaiver,
  describeShortfall,
  describeWorstProbe,
  isError,
  judgeSlice,
  missesInEveryBuild,
  recallHelp,
  sliceFindings,
  usableIndexes,
  type FindingDraft,
  type JudgedSlice,
  type JudgingCriteria,
  type RuleId,
} from '../../measure/index.js';
import { describeScope, type Scope } from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import { isWrittenByAdvisor } from '../generate/signature.js';
import { asExisting, attributeToChange } from './findings.js';
import type { SideResult, SlicePair } from './pairs.js';
import { reviewsOf, type PullRequest, type Side } from './pull-request.js';
import type { ScoreChange, SliceComparison } from './slice-comparison.js';

type QueryComparisons = readonly [SliceComparison, ...SliceComparison[]];

/** A drop in one score of one slice that is proven to be more than noise. */
interface Regression extends ScoreChange {
  readonly comparison: SliceComparison;
  readonly rule: RuleId;
}

/** The rules that a regression can break, most severe first. */
const REGRESSION_RULES: readonly RuleId[] = ['starvation', 'low-recall', 'latent-starvation', 'quality-fell'];
/** Latency is noisy, so a newly slow query is reported only if its median is this many times the base's. */
const MUCH_SLOWER = 2;

/** Judges slices that were measured on both sides. */
export function judgeAgainstBase(
  comparisons: readonly SliceComparison[],
  change: PullRequest,
): FindingDraft[] {
  const regressions = regressionFindings(comparisons, change);
  const others = groupBy(comparisons, ({ query }) => query).flatMap((own) => [
    ...findNewLeaks(own, change),
    ...findMissedBars(own, regressions, change),
  ]);
  return [...others, ...regressions];
}

/** Judges slices that only the head was measured on. As in evaluate, a miss is an error only if every build has one. */
export function judgeWithoutBase(
  comparisons: readonly SliceComparison[],
  criteria: JudgingCriteria,
): FindingDraft[] {
  return groupBy(comparisons, ({ query }) => query).flatMap((own) => {
    const slices = slicesForSide(own, 'head', criteria);
    const alwaysMisses = missesInEveryBuild(slices, ({ rule }) => rule !== 'slow-query');
    return sliceFindings(slices, criteria).map((finding) => {
      const isCertain = finding.rule === 'scope-leak' || (finding.rule !== 'slow-query' && alwaysMisses);
      return isError(finding) && !isCertain ? { ...finding, severity: 'warning' as const } : finding;
    });
  });
}

/** Returns one finding for each statement and rule, which describes the slice whose score dropped the most. */
export function regressionFindings(
  comparisons: readonly SliceComparison[],
  change: PullRequest,
): FindingDraft[] {
  const { bars, waivers } = change.head.project;
  const regressions = comparisons.flatMap((comparison) => findRegression(comparison, bars) ?? []);
  const groups = groupBy(
    REGRESSION_RULES.flatMap((rule) => regressions.filter((each) => each.rule === rule)),
    ({ comparison, rule }) => JSON.stringify([comparison.query, rule]),
  );
  const findings: FindingDraft[] = [];
  for (const group of groups) {
    const worst = minBy(group, ({ before, after }) => after - before);
    const { query } = worst.comparison;
    // Once a statement has an error, its less severe regressions are left out, since they have the same cause.
    if (findings.some((each) => each.query === query && isError(each))) continue;
    const benefit = worst.rule === 'quality-fell' ? findBenefit(query, comparisons, change) : undefined;
    const finding = describeRegression(worst, group.length - 1, bars, benefit);
    findings.push(applyWaiver(attributeToChange(finding, change.differencesIn(query)), waivers));
  }
  return findings;
}

/** The finding for a statement that now returns the same rows for every value of the scopes in `labels`. */
export function scopeLeakFinding(
  query: string,
  labels: readonly string[],
  { head, differencesIn }: PullRequest,
): FindingDraft {
  const cause = `${query} returns the same rows whatever the value of ${list(labels)}`;
  const finding: FindingDraft = {
    rule: 'scope-leak',
    severity: 'error',
    query,
    cause,
    message: `${cause}, so each tenant sees the others' rows.`,
    help: 'restore the filter or the policy that kept tenants apart',
    position: reviewsOf(head, query)[0]?.position,
  };
  return attributeToChange(finding, differencesIn(query));
}

function findRegression(comparison: SliceComparison, bars: Bars): Regression | undefined {
  const dropped = comparison.scores.filter(({ status }) => status === 'fell');
  const missed = dropped.find(({ metric, after }) => !meetsBar(after, bars[metric]));
  if (!missed) return dropped[0] && { ...dropped[0], comparison, rule: 'quality-fell' };
  if (missed.ifFlipped) return { ...missed, comparison, rule: 'latent-starvation' };
  return { ...missed, comparison, rule: missed.metric === 'fill' ? 'starvation' : 'low-recall' };
}

/** Describes what the pull request gains in return for a regression that stays within the bars, if anything. */
function findBenefit(
  query: string,
  comparisons: readonly SliceComparison[],
  { base, head, files, addedCode }: PullRequest,
): string | undefined {
  const { bars } = head.project;
  const meetsBars = ({ scores }: SliceComparison, side: 'before' | 'after') =>
    scores.every((each) => meetsBar(each[side], bars[each.metric]));
  const canUseIndex = (side: Side | undefined) => reviewsOf(side, query).flatMap(usableIndexes).length > 0;
  if (
    comparisons.some((each) => each.query === query && !meetsBars(each, 'before') && meetsBars(each, 'after'))
  ) {
    return 'fixing other searches that failed on the base';
  }
  if (canUseIndex(head) && !canUseIndex(base)) return 'giving the search its first vector index';
  return [...files, ...addedCode].some(
    ({ isNew, source }) => isNew && source && isWrittenByAdvisor(source.text),
  )
    ? 'a migration that advisor measured and wrote'
    : undefined;
}

function describeRegression(
  { rule, metric, ifFlipped, before, after, comparison }: Regression,
  otherSlices: number,
  bars: Bars,
  benefit: string | undefined,
): FindingDraft {
  const { query, corpus, name, pairs } = comparison;
  const { trial, result, workload } = minBy(pairs, ({ head }) =>
    qualityRank(ifFlipped ? head.result.ifFlipped : head.result.chosen),
  ).head;
  const example = (ifFlipped ? result.worstIfFlipped : undefined) ?? result.worst;
  const shortfall = metric === 'fill' && example.shortfall ? describeShortfall(example.shortfall) : undefined;

  const cause = `the share of ${metric === 'fill' ? 'the expected rows' : `the ${bars.k} nearest rows`} that come back falls from ${formatShare(before)} to ${formatShare(after)}`;
  const worstScope = shortfall || ifFlipped ? undefined : mostRegressedScope(pairs, metric);
  const sentences = [
    `${ifFlipped ? `Postgres is close to using the vector index, and once it does, ${cause}` : capitalised(cause)}, ${rule === 'quality-fell' ? 'which still meets' : 'which is below'} the threshold of ${formatShare(bars[metric])}.`,
    shortfall && `The worst test search returned ${describeWorstProbe(example)}: ${shortfall.cause}.`,
    worstScope && `It falls furthest for ${describeScope(workload.query, worstScope)}.`,
    `This was measured for ${describeSlice(name)}, in ${count(pairs.length, 'index build')} on the ${corpus} test rows.${otherSlices > 0 ? ` It also shows in ${count(otherSlices, 'other group')} of test searches.` : ''}`,
    benefit && `That is the price of ${benefit}.`,
  ];
  const help = shortfall?.help ?? recallHelp(example.index?.method);
  return {
    rule,
    severity: benefit ? 'warning' : 'error',
    query,
    cause,
    message: sentences.filter(Boolean).join(' '),
    help:
      rule === 'quality-fell' && !benefit
        ? `${help}; to accept any drop that still meets the thresholds, waive quality-fell in the config`
        : help,
    position: trial.position,
  };
}

/** Returns the scope whose mean score dropped the most, or undefined if the probes were all of one scope. */
function mostRegressedScope(pairs: readonly SlicePair[], metric: 'fill' | 'recall'): Scope | undefined {
  const scopes = groupBy(
    pairs.flatMap(({ probes }) => probes),
    ({ head }) => JSON.stringify(head.probe.scope),
  );
  const meanChange = (own: SlicePair['probes']) =>
    mean(own.map(({ base, head }) => head.chosen[metric] - base.chosen[metric]));
  return scopes.length > 1 ? minBy(scopes, meanChange)[0].head.probe.scope : undefined;
}

function findNewLeaks(comparisons: QueryComparisons, change: PullRequest): FindingDraft[] {
  const pairs = comparisons.flatMap((each) => each.pairs);
  const idleIn = (side: 'base' | 'head') => pairs.flatMap((pair) => pair[side]?.workload.idleScopes ?? []);
  const idle = unique(idleIn('head')).filter((label) => !idleIn('base').includes(label));
  return idle.length > 0 ? [scopeLeakFinding(comparisons[0].query, idle, change)] : [];
}

/**
 * Reports the bars that one statement misses without a proven regression. A miss that the base has too is marked as
 * existing. A miss that only the head has is a warning, unless it is a leak.
 */
function findMissedBars(
  comparisons: QueryComparisons,
  allRegressions: readonly FindingDraft[],
  change: PullRequest,
): FindingDraft[] {
  const { project } = change.head;
  const [{ query }] = comparisons;
  const regressions = allRegressions.filter((each) => each.query === query);
  const findingsOn = (slices: readonly SliceComparison[], side: 'base' | 'head') =>
    sliceFindings(slicesForSide(slices, side, project), project);
  const brokenRules = (slices: readonly SliceComparison[], side: 'base' | 'head') =>
    findingsOn(slices, side).map(({ rule }) => rule);
  // Except for a leak, a miss counts only if every build has it. Otherwise it would come and go from run to run.
  const consistentMisses = (rule: RuleId, slices: readonly SliceComparison[]) => {
    const unwaived = slicesForSide(slices, 'head', { ...project, waivers: [] });
    if (rule !== 'scope-leak' && !missesInEveryBuild(unwaived, (miss) => miss.rule === rule)) return [];
    return findingsOn(slices, 'head').filter((each) => each.rule === rule);
  };

  return brokenRules(comparisons, 'head').flatMap((rule) => {
    if (regressions.some((each) => each.rule === rule)) return [];
    const isLeak = rule === 'scope-leak';
    const inBaseToo =
      isLeak && brokenRules(comparisons, 'base').includes(rule)
        ? comparisons
        : comparisons.filter((each) => brokenRules([each], 'base').includes(rule));
    const inHeadOnly = comparisons.filter((each) => !inBaseToo.includes(each));
    const isReported =
      isLeak || (!regressions.some(isError) && (rule !== 'slow-query' || inHeadOnly.some(isMuchSlower)));
    const added = (isReported ? consistentMisses(rule, inHeadOnly) : []).map((finding) =>
      isLeak
        ? attributeToChange(finding, change.differencesIn(query))
        : downgradeToWarning(finding, brokenRules(inHeadOnly, 'base')),
    );
    return [...added, ...consistentMisses(rule, inBaseToo).map(asExisting)];
  });
}

/** Adds the reason why a new miss does not fail the check. `baseRules` are those that the base breaks on the same slices. */
function downgradeToWarning(finding: FindingDraft, baseRules: readonly RuleId[]): FindingDraft {
  let reason =
    'This is only a warning, because the base passes so narrowly that the difference may be chance.';
  if (finding.rule === 'slow-query') reason = 'This is only a warning, because timing never fails a check.';
  else if (baseRules.includes('latent-starvation') && finding.rule !== 'latent-starvation') {
    reason =
      'This is only a warning, because the base had the same fault, hidden only because Postgres did not yet choose the vector index.';
  }
  const severity = isError(finding) ? 'warning' : finding.severity;
  return { ...finding, severity, message: `${finding.message} ${reason}` };
}

function slicesForSide(
  comparisons: readonly SliceComparison[],
  side: 'base' | 'head',
  criteria: JudgingCriteria,
): JudgedSlice[] {
  const results = comparisons.flatMap(({ pairs }) => pairs.flatMap((pair) => pair[side] ?? []));
  return results.map((each) => judgeSlice(each, criteria));
}

function isMuchSlower({ pairs }: SliceComparison): boolean {
  const median = (side: SideResult | undefined) =>
    side ? percentile(side.result.latenciesMs, 50) : Infinity;
  return pairs.every(({ base, head }) => median(head) >= MUCH_SLOWER * median(base));
}
