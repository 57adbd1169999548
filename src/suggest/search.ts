// Goes from the cheapest designs to the dearest, and builds a graph only where what is known so far leaves it a chance.
import pLimit from 'p-limit';
import { TIE } from '../advise/recommend.js';
import { overTraffic } from '../advise/traffic.js';
import { at, minBy, uniqueBy } from '../collections.js';
import type { Lab } from '../measure/lab.js';
import { attempt, type Attempt } from './attempt.js';
import { breakEvenRows, passesOverGraphs } from './break-even.js';
import {
  iterates,
  kindOf,
  type Design,
  type Graph,
  type Layout,
  type Mode,
  type Structure,
} from './design.js';
import type { Diagnosis } from './diagnosis.js';
import { propose } from './proposal.js';
import {
  cheapLayouts,
  graphsOf,
  modesOf,
  partitionLayouts,
  scopesFrom,
  sharedLayouts,
  thresholdsOf,
  tieredLayouts,
  topLevelOf,
} from './space.js';
import { tune } from './tune.js';

export interface SearchPlan {
  readonly jobs: number;
  /** No attempt starts after this moment, by `performance.now()`. */
  readonly deadline: number;
  readonly progress: (message: string) => void;
}

export interface Findings {
  readonly attempts: readonly Attempt[];
  /** The scope size at which an exact search is as much work as a graph, where both were measured. */
  readonly breakEvenRows: number | undefined;
  readonly ranOutOfTime: boolean;
}

/** Where the break-even was not measured. */
const USUAL_THRESHOLD = 1000;

export async function search(lab: Lab, diagnosis: Diagnosis, plan: SearchPlan): Promise<Findings> {
  const { space } = diagnosis;
  const searcher = new Searcher(lab, diagnosis, plan);
  const [usual, ...otherGraphs] = graphsOf(space);

  await searcher.explore(cheapLayouts(space), 'plain');
  await searcher.explore(sharedLayouts(space, usual), usual);

  const breakEven = breakEvenRows(searcher.attempts, diagnosis.baseline.cells);
  const thresholds = thresholdsOf(space);
  const distance = (minRows: number) => Math.abs(Math.log(minRows / (breakEven ?? USUAL_THRESHOLD)));
  const threshold = thresholds.length > 0 ? minBy(thresholds, distance) : undefined;
  if (threshold !== undefined) await searcher.explore(tieredLayouts(space, threshold), usual);

  const tiered = searcher.best(({ layout }) => layout.kind === 'tiered');
  if (tiered?.design.layout.kind === 'tiered' && searcher.canWin(tiered.design)) {
    const { layout, mode } = tiered.design;
    const differing = thresholds.filter(
      (minRows) => scopesFrom(space, minRows) !== scopesFrom(space, layout.minRows),
    );
    const neighbours = [
      differing.findLast((each) => each < layout.minRows),
      differing.find((each) => each > layout.minRows),
    ];
    await searcher.explore(
      neighbours.flatMap((minRows) => (minRows ? { ...layout, minRows } : [])),
      usual,
      [mode],
    );
  }
  // A partition's graph is searched as a partial index is, and the simpler of the two wins if the planner takes it.
  if (!tiered || passesOverGraphs(tiered, space, breakEven)) {
    await searcher.explore(partitionLayouts(space, threshold), usual);
  }

  for (const graph of otherGraphs) {
    await searcher.explore(worthRebuilding(searcher, diagnosis, graph, threshold), graph);
  }
  return { attempts: searcher.attempts, breakEvenRows: breakEven, ranOutOfTime: searcher.ranOutOfTime };
}

/** The layouts to try with another kind of graph: the best one's, if that needed a wider scan, or all that failed. */
function worthRebuilding(
  searcher: Searcher,
  { space }: Diagnosis,
  graph: Graph,
  threshold: number | undefined,
): Layout[] {
  const leader = searcher.best(({ mode }) => mode !== 'exact')?.design;
  const fresh = [
    ...sharedLayouts(space, graph),
    ...(threshold === undefined ? [] : tieredLayouts(space, threshold).slice(0, 1)),
  ];
  if (graph !== 'dense') return fresh;
  if (!leader) return searcher.best(() => true) ? [] : fresh;
  if (leader.level < 2 || !searcher.canWin(leader)) return [];
  return [
    leader.layout.kind === 'tiered' || leader.layout.kind === 'partial' ? leader.layout : { kind: 'global' },
  ];
}

class Searcher {
  readonly attempts: Attempt[] = [];
  ranOutOfTime = false;

  constructor(
    private readonly lab: Lab,
    private readonly diagnosis: Diagnosis,
    private readonly plan: SearchPlan,
  ) {}

  /** Builds each layout once, and tunes each mode on it. */
  async explore(layouts: readonly Layout[], graph: Graph, modes?: readonly Mode[]): Promise<void> {
    const limit = pLimit(this.plan.jobs);
    const distinct = uniqueBy(layouts, (layout) => JSON.stringify(layout));
    const tasks = distinct.map((layout) => limit(() => this.tuneAll({ layout, graph }, modes)));
    await Promise.all(tasks).finally(() => limit.clearQueue());
  }

  /** Of those that passed with headroom, the one with the least work. */
  best(isWanted: (design: Design) => boolean): Attempt | undefined {
    const passed = this.attempts.filter(({ outcome, design }) => outcome === 'passed' && isWanted(design));
    return passed.length > 0 ? minBy(passed, ({ work }) => work) : undefined;
  }

  canWin(design: Design): boolean {
    return this.attempts.some((each) => each.design === design && each.work <= this.mostWork(design));
  }

  /** More work than this cannot win. For a size that was not measured, only designs that grow alike can be compared. */
  private mostWork(design: Design): number {
    const { baseline, isHealthy, space } = this.diagnosis;
    const { productionRows, traffic } = space.project;
    if (productionRows !== undefined) {
      return TIE * (this.best((other) => kindOf(other) === kindOf(design))?.work ?? Infinity);
    }
    const toHalve = isHealthy ? overTraffic(baseline.cells, traffic) / 2 : Infinity;
    return TIE * Math.min(toHalve, this.best(() => true)?.work ?? Infinity);
  }

  private tuneAll(
    structure: Structure,
    modes: readonly Mode[] = modesOf(this.diagnosis.space, structure),
  ): Promise<void> {
    const { space } = this.diagnosis;
    return this.lab.withBench(async (bench) => {
      const tryOne = async (design: Design) => {
        const proposal = propose(design, space);
        if (!proposal) return undefined;
        const { name, source } = proposal.candidate;
        const known = this.attempts.find(({ candidate }) => candidate.source?.text === source?.text);
        if (known) return known;
        this.ranOutOfTime ||= performance.now() > this.plan.deadline;
        if (this.ranOutOfTime) return undefined;
        this.plan.progress(`searching: ${name}`);
        this.attempts.push(await attempt(proposal, bench, space.project, () => this.mostWork(design)));
        return at(this.attempts, this.attempts.length - 1);
      };
      // An iterative scan widens only for the probes that need it, so no other scan gains by being wider than it.
      let ceiling = Infinity;
      for (const mode of modes) {
        const top = Math.min(
          topLevelOf(space, { ...structure, mode }),
          iterates({ mode }) ? Infinity : ceiling,
        );
        const enough = await tune({ ...structure, mode, level: 0 }, top, tryOne);
        if (mode === 'strict') ceiling = enough ?? ceiling;
      }
    });
  }
}
