// Measures candidates on tables of three sizes, to see how they fare as a table grows.
import {
  at,
  count,
  groupBy,
  lastOf,
  uniqueBy,
  type CorpusReport,
  type Growth,
  type Provenance,
} from '../../core/index.js';
import { openCorpora, type Corpus, type PreparedProject, type Workload } from '../../corpus/index.js';
import { describeScope, type Query } from '../../postgres/index.js';
import { ddlKey, type Candidate, type Project, type ProjectCorpus } from '../../project/index.js';
import { explain } from '../probe/explain.js';
import type { Subject } from '../probe/subject.js';
import { isProjectError, type Build } from '../runner/build.js';
import { mostTypicalCorpus } from '../runner/candidates.js';
import { Runner, type RunnerOptions } from '../runner/runner.js';
import type { Trial } from '../runner/trial.js';
import { judgeSlices, type JudgedSlice } from '../verdict/findings.js';
import { describeCapExcess } from '../verdict/judge.js';
import { summariseGrowth } from './summarise-growth.js';

export interface SizeSweep {
  readonly growth: readonly Growth[];
  /** Each candidate's trials at the largest size, which count towards the low end of its ranges. */
  readonly largestTrials: ReadonlyMap<Candidate, readonly Trial[]>;
  readonly caveats: readonly string[];
}

interface SizeSweepOptions extends Pick<RunnerOptions, 'jobs' | 'progress'> {
  readonly candidates: readonly Candidate[];
  readonly corpora: readonly Corpus[];
  /** What the corpora turned out to hold when the candidates were measured on them. */
  readonly measured: readonly CorpusReport[];
  readonly engine: Provenance['engine'];
  /** Whether the largest generated table must be smaller than usual, to fit the time budget. */
  readonly isShortOfTime?: boolean;
  /** Whether the sandbox was closed because the time budget ended. */
  readonly isOutOfTime: () => boolean;
}

/** What was measured of one candidate at one table size, under one value of random_page_cost. */
export interface SizeStep {
  readonly candidate: Candidate;
  /** It is null if the project sets random_page_cost itself. */
  readonly randomPageCost: number | null;
  readonly rows: number;
  readonly trial: Trial;
  readonly slices: readonly JudgedSlice[];
  /** Every step has the same scopes here, in the same order. */
  readonly plans: readonly ScopePlan[];
  /** How the candidate exceeds a cap at this size, if it does. */
  readonly capExcess: string | undefined;
}

/** How the planner plans the search of one scope. */
interface ScopePlan {
  readonly scope: string;
  /** The scope's size class. */
  readonly group: string | undefined;
  readonly usesIndex: boolean;
}

interface SizeStepOptions extends Pick<SizeSweepOptions, 'candidates' | 'jobs' | 'progress'> {
  readonly query: Query;
  /** One corpus for each size, smallest first. */
  readonly corpora: readonly ProjectCorpus[];
  /** It gets the steps of each size as soon as that size is done, so that a sweep which is cut short keeps them. */
  readonly onSizeDone: (steps: readonly SizeStep[]) => void;
}

/** Each size as a share of the largest. */
const SIZE_SHARES = [0.25, 0.5, 1];
/** Without `productionRows`, the largest size is this many times the corpus. */
const DEFAULT_GROWTH = 4;
const GROWTH_IF_SHORT_OF_TIME = 2;
/** A generated table stays within these limits, beyond which its index would take much more than half a minute to build. */
const MAX_ROWS = 64_000;
const MAX_FLOATS: Record<Provenance['engine'], number> = { embedded: 5e6, server: 24e6 };
/** These are Postgres's default and the usual value for SSDs. */
const RANDOM_PAGE_COSTS = [4, 1.1];

