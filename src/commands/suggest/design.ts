// A design is one possible fix: a layout of indexes, a variant of graph (HNSW index), a scan mode and a scan width.
// This file defines designs, and lists those that make sense for a project. The search tries only a few of them.
import {
  canIterate,
  INDEX_METHODS,
  isGraphMethod,
  PROPOSED_METHOD,
  range,
  scanBudget,
  uniqueBy,
  type IndexMethod,
} from '../../core/index.js';
import type { Query } from '../../postgres/index.js';
import type { Project } from '../../project/index.js';
import type { Catalog } from '../../sql/index.js';
import { canPartition, canUseQuantizedGraph } from './ddl.js';
import type { SearchTarget } from './diagnosis.js';
import { draftCandidate, type CandidateDraft } from './proposal.js';

/**
 * Which indexes there are, or how the table is partitioned.
 *
 * - `as-is` changes no index, `btree` adds indexes for the filters, and `reindex` rebuilds an IVFFlat index.
 * - `global` replaces the vector indexes with one new graph. `partial` adds a graph of the rows that pass the fixed filters.
 * - `tiered` gives each scope of `minRows` or more a partial graph, and `list` gives it a partition.
 * - `hash` partitions the table by a hash of the scope.
 */
export type IndexLayout =
  | { readonly kind: 'as-is' | 'btree' | 'reindex' | 'global' | 'partial' | 'hash' }
  | { readonly kind: 'tiered'; readonly minRows: number; readonly keepsGlobal: boolean }
  | { readonly kind: 'list'; readonly minRows: number };

/** How a layout's new graphs are built: as usual, with twice the links, or on a quantized form of the vectors. */
export type GraphVariant = 'plain' | 'dense' | 'halfvec' | 'binary';

/**
 * How a search copes with a filter that discards rows from its scan. `relaxed` and `strict` are pgvector's iterative
 * scans, `exact` uses no vector index, `fallback` searches exactly after a short result, and `one-pass` does nothing.
 */
export type ScanMode = 'relaxed' | 'exact' | 'strict' | 'fallback' | 'one-pass';

/** The part of a design that needs DDL. Designs with the same structure share their builds. */
export interface IndexStructure {
  readonly layout: IndexLayout;
  readonly graph: GraphVariant;
}

export interface Design extends IndexStructure {
  readonly mode: ScanMode;
  /** The width of each scan, from 0 for the lowest `ef_search` or `probes` to `MAX_SCAN_LEVEL` for the highest. */
  readonly level: number;
  /** The value of `hnsw.max_scan_tuples`, if the design raises it. */
  readonly budget?: number;
}

/** What is needed to write a design as a candidate. */
export interface DesignInputs {
  readonly project: Project;
  readonly catalog: Catalog;
  readonly targets: readonly SearchTarget[];
  /** The statements that are not targets, and that a design should not disturb. */
  readonly otherQueries: readonly Query[];
}

/** What decides which designs make sense for a project. */
export interface DesignSpace extends DesignInputs {
  /** The row count of each scope that could get a graph of its own, in all corpora, at the size that is judged. */
  readonly scopeSizes: readonly number[];
  /** The sandbox's own values of the settings that affect a scan. */
  readonly scanDefaults: ReadonlyMap<string, string>;
  /** The row count of the largest corpus, at the size that is judged. */
  readonly rows: number;
  /** Whether that size is larger than what is measured. */
  readonly isProjected: boolean;
}

export const MAX_SCAN_LEVEL = 9;
export const SCAN_BUDGETS = [50_000, 100_000, 200_000, 500_000, 1_000_000];
/** The possible values of `minRows`. Below 100 rows, a graph saves no work over an exact search. */
const THRESHOLDS = range(5).flatMap((power) => [100, 200, 500].map((first) => first * 10 ** power));
/** The modes that are likeliest to pass come first, so that later ones can be dropped early for doing more work. */
const MODES: readonly ScanMode[] = ['relaxed', 'exact', 'strict', 'fallback', 'one-pass'];
/** Binary quantization keeps only the sign of each dimension, which says too little about a narrower vector. */
const MIN_BINARY_WIDTH = 256;

