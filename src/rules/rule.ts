import type { SliceResult } from '../measure/slice.js';
import type { QueryTrial } from '../measure/trial.js';
import type { Bars } from '../project/config.js';
import type { Finding } from '../report/report.js';

/** A bar that one slice missed in one build. */
export interface Miss {
  readonly rule: string;
  /** A few words, for a table. */
  readonly cause: string;
  readonly message: string;
  readonly help: string;
  /** Lower is worse. Of all the misses of one rule, the worst is the one reported. */
  readonly score: number;
}

export type SliceRule = (result: SliceResult, bars: Bars) => Miss | undefined;

export type IndexFinding = Omit<Finding, 'candidate'> & { readonly cause: string };

/** Judges one statement and its indexes, without any rows. `all` holds every statement's, for the same candidate. */
export type IndexRule = (trial: QueryTrial, all: readonly QueryTrial[]) => IndexFinding[];
