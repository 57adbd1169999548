// Runs EXPLAIN on a subject's statement, and parses the plan.
import { at, formatInteger, minBy, sum, unique } from '../../core/index.js';
import {
  callsFunction,
  prepareAndExecuteSql,
  rethrowAtSource,
  setupSql,
  type BoundQuery,
  type QueryReply,
  type SettingOverrides,
  type StatementInput,
  type TextRow,
} from '../../postgres/index.js';
import { isVectorIndex, type Index, type Source } from '../../sql/index.js';
import { bindInput, subjectSetupSql, type Subject } from './subject.js';

export interface QueryPlan {
  /** The plan's nodes with their tables and indexes. Plans that differ only in their numbers have the same shape. */
  readonly shape: string;
  readonly cost: number;
  readonly indexes: readonly Index[];
  readonly vectorIndexes: readonly Index[];
  /** Whether the plan reads the searched table or one of its partitions. */
  readonly readsTable: boolean;
  readonly scansByDistance: boolean;
  /** Whether the rows of a scan by distance go through a full sort afterwards. */
  readonly resorted: boolean;
  readonly root: PlanNode;
}

/** A scan whose filter lets far more rows through than the planner expects. */
export interface Misestimate {
  readonly alias: string;
  /** The filter, as the plan prints it. */
  readonly filter: string;
  readonly expectedRows: number;
  readonly actualRows: number;
}

/** The conditions and keys that are printed under a node. */
const DETAILS = [
  'Order By',
  'Sort Key',
  'Index Cond',
  'Recheck Cond',
  'Hash Cond',
  'Join Filter',
  'Filter',
] as const;

type PlanNode = Partial<Record<(typeof DETAILS)[number], string | string[]>> & {
  readonly 'Node Type': string;
  readonly 'Startup Cost': number;
  readonly 'Total Cost': number;
  readonly 'Plan Rows': number;
  readonly 'Relation Name'?: string;
  readonly Alias?: string;
  readonly 'Index Name'?: string;
  readonly 'Actual Rows'?: number;
  readonly 'Actual Loops'?: number;
  readonly 'Rows Removed by Filter'?: number;
  readonly 'Rows Removed by Join Filter'?: number;
  readonly 'Shared Hit Blocks'?: number;
  readonly 'Shared Read Blocks'?: number;
  readonly Plans?: readonly PlanNode[];
};

/** These settings leave the vector index as the only way to get sorted rows. With only seqscan off, a btree would win. */
export const FORCE_INDEX: SettingOverrides = { enable_sort: 'off', jit: 'off' };

export const STATEMENT_HELP =
  "correct the statement so that it runs with the query's own parameters and role";

/** With these settings, each statement that a function runs sends its plan as a notice. */
export const AUTO_EXPLAIN: SettingOverrides = {
  'auto_explain.log_min_duration': '0',
  'auto_explain.log_nested_statements': 'on',
  'auto_explain.log_analyze': 'on',
  'auto_explain.log_timing': 'off',
  'auto_explain.log_format': 'json',
  'auto_explain.log_level': 'notice',
  client_min_messages: 'notice',
};

/** From Postgres 16 on, auto_explain would print the query vector with each plan. Postgres 15 has no such setting. */
const LOAD_AUTO_EXPLAIN = `LOAD 'auto_explain';
  SELECT pg_catalog.set_config('auto_explain.log_parameter_max_length', '0', false)
  WHERE pg_catalog.current_setting('server_version_num')::int >= 160000`;

/** Before Postgres 18, the planner added this to the cost for each disabled node. */
const DISABLE_COST = 1e10;

/** Plans the statement in a transaction of its own, with the same text and settings as when it runs. */
export async function explain(
  subject: Subject,
  input: StatementInput,
  overrides: SettingOverrides,
  { analyze = false } = {},
): Promise<QueryPlan> {
  const { database, statement, generic } = subject;
  const isInFunction = callsFunction(statement);
  if (isInFunction) await loadAutoExplain(subject);
  return database.inRolledBackTransaction(
    () =>
      explainInTransaction(subject, statement.source, input, { analyze: analyze || isInFunction, generic }),
    subjectSetupSql(subject, input.scope, isInFunction ? { ...overrides, ...AUTO_EXPLAIN } : overrides),
  );
}

export async function loadAutoExplain({ database, statement }: Subject<BoundQuery>): Promise<void> {
  const help =
    "a function's plan can be seen only through auto_explain: connect as a superuser, or use the embedded engine";
  await database.query(LOAD_AUTO_EXPLAIN).catch(rethrowAtSource(statement.source, help, null));
}

/** Plans a statement in the transaction that the caller has opened and set up. */
export async function explainInTransaction(
  subject: Subject<BoundQuery>,
  source: Source,
  input: StatementInput,
  { analyze = false, generic = false } = {},
): Promise<QueryPlan> {
  const prefix = `EXPLAIN (FORMAT JSON${analyze ? ', ANALYZE, BUFFERS, TIMING OFF' : ''}) `;
  const { rows, notices } = generic
    ? await explainPrepared(subject, prefix, source, input)
    : await subject.database
        .queryText({ text: prefix + source.text, ...bindInput(subject, input) })
        .catch(rethrowAtSource(source, STATEMENT_HELP, prefix));
  const logged = notices.flatMap(
    ({ message = '' }) => /^duration: .*? plan:\n(.*)/s.exec(message)?.[1] ?? [],
  );
  // The last plan that auto_explain logs is that of the outer statement, which EXPLAIN has returned already.
  return parsePlan(subject, rows[0]?.[0] ?? '[]', logged.slice(0, -1));
}

