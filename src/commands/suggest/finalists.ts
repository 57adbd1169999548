import { groupBy, minBy, uniqueBy, WORK_TIE_FACTOR } from '../../core/index.js';
import { recommend } from '../../measure/index.js';
import { classifyChanges } from '../../project/index.js';
import type { Attempt } from './attempt.js';
import { growthKind, isIterative, SCAN_BUDGETS, type Design, type ScanMode } from './design.js';
import type { BaselineDiagnosis } from './diagnosis.js';
import { propose, type Proposal } from './proposal.js';
import { maxScanLevel, type DesignSpace } from './space.js';

/** The reserve scans about twice as wide. */
const RESERVE_LEVELS = 2;
/** Of two that do the very same work, the one that asks less of the application wins. */
const PLAINNESS: readonly ScanMode[] = ['one-pass', 'strict', 'relaxed', 'fallback', 'exact'];

/**
 * The few that are worth fresh builds: the search's winner, the least work of each kind, and in reserve
 * the winner with a wider scan. If none passed, the one that came closest, so that the report can say why.
 */
export function finalistsOf(
  attempts: readonly Attempt[],
  { space, isHealthy }: BaselineDiagnosis,
): Proposal[] {
  const plainestFirst = attempts.toSorted(
    (a, b) => PLAINNESS.indexOf(a.design.mode) - PLAINNESS.indexOf(b.design.mode),
  );
  const [passed = [], narrow = [], missed = []] = ['passed', 'narrow', 'missed'].map((outcome) =>
    plainestFirst.filter((each) => each.outcome === outcome),
  );
  const isForCorpora = space.project.productionRows === undefined;
  const contenders = (passed.length > 0 ? passed : narrow).filter(
    (each) => !(isForCorpora && shunsIndexForNothing(each, passed)),
  );
  if (contenders.length === 0) {
    return missed.length > 0 && !isHealthy ? [minBy(missed, shortfallOf)] : [];
  }

  const { candidate: name } = recommend(contenders.map(asContender), space.project.bars).recommendation;
  const winner = contenders.filter(({ candidate }) => candidate.name === name);
  // A kind that is too much work at this size may be the least at another, and the ladder will show that.
  const runnersUp = attempts.filter(
    ({ outcome, cells, design }) =>
      outcome === 'dearer' &&
      cells.every(({ misses }) => misses.length === 0) &&
      !contenders.some((each) => growthKind(each.design) === growthKind(design)),
  );
  const leaders = groupBy([...contenders, ...runnersUp], classOf).map((alike) =>
    minBy(alike, ({ work }) => work),
  );
  // For another size than was searched, any kind may turn out to be the winner.
  const backed = isForCorpora ? winner : leaders;
  const reserves = backed.flatMap(({ design }) => propose(reserveFor(design, space), space) ?? []);
  return uniqueBy([...winner, ...leaders, ...reserves], ({ candidate }) => candidate.name).map(
    ({ design, candidate }) => ({ design, candidate }),
  );
}

/** Whether it is an exact search that ties with a change of the same kind which leaves the planner its index. */
function shunsIndexForNothing({ design, candidate, work }: Attempt, passed: readonly Attempt[]): boolean {
  const isRival = (other: Attempt) =>
    other.design.mode === 'one-pass' &&
    other.work <= WORK_TIE_FACTOR * work &&
    classifyChanges(other.candidate).join() === classifyChanges(candidate).join();
  return design.mode === 'exact' && passed.some(isRival);
}

/** Partitions compete apart, so that they never push out a fix that can be a migration. */
function classOf({ design, candidate }: Attempt): string {
  return `${growthKind(design)}${classifyChanges(candidate).includes('partition') ? ', partitioned' : ''}`;
}

function reserveFor(design: Design, space: DesignSpace): Design {
  const { productionRows = 0 } = space.project;
  const mayRunOut =
    isIterative(design) && growthKind(design) === 'shared graph' && productionRows > space.rows;
  return {
    ...design,
    level: Math.min(maxScanLevel(space, design), design.level + RESERVE_LEVELS),
    budget: mayRunOut
      ? (SCAN_BUDGETS.find((budget) => budget >= productionRows) ?? Math.max(...SCAN_BUDGETS))
      : design.budget,
  };
}

function asContender({ candidate, work }: Attempt) {
  const scores = { fillIfFlipped: 1, recallIfFlipped: 1, p50Ms: null };
  return {
    name: candidate.name,
    verdict: 'pass' as const,
    reason: '',
    changes: classifyChanges(candidate),
    work,
    ...scores,
  };
}

function shortfallOf({ cells }: Attempt): number {
  return Math.max(...cells.map(({ result: { ifFlipped } }) => 2 - ifFlipped.fill - ifFlipped.recall));
}
