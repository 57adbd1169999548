import type { GeneratedCorpus } from '../project/index.js';
import type { Vector } from './vectors.js';

/** The ways in which a statement lets rows differ. A generator needs to know no more of the table. */
export interface GeneratorSpec {
  readonly dimensions: number;
  /** One for each scope column, the main one first. An optional one may be NULL, which turns its filter off. */
  readonly scopes: readonly { readonly values: number; readonly optional: boolean }[];
  /** How many fixed filters a row can be made to fail. */
  readonly filters: number;
}

/** For each scope column, the number of its value. */
export type ScopeNumbers = readonly (number | null)[];

export interface GeneratedRow {
  readonly vector: Vector;
  readonly scope: ScopeNumbers;
  /** The one fixed filter that this row fails, if any. */
  readonly fails?: number;
}

export interface GeneratedRows {
  readonly rows: Iterable<GeneratedRow>;
  /** Where the corpus is built around its queries. Otherwise probes are drawn from the rows. */
  readonly slices?: readonly {
    readonly name: string;
    readonly scope: ScopeNumbers;
    readonly vectors: readonly Vector[];
  }[];
}

export function generatedRowCount(corpus: GeneratedCorpus): number {
  return corpus.kind === 'realistic' ? corpus.rows : corpus.inScope + corpus.decoys;
}
