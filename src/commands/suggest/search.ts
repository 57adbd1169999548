// The search for a design. It starts with an exact search, which holds at any size, and with graphs for the large scopes,
// which are usually the least work. Most other designs are then dropped after a few probes, for doing more work than those.
import { minBy, percentile, sum, uniqueBy, WORK_TIE_FACTOR } from '../../core/index.js';
import { usesIndexAt, type BuildSnapshots, type JudgedSlice } from '../../measure/index.js';
import { findUnwritable } from '../../project/index.js';
import { tryProposal, tuneScanLevel, type Attempt } from './attempt.js';
import {
  countScopesReaching,
  graphVariantsFor,
  isIterative,
  layoutsWithoutNewGraph,
  maxScanLevel,
  partitionLayouts,
  rowThresholds,
  scanBudgetsFor,
  scanModesFor,
  sharedGraphLayouts,
  tieredLayouts,
  type Design,
  type DesignSpace,
  type GraphVariant,
  type IndexLayout,
  type IndexStructure,
  type ScanMode,
} from './design.js';
import type { BaselineDiagnosis } from './diagnosis.js';
import { propose } from './proposal.js';

export interface DesignSearchResult {
  readonly attempts: readonly Attempt[];
  /** The scope size at which an exact search is as much work as a graph scan. Undefined unless both were measured. */
  readonly breakEvenRows: number | undefined;
  readonly ranOutOfTime: boolean;
}

interface SearchPlan {
  /** The share of its time that the search has used. Once that is 1 and there is an answer, no attempt starts. */
  readonly timeUsed: () => number;
  readonly progress: (message: string, done: number) => void;
}

/** The break-even size that is assumed if it could not be measured. */
const DEFAULT_BREAK_EVEN_ROWS = 1000;
/** A search that is not cut short makes up to about this many attempts. */
const USUAL_ATTEMPTS = 50;

export async function searchDesigns(
  snapshots: BuildSnapshots,
  diagnosis: BaselineDiagnosis,
  plan: SearchPlan,
): Promise<DesignSearchResult> {
  const { space } = diagnosis;
  const searcher = new Searcher(snapshots, diagnosis, plan);
  const [usual, ...otherGraphs] = graphVariantsFor(space);

  const unchanged = layoutsWithoutNewGraph(space);
  const exact = unchanged.filter((layout) =>
    scanModesFor(space, { layout, graph: 'plain' }).includes('exact'),
  );
  await searcher.tryLayouts(exact, 'plain', ['exact']);

  // Scopes above the break-even size are worth a graph of their own, so the threshold nearest to it is tried first.
  const breakEven = estimateBreakEven(searcher.attempts, diagnosis.baseline.slices);
  const thresholds = rowThresholds(space);
  const distance = (minRows: number) => Math.abs(Math.log(minRows / (breakEven ?? DEFAULT_BREAK_EVEN_ROWS)));
  const threshold = thresholds.length > 0 ? minBy(thresholds, distance) : undefined;
  if (threshold !== undefined) await searcher.tryLayouts(tieredLayouts(space, threshold), usual);
  await searcher.tryLayouts(unchanged, 'plain');
  await searcher.tryLayouts(sharedGraphLayouts(space, usual), usual);

  // If that design can win, the next lower and next higher thresholds that select other scopes are tried too.
  const tiered = searcher.best(({ layout }) => layout.kind === 'tiered');
  if (tiered?.design.layout.kind === 'tiered' && searcher.canWin(tiered.design)) {
    const { layout, mode, level } = tiered.design;
    const differing = thresholds.filter(
      (minRows) => countScopesReaching(space, minRows) !== countScopesReaching(space, layout.minRows),
    );
    const lower = differing.findLast((each) => each < layout.minRows);
    const higher = differing.find((each) => each > layout.minRows);
    const neighbours = [lower, higher].flatMap((minRows) => (minRows ? { ...layout, minRows } : []));
    await searcher.tryLayouts(neighbours, usual, [mode], level);
  }
  // A partition's graph performs like a partial index, which `advisor generate` can write. So partitions are tried only if no design
  // with partial indexes passed, or if the planner ignored those indexes.
  if (!tiered || plannerIgnoresGraphs(tiered, space, breakEven)) {
    await searcher.tryLayouts(partitionLayouts(space, threshold), usual);
  }

  for (const graph of otherGraphs) {
    await searcher.tryLayouts(layoutsToRetry(searcher, space, graph, threshold), graph);
  }
  return { attempts: searcher.attempts, breakEvenRows: breakEven, ranOutOfTime: searcher.ranOutOfTime };
}

/**
 * Chooses the layouts to try with another variant of graph. A smaller variant is tried on the shared layouts and
 * one tiered layout. A denser one is tried if the best design needed a wide scan, or if nothing has passed.
 */
function layoutsToRetry(
  searcher: Searcher,
  space: DesignSpace,
  graph: GraphVariant,
  threshold: number | undefined,
): IndexLayout[] {
  const best = searcher.best(({ mode }) => mode !== 'exact')?.design;
  const fresh = [
    ...sharedGraphLayouts(space, graph),
    ...(threshold === undefined ? [] : tieredLayouts(space, threshold).slice(0, 1)),
  ];
  if (graph !== 'dense') return fresh;
  if (!best) return searcher.best(() => true) ? [] : fresh;
  if (best.level < 2 || !searcher.canWin(best)) return [];
  return [best.layout.kind === 'tiered' || best.layout.kind === 'partial' ? best.layout : { kind: 'global' }];
}

