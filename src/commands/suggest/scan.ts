// The settings of a design.
import { INDEX_METHODS, indexOption, PROPOSED_METHOD, type IndexMethod } from '../../core/index.js';
import { isIterative, MAX_SCAN_LEVEL, type Design } from './design.js';
import type { CandidatePart } from './parts.js';
import type { DesignInputs, SearchTarget } from './target.js';

/** A narrower scan saves little, and small corpora flatter it. */
const LEAST_EF_SEARCH = 40;
/** A scan also stops once it has used this multiple of work_mem, and one of those holds about this many tuples. */
const TUPLES_PER_WORK_MEM = 10_000;
const ORDERS: Partial<Record<Design['mode'], string>> = { relaxed: 'relaxed_order', strict: 'strict_order' };

export interface ScanSetting {
  readonly name: string;
  readonly value: string;
  readonly why?: string;
}

/** Those that the server has, and that differ from what the application has now. */
export function settingsFor(design: Design, targets: readonly SearchTarget[]): ScanSetting[] {
  if (design.mode === 'exact') return [];
  const methods = scannedMethods(design, targets);
  const needsValues = targets.some(
    ({ query, isTiered }) => query.prepared && (isTiered || design.layout.kind === 'tiered'),
  );

  const wanted: (ScanSetting | false)[] = [
    ...methods.flatMap((method) => scanSettings(method, design, targets)),
    ...methods.flatMap((method) => budgetSettings(method, design, targets)),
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
  { name, value, why }: ScanSetting,
  { targets, bystanders }: Pick<DesignInputs, 'targets' | 'bystanders'>,
): CandidatePart[] {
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
export function efSearchOf(design: Design, targets: readonly SearchTarget[]): number {
  const wanted = Math.max(
    0,
    ...targets.map(({ query }) => query.limit + query.offset).filter(Number.isFinite),
  );
  const needed = design.graph === 'binary' ? 2 * wanted : isIterative(design) ? 0 : wanted;
  const { max } = PROPOSED_METHOD.width;
  const least = Math.min(max, Math.max(LEAST_EF_SEARCH, needed));
  return design.level === 0 ? least : 10 * Math.round(stepBetween(least, max, design.level) / 10);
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

function scanSettings(method: IndexMethod, design: Design, targets: readonly SearchTarget[]): ScanSetting[] {
  const { structure, width, iteration } = method;
  const order = ORDERS[design.mode];
  const isSupported = design.mode !== 'strict' || iteration.hasStrictOrder;
  return [
    {
      name: iteration.setting,
      value: order && isSupported ? order : 'off',
      why: order && 'Keep scanning until enough rows have passed the filter.',
    },
    {
      name: width.setting,
      value: String(structure === 'graph' ? efSearchOf(design, targets) : probesOf(method, design, targets)),
      why: width.meaning,
    },
  ];
}

function probesOf(method: IndexMethod, { level }: Design, targets: readonly SearchTarget[]): number {
  const lists = targets
    .flatMap(({ indexes }) => indexes.filter((index) => index.method === method.name))
    .map(({ definition }) => indexOption(method, 'lists', definition));
  return Math.round(stepBetween(1, Math.max(1, ...lists), level));
}

/** A budget only ever raises what the application has now. */
function budgetSettings(
  { iteration }: IndexMethod,
  { budget }: Design,
  targets: readonly SearchTarget[],
): ScanSetting[] {
  if (budget === undefined || !iteration.budget) return [];
  return [
    {
      name: iteration.budget.rows,
      value: String(budget),
      why: 'Let a scan go farther, and give it the memory for that.',
    },
    { name: iteration.budget.memory, value: String(Math.ceil(budget / TUPLES_PER_WORK_MEM)) },
  ].filter(({ name, value }) => targets.some(({ settings }) => Number(settings.get(name)) < Number(value)));
}

/** Each level is the same multiple of the one before. */
function stepBetween(least: number, most: number, level: number): number {
  return least * (most / least) ** (level / MAX_SCAN_LEVEL);
}
