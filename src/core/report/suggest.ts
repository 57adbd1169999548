// What `advisor suggest` adds to a report. Releases only ever add fields, and docs/report.md describes them.
import type { Report } from './evaluate.js';

/** `candidates` holds the baseline and the finalists, which are measured again on fresh builds and probes. */
export interface SuggestReport extends Report {
  readonly kind: 'suggest';
  readonly search: SearchReport;
  readonly growth: readonly Growth[];
  readonly productionRows: number | null;
  /** The candidate files that were written, relative to the config's folder. */
  readonly files: readonly string[];
}

export interface SearchReport {
  /** How many candidates there were to choose from. */
  readonly space: number;
  /** How many further candidates the report's `allow` rules out. */
  readonly ruledOut: number;
  /** The candidates that were tried, in order. */
  readonly steps: readonly SearchStep[];
  readonly ranOutOfTime: boolean;
  /** The scope size at which an exact search is as much work as a search of a graph index. Null if either was not measured. */
  readonly breakEvenRows: number | null;
  /** The scopes to which the recommended candidate gives an index or a partition of their own. */
  readonly ownIndexes: readonly OwnIndexes[];
}

export interface SearchStep {
  readonly name: string;
  /**
   * A `narrow` candidate met the bars without headroom, or is unproven at the size judged. A `missed` one did not meet them, and a `hopeless`
   * one would not meet them with a wider scan either. A `dearer` one was dropped for its work or its
   * latency, and a `capped` one for exceeding one of the config's `caps`.
   */
  readonly outcome: 'passed' | 'narrow' | 'missed' | 'dearer' | 'capped' | 'hopeless';
  readonly reason: string;
  /** The work at the size judged, from one build and often few probes. Null if the candidate did not run. */
  readonly work: number | null;
}

export interface OwnIndexes {
  readonly corpus: string;
  readonly column: string;
  /** The scopes that get an index or a partition at the size judged, largest first, each with its rows in the corpus. */
  readonly scopes: readonly { readonly value: string; readonly rows: number }[];
  /** How many scopes get neither. */
  readonly otherScopes: number;
  /** How many scopes get one when the table has `productionRows` rows. Null if the config does not give that size. */
  readonly scopesInProduction: number | null;
}

/** How one statement does under one candidate as the table grows, at one value of random_page_cost. */
export interface Growth {
  readonly candidate: string;
  readonly query: string;
  readonly corpus: string;
  /** The value that advisor tried. Null if the project sets random_page_cost itself. */
  readonly randomPageCost: number | null;
  readonly measured: { readonly rungs: readonly SizeStepReport[]; readonly turns: readonly TurningPoint[] };
  /** The projection past the largest measured size. Null if only one size was measured. */
  readonly projected: {
    /** The size that `work` is projected for: `productionRows` if that exceeds the measured sizes, or else `horizonRows`. */
    readonly rows: number;
    readonly work: number;
    /** The turning points between the largest measured size and `horizonRows`. */
    readonly turns: readonly TurningPoint[];
    /** The table size at which the projection ends. */
    readonly horizonRows: number;
  } | null;
}

/** The results at one table size, from one build. */
export interface SizeStepReport {
  readonly rows: number;
  /** Why the candidate missed a bar or a cap at this size. Null if it met them all. */
  readonly miss: string | null;
  readonly recall: number;
  readonly fill: number;
  readonly p95Ms: number;
  readonly work: number;
}

/** A table size at which a search's plan changes, or at which it reaches a limit. */
export interface TurningPoint {
  readonly kind: 'plan-flips' | 'budget-runs-out' | 'exact-too-slow' | 'bytes-pass-cap';
  /** The rows in the whole table. For a measured turning point, this is the first size that shows it. */
  readonly rows: number;
  /** For `plan-flips`, the first scope of its size class to move from an exact search to the vector index. */
  readonly scope: string | null;
  /** Whether a bar or a cap is missed from this size on. */
  readonly breaks: boolean;
}

export function describeTurningPoint({ kind, scope, breaks }: TurningPoint): string {
  if (kind === 'budget-runs-out') return 'the iterative scan reaches its limit';
  if (kind === 'bytes-pass-cap') return "its indexes take more space than the config's caps allow";
  if (kind === 'exact-too-slow') return 'an exact search takes longer than bars.p95Ms allows';
  return `the plan${scope ? ` for ${scope}` : ''} switches to the vector index${breaks ? ', which misses the thresholds' : ''}`;
}

/** The words that name the random_page_cost that was tried, to be appended to a sentence's subject. */
export function describePageCost({ randomPageCost }: Growth): string {
  return randomPageCost === null ? '' : ` with random_page_cost ${randomPageCost}`;
}

/** What a report.json holds. */
export type StoredReport = Report | SuggestReport;