/** Tries the designs that it is given. It keeps every attempt, so that later ones can be dropped once they cannot win. */
class Searcher {
  readonly attempts: Attempt[] = [];
  ranOutOfTime = false;

  constructor(
    private readonly snapshots: BuildSnapshots,
    private readonly diagnosis: BaselineDiagnosis,
    private readonly plan: SearchPlan,
  ) {}

  /** Builds each layout once, and tunes each scan mode on it, from the given level on. */
  async tryLayouts(
    layouts: readonly IndexLayout[],
    graph: GraphVariant,
    modes?: readonly ScanMode[],
    level = 0,
  ): Promise<void> {
    const distinct = uniqueBy(layouts, (layout) => JSON.stringify(layout));
    await Promise.all(distinct.map((layout) => this.tuneEachMode({ layout, graph }, level, modes)));
  }

  /**
   * The attempt with the least work among the wanted designs that passed with headroom. One that `advisor generate`
   * cannot write is left out, so that it never cuts short the search for one that it can.
   */
  best(isWanted: (design: Design) => boolean): Attempt | undefined {
    const passed = this.attempts.filter(
      ({ outcome, design, candidate }) =>
        outcome === 'passed' && isWanted(design) && !findUnwritable(candidate),
    );
    return passed.length > 0 ? minBy(passed, ({ work }) => work) : undefined;
  }

  canWin(design: Design): boolean {
    return this.attempts.some((each) => each.design === design && each.work <= this.maxWinningWork());
  }

  /** A design that does more work than this cannot win. */
  private maxWinningWork(): number {
    const { baseline, isHealthy } = this.diagnosis;
    const halfOfBaseline = isHealthy && baseline.atSize ? baseline.atSize.work / 2 : Infinity;
    return WORK_TIE_FACTOR * Math.min(halfOfBaseline, this.best(() => true)?.work ?? Infinity);
  }

  private tuneEachMode(
    structure: IndexStructure,
    lowestLevel: number,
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
        const timeUsed = this.plan.timeUsed();
        const hasAnswer = this.diagnosis.isHealthy || this.best(() => true) !== undefined;
        this.ranOutOfTime ||= timeUsed >= 1 && hasAnswer;
        if (this.ranOutOfTime) return undefined;
        this.plan.progress(
          `searching: ${name}`,
          Math.min(1, Math.max(timeUsed, this.attempts.length / USUAL_ATTEMPTS)),
        );
        const attempt = await tryProposal(proposal, measure, space.project, () => this.maxWinningWork());
        this.attempts.push(attempt);
        return attempt;
      };
      // A relaxed scan finds all that a strict one or a single pass would, so those need at least its level. A fallback
      // can do with less, unless the only graphs are scopes' own, where it seldom runs. An iterative scan widens only
      // for the probes that need it, so a scan that does not iterate cannot win at a higher level than the strict one.
      const { layout } = structure;
      let floor = lowestLevel;
      let ceiling = Infinity;
      for (const mode of modes) {
        const limit = isIterative({ mode }) ? Infinity : ceiling;
        const top = Math.min(maxScanLevel(space, { ...structure, mode }), limit);
        const mayNeedLess = mode === 'fallback' && (layout.kind !== 'tiered' || layout.keepsGlobal);
        const level = Math.min(top, mayNeedLess ? lowestLevel : floor);
        const enough = await tuneScanLevel({ ...structure, mode, level }, top, tryOne, scanBudgetsFor(space));
        if (mode === 'relaxed') floor = enough ?? floor;
        if (mode === 'strict') ceiling = enough ?? ceiling;
      }
    });
  }
}

/**
 * Estimates the scope size at which an exact search is as much work as one scan of a graph. The work of an exact
 * search grows with each row and that of a graph scan hardly at all, so this is the work per scan divided by the
 * work per row.
 */
function estimateBreakEven(
  attempts: readonly Attempt[],
  baseline: readonly JudgedSlice[],
): number | undefined {
  const trials = [baseline, ...attempts.map(({ slices }) => slices)].map((slices) =>
    slices.flatMap(({ result }) => result.records),
  );

  const perRow = trials.flatMap((records) => {
    const searches = records.flatMap(({ exact, scopeRows }) =>
      exact ? { work: exact.work, scopeRows } : [],
    );
    const rows = sum(searches.map(({ scopeRows }) => scopeRows));
    return rows > 0 ? sum(searches.map(({ work }) => work)) / rows : [];
  });
  // The 25th percentile stands for a scan that the filter did not prolong.
  const perPass = trials.flatMap((records) => {
    const passes = records.flatMap(({ index }) => (index?.scan.isGraph ? index.work : []));
    return passes.length > 0 ? percentile(passes, 25) : [];
  });
  return perRow.length > 0 && perPass.length > 0
    ? Math.round(Math.min(...perPass) / Math.min(...perRow))
    : undefined;
}

/**
 * Whether the planner left a candidate's new graphs unused in every scope where they would beat an exact search, at the size judged.
 * That happens with wide vectors, since the planner does not count the cost of fetching them from TOAST.
 */
function plannerIgnoresGraphs({ slices }: Attempt, { catalog }: DesignSpace, breakEven = Infinity): boolean {
  const isNew = (name: string | undefined) => !catalog.indexes.some((index) => index.name === name);
  const large = slices.flatMap(({ result: { records, scale } }) => {
    const growth = scale?.growth ?? 1;
    return records
      .filter(({ scopeRows }) => growth * scopeRows > WORK_TIE_FACTOR * breakEven)
      .map((record) => usesIndexAt(record, growth) && isNew(record.index?.scan.index));
  });
  return large.length > 0 && !large.includes(true);
}
