// What advisor suggest adds to a report. Fields are only ever added: docs/report.md describes them.
import type { Report } from './evaluate.js';

/** `candidates` are the baseline and the finalists, measured on builds and probes that the search never saw. */
export interface SuggestReport extends Report {
  readonly kind: 'suggest';
  readonly search: SearchReport;
  readonly growth: readonly Growth[];
  readonly productionRows: number | null;
  /** The candidate files that were written, by their paths from the config file. */
  readonly files: readonly string[];
}

export interface SearchReport {
  /** How many candidates there were to choose from. */
  readonly space: number;
  /** How many more `allow` rules out. */
  readonly ruledOut: number;
  /** In the order that they were tried. */
  readonly steps: readonly SearchStep[];
  readonly ranOutOfTime: boolean;
  /** The scope size at which an exact search is as much work as a graph. Null where either was not measured. */
  readonly breakEvenRows: number | null;
  /** The scopes to which the recommended candidate gives an index or a partition of their own. */
  readonly ownIndexes: readonly OwnIndexes[];
}

export interface SearchStep {
  readonly name: string;
  /**
   * `narrow` met the bars without headroom. `missed` did not meet them, and `hopeless` would not with a
   * wider scan either. `dearer` was dropped for its work or its latency, and `capped` for a cap.
   */
  readonly outcome: 'passed' | 'narrow' | 'missed' | 'dearer' | 'capped' | 'hopeless';
  readonly reason: string;
  /** From one build, and often from few probes. Null where it did not run. */
  readonly work: number | null;
}

export interface OwnIndexes {
  readonly corpus: string;
  readonly column: string;
  /** Largest first. */
  readonly scopes: readonly { readonly value: string; readonly rows: number }[];
  /** How many get none. */
  readonly otherScopes: number;
  /** Projected: how many get one at `productionRows`. */
  readonly scopesInProduction: number | null;
}

/** One candidate and one statement on the ladder of sizes, under one planner setting. */
export interface Growth {
  readonly candidate: string;
  readonly query: string;
  readonly corpus: string;
  /** Null where the project sets it. */
  readonly randomPageCost: number | null;
  readonly measured: { readonly rungs: readonly SizeStepReport[]; readonly turns: readonly TurningPoint[] };
  /** Null where there is only one rung. */
  readonly projected: {
    /** `productionRows` where that lies past the last rung, and otherwise the horizon. */
    readonly rows: number;
    readonly work: number;
    /** Those between the last rung and the horizon. */
    readonly turns: readonly TurningPoint[];
    readonly horizonRows: number;
  } | null;
}

/** One build. */
export interface SizeStepReport {
  readonly rows: number;
  /** Why it missed a bar or a cap. Null where it met them all. */
  readonly miss: string | null;
  readonly recall: number;
  readonly fill: number;
  readonly p95Ms: number;
  readonly work: number;
}

/** A size at which a search starts to behave otherwise. */
export interface TurningPoint {
  readonly kind: 'plan-flips' | 'budget-runs-out' | 'exact-too-slow' | 'bytes-pass-cap';
  /** Of the whole table. For a measured turn, the first rung that shows it. */
  readonly rows: number;
  /** For a flip, the first scope of its size class to go from an exact search to the vector index. */
  readonly scope: string | null;
  /** Whether a bar or a cap is missed from there on. */
  readonly breaks: boolean;
}

export function describeTurningPoint({ kind, scope, breaks }: TurningPoint): string {
  if (kind === 'budget-runs-out') return "the iterative scan's budget runs out";
  if (kind === 'bytes-pass-cap') return 'its indexes take more than the cap';
  if (kind === 'exact-too-slow') return 'an exact search takes longer than the p95 bar';
  return `the plan${scope ? ` for ${scope}` : ''} flips to the vector index${breaks ? ', which misses the bars' : ''}`;
}

export function describePageCost({ randomPageCost }: Growth): string {
  return randomPageCost === null ? '' : ` with random_page_cost ${randomPageCost}`;
}

export type StoredReport = Report | SuggestReport;
