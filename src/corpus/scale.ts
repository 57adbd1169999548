// A verdict is about production's table, which is usually larger than any corpus. This file says which corpora stand
// for that table, and how much larger it is.
import { EVIDENCE, isGeneratedCorpus, type Evidence, type Report } from '../core/index.js';
import { NO_GROWTH, type Query, type TableGrowth } from '../postgres/index.js';
import type { Project, ProjectCorpus } from '../project/index.js';
import type { SeedData } from './load.js';
import type { Workload } from './probes/workload.js';

/** How a seeded table relates to the production table that it stands for. */
export interface Scale extends TableGrowth {
  readonly evidence: Evidence;
  /** The table size that verdicts are about. */
  readonly judgedRows: number;
  /** Whether the vectors were generated to be easy or hard to search. It is absent if there is only one kind. */
  readonly difficulty?: 'easy' | 'hard';
  /** Whether the rows were generated without knowing the statement's filters, so that they may all pass them. */
  readonly hasUntestedFilters?: boolean;
}

/** The size that is judged if neither the config nor the user's rows give one. */
export const DEFAULT_JUDGED_ROWS = 100_000;
/** Statistics and samples are a little off, so a table that is larger by less than this factor counts as the same size. */
const SAME_SIZE = 1.02;

/** For each kind of corpus, the evidence that it gives. Only a query's corpora of the highest rank stand for production. */
const KINDS: Record<ProjectCorpus['kind'], { readonly evidence: Evidence; readonly rank: number }> = {
  adversarial: { evidence: 'generated', rank: 0 },
  realistic: { evidence: 'generated', rank: 1 },
  sql: { evidence: 'script', rank: 2 },
  file: { evidence: 'file', rank: 2 },
  database: { evidence: 'sample', rank: 2 },
};

/** Whether a corpus is among the most lifelike of `all`, which are those that serve one query. */
export function standsForProduction({ kind }: ProjectCorpus, all: readonly ProjectCorpus[]): boolean {
  return all.every((other) => KINDS[other.kind].rank <= KINDS[kind].rank);
}

/** `rows` is the size of the seeded table, and `share` the part of a file or a sample that it holds. */
export function scaleOf(
  corpus: ProjectCorpus,
  { table, unfollowed }: Query,
  { productionRows, liveRows }: Project,
  { rows, share = 1, live }: Pick<SeedData, 'share' | 'live'> & { rows: number },
): Scale {
  const ownRows = isGeneratedCorpus(corpus) ? DEFAULT_JUDGED_ROWS : Math.round(rows / share);
  const judgedRows = productionRows ?? live?.rows ?? liveRows.get(table.sqlName) ?? ownRows;
  return {
    evidence: KINDS[corpus.kind].evidence,
    judgedRows,
    growth: judgedRows > SAME_SIZE * rows ? judgedRows / rows : 1,
    inflatedScopes: (live?.smallScopes ?? []).map(({ scope, liveRows, sampledRows }) => ({
      scope,
      inflation: (sampledRows / liveRows) * (((live?.rows ?? 0) * share) / rows),
    })),
    hasUntestedFilters: isGeneratedCorpus(corpus) && unfollowed !== undefined,
    difficulty: corpus.kind === 'realistic' ? (corpus.isHard ? 'hard' : 'easy') : undefined,
  };
}

/** How production's table compares with a build's. A script's workloads may search several tables, and the first counts. */
export function tableGrowth(workloads: readonly Pick<Workload, 'scale'>[]): TableGrowth {
  return workloads[0]?.scale ?? NO_GROWTH;
}

/** Sums up what a run's verdicts rest on. */
export function summariseScales(scales: readonly Scale[]): Pick<Report, 'evidence' | 'judgedRows'> {
  if (scales.length === 0) return {};
  return {
    evidence: EVIDENCE.find((kind) => scales.some(({ evidence }) => evidence === kind)),
    judgedRows: Math.max(...scales.map(({ judgedRows }) => judgedRows)),
  };
}
