// advisor check: compares the working tree (the head) with its merge base (the base), and fails on new problems.
import { basename } from 'node:path';
import {
  groupBy,
  list,
  mean,
  minBy,
  qualityRank,
  roundFigures,
  shellFlags,
  unique,
  withoutPasswords,
  type CheckReport,
  type SliceChange,
  type SliceFigures,
} from '../../core/index.js';
import { summariseScales } from '../../corpus/index.js';
import {
  applyWaiver,
  checkWaivers,
  isError,
  toFinding,
  type FindingDraft,
  type SliceResult,
} from '../../measure/index.js';
import {
  baseline,
  checkCoverage,
  loadCorpora,
  loadWithoutCorpora,
  withProfile,
  withUncovered,
  type ConfiguredProject,
  type Project,
} from '../../project/index.js';
import { resolveRunOptions, type EffortOptions, type RunOptions } from '../run.js';
import { findUnchangedInputs, readBase } from './base.js';
import { captureAfresh, findCapturing } from './captured.js';
import { compareWithBase, type CheckResult } from './compare.js';
import { severityRank } from './findings.js';
import { findMergeBase, withCheckout, type MergeBase } from './git.js';
import type { SideResult } from './pairs.js';
import { isOutOfReach, withPullRequest } from './pull-request.js';
import { sliceStatus, type SliceComparison } from './slice-comparison.js';

export interface CheckOptions extends RunOptions, EffortOptions {
  /** A git ref. The working tree is compared with the merge base of that ref and HEAD. */
  readonly base: string;
  /** Fresh builds of each corpus to start with. More follow where a difference is within the noise. Default: by the profile. */
  readonly builds?: number;
}

/** The facts about a run that every report has, whether or not anything was measured. */
interface CheckRun {
  readonly mergeBase: MergeBase;
  /** The config's path from the top of the repository. */
  readonly config: string;
  readonly command: string;
  readonly head: Project;
  readonly started: number;
}

/**
 * Compares the working tree with a git ref, and fails on what is new. It changes no file.
 *
 * @throws AdvisorError when it can neither pass nor fail the change.
 */
export async function check(options: CheckOptions): Promise<CheckReport> {
  const started = performance.now();
  const { config: file, profile, runnerOptions } = resolveRunOptions(options);
  const capturing = await findCapturing(file);
  // A wrong ref is reported before the tests run, and a wrong config before git is asked.
  const early = capturing && (await findMergeBase(capturing.root, options.base));
  const captured = capturing && (await captureAfresh(capturing, options));
  const head = await loadWithoutCorpora(file, { unsaved: captured?.unsaved });
  checkWaivers(head);
  const uncovered = await checkCoverage(head);
  const mergeBase = early ?? (await findMergeBase(head.root, options.base));
  const config = mergeBase.prefix + basename(file);
  const run = { mergeBase, config, command: rerunCommand(mergeBase, config, options), head, started };
  const stale = (captured?.findings ?? []).map((finding) => applyWaiver(finding, head.waivers));
  const captureCaveats = captured?.caveats ?? [];
  const withoutMeasuring = () =>
    buildReport(
      run,
      stale.length > 0
        ? { compared: true, findings: stale, comparisons: [], caveats: captureCaveats }
        : undefined,
    );

  const unchanged = await findUnchangedInputs(head, mergeBase);
  if (unchanged.sameInputs && unchanged.sameCorpora && unchanged.sameIndirectInputs) {
    return withUncovered(withoutMeasuring(), uncovered);
  }

  runnerOptions.progress('reading the base');
  const report = await withCheckout(mergeBase, options.signal, async (checkout) => {
    const base = await readBase(checkout, config, head, { unchanged, captured, options });
    if (base.affected.length + base.findings.length === 0) return withoutMeasuring();

    const project = withProfile(await loadCorpora(base.head), profile);
    return withPullRequest(project, base, options, async (change) => {
      const queries = base.affected.filter((name) => !isOutOfReach(change, name));
      const plan = { ...runnerOptions, queries, profile };
      const { findings, comparisons, caveats } = await compareWithBase(change, plan);
      return buildReport(run, {
        compared: change.base !== undefined,
        findings: [...findings, ...base.findings, ...stale],
        statements: findChangedStatements(base.project, base.head, findings),
        comparisons,
        caveats: [
          ...captureCaveats,
          ...base.caveats,
          ...describeUnmeasured(base.head, queries),
          ...caveats,
          ...change.head.project.caveats,
          ...change.head.caveats,
        ],
      });
    });
  });
  return withUncovered(report, uncovered);
}

