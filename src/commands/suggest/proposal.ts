// Writes a design as a candidate file: its DDL, its settings and its rewritten statements, each with a comment that
// says why.
import {
  AdvisorError,
  INDEX_METHODS,
  indexOption,
  list,
  PROPOSED_METHOD,
  uniqueBy,
  type IndexMethod,
} from '../../core/index.js';
import type { Query } from '../../postgres/index.js';
import {
  baseline,
  classifyChanges,
  parseCandidate,
  type Candidate,
  type Project,
} from '../../project/index.js';
import { oneLine } from '../../report/index.js';
import {
  editedStatement,
  exactSql,
  findDistanceBounds,
  isExactOnPurpose,
  literal,
  resortedSql,
  restorePlaceholders,
  withShortlistSize,
} from '../../sql/index.js';
import { designDdl, quantizedSearchSql } from './ddl.js';
import {
  isIterative,
  MAX_SCAN_LEVEL,
  scannedMethods,
  type Design,
  type DesignInputs,
  type IndexLayout,
  type ScanMode,
} from './design.js';
import type { SearchTarget } from './diagnosis.js';

/** A design, and the candidate that it gives for one project. */
export interface Proposal {
  readonly design: Design;
  readonly candidate: Candidate;
}

/** One statement or directive of a candidate file, with the comment above it. */
export interface CandidatePart {
  readonly why?: string;
  /** A statement without its semicolon. */
  readonly sql?: string;
  /** A directive without its dashes, as in `advisor: fallback exact`. */
  readonly directive?: string;
}

interface ScanSetting {
  readonly name: string;
  readonly value: string;
  readonly why?: string;
}

/** A narrower scan saves little work, and does better on a small corpus than it would in production. */
const MIN_EF_SEARCH = 40;
/** An iterative scan also stops at a multiple of work_mem, and one work_mem holds about this many tuples. */
const TUPLES_PER_WORK_MEM = 10_000;
const SCAN_ORDERS: Partial<Record<ScanMode, string>> = { relaxed: 'relaxed_order', strict: 'strict_order' };
const COMMENT_WIDTH = 100;

const LAYOUT_NAMES: Record<IndexLayout['kind'], string> = {
  'as-is': '',
  btree: 'btree',
  reindex: 'reindex',
  global: PROPOSED_METHOD.name,
  partial: `partial-${PROPOSED_METHOD.name}`,
  tiered: 'tiered',
  list: 'list-partitions',
  hash: 'hash-partitions',
};
const MODE_NAMES: Record<ScanMode, string> = {
  relaxed: 'relaxed-scan',
  strict: 'strict-scan',
  exact: 'exact',
  fallback: 'fallback',
  'one-pass': '',
};
const SETTING_NAMES: Partial<Record<string, string>> = {
  ...Object.fromEntries(INDEX_METHODS.map(({ width }) => [width.setting, width.shortName])),
  [PROPOSED_METHOD.iteration.budget.rows]: 'budget',
};

/** A candidate that has not been printed and parsed yet. */
export interface CandidateDraft {
  readonly name: string;
  readonly parts: readonly CandidatePart[];
}

/** Returns undefined if the design has no draft, or is ruled out by `allow`. */
export function propose(design: Design, inputs: DesignInputs): Proposal | undefined {
  const draft = draftCandidate(design, inputs);
  const candidate = draft && parseIfAllowed(draft, inputs.project);
  return candidate && { design, candidate };
}

/** Returns undefined if the design cannot be written for these statements, or changes nothing. */
export function draftCandidate(design: Design, inputs: DesignInputs): CandidateDraft | undefined {
  const { targets } = inputs;
  const efSearch = efSearchFor(design, targets);
  const ddl = targets.map((target) => designDdl(design, target, inputs));
  const statements = targets.map((target) => statementParts(design, target, efSearch));
  if (!ddl.some(Boolean) || statements.includes(undefined)) return undefined;

  const settings = settingsFor(design, targets);
  const parts = [...ddl, settings.flatMap((setting) => settingParts(setting, inputs)), ...statements].flatMap(
    (each) => each ?? [],
  );
  return parts.length > 0 ? { name: candidateName(design, settings), parts } : undefined;
}

