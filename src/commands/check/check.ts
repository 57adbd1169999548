// advisor check: compares the working tree (the head) with its merge base (the base), and fails on new problems.
import { basename } from 'node:path';
import {
  groupBy,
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
import { checkWaivers, isError, toFinding, type SliceResult } from '../../measure/index.js';
import {
  baseline,
  checkCoverage,
  loadCorpora,
  loadWithoutCorpora,
  withProfile,
  withUncovered,
  type Project,
} from '../../project/index.js';
import { resolveRunOptions, type EffortOptions, type RunOptions } from '../run.js';
import { findUnchangedInputs, readBase } from './base.js';
import { compareWithBase, type CheckResult } from './compare.js';
import { severityRank } from './findings.js';
import { findMergeBase, withCheckout, type MergeBase } from './git.js';
import type { SideResult } from './pairs.js';
import { withPullRequest } from './pull-request.js';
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
  const head = await loadWithoutCorpora(file);
  checkWaivers(head);
  const uncovered = await checkCoverage(head);
  const mergeBase = await findMergeBase(head.root, options.base);
  const config = mergeBase.prefix + basename(file);
  const run = { mergeBase, config, command: rerunCommand(mergeBase, config, options), head, started };

  const unchanged = await findUnchangedInputs(head, mergeBase);
  if (unchanged.sameInputs && unchanged.sameCorpora && unchanged.sameIndirectInputs) {
    return withUncovered(buildReport(run), uncovered);
  }

  runnerOptions.progress('reading the base');
  const report = await withCheckout(mergeBase, options.signal, async (checkout) => {
    const base = await readBase(checkout, config, head, unchanged);
    if (base.affected.length + base.findings.length === 0) return buildReport(run);

    const project = withProfile(await loadCorpora(head), profile);
    return withPullRequest(project, base, options, async (change) => {
      const plan = { ...runnerOptions, queries: base.affected, profile };
      const { findings, comparisons, caveats } = await compareWithBase(change, plan);
      return buildReport(run, {
        compared: change.base !== undefined,
        findings: [...findings, ...base.findings],
        comparisons,
        caveats: [...base.caveats, ...caveats, ...change.head.project.caveats, ...change.head.caveats],
      });
    });
  });
  return withUncovered(report, uncovered);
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
  result?: CheckResult & { readonly compared: boolean },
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
    slices: comparisons.map(reportSlice),
    corpora: groupBy(comparisons, ({ query, corpus }) => JSON.stringify([query, corpus])).map(reportCorpus),
    caveats: unique(caveats),
    command,
    timings: { wallMs: Math.round(performance.now() - started) },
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
