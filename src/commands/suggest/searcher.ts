import { minBy, uniqueBy, WORK_TIE_FACTOR } from '../../core/index.js';
import { meanOverTraffic, type BuildSnapshots } from '../../measure/index.js';
import { tryProposal, type Attempt } from './attempt.js';
import {
  growthKind,
  isIterative,
  type Design,
  type GraphVariant,
  type IndexLayout,
  type IndexStructure,
  type ScanMode,
} from './design.js';
import type { BaselineDiagnosis } from './diagnosis.js';
import { propose } from './proposal.js';
import { maxScanLevel, scanModesFor } from './space.js';
import { tuneScanLevel } from './tune.js';

export interface SearchPlan {
  /** No attempt starts after this moment, by `performance.now()`. */
  readonly deadline: number;
  readonly progress: (message: string) => void;
}

/** Tries the designs that it is given, and keeps every attempt, so that later ones have a figure to beat. */
export class Searcher {
  readonly attempts: Attempt[] = [];
  ranOutOfTime = false;

  constructor(
    private readonly snapshots: BuildSnapshots,
    private readonly diagnosis: BaselineDiagnosis,
    private readonly plan: SearchPlan,
  ) {}

  /** Builds each layout once, and tunes each mode on it. */
  async explore(
    layouts: readonly IndexLayout[],
    graph: GraphVariant,
    modes?: readonly ScanMode[],
  ): Promise<void> {
    const distinct = uniqueBy(layouts, (layout) => JSON.stringify(layout));
    await Promise.all(distinct.map((layout) => this.tuneAll({ layout, graph }, modes)));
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
      return (
        WORK_TIE_FACTOR * (this.best((other) => growthKind(other) === growthKind(design))?.work ?? Infinity)
      );
    }
    const toHalve = isHealthy ? meanOverTraffic(baseline.cells, traffic) / 2 : Infinity;
    return WORK_TIE_FACTOR * Math.min(toHalve, this.best(() => true)?.work ?? Infinity);
  }

  private tuneAll(
    structure: IndexStructure,
    modes: readonly ScanMode[] = scanModesFor(this.diagnosis.space, structure),
  ): Promise<void> {
    const { space } = this.diagnosis;
    return this.snapshots.withCopies(async (measure) => {
      const tryOne = async (design: Design) => {
        const proposal = propose(design, space);
        if (!proposal) return undefined;
        const { name, source } = proposal.candidate;
        const known = this.attempts.find(({ candidate }) => candidate.source?.text === source?.text);
        if (known) return known;
        this.ranOutOfTime ||= performance.now() > this.plan.deadline;
        if (this.ranOutOfTime) return undefined;
        this.plan.progress(`searching: ${name}`);
        const made = await tryProposal(proposal, measure, space.project, () => this.mostWork(design));
        this.attempts.push(made);
        return made;
      };
      // An iterative scan widens only for the probes that need it, so no other scan gains by being wider than it.
      let ceiling = Infinity;
      for (const mode of modes) {
        const top = Math.min(
          maxScanLevel(space, { ...structure, mode }),
          isIterative({ mode }) ? Infinity : ceiling,
        );
        const enough = await tuneScanLevel({ ...structure, mode, level: 0 }, top, tryOne);
        if (mode === 'strict') ceiling = enough ?? ceiling;
      }
    });
  }
}
