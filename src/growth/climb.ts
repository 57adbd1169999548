// Measures candidates on each rung of one statement's ladder.
import pLimit from 'p-limit';
import { overCaps } from '../advise/caps.js';
import { cellsOf, type Cell } from '../advise/findings.js';
import { at, groupBy, uniqueBy } from '../collections.js';
import { corporaOf, type Corpus } from '../corpus/corpus.js';
import type { Groundwork } from '../corpus/groundwork.js';
import type { Probe } from '../corpus/slices.js';
import type { Bench } from '../measure/bench.js';
import { ddlOf } from '../measure/copies.js';
import { Lab } from '../measure/lab.js';
import { plansFor } from '../measure/observe.js';
import type { Subject } from '../measure/subject.js';
import type { Candidate } from '../project/candidate.js';
import type { ProjectCorpus } from '../project/project.js';
import { describeScope, type Query } from '../query/query.js';
import { sum } from '../statistics.js';
import { count } from '../words.js';
import { tiersOf, type Tiers } from './tiers.js';

/** One candidate under one planner setting, on one rung. */
export interface Rung {
  readonly candidate: Candidate;
  readonly randomPageCost: number | null;
  readonly corpus: Pick<Corpus, 'name' | 'kind'>;
  readonly rows: number;
  readonly cells: readonly Cell[];
  /** For the same scopes on every rung. */
  readonly costs: readonly ScopeCosts[];
  readonly tiers: Tiers | undefined;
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
  readonly onRung: (rungs: readonly Rung[]) => void;
}

interface Tracked {
  readonly probe: Probe;
  readonly group: string | undefined;
}

/** Postgres's default, and the usual value for SSDs. */
const RANDOM_PAGE_COSTS = [4, 1.1];

export async function climb(groundwork: Groundwork, plan: Climb): Promise<void> {
  const { query, candidates, progress } = plan;
  const limit = pLimit(plan.jobs);
  const open = async (corpus: ProjectCorpus) => {
    const own = { ...groundwork, project: { ...groundwork.project, corpora: [corpus] }, queries: [query] };
    return Lab.open(own, await corporaOf(own), 1);
  };
  progress(`ladder (${query.name}): building`);
  // The top rung takes longest, so it has a lane to itself from the start.
  const order =
    plan.jobs > 1 ? [...plan.corpora.slice(0, 1), ...plan.corpora.slice(1).reverse()] : plan.corpora;
  const labs = order.map((corpus) => limit(open, corpus));

  const measureRung = async (opening: Promise<Lab>, index: number) => {
    const isTop = order[index] === plan.corpora.at(-1);
    const [lowest, lab] = await Promise.all([at(labs, 0), opening]);
    const tasks = groupBy(candidates, ddlOf).map((group) =>
      limit(() =>
        lab.withBench((bench) =>
          measureGroup(group, { lab, bench, tracked: trackedIn(lowest), isTop }, plan),
        ),
      ),
    );
    plan.onRung((await Promise.all(tasks)).flat());
    await lab.close();
  };
  await Promise.all(labs.map(measureRung)).finally(() => limit.clearQueue());
}

async function measureGroup(
  group: readonly Candidate[],
  { lab, bench, tracked, isTop }: { lab: Lab; bench: Bench; tracked: readonly Tracked[]; isTop: boolean },
  { query, progress }: Climb,
): Promise<Rung[]> {
  const { project } = lab.groundwork;
  const { rows, corpus } = at(lab.workloads, 0);
  const isSet = query.innerSession.settings.some(({ name }) => name.toLowerCase() === 'random_page_cost');
  // Only the top rung can rule a candidate out.
  const look = { probes: Infinity, bars: project.bars, surveysScopes: isTop };
  const rungs = [];
  for (const candidate of group) {
    progress(`ladder (${query.name}), ${count(rows, 'row')}: measuring ${candidate.name}`);
    const tiers = await tiersOf(lab, candidate, query);
    for (const randomPageCost of isSet ? [null] : RANDOM_PAGE_COSTS) {
      const variant = randomPageCost === null ? candidate : withPageCost(candidate, query, randomPageCost);
      const measured = await bench.measure(variant, look);
      if (measured.problem) throw measured.problem;
      const subject = await bench.firstSubject(variant);
      const { indexBytes, queries } = at(measured.trials, 0);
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
        cells: cellsOf(measured, project),
        costs: await costsOf(subject, tracked),
        ownIndexBytes: sum(
          subject.catalog.indexes.filter(({ root }) => own.includes(root)).map(({ bytes }) => bytes),
        ),
        excess: overCaps(measured, { ...project, productionRows: undefined }),
      });
    }
  }
  return rungs;
}

/** Each rung probes scopes of its own choosing. Those of the lowest are in all of them. */
function trackedIn(lab: Lab): Tracked[] {
  const all = at(lab.workloads, 0).slices.flatMap(({ group, probes }) =>
    probes.map((probe) => ({ probe, group })),
  );
  return uniqueBy(all, ({ probe }) => JSON.stringify(probe.scope));
}

async function costsOf(subject: Subject, tracked: readonly Tracked[]): Promise<ScopeCosts[]> {
  const costs = [];
  for (const { probe, group } of tracked) {
    const { chosen, forced } = await plansFor(subject, probe);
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
