// The settings of a design.
import { unique } from '../collections.js';
import { MAX_EF_SEARCH } from '../pgvector.js';
import { iterates, TOP_LEVEL, type Design } from './design.js';
import type { Part } from './parts.js';
import type { Brief, Target } from './target.js';

/** A narrower scan saves little, and small corpora flatter it. */
const LEAST_EF_SEARCH = 40;
const DEFAULT_LISTS = 100;
/** A scan also stops once it has used this multiple of work_mem, and one of those holds about this many tuples. */
const TUPLES_PER_WORK_MEM = 10_000;
const ORDERS: Partial<Record<Design['mode'], string>> = { relaxed: 'relaxed_order', strict: 'strict_order' };

export interface Setting {
  readonly name: string;
  readonly value: string;
  readonly why?: string;
}

/** Those that the server has, and that differ from what the application has now. */
export function settingsFor(design: Design, targets: readonly Target[]): Setting[] {
  if (design.mode === 'exact') return [];
  const methods = methodsUnder(design, targets);
  const order = ORDERS[design.mode] ?? 'off';
  const why = order === 'off' ? undefined : 'Keep scanning until enough rows have passed the filter.';
  const needsValues = targets.some(
    ({ query, isTiered }) => query.prepared && (isTiered || design.layout.kind === 'tiered'),
  );

  const wanted: (Setting | false)[] = [
    methods.includes('hnsw') && { name: 'hnsw.iterative_scan', value: order, why },
    methods.includes('hnsw') && {
      name: 'hnsw.ef_search',
      value: String(efSearchOf(design, targets)),
      why: 'How many rows one pass of the scan hands over.',
    },
    // IVFFlat has no strict order.
    methods.includes('ivfflat') && {
      name: 'ivfflat.iterative_scan',
      value: design.mode === 'relaxed' ? order : 'off',
      why,
    },
    methods.includes('ivfflat') && {
      name: 'ivfflat.probes',
      value: String(probesOf(design, targets)),
      why: 'How many lists one pass of the scan reads.',
    },
    ...(methods.includes('hnsw') ? budgetOf(design, targets) : []),
    needsValues && {
      name: 'plan_cache_mode',
      value: 'force_custom_plan',
      why: "A generic plan does not know the scope, so it cannot use that scope's index.",
    },
  ];
  return wanted
    .filter((setting) => setting !== false)
    .filter(({ name, value }) =>
      targets.some(({ settings }) => settings.has(name) && settings.get(name) !== value),
    );
}

/** A statement that is left alone keeps its own value. */
export function settingParts(
  { name, value, why }: Setting,
  { targets, bystanders }: Pick<Brief, 'targets' | 'bystanders'>,
): Part[] {
  const sql = `SET LOCAL ${name} = ${value}`;
  const isContested = bystanders.some(({ session }) =>
    session.settings.some((each) => each.name.toLowerCase() === name),
  );
  if (!isContested) return [{ why, sql }];
  return targets.map(({ query }, index) => ({
    why: index === 0 ? why : undefined,
    directive: `advisor: only ${query.name}`,
    sql,
  }));
}

/** A scan that does not iterate must hand over at least the rows that are wanted. */
export function efSearchOf(design: Design, targets: readonly Target[]): number {
  const wanted = Math.max(
    0,
    ...targets.map(({ query }) => query.limit + query.offset).filter(Number.isFinite),
  );
  const needed = design.graph === 'binary' ? 2 * wanted : iterates(design) ? 0 : wanted;
  const least = Math.min(MAX_EF_SEARCH, Math.max(LEAST_EF_SEARCH, needed));
  return design.level === 0 ? least : 10 * Math.round(stepBetween(least, MAX_EF_SEARCH, design.level) / 10);
}

/** The methods of the vector indexes that the statements may scan. */
export function methodsUnder({ layout }: Pick<Design, 'layout'>, targets: readonly Target[]): string[] {
  const addsGraphs = !['as-is', 'btree', 'reindex'].includes(layout.kind);
  const keepsOld =
    !addsGraphs || layout.kind === 'partial' || (layout.kind === 'tiered' && layout.keepsGlobal);
  return unique([
    ...(addsGraphs || targets.some(({ isTiered }) => isTiered) ? ['hnsw'] : []),
    ...targets.flatMap(({ indexes, sharesIndexes }) =>
      keepsOld || sharesIndexes ? indexes.map(({ method }) => method) : [],
    ),
  ]);
}

function probesOf({ level }: Design, targets: readonly Target[]): number {
  const lists = targets
    .flatMap(({ indexes }) => indexes.filter(({ method }) => method === 'ivfflat'))
    .map(({ definition }) => Number(/\blists='?(\d+)/.exec(definition)?.[1] ?? DEFAULT_LISTS));
  return Math.round(stepBetween(1, Math.max(1, ...lists), level));
}

/** A budget only ever raises what the application has now. */
function budgetOf({ budget }: Design, targets: readonly Target[]): Setting[] {
  if (budget === undefined) return [];
  return [
    {
      name: 'hnsw.max_scan_tuples',
      value: String(budget),
      why: 'Let a scan go farther, and give it the memory for that.',
    },
    { name: 'hnsw.scan_mem_multiplier', value: String(Math.ceil(budget / TUPLES_PER_WORK_MEM)) },
  ].filter(({ name, value }) => targets.some(({ settings }) => Number(settings.get(name)) < Number(value)));
}

/** Each level is the same multiple of the one before. */
function stepBetween(least: number, most: number, level: number): number {
  return least * (most / least) ** (level / TOP_LEVEL);
}