/** Runs the sweep for each query. If a size cannot be measured, the sizes that were finished are kept, with a caveat. */
export async function runSizeSweep(prepared: PreparedProject, options: SizeSweepOptions): Promise<SizeSweep> {
  const { project, queries } = prepared;
  const growth: Growth[] = [];
  const largestTrials = new Map<Candidate, Trial[]>();
  const caveats: string[] = [];
  for (const [position, query] of queries.entries()) {
    const { name, kind } = mostTypicalCorpus(options.corpora, query);
    const typical = options.measured.find((each) => each.name === name && each.query === query.name);
    if (!typical) continue;

    const steps: SizeStep[] = [];
    try {
      const corpora = resizeCorpus(typical, project, options);
      const onSizeDone = (more: readonly SizeStep[]) => steps.push(...more);
      const progress = (message: string) =>
        options.progress(
          message,
          (position + Math.min(1, steps.length / (corpora.length * options.candidates.length))) /
            queries.length,
        );
      // Every size is a model of the table that is judged, with indexes for the same scopes.
      const productionRows = typical.judgedRows ?? project.productionRows;
      await measureSizeSteps(
        { ...prepared, project: { ...project, productionRows } },
        { ...options, query, corpora, onSizeDone, progress },
      );
    } catch (error) {
      const cause = options.isOutOfTime() ? 'the budget ran out' : isProjectError(error) && error.message;
      if (!cause) throw error;
      caveats.push(
        `${query.name} was not measured at ${steps.length > 0 ? 'all of the' : 'any'} other table sizes: ${cause}.`,
      );
    }
    if (kind === 'sql' && steps.length > 0) {
      caveats.push(
        `The script of ${name} makes a table of one size, so ${query.name} was measured at other sizes on generated rows. A candidate can do better or worse on those.`,
      );
    }
    const ascending = steps.toSorted((a, b) => a.rows - b.rows);
    const series = groupBy(ascending, (step) => JSON.stringify([step.candidate.name, step.randomPageCost]));
    growth.push(...series.map((each) => summariseGrowth(each, query, project)));
    for (const { candidate, trial, rows } of kind === 'sql' ? [] : series.map(lastOf)) {
      if (rows > typical.rows) largestTrials.set(candidate, [...(largestTrials.get(candidate) ?? []), trial]);
    }
  }
  const position = ({ candidate }: Growth) => options.candidates.findIndex(({ name }) => name === candidate);
  return { growth: growth.sort((a, b) => position(a) - position(b)), largestTrials, caveats };
}

/** Builds each size once, and measures every candidate on it for one query. */
export async function measureSizeSteps(prepared: PreparedProject, options: SizeStepOptions): Promise<void> {
  const { query, candidates, jobs } = options;
  options.progress(`trying ${query.name} on other table sizes: building`);
  const forQuery = { ...prepared, queries: [query] };
  const sizes: Corpus[] = [];
  for (const corpus of options.corpora) {
    sizes.push(...(await openCorpora({ ...forQuery, project: { ...prepared.project, corpora: [corpus] } })));
  }
  const runner = new Runner([{ prepared: forQuery, corpora: sizes }], {
    builds: 1,
    jobs,
    progress: () => undefined,
  });
  // The largest size takes longest, so with several jobs it starts right after the smallest.
  const order = jobs > 1 ? [...sizes.slice(0, 1), ...sizes.slice(1).reverse()] : sizes;
  const builds = order.map((corpus) => runner.keep(corpus));

  const measureSize = async (building: Promise<Build>) => {
    const [smallest, build] = await Promise.all([at(builds, 0), building]);
    const size = { build, smallest, isLargest: build.facts.corpus === sizes.at(-1) };
    const groups = groupBy(candidates, ddlKey).map((group) =>
      runner.schedule(() => build.withCopy((copy) => measureGroup(group, copy, size, options))),
    );
    options.onSizeDone((await Promise.all(groups)).flat());
    await build.close();
  };
  await Promise.all(builds.map(measureSize));
}