export function isIterative({ mode }: Pick<Design, 'mode'>): boolean {
  return mode === 'relaxed' || mode === 'strict';
}

/** Groups designs by how their work grows with the table. */
export function growthKind({ layout, mode }: Design): 'exact' | 'own graphs' | 'shared graph' {
  if (mode === 'exact') return 'exact';
  return 'minRows' in layout ? 'own graphs' : 'shared graph';
}

export function layoutsWithoutNewGraph({ targets }: DesignSpace): IndexLayout[] {
  return [
    { kind: 'as-is' },
    ...(targets.some(({ lookups }) => lookups.length > 0) ? [{ kind: 'btree' as const }] : []),
    ...(scannedMethods({ layout: { kind: 'as-is' } }, targets).some(({ structure }) => structure === 'lists')
      ? [{ kind: 'reindex' as const }]
      : []),
  ];
}

/** The layouts that build one new graph for all scopes. */
export function sharedGraphLayouts({ targets }: DesignSpace, graph: GraphVariant): IndexLayout[] {
  const lacksGraph = targets.some(({ indexes }) => !indexes.some(({ method }) => isGraphMethod(method)));
  const includesUnwantedRows = targets.some(({ fixed, indexes }) =>
    fixed.some(
      ({ columns }) => !indexes.some((index) => columns.every((name) => index.columns.includes(name))),
    ),
  );
  return [
    ...(lacksGraph || graph !== 'plain' ? [{ kind: 'global' as const }] : []),
    ...(includesUnwantedRows ? [{ kind: 'partial' as const }] : []),
  ];
}

export function tieredLayouts({ targets }: DesignSpace, minRows: number): IndexLayout[] {
  const canDrop = targets.some(({ indexes, sharesIndexes }) => indexes.length > 0 && !sharesIndexes);
  return [false, ...(canDrop ? [true] : [])].map((keepsGlobal) => ({ kind: 'tiered', minRows, keepsGlobal }));
}

/** Partitioning is offered only if there is one target, since two statements would each rebuild the same table. */
export function partitionLayouts(
  { targets, catalog }: DesignSpace,
  minRows: number | undefined,
): IndexLayout[] {
  const [only, other] = targets;
  if (!only || other || !canPartition(only, catalog)) return [];
  return [...(minRows === undefined ? [] : [{ kind: 'list' as const, minRows }]), { kind: 'hash' }];
}

/**
 * The scan budgets to try, in order. A smaller table cannot show how much of a budget the larger one needs, so then the
 * only one is that which covers the whole table.
 */
export function scanBudgetsFor({ rows, isProjected }: DesignSpace): number[] {
  return isProjected ? [budgetCovering(rows)] : SCAN_BUDGETS;
}

export function budgetCovering(rows: number): number {
  return SCAN_BUDGETS.find((budget) => budget >= rows) ?? Math.max(...SCAN_BUDGETS);
}

/** The values of `minRows` that at least one scope reaches. */
export function rowThresholds({ scopeSizes }: DesignSpace): number[] {
  return THRESHOLDS.filter((minRows) => scopeSizes.some((rows) => rows >= minRows));
}

export function countScopesReaching({ scopeSizes }: DesignSpace, minRows: number): number {
  return scopeSizes.filter((rows) => rows >= minRows).length;
}

/**
 * Lists the variants to try, with the default first. A quantized graph is no less work, so it is included only if
 * the vectors are too wide for a plain one, or if the config caps index bytes.
 */
export function graphVariantsFor({ targets, project }: DesignSpace): [GraphVariant, ...GraphVariant[]] {
  const width = targets.every(canUseQuantizedGraph)
    ? Math.max(...targets.map(({ query }) => query.column.width ?? 0))
    : 0;
  if (width > PROPOSED_METHOD.maxDimensions.halfvec) return ['binary'];
  if (width > PROPOSED_METHOD.maxDimensions.vector) return ['halfvec', 'binary'];
  const isCapped = project.caps.indexBytes !== undefined && width > 0;
  const smaller: GraphVariant[] = width >= MIN_BINARY_WIDTH ? ['halfvec', 'binary'] : ['halfvec'];
  return ['plain', 'dense', ...(isCapped ? smaller : [])];
}

