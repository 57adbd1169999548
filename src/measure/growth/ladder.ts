import { groupBy, type Growth, type Provenance } from '../../core/index.js';
import type { Corpus, PreparedProject } from '../../corpus/index.js';
import type { Candidate } from '../../project/index.js';
import { isCandidateError } from '../runner/build.js';
import { mostTypicalCorpus, type Measurements } from '../runner/candidates.js';
import type { RunnerOptions } from '../runner/runner.js';
import { measureSizeSteps, type SizeStep } from './climb.js';
import { summariseGrowth } from './growth.js';
import { msPerWorkOf } from './limits.js';
import { rungsOf } from './rungs.js';

export interface SizeSweep {
  readonly growth: readonly Growth[];
  readonly caveats: readonly string[];
}

export interface SizeSweepOptions extends Pick<RunnerOptions, 'jobs' | 'progress'> {
  readonly candidates: readonly Candidate[];
  readonly corpora: readonly Corpus[];
  readonly measured: Measurements['corpora'];
  readonly engine: Provenance['engine'];
  /** Whether the sandbox was closed because the budget ended. */
  readonly isOutOfTime: () => boolean;
}

/** Measures the candidates at several sizes. A rung that cannot be measured is left out, with a caveat. */
export async function runSizeSweep(prepared: PreparedProject, plan: SizeSweepOptions): Promise<SizeSweep> {
  const { project, queries } = prepared;
  const [growth, caveats]: [Growth[], string[]] = [[], []];
  for (const query of queries) {
    const { name, kind } = mostTypicalCorpus(plan.corpora, query);
    const typical = plan.measured.find((each) => each.name === name && each.query === query.name);
    if (!typical) continue;

    const rungs: SizeStep[] = [];
    try {
      const corpora = rungsOf(typical, project, plan.engine);
      await measureSizeSteps(prepared, { ...plan, query, corpora, onRung: (more) => rungs.push(...more) });
    } catch (error) {
      const cause = plan.isOutOfTime() ? 'the budget ran out' : isCandidateError(error) && error.message;
      if (!cause) throw error;
      caveats.push(
        `The ladder of sizes for ${query.name} is ${rungs.length > 0 ? 'incomplete' : 'missing'}: ${cause}.`,
      );
    }
    if (kind === 'sql' && rungs.length > 0) {
      caveats.push(
        `The script of ${name} has one size, so the ladder for ${query.name} is of generated rows. A candidate can fare otherwise on those.`,
      );
    }
    const ascending = rungs.toSorted((a, b) => a.rows - b.rows);
    const ladders = groupBy(ascending, (rung) => JSON.stringify([rung.candidate.name, rung.randomPageCost]));
    const msPerWork = msPerWorkOf(rungs);
    growth.push(...ladders.map((own) => summariseGrowth(own, query, project, msPerWork)));
  }
  const positionOf = ({ candidate }: Growth) => plan.candidates.findIndex(({ name }) => name === candidate);
  return { growth: growth.sort((a, b) => positionOf(a) - positionOf(b)), caveats };
}
