// Collects the head's findings, and decides what they mean when one of the sides cannot be measured.
import { AdvisorError, formatPosition, groupBy, list, unique } from '../../core/index.js';
import { UnscopedError } from '../../corpus/index.js';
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
      `${error.rule} is found in ${error.query ?? 'the schema'}, and whether that is new cannot be told, since the base cannot be measured: ${asSentence(error.baseError)}`,
      { help: `mend the base, or name an older one that works with --base; or ${error.help}` },
    );
  }

  const caveats = [
    ...head.schema.caveats,
    ...unique(comparisons.flatMap((each) => baseErrorFor(each) ?? [])).map(
      (each) =>
        `The head was judged by the bars alone where the base could not be measured: ${asSentence(each)}`,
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
          `The head's ${corpus.name} corpus does not fit the base, so the base was seeded as its own config says.`,
      ),
    ...groupBy(unpaired, ({ query }) => query).map(
      (own) =>
        `The rows of ${corpusNames(own)} differ between the base and the head, so only a fall of ${MIN_UNPAIRED_DROP} or more counts for ${own[0].query} there.`,
    ),
    ...undecided.map(
      ({ query, corpus, name, pairs }) =>
        `${query} scores lower on "${name}" of ${corpus}, but ${pairs.length} builds did not tell that from noise. --builds takes more.`,
    ),
    ...comparisons.flatMap(({ pairs }) => pairs[0].head.workload.caveats),
  ];
}

function asSentence({ position, message }: AdvisorError): string {
  return `${position ? `${formatPosition(position)}: ` : ''}${message}`.replace(/\.?$/, '.');
}
