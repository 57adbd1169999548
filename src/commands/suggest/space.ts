// Every design that makes sense for a project. The search visits a small part of it.
import {
  canIterate,
  isGraphMethod,
  PROPOSED_METHOD,
  range,
  scanBudget,
  unique,
  uniqueBy,
} from '../../core/index.js';
import {
  isIterative,
  MAX_SCAN_LEVEL,
  SCAN_BUDGETS,
  type Design,
  type GraphVariant,
  type IndexLayout,
  type IndexStructure,
  type ScanMode,
} from './design.js';
import { canShrink } from './graph.js';
import { canPartition } from './partition.js';
import { propose, type Proposal } from './proposal.js';
import { scannedMethods } from './scan.js';
import type { DesignInputs } from './target.js';

export interface DesignSpace extends DesignInputs {
  /** The sizes of the scopes that could get a graph of their own, in all corpora. */
  readonly scopeSizes: readonly number[];
  /** Of the largest corpus. */
  readonly rows: number;
}

/** Below 100 rows a graph has nothing to skip. */
const THRESHOLDS = range(5).flatMap((power) => [100, 200, 500].map((first) => first * 10 ** power));
/** Likeliest to pass first, so that the rest have a figure to beat. */
const MODES: readonly ScanMode[] = ['relaxed', 'exact', 'strict', 'fallback', 'one-pass'];
/** With fewer dimensions, their signs say too little. */
const LEAST_BINARY_WIDTH = 256;

/** Those that need no new graph. */
export function layoutsWithoutNewGraph({ targets }: DesignSpace): IndexLayout[] {
  return [
    { kind: 'as-is' },
    ...(targets.some(({ lookups }) => lookups.length > 0) ? [{ kind: 'btree' as const }] : []),
    ...(scannedMethods({ layout: { kind: 'as-is' } }, targets).some(({ structure }) => structure === 'lists')
      ? [{ kind: 'reindex' as const }]
      : []),
  ];
}

/** Those with one new graph for all scopes. */
export function sharedGraphLayouts({ targets }: DesignSpace, graph: GraphVariant): IndexLayout[] {
  const lacksGraph = targets.some(({ indexes }) => !indexes.some(({ method }) => isGraphMethod(method)));
  const holdsTooMuch = targets.some(({ fixed, indexes }) =>
    fixed.some(
      ({ columns }) => !indexes.some((index) => columns.every((name) => index.columns.includes(name))),
    ),
  );
  return [
    ...(lacksGraph || graph !== 'plain' ? [{ kind: 'global' as const }] : []),
    ...(holdsTooMuch ? [{ kind: 'partial' as const }] : []),
  ];
}

export function tieredLayouts({ targets }: DesignSpace, minRows: number): IndexLayout[] {
  const canDrop = targets.some(({ indexes, sharesIndexes }) => indexes.length > 0 && !sharesIndexes);
  return [false, ...(canDrop ? [true] : [])].map((keepsGlobal) => ({ kind: 'tiered', minRows, keepsGlobal }));
}

/** Two statements would each move the same table, so only one may. */
export function partitionLayouts(
  { targets, catalog }: DesignSpace,
  minRows: number | undefined,
): IndexLayout[] {
  const [only, other] = targets;
  if (!only || other || !canPartition(only, catalog)) return [];
  return [...(minRows === undefined ? [] : [{ kind: 'list' as const, minRows }]), { kind: 'hash' }];
}

/** The row thresholds that some scope reaches. */
export function rowThresholds({ scopeSizes }: DesignSpace): number[] {
  return THRESHOLDS.filter((minRows) => scopeSizes.some((rows) => rows >= minRows));
}

export function countScopesReaching({ scopeSizes }: DesignSpace, minRows: number): number {
  return scopeSizes.filter((rows) => rows >= minRows).length;
}

/** The usual kind first. A smaller graph is no less work, so it is there only where the width or a cap on bytes calls for it. */
export function graphVariantsFor({ targets, project }: DesignSpace): [GraphVariant, ...GraphVariant[]] {
  const width = targets.every(canShrink)
    ? Math.max(...targets.map(({ query }) => query.column.width ?? 0))
    : 0;
  if (width > PROPOSED_METHOD.maxDimensions.halfvec) return ['binary'];
  if (width > PROPOSED_METHOD.maxDimensions.vector) return ['halfvec', 'binary'];
  const isCapped = project.caps.indexBytes !== undefined && width > 0;
  const smaller: GraphVariant[] = width >= LEAST_BINARY_WIDTH ? ['halfvec', 'binary'] : ['halfvec'];
  return ['plain', 'dense', ...(isCapped ? smaller : [])];
}

export function scanModesFor({ targets }: DesignSpace, { layout }: IndexStructure): ScanMode[] {
  const methods = scannedMethods({ layout }, targets);
  return MODES.filter((mode) => {
    if (isIterative({ mode }) && !targets.every(({ settings }) => canIterate(PROPOSED_METHOD, settings)))
      return false;
    // With no vector index to avoid, the search is exact already.
    if (mode === 'exact') return layout.kind === 'btree' || (layout.kind === 'as-is' && methods.length > 0);
    if (mode === 'strict') return methods.some(({ iteration }) => iteration.hasStrictOrder);
    // Lint's fixes may be all that a statement with no vector index needs.
    return methods.length > 0 || mode === 'one-pass';
  });
}

export function maxScanLevel({ targets }: DesignSpace, design: Pick<Design, 'layout' | 'mode'>): number {
  return design.mode === 'exact' || scannedMethods(design, targets).length === 0 ? 0 : MAX_SCAN_LEVEL;
}

/** The whole space, less the designs that come to the same as another. */
export function allProposals(space: DesignSpace): Proposal[] {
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
  const enough = mayRunOut ? SCAN_BUDGETS.find((budget) => budget >= space.rows) : undefined;
  const designs = structures.flatMap((structure) =>
    scanModesFor(space, structure).flatMap((mode) =>
      range(maxScanLevel(space, { ...structure, mode }) + 1).flatMap((level) =>
        unique([undefined, isIterative({ mode }) ? enough : undefined]).map((budget) => ({
          ...structure,
          mode,
          level,
          budget,
        })),
      ),
    ),
  );
  return uniqueBy(
    designs.flatMap((design) => propose(design, space) ?? []),
    ({ candidate }) => candidate.name,
  );
}