/** Returns what an EXPLAIN ANALYZE counted, and the plan as text. */
export function planActuals({ root }: QueryPlan) {
  return {
    rows: root['Actual Rows'] ?? 0,
    rowsRemovedByFilter: sum(allNodes(root).map((node) => rowsRemoved(node) * (node['Actual Loops'] ?? 0))),
    buffers: (root['Shared Hit Blocks'] ?? 0) + (root['Shared Read Blocks'] ?? 0),
    text: formatNode(root).join('\n'),
  };
}

/** Returns the planner's estimates for each scan by distance, as if all of its rows were read. */
export function distanceScans({
  root,
}: QueryPlan): { startupCost: number; totalCost: number; rows: number }[] {
  return allNodes(root)
    .filter((node) => node['Order By'])
    .map((node) => ({
      startupCost: node['Startup Cost'],
      totalCost: node['Total Cost'],
      rows: node['Plan Rows'],
    }));
}

/** Finds the scan in an EXPLAIN ANALYZE that was underestimated the most, if that is by a factor of ten or more. */
export function findMisestimate({ root }: QueryPlan): Misestimate | undefined {
  const scans = allNodes(root).flatMap((node) => {
    const filter = [node['Index Cond'] ?? [], node['Recheck Cond'] ?? [], node.Filter ?? []]
      .flat()
      .join(' AND ');
    const { Alias: alias, 'Plan Rows': expectedRows, 'Actual Rows': actualRows = 0 } = node;
    return alias && filter && actualRows >= 10 * expectedRows
      ? { alias, filter, expectedRows, actualRows }
      : [];
  });
  return scans.length > 0
    ? minBy(scans, ({ expectedRows, actualRows }) => expectedRows / actualRows)
    : undefined;
}

/** EXPLAIN with bound parameters always plans for their values, so a generic plan needs PREPARE and EXECUTE. */
async function explainPrepared(
  { database, query }: Subject<BoundQuery>,
  explainPrefix: string,
  source: Source,
  input: StatementInput,
): Promise<QueryReply<TextRow>> {
  const { prefix: prepare, call } = prepareAndExecuteSql('advisor_generic', query, input);
  const prefix = `${prepare} `;
  await database.query(prefix + source.text).catch(rethrowAtSource(source, STATEMENT_HELP, prefix));
  // A later audit would take a plain SET for the application's.
  const setup = setupSql({ settings: [] }, {}, { plan_cache_mode: 'force_generic_plan' });
  const text = `${setup} ${explainPrefix} ${call}; DEALLOCATE advisor_generic`;
  return database.queryText({ text }).catch(rethrowAtSource(source, STATEMENT_HELP, null));
}

/** Parses EXPLAIN's JSON. The `nested` plans ran inside functions, and those that read the table become children of the root. */
function parsePlan(
  { catalog, searchedTables }: Subject<BoundQuery>,
  json: string,
  nested: readonly string[],
): QueryPlan {
  const partitions = catalog.tables.filter(({ oid }) =>
    searchedTables.some((table) => table.partitions.includes(oid)),
  );
  const readsTable = (node: PlanNode) =>
    allNodes(node).some((each) => partitions.some(({ name }) => name === each['Relation Name']));
  const inner = nested.map((text) => (JSON.parse(text) as { Plan: PlanNode }).Plan).filter(readsTable);
  const top = at(JSON.parse(json) as { Plan: PlanNode }[], 0).Plan;
  const root = { ...top, Plans: [...(top.Plans ?? []), ...inner] };

  const nodes = allNodes(root);
  const indexNames = unique(nodes.map((node) => node['Index Name']));
  const indexes = catalog.indexes.filter(({ name }) => indexNames.includes(name));
  const scansByDistance = (node: PlanNode) => allNodes(node).some((each) => each['Order By']);
  return {
    shape: nodes.map(nodeTitle).join(' > '),
    // The planner gives a function call a constant cost, so the costs of the plans inside it are used instead.
    cost: sum((inner.length > 0 ? inner : [top]).map((node) => node['Total Cost'] % DISABLE_COST)),
    indexes,
    vectorIndexes: indexes.filter(isVectorIndex),
    readsTable: readsTable(root),
    scansByDistance: scansByDistance(root),
    resorted: nodes.some((node) => node['Node Type'] === 'Sort' && scansByDistance(node)),
    root,
  };
}

function allNodes(node: PlanNode): PlanNode[] {
  return [node, ...(node.Plans ?? []).flatMap(allNodes)];
}

function nodeTitle({ 'Node Type': type, 'Index Name': index, 'Relation Name': table }: PlanNode): string {
  return `${type}${index ? ` using ${index}` : ''}${table ? ` on ${table}` : ''}`;
}

function rowsRemoved(node: PlanNode): number {
  return (node['Rows Removed by Filter'] ?? 0) + (node['Rows Removed by Join Filter'] ?? 0);
}

/** Prints a node and its children much as EXPLAIN does, with long vectors left out. */
function formatNode(node: PlanNode): string[] {
  const details = DETAILS.flatMap((name) => {
    const text = [node[name] ?? []].flat().join(', ');
    return text ? `${name}: ${text.replace(/'[[{][-+\d.,e]{60,}[\]}]'/g, "'[...]'")}` : [];
  });
  if (rowsRemoved(node) > 0) details.push(`Rows Removed by Filter: ${formatInteger(rowsRemoved(node))}`);
  const loops = (node['Actual Loops'] ?? 1) > 1 ? ` loops=${formatInteger(node['Actual Loops'] ?? 1)}` : '';
  return [
    `${nodeTitle(node)}  (cost=${formatInteger(node['Total Cost'] % DISABLE_COST)} rows=${formatInteger(node['Actual Rows'] ?? 0)}${loops})`,
    ...[...details, ...(node.Plans ?? []).flatMap(formatNode)].map((line) => `  ${line}`),
  ];
}
