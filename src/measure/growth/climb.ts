// Measures candidates on each rung of one statement's ladder.
import { at, count, groupBy, sum, uniqueBy } from '../../core/index.js';
import { openCorpora, type Corpus, type PreparedProject, type Probe } from '../../corpus/index.js';
import { describeScope, type Query } from '../../postgres/index.js';
import { ddlKey, type Candidate, type ProjectCorpus } from '../../project/index.js';
import { explainProbe } from '../observe.js';
import type { Build } from '../runner/build.js';
import { Runner } from '../runner/runner.js';
import type { Subject } from '../subject.js';
import { describeCapExcess } from '../verdict/caps.js';
import { judgeSlices, type JudgedSlice } from '../verdict/findings.js';
import { readOwnIndexCoverage, type OwnIndexCoverage } from './tiers.js';

/** One candidate under one planner setting, on one rung. */
export interface SizeStep {
  readonly candidate: Candidate;
  readonly randomPageCost: number | null;
  readonly corpus: Pick<Corpus, 'name' | 'kind'>;
  readonly rows: number;
  readonly cells: readonly JudgedSlice[];
  /** For the same scopes on every rung. */
  readonly costs: readonly ScopeCosts[];
  readonly tiers: OwnIndexCoverage | undefined;
  readonly indexBytes: number;
  /** The part of those that is in scopes' own indexes. */
  readonly ownIndexBytes: number;
  /** Why it is over a cap at this size, if it is. */
  readonly excess: string | undefined;
}

export interface ScopeCosts {
  readonly scope: string;
  /** Its size class. */
  readonly group: string | undefined;
  readonly usesIndex: boolean;
  /** The planner's estimates, where it chose an exact search over a vector index that it could use. */
  readonly estimates: { readonly exact: number; readonly index: number } | undefined;
}

export interface Climb {
  readonly query: Query;
  readonly corpora: readonly ProjectCorpus[];
  readonly candidates: readonly Candidate[];
  readonly jobs: number;
  readonly progress: (message: string) => void;
  /** Gets all that was measured on a rung as soon as that is done, so that a climb which is cut short loses little. */
  readonly onRung: (rungs: readonly SizeStep[]) => void;
}

interface Tracked {
  readonly probe: Probe;
  readonly group: string | undefined;
}

/** Postgres's default, and the usual value for SSDs. */
const RANDOM_PAGE_COSTS = [4, 1.1];

export async function measureSizeSteps(prepared: PreparedProject, plan: Climb): Promise<void> {
  const { query, candidates, jobs } = plan;
  const own = { ...prepared, queries: [query] };
  const sizes = [];
  for (const corpus of plan.corpora) {
    sizes.push(...(await openCorpora({ ...own, project: { ...own.project, corpora: [corpus] } })));
  }
  const progress = (step: string) => plan.progress(`ladder (${query.name}), ${step}`);
  const runner = new Runner([{ prepared: own, corpora: sizes }], { builds: 1, jobs, progress });
  // The largest size takes longest, so with several jobs it starts right after the smallest.
  const order = jobs > 1 ? [...sizes.slice(0, 1), ...sizes.slice(1).reverse()] : sizes;
  const builds = order.map((corpus) => runner.keep(corpus));

  const isLargest = ({ facts }: Build) => facts.corpus === runner.corpora.at(-1);
  const measureSize = async (building: Promise<Build>) => {
    const [smallest, build] = await Promise.all([at(builds, 0), building]);
    const size = { build, tracked: trackedIn(smallest), isTop: isLargest(build) };
    const jobs = groupBy(candidates, ddlKey).map((group) =>
      runner.schedule(() => build.withCopy((copy) => measureGroup(group, copy, size, plan))),
    );
    plan.onRung((await Promise.all(jobs)).flat());
    await build.close();
  };
  await Promise.all(builds.map(measureSize));
}

async function measureGroup(
  group: readonly Candidate[],
  copy: Build,
  { build, tracked, isTop }: { build: Build; tracked: readonly Tracked[]; isTop: boolean },
  { query, progress }: Climb,
): Promise<SizeStep[]> {
  const { prepared, corpus, workloads } = build.facts;
  const { project } = prepared;
  const { rows } = at(workloads, 0);
  const isSet = query.innerSetup.settings.some(({ name }) => name.toLowerCase() === 'random_page_cost');
  // Only the top rung can rule a candidate out.
  const surveyBuild = () => (isTop ? 1 : undefined);
  const rungs = [];
  for (const candidate of group) {
    progress(`ladder (${query.name}), ${count(rows, 'row')}: measuring ${candidate.name}`);
    const tiers = await readOwnIndexCoverage(build, candidate, query);
    for (const randomPageCost of isSet ? [null] : RANDOM_PAGE_COSTS) {
      const variant = randomPageCost === null ? candidate : withPageCost(candidate, query, randomPageCost);
      const { trial, subjects } = await copy.measure(variant, { surveyBuild });
      const measured = { candidate: variant, trials: [trial], problem: undefined };
      const subject = at(subjects, 0);
      const { indexBytes, queries } = trial;
      const own = queries.flatMap(({ indexes }) =>
        indexes.filter(({ ownScope }) => ownScope).map(({ oid }) => oid),
      );
      rungs.push({
        candidate,
        randomPageCost,
        corpus,
        rows,
        tiers,
        indexBytes,
        cells: judgeSlices(measured, project),
        costs: await costsOf(subject, tracked),
        ownIndexBytes: sum(
          subject.catalog.indexes.filter(({ root }) => own.includes(root)).map(({ bytes }) => bytes),
        ),
        excess: describeCapExcess(measured, { ...project, productionRows: undefined }),
      });
    }
  }
  return rungs;
}

/** Each rung probes scopes of its own choosing. Those of the lowest are in all of them. */
function trackedIn({ facts }: Build): Tracked[] {
  const all = at(facts.workloads, 0).slices.flatMap(({ group, probes }) =>
    probes.map((probe) => ({ probe, group })),
  );
  return uniqueBy(all, ({ probe }) => JSON.stringify(probe.scope));
}

async function costsOf(subject: Subject, tracked: readonly Tracked[]): Promise<ScopeCosts[]> {
  const costs = [];
  for (const { probe, group } of tracked) {
    const { chosen, forced } = await explainProbe(subject, probe);
    costs.push({
      scope: describeScope(subject.query, probe.scope),
      group,
      usesIndex: chosen.vectorIndexes.length > 0,
      estimates: forced && { exact: chosen.cost, index: forced.cost },
    });
  }
  return costs;
}

function withPageCost(candidate: Candidate, { name, source }: Query, cost: number): Candidate {
  const setting = { name: 'random_page_cost', value: String(cost), queries: [name], source };
  return { ...candidate, settings: [...candidate.settings, setting] };
}