export function scanModesFor({ targets }: DesignInputs, { layout }: IndexStructure): ScanMode[] {
  const methods = scannedMethods({ layout }, targets);
  const isScanned = methods.length > 0 || targets.some(({ indexes }) => indexes.length > 0);
  return MODES.filter((mode) => {
    if (isIterative({ mode }) && !targets.every(({ settings }) => canIterate(PROPOSED_METHOD, settings))) {
      return false;
    }
    // The other modes rewrite the statement.
    if (targets.some(({ query }) => query.unfollowed) && mode !== 'strict' && mode !== 'one-pass') {
      return false;
    }
    // An exact search needs no new graph. If there is no vector index to avoid either, the search is exact already.
    if (mode === 'exact') return layout.kind === 'btree' || (layout.kind === 'as-is' && isScanned);
    if (mode === 'strict') return methods.some(({ iteration }) => iteration.hasStrictOrder);
    // A statement with no vector index still gets `one-pass`, since lint's fixes may be all that it needs.
    return (mode === 'fallback' ? isScanned : methods.length > 0) || mode === 'one-pass';
  });
}

export function maxScanLevel({ targets }: DesignInputs, design: Pick<Design, 'layout' | 'mode'>): number {
  return design.mode === 'exact' || scannedMethods(design, targets).length === 0 ? 0 : MAX_SCAN_LEVEL;
}

/** Drafts every design in the space, whatever `allow` says. Designs that give the same candidate appear once. */
export function draftAllDesigns(space: DesignSpace): CandidateDraft[] {
  const thresholds = uniqueBy(rowThresholds(space), (minRows) => countScopesReaching(space, minRows));
  const [usual] = graphVariantsFor(space);
  const structures: IndexStructure[] = [
    ...layoutsWithoutNewGraph(space).map((layout) => ({ layout, graph: 'plain' as const })),
    ...graphVariantsFor(space).flatMap((graph) =>
      [
        ...sharedGraphLayouts(space, graph),
        ...thresholds.flatMap((minRows) => tieredLayouts(space, minRows)),
      ].map((layout) => ({ layout, graph })),
    ),
    ...[...thresholds, undefined]
      .flatMap((minRows) => partitionLayouts(space, minRows))
      .map((layout) => ({ layout, graph: usual })),
  ];
  const mayRunOut = space.targets.some(({ settings }) => space.rows > scanBudget(PROPOSED_METHOD, settings));
  const enough = mayRunOut ? budgetCovering(space.rows) : undefined;
  const drafts = [];
  for (const structure of structures) {
    for (const mode of scanModesFor(space, structure)) {
      const budgets = enough && isIterative({ mode }) ? [undefined, enough] : [undefined];
      for (const level of range(maxScanLevel(space, { ...structure, mode }) + 1)) {
        for (const budget of budgets) {
          drafts.push(draftCandidate({ ...structure, mode, level, budget }, space) ?? []);
        }
      }
    }
  }
  return uniqueBy(drafts.flat(), ({ name }) => name);
}

/** The methods of the vector indexes that the statements may scan. */
export function scannedMethods(
  { layout }: Pick<Design, 'layout'>,
  targets: readonly SearchTarget[],
): IndexMethod[] {
  const addsGraphs = !['as-is', 'btree', 'reindex'].includes(layout.kind);
  const keepsOld =
    !addsGraphs || layout.kind === 'partial' || (layout.kind === 'tiered' && layout.keepsGlobal);
  const names = [
    ...(addsGraphs || targets.some(({ isTiered }) => isTiered) ? [PROPOSED_METHOD.name] : []),
    ...targets.flatMap(({ indexes, sharesIndexes }) =>
      keepsOld || sharesIndexes ? indexes.map(({ method }) => method) : [],
    ),
  ];
  return INDEX_METHODS.filter(({ name }) => names.includes(name));
}