/** Returns a corpus like `measured` for each size of the sweep. Its scopes keep their shares of the table at every size. */
function resizeCorpus(
  { name, rows, dimensions, scopes }: CorpusReport,
  { corpora, productionRows }: Project,
  { engine, isShortOfTime }: SizeSweepOptions,
): ProjectCorpus[] {
  const corpus = corpora.find((each) => each.name === name);
  const affordable = Math.min(MAX_ROWS, Number((MAX_FLOATS[engine] / dimensions).toPrecision(2)));
  const isImported = corpus?.kind === 'file' || corpus?.kind === 'database';
  const available = isImported ? rows : Math.max(rows, affordable);
  const wanted = productionRows ?? DEFAULT_GROWTH * rows;
  const largest = Math.min(available, wanted, isShortOfTime ? GROWTH_IF_SHORT_OF_TIME * rows : Infinity);

  return SIZE_SHARES.map((share): ProjectCorpus => {
    const factor = (share * largest) / rows;
    if (isImported) return { ...corpus, share: factor * (corpus.share ?? 1) };
    if (corpus?.kind === 'adversarial') {
      return {
        ...corpus,
        inScope: Math.ceil(factor * corpus.inScope),
        decoys: Math.round(factor * corpus.decoys),
      };
    }
    // An SQL script cannot be run at another size, so generated rows take its place.
    const generated = {
      name: 'generated',
      kind: 'realistic',
      scopes,
      knowsScopes: true,
      build: 'bulk',
      churn: 0,
    } as const;
    return { ...(corpus?.kind === 'realistic' ? corpus : generated), rows: Math.ceil(share * largest) };
  });
}

/** Measures candidates that have the same DDL, on one copy of one size. */
async function measureGroup(
  group: readonly Candidate[],
  copy: Build,
  { build, smallest, isLargest }: { build: Build; smallest: Build; isLargest: boolean },
  { query, progress }: SizeStepOptions,
): Promise<SizeStep[]> {
  const { prepared, workloads } = build.facts;
  const { project } = prepared;
  const { rows } = at(workloads, 0);
  const setsPageCost = query.innerSetup.settings.some(
    ({ name }) => name.toLowerCase() === 'random_page_cost',
  );
  // Only the largest size can rule a candidate out, so only there are scopes probed one by one.
  const probesEachScope = () => isLargest;
  const steps = [];
  for (const candidate of group) {
    progress(`trying ${query.name} on ${count(rows, 'row')}: measuring ${candidate.name}`);
    for (const randomPageCost of setsPageCost ? [null] : RANDOM_PAGE_COSTS) {
      const variant = randomPageCost === null ? candidate : withPageCost(candidate, query, randomPageCost);
      const { trial, subjects } = await copy.measure(variant, { probesEachScope });
      steps.push({
        candidate,
        randomPageCost,
        rows,
        trial,
        slices: judgeSlices([trial], project),
        plans: await explainScopes(at(subjects, 0), at(smallest.facts.workloads, 0)),
        capExcess: describeCapExcess({ candidate, trials: [trial] }, project, false),
      });
    }
  }
  return steps;
}

/** Each size picks its own scopes to probe. Those of the smallest size exist at every size, so their plans can be compared. */
async function explainScopes(subject: Subject, smallest: Workload): Promise<ScopePlan[]> {
  const probes = smallest.slices.flatMap(({ group, probes }) => probes.map((probe) => ({ probe, group })));
  const plans = [];
  for (const { probe, group } of uniqueBy(probes, ({ probe }) => JSON.stringify(probe.scope))) {
    const { vectorIndexes } = await explain(subject, probe, {});
    plans.push({
      scope: describeScope(subject.query, probe.scope),
      group,
      usesIndex: vectorIndexes.length > 0,
    });
  }
  return plans;
}

function withPageCost(candidate: Candidate, { name, source }: Query, cost: number): Candidate {
  const setting = { name: 'random_page_cost', value: String(cost), queries: [name], source };
  return { ...candidate, settings: [...candidate.settings, setting] };
}
