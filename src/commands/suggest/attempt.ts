// One candidate in the search: a glance, and a closer look only if it could still win.
import type { SearchStep } from '../../core/index.js';
import { PROBES_PER_ROUND } from '../../corpus/index.js';
import {
  judge,
  meanOverTraffic,
  type JudgedSlice,
  type Judgement,
  type MeasureCandidate,
  type ProbeBudget,
} from '../../measure/index.js';
import type { Bars, Project } from '../../project/index.js';
import type { Proposal } from './proposal.js';

export interface Attempt extends Proposal, Pick<SearchStep, 'outcome' | 'reason'> {
  readonly work: number;
  readonly cells: readonly JudgedSlice[];
  /** Whether a scan stopped at its budget. */
  readonly ranOut: boolean;
}

const GLANCE_PROBES = 10;
/** A glance is noisy, so only a score this far under a bar counts as a miss. */
const GLANCE_SLACK = 0.1;
/** How much of the way from each bar to 1 a candidate must go, so that it also passes on other builds and probes. */
const HEADROOM = 0.3;
/** Rules that are only warnings, but that nothing should be suggested with. */
const FLAWS = ['relaxed-order-unsorted'];
/** A wider scan can mend these. */
const TUNABLE = ['starvation', 'latent-starvation', 'low-recall', 'limit-exceeds-ef-search'];

export function screeningBudget({ bars }: Project): ProbeBudget {
  const { recall, fill, p95Ms } = bars;
  return {
    probes: GLANCE_PROBES,
    bars: { ...bars, recall: recall - GLANCE_SLACK, fill: fill - GLANCE_SLACK, p95Ms: p95Ms && 2 * p95Ms },
  };
}

export function fullProbeBudget({ bars }: Project): ProbeBudget {
  const raised = (bar: number) => bar + HEADROOM * (1 - bar);
  return {
    probes: 2 * PROBES_PER_ROUND,
    surveysScopes: true,
    bars: { ...bars, recall: raised(bars.recall), fill: raised(bars.fill) },
  };
}

/** `mostWork` is read after the glance, since other attempts may lower it meanwhile. */
export async function tryProposal(
  proposal: Proposal,
  measure: MeasureCandidate,
  project: Project,
  mostWork: () => number,
): Promise<Attempt> {
  const examine = async (look: ProbeBudget) => {
    const measured = await measure(proposal.candidate, look);
    const under = (bars: Bars) => judge(measured, { ...project, bars });
    const judgement = under(look.bars);
    const { cells } = judgement;
    const work = cells.length > 0 ? meanOverTraffic(cells, project.traffic) : Infinity;
    const ranOut = shortfallsIn(cells).includes('budget');
    return { under, judgement, facts: { ...proposal, work, cells, ranOut } };
  };

  const first = await examine(screeningBudget(project));
  const loss = lossOf(first.judgement);
  if (loss?.outcome !== 'hopeless' && loss?.outcome !== 'capped' && first.facts.work > mostWork()) {
    return { ...first.facts, outcome: 'dearer', reason: 'it is too much work to win' };
  }
  if (loss) return { ...first.facts, ...loss };

  const { under, judgement, facts } = await examine(fullProbeBudget(project));
  if (!lossOf(judgement)) return { ...facts, outcome: 'passed', reason: 'it meets the bars with headroom' };
  return {
    ...facts,
    ...(lossOf(under(project.bars)) ?? { outcome: 'narrow', reason: 'it meets the bars without headroom' }),
  };
}

function lossOf({
  verdict,
  reason,
  findings,
  cells,
}: Judgement): Pick<Attempt, 'outcome' | 'reason'> | undefined {
  const flaw = findings.find(({ rule, severity }) => FLAWS.includes(rule) && severity === 'warning');
  if (flaw) return { outcome: 'hopeless', reason: `it would raise ${flaw.rule}` };
  if (verdict === 'pass') return undefined;
  if (verdict === 'ineligible') return { outcome: 'capped', reason };

  const broken = findings.filter(({ severity }) => severity === 'error').map(({ rule }) => rule);
  if (broken.includes('slow-query')) return { outcome: 'dearer', reason };
  const isTunable =
    broken.length > 0 &&
    broken.every((rule) => TUNABLE.includes(rule)) &&
    !shortfallsIn(cells).some((kind) => kind === 'statement' || kind === 'unreachable');
  return { outcome: isTunable ? 'missed' : 'hopeless', reason };
}

function shortfallsIn(cells: readonly JudgedSlice[]): string[] {
  return cells
    .filter(({ misses }) => misses.length > 0)
    .flatMap(({ result }) => [result.worst, result.worstIfFlipped])
    .flatMap((example) => example?.shortfall?.kind ?? []);
}