/** Returns undefined if the config's `allow` rules the candidate out. */
export function parseIfAllowed(
  { name, parts }: CandidateDraft,
  { queries, allow }: Project,
): Candidate | undefined {
  const source = { file: `${name}.sql`, text: printParts(parts) };
  try {
    const candidate = parseCandidate(name, source, queries);
    return classifyChanges(candidate).every((change) => allow.includes(change)) ? candidate : undefined;
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    return { ...baseline, name, source, problem: error };
  }
}

function candidateName({ layout, graph, mode }: Design, settings: readonly ScanSetting[]): string {
  const words = [
    graph === 'plain' ? '' : graph,
    LAYOUT_NAMES[layout.kind],
    'minRows' in layout ? String(layout.minRows) : '',
    layout.kind === 'tiered' && layout.keepsGlobal ? 'with-global' : '',
    MODE_NAMES[mode],
    ...settings.map(({ name, value }) => (SETTING_NAMES[name] ? `${SETTING_NAMES[name]}-${value}` : '')),
  ];
  return words.filter(Boolean).join('-') || 'lint-fixes';
}

/** The design's settings, leaving out those that the server lacks and those that the application already has. */
function settingsFor(design: Design, targets: readonly SearchTarget[]): ScanSetting[] {
  if (design.mode === 'exact') return [];
  const methods = scannedMethods(design, targets);
  const needsCustomPlan = targets.some(
    ({ query, isTiered }) => query.prepared && (isTiered || design.layout.kind === 'tiered'),
  );

  const wanted: (ScanSetting | false)[] = [
    ...methods.flatMap((method) => scanSettings(method, design, targets)),
    ...methods.flatMap((method) => budgetSettings(method, design, targets)),
    needsCustomPlan && {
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

/** If a statement that is not a target has its own value for the setting, the new value is limited to the targets. */
function settingParts(
  { name, value, why }: ScanSetting,
  { targets, otherQueries }: DesignInputs,
): CandidatePart[] {
  const sql = `SET LOCAL ${name} = ${value}`;
  const isSetByOthers = otherQueries.some(({ setup }) =>
    setup.settings.some((each) => each.name.toLowerCase() === name),
  );
  if (!isSetByOthers) return [{ why, sql }];
  return targets.map(({ query }, index) => ({
    why: index === 0 ? why : undefined,
    directive: `advisor: only ${query.name}`,
    sql,
  }));
}

/**
 * Turns a design's level into `ef_search`. A scan that does not iterate starts at LIMIT plus OFFSET, or twice that
 * for a binary graph.
 */
function efSearchFor(design: Design, targets: readonly SearchTarget[]): number {
  const wanted = Math.max(
    0,
    ...targets.map(({ query }) => query.limit + query.offset).filter(Number.isFinite),
  );
  const needed = design.graph === 'binary' ? 2 * wanted : isIterative(design) ? 0 : wanted;
  const { max } = PROPOSED_METHOD.width;
  const least = Math.min(max, Math.max(MIN_EF_SEARCH, needed));
  return design.level === 0 ? least : 10 * Math.round(valueAtLevel(least, max, design.level) / 10);
}

function scanSettings(method: IndexMethod, design: Design, targets: readonly SearchTarget[]): ScanSetting[] {
  const { structure, width, iteration } = method;
  const value = structure === 'graph' ? efSearchFor(design, targets) : probesFor(method, design, targets);
  const order = SCAN_ORDERS[design.mode];
  const isSupported = design.mode !== 'strict' || iteration.hasStrictOrder;
  return [
    {
      name: iteration.setting,
      value: order && isSupported ? order : 'off',
      why: order && 'Keep scanning until enough rows have passed the filter.',
    },
    { name: width.setting, value: String(value), why: width.meaning },
  ];
}

function probesFor(method: IndexMethod, { level }: Design, targets: readonly SearchTarget[]): number {
  const lists = targets
    .flatMap(({ indexes }) => indexes.filter((index) => index.method === method.name))
    .map(({ definition }) => indexOption(method, 'lists', definition));
  return Math.round(valueAtLevel(1, Math.max(1, ...lists), level));
}

/** The settings that raise the scan budget. A value that the application already exceeds is left out. */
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

/** Interpolates geometrically, so that each level is the same multiple of the one before. */
function valueAtLevel(least: number, most: number, level: number): number {
  return least * (most / least) ** (level / MAX_SCAN_LEVEL);
}

/** Rewrites a target's statement as the design requires. Returns undefined if the statement cannot take that form. */
function statementParts(
  { graph, mode }: Design,
  target: SearchTarget,
  efSearch: number,
): CandidatePart[] | undefined {
  const reasons = target.lintFixes.map((cause) => `Mends what lint found: ${cause}.`);
  let { search } = target;
  const rewrite = (text: string | undefined, why: string) => {
    const edited = text === undefined ? undefined : target.parse(text);
    if (edited) reasons.push(why);
    search = edited ?? search;
    return edited;
  };

  if (target.needsLongerShortlist) {
    const rows = mode === 'exact' ? Infinity : efSearch;
    const why =
      rows === Infinity
        ? 'Group all rows in scope.'
        : `Draw a shortlist of ${rows} rows, so that enough are left once they are grouped.`;
    rewrite(withShortlistSize(search, rows), why);
  }
  if (graph === 'halfvec' || graph === 'binary') {
    const why =
      graph === 'binary'
        ? `Draw a shortlist of ${efSearch} rows by the bits, and rank it by the full vectors. For a larger LIMIT than the config's, raise both that and ef_search.`
        : 'Sort by the expression that the index is on.';
    if (!rewrite(quantizedSearchSql({ ...target, search }, graph, efSearch), why)) return undefined;
  }
  if (mode === 'exact' && ![search, ...target.others].every(isExactOnPurpose)) {
    rewrite(
      exactSql(search, target.others),
      'Apply the filter first and rank every row that passes, so that no vector index is involved.',
    );
  }
  const thresholds = isIterative({ mode }) ? findDistanceBounds(search).thresholds : [];
  if (graph !== 'binary' && thresholds.length > 0) {
    rewrite(
      resortedSql(search, thresholds),
      'Apply the threshold after the LIMIT, or the scan would go on looking for rows that meet it. Then sort again.',
    );
  } else if (graph !== 'binary' && mode === 'relaxed') {
    rewrite(
      resortedSql(search),
      'A relaxed scan is only roughly in order, so sort again. Without + 0 the planner would drop that sort.',
    );
  }

  const fallback = {
    why: 'When the result is short, search the scope exactly.',
    directive: 'advisor: fallback exact',
  };
  return [
    ...(reasons.length > 0
      ? replacementParts(target.query, editedStatement(search, []), reasons.join(' '))
      : []),
    ...(mode === 'fallback' ? [fallback] : []),
  ];
}

/**
 * The parts that replace a query's statement. `sql` has its functions and views inlined, so it also needs any
 * search path that those functions set.
 */
export function replacementParts(query: Query, sql: string, why: string): CandidatePart[] {
  const routines = list(query.routines.map(({ name }) => name));
  const path = {
    why: `As inside ${routines}.`,
    directive: `advisor: only ${query.name}`,
    sql: `SET LOCAL search_path = ${query.innerPath.map(literal).join(', ')}`,
  };
  return [
    ...(query.innerSettings.has('search_path') ? [path] : []),
    {
      why: routines ? `${why} It writes out ${routines}; you can make the same change there instead.` : why,
      directive: `advisor: replaces ${query.name}`,
      sql: restorePlaceholders(sql, query.placeholders),
    },
  ];
}

/** Statements on the same table ask for the same indexes, so repeated parts are printed once. */
function printParts(parts: readonly CandidatePart[]): string {
  const distinct = uniqueBy(parts, ({ directive, sql, why }) => JSON.stringify([directive, sql ?? why]));
  const lines = distinct.flatMap(({ why, directive, sql }) => [
    ...(why ? ['', sqlComment(why)] : []),
    ...(directive ? [`-- ${directive}`] : []),
    ...(sql ? [`${sql};`] : []),
  ]);
  return `${lines.join('\n').trim()}\n`;
}

/** Wraps text as an SQL comment. The text contains the user's names, so a line break or a directive in it is neutralised. */
export function sqlComment(text: string): string {
  const words = oneLine(text).replace(/advisor\s*:/gi, 'advisor');
  const lines = words.match(new RegExp(String.raw`\S.{0,${COMMENT_WIDTH - 4}}(?=\s|$)|\S+`, 'g')) ?? [];
  return lines.map((line) => `-- ${line}`).join('\n');
}