function describeUnmeasured({ queries }: Project, measured: readonly string[]): string[] {
  const names = queries.map(({ name }) => name).filter((name) => !measured.includes(name));
  return names.length > 0
    ? [`The change cannot affect ${list(names)}, so no rows were loaded to test that.`]
    : [];
}

/**
 * Writes the command that repeats this check. The engine is left out, because a server's URL may hold a password and
 * binaries are in a different place on each machine.
 */
function rerunCommand(
  { commit }: MergeBase,
  config: string,
  { profile, builds, seed }: CheckOptions,
): string {
  const path = config === 'advisor.yaml' ? undefined : config;
  return `advisor check ${shellFlags({ base: commit, config: path, profile, builds, seed }).join(' ')}`;
}

/** `result` is absent when no input has changed, so that nothing was measured. */
function buildReport(
  { mergeBase, config, command, head, started }: CheckRun,
  result?: CheckResult & Pick<CheckReport, 'statements'> & { readonly compared: boolean },
): CheckReport {
  const { findings = [], comparisons = [], caveats = [], compared = true } = result ?? {};
  const mostSevereFirst = findings.toSorted((a, b) => severityRank(a) - severityRank(b));
  return roundFigures<CheckReport>({
    version: 1,
    kind: 'check',
    outcome: !result ? 'unchanged' : findings.some(isError) ? 'fail' : 'pass',
    base: { ref: mergeBase.ref, commit: mergeBase.commit, compared },
    config,
    ...summariseScales(comparisons.flatMap(({ pairs }) => pairs[0].head.workload.scale ?? [])),
    findings: mostSevereFirst.map((finding) => ({
      ...toFinding(finding, baseline),
      // The message and the waiver quote the user's own text, which may contain a URL with a password.
      message: withoutPasswords(finding.message),
      waived: finding.waived && withoutPasswords(finding.waived),
      existing: finding.existing,
    })),
    queries: head.queries.map(({ name }) => name),
    statements: result?.statements,
    slices: comparisons.map(reportSlice),
    corpora: groupBy(comparisons, ({ query, corpus }) => JSON.stringify([query, corpus])).map(reportCorpus),
    caveats: unique(caveats),
    command,
    timings: { wallMs: Math.round(performance.now() - started) },
  });
}

/** Gives both versions of each captured statement that has a new problem, since no diff of the pull request shows them. */
function findChangedStatements(
  base: Project | undefined,
  head: ConfiguredProject,
  findings: readonly FindingDraft[],
): CheckReport['statements'] {
  if (head.config.capture === undefined) return undefined;
  return head.queries.flatMap(({ name, source }) => {
    const before = base?.queries.find((each) => each.name === name)?.source.text.trim();
    const hasProblem = findings.some(({ query, severity }) => query === name && severity !== 'note');
    return hasProblem && before && before !== source.text.trim()
      ? { query: name, base: before, head: source.text.trim() }
      : [];
  });
}

function reportCorpus([{ query, corpus, pairs }]: readonly [SliceComparison, ...SliceComparison[]]) {
  return {
    name: corpus,
    query,
    scopes: pairs[0].head.workload.scopes.total,
    scopesProbed: Math.max(...pairs.map(({ head }) => head.trial.scopesProbed)),
  };
}

function reportSlice(comparison: SliceComparison): SliceChange {
  const { query, corpus, name, pairs, scores } = comparison;
  const hasBase = scores.length > 0;
  return {
    query,
    corpus,
    name,
    builds: pairs.length,
    standing: hasBase ? sliceStatus(comparison) : null,
    base: hasBase ? averageOverBuilds(pairs.flatMap(({ base }) => base ?? [])) : null,
    head: averageOverBuilds(pairs.map(({ head }) => head)),
  };
}

/** Averages one side's figures for a slice. The plans shown are those of its worst build. */
function averageOverBuilds(builds: readonly SideResult[]): SliceFigures {
  const results = builds.map(({ result }) => result);
  const average = (figure: (result: SliceResult) => number) => mean(results.map(figure));
  return {
    fill: average(({ chosen }) => chosen.fill),
    recall: average(({ chosen }) => chosen.recall),
    fillIfFlipped: average(({ ifFlipped }) => ifFlipped.fill),
    recallIfFlipped: average(({ ifFlipped }) => ifFlipped.recall),
    work: average(({ chosen }) => chosen.work),
    plans: minBy(results, ({ chosen }) => qualityRank(chosen)).plans.filter(({ kind }) => kind === 'chosen'),
  };
}
