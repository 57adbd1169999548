// Collects the head's findings, and decides what they mean when one of the sides cannot be measured.
import { AdvisorError, count, formatPosition, groupBy, list, unique } from '../../core/index.js';
import { describeSlice, UnscopedError } from '../../corpus/index.js';
import { catchProjectError, isError, type FindingDraft } from '../../measure/index.js';
import { judgeAgainstBase, judgeWithoutBase, scopeLeakFinding } from './measured-findings.js';
import { MIN_UNPAIRED_DROP } from './noise.js';
import type { ComparedCorpus } from './pairs.js';
import type { PullRequest } from './pull-request.js';
import { planChanged } from './rules/plan-changed.js';
import { unproven } from './rules/unproven.js';
import { measureBothSides, type ComparisonPlan } from './schedule.js';
import { sliceStatus, type SliceComparison } from './slice-comparison.js';
import { findStaticFindings } from './static-findings.js';

export interface CheckResult {
  readonly findings: readonly FindingDraft[];
  readonly comparisons: readonly SliceComparison[];
  readonly caveats: readonly string[];
}

/** `baseError` is set if the base could not be measured, so that it is unknown whether the finding is new. */
type HeadFinding = FindingDraft & { readonly baseError?: AdvisorError };

/**
 * Finds what is wrong with the head, and which of that is new.
 *
 * @throws AdvisorError if no error is certainly new, and yet the head cannot be passed: it could not be measured, or it
 * has an error that the base may have too.
 */
export async function compareWithBase(change: PullRequest, plan: ComparisonPlan): Promise<CheckResult> {
  const { head, base } = change;
  const isNewError = (finding: HeadFinding) => isError(finding) && !finding.baseError;
  // A finding with no query is about a migration, and git knows whether that is new even if the base is broken.
  const findings = findStaticFindings(change).map((finding): HeadFinding =>
    finding.query === null ? finding : { ...finding, baseError: change.baseError },
  );

  const measured = await measureBothSides(change, plan).catch(catchProjectError);
  if (measured instanceof AdvisorError) {
    findings.unshift(...leakFromError(measured, change));
    if (!findings.some(isNewError)) throw measured;
    return { findings, comparisons: [], caveats: [`Nothing was measured: ${asSentence(measured)}`] };
  }

  const { comparisons, corpora, hardPairs } = measured;
  const baseErrorFor = ({ query, corpus }: SliceComparison) => {
    const own = corpora.find((each) => each.corpus.name === corpus && each.baseQueries.includes(query));
    return change.baseError ?? base?.queryErrors.get(query) ?? own?.baseError;
  };
  const withBase = comparisons.filter(({ scores }) => scores.length > 0);
  const withoutBase = comparisons.filter(({ scores }) => scores.length === 0);
  findings.push(...judgeAgainstBase(withBase, change));
  for (const group of groupBy(withoutBase, baseErrorFor)) {
    const baseError = baseErrorFor(group[0]);
    findings.push(...judgeWithoutBase(group, head.project).map((finding) => ({ ...finding, baseError })));
  }
  findings.push(...planChanged(withBase, change));
  for (const pairs of groupBy(
    comparisons.flatMap((each) => each.pairs),
    (pair) => pair.head.trial.query,
  )) {
    const { query } = pairs[0].head.trial;
    if (findings.some((each) => each.query === query && isError(each))) continue;
    const baseError = comparisons
      .filter((each) => each.query === query)
      .map(baseErrorFor)
      .find(Boolean);
    const own = hardPairs.filter((pair) => pair.head.trial.query === query);
    findings.push(...unproven(pairs, own, change).map((finding) => ({ ...finding, baseError })));
  }

  const error = findings.find(isError);
  if (error?.baseError && !findings.some(isNewError)) {
    throw new AdvisorError(
      `${error.query ?? 'the schema'} has the error ${error.rule}, but advisor cannot tell whether it is new, because the base cannot be measured: ${asSentence(error.baseError)}`,
      {
        help: `fix the base branch, or give --base an older commit that works. To fix the error itself, ${error.help}`,
      },
    );
  }

  const caveats = [
    ...head.schema.caveats,
    ...unique(comparisons.flatMap((each) => baseErrorFor(each) ?? [])).map(
      (each) =>
        `This branch was judged only against the thresholds in the config, because the base could not be measured: ${asSentence(each)}`,
    ),
    ...measurementCaveats(comparisons, corpora, findings),
  ];
  return { findings, comparisons, caveats };
}

/**
 * A statement whose scope filters nothing cannot be measured. If the pull request changed the statement, a policy or a
 * setting, that error is reported as a leak between scopes.
 */
function leakFromError(error: AdvisorError, change: PullRequest): FindingDraft[] {
  if (!(error instanceof UnscopedError)) return [];
  const { name, scopes } = error.query;
  const isCaused = change
    .differencesIn(name)
    .some(({ kind }) => ['statement', 'policy', 'setting'].includes(kind));
  const labels = scopes.map(({ label }) => label);
  return isCaused ? [scopeLeakFinding(name, labels, change)] : [];
}

function measurementCaveats(
  comparisons: readonly SliceComparison[],
  corpora: readonly ComparedCorpus[],
  findings: readonly FindingDraft[],
): string[] {
  const corpusNames = (some: readonly SliceComparison[]) => list(unique(some.map(({ corpus }) => corpus)));
  const unpaired = comparisons.filter(({ pairs }) => pairs.some(({ pairing }) => pairing === 'unpaired'));
  const undecided = comparisons.filter(
    (each) =>
      sliceStatus(each) === 'open' &&
      !findings.some((finding) => finding.query === each.query && isError(finding)),
  );
  return [
    ...corpora
      .filter(({ baseBuilder, baseError }) => baseBuilder?.usesOwnRows && !baseError)
      .map(
        ({ corpus }) =>
          `This branch's ${corpus.name} test rows do not fit the base's schema, so the base was measured on the rows that its own config describes.`,
      ),
    ...(unpaired.length === 0
      ? []
      : [
          `The ${corpusNames(unpaired)} test rows differ between the base and this branch, so only a drop of ${100 * MIN_UNPAIRED_DROP} percentage points or more counts as a regression of ${list(unique(unpaired.map(({ query }) => query)))}.`,
        ]),
    ...groupBy(undecided, ({ query, corpus }) => JSON.stringify([query, corpus])).map(
      (own) =>
        `${own[0].query} scored lower than the base on the ${own[0].corpus} test rows, for ${list(unique(own.map(({ name }) => describeSlice(name))))}. After ${count(Math.max(...own.map(({ pairs }) => pairs.length)), 'index build')} that may still be chance. To settle it, run the check again with a higher --builds.`,
    ),
    ...comparisons.flatMap(({ pairs }) => pairs[0].head.workload.caveats),
  ];
}

function asSentence({ position, message }: AdvisorError): string {
  return `${position ? `${formatPosition(position)}: ` : ''}${message}`.replace(/\.?$/, '.');
}
