// Goes from the cheapest designs to the dearest, and builds a graph only where what is known so far leaves it a chance.
import { minBy } from '../../core/index.js';
import type { BuildSnapshots } from '../../measure/index.js';
import type { Attempt } from './attempt.js';
import { breakEvenRows, passesOverGraphs } from './break-even.js';
import type { GraphVariant, IndexLayout } from './design.js';
import type { BaselineDiagnosis } from './diagnosis.js';
import { Searcher, type SearchPlan } from './searcher.js';
import {
  countScopesReaching,
  graphVariantsFor,
  layoutsWithoutNewGraph,
  partitionLayouts,
  rowThresholds,
  sharedGraphLayouts,
  tieredLayouts,
} from './space.js';

export interface DesignSearchResult {
  readonly attempts: readonly Attempt[];
  /** The scope size at which an exact search is as much work as a graph, where both were measured. */
  readonly breakEvenRows: number | undefined;
  readonly ranOutOfTime: boolean;
}

/** Where the break-even was not measured. */
const USUAL_THRESHOLD = 1000;

export async function searchDesigns(
  snapshots: BuildSnapshots,
  diagnosis: BaselineDiagnosis,
  plan: SearchPlan,
): Promise<DesignSearchResult> {
  const { space } = diagnosis;
  const searcher = new Searcher(snapshots, diagnosis, plan);
  const [usual, ...otherGraphs] = graphVariantsFor(space);

  await searcher.explore(layoutsWithoutNewGraph(space), 'plain');
  await searcher.explore(sharedGraphLayouts(space, usual), usual);

  const breakEven = breakEvenRows(searcher.attempts, diagnosis.baseline.cells);
  const thresholds = rowThresholds(space);
  const distance = (minRows: number) => Math.abs(Math.log(minRows / (breakEven ?? USUAL_THRESHOLD)));
  const threshold = thresholds.length > 0 ? minBy(thresholds, distance) : undefined;
  if (threshold !== undefined) await searcher.explore(tieredLayouts(space, threshold), usual);

  const tiered = searcher.best(({ layout }) => layout.kind === 'tiered');
  if (tiered?.design.layout.kind === 'tiered' && searcher.canWin(tiered.design)) {
    const { layout, mode } = tiered.design;
    const differing = thresholds.filter(
      (minRows) => countScopesReaching(space, minRows) !== countScopesReaching(space, layout.minRows),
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
  { space }: BaselineDiagnosis,
  graph: GraphVariant,
  threshold: number | undefined,
): IndexLayout[] {
  const leader = searcher.best(({ mode }) => mode !== 'exact')?.design;
  const fresh = [
    ...sharedGraphLayouts(space, graph),
    ...(threshold === undefined ? [] : tieredLayouts(space, threshold).slice(0, 1)),
  ];
  if (graph !== 'dense') return fresh;
  if (!leader) return searcher.best(() => true) ? [] : fresh;
  if (leader.level < 2 || !searcher.canWin(leader)) return [];
  return [
    leader.layout.kind === 'tiered' || leader.layout.kind === 'partial' ? leader.layout : { kind: 'global' },
  ];
}
