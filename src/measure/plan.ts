import { at, unique } from '../collections.js';
import { bind, enter, type Input, type Overrides } from '../query/session.js';
import { blame } from '../sandbox/blame.js';
import { isVectorIndex, type Index } from '../sandbox/catalog.js';
import { literal } from '../sql/quote.js';
import type { Source } from '../sql/source.js';
import { sum } from '../statistics.js';
import { integer } from '../words.js';
import type { Subject } from './subject.js';

/** Leaves the vector index as the only way to get sorted rows. With only seqscan off, a btree would win. */
export const FORCE_INDEX: Overrides = { enable_sort: 'off', jit: 'off' };

export const STATEMENT_HELP =
  "correct the statement so that it runs with the query's own parameters and role";

/** Before Postgres 18, each disabled node added this to the cost. */
const DISABLE_COST = 1e10;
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
  readonly 'Total Cost': number;
  readonly 'Relation Name'?: string;
  readonly 'Index Name'?: string;
  readonly 'Actual Rows'?: number;
  readonly 'Actual Loops'?: number;
  readonly 'Rows Removed by Filter'?: number;
  readonly 'Rows Removed by Join Filter'?: number;
  readonly 'Shared Hit Blocks'?: number;
  readonly 'Shared Read Blocks'?: number;
  readonly Plans?: readonly PlanNode[];
};

export interface Plan {
  /** The same for plans that differ only in their numbers. */
  readonly shape: string;
  readonly cost: number;
  readonly indexes: readonly Index[];
  readonly vectorIndexes: readonly Index[];
  readonly root: PlanNode;
}

/** Plans the statement in a transaction of its own, with the same text and settings as a run. */
export function explain(
  subject: Subject,
  input: Input,
  overrides: Overrides,
  { analyze = false } = {},
): Promise<Plan> {
  const { database, session, statement } = subject;
  return database.tentatively(
    () => explainHere(subject, statement, input, analyze),
    enter(session, input.scope, overrides),
  );
}

export async function explainHere(
  subject: Subject,
  source: Source,
  input: Input,
  analyze = false,
): Promise<Plan> {
  const prefix = `EXPLAIN (FORMAT JSON${analyze ? ', ANALYZE, BUFFERS, TIMING OFF' : ''}) `;
  const { rows } = await subject.database
    .queryText({ text: prefix + source.text, ...bind(subject.query, input) })
    .catch(blame(source, STATEMENT_HELP, prefix));
  return readPlan(subject, rows[0]?.[0]);
}

/** The plan that a prepared statement settles on, in which no parameter's value is known. */
export async function explainGenericHere(subject: Subject, source: Source, input: Input): Promise<Plan> {
  const { database, query } = subject;
  const prefix = `PREPARE advisor_generic (${query.parameters.map(({ sqlType }) => sqlType).join(', ')}) AS `;
  const values = bind(query, input).values.map(literal).join(', ');
  await database.query(prefix + source.text).catch(blame(source, STATEMENT_HELP, prefix));
  const text = `SET LOCAL plan_cache_mode = force_generic_plan; EXPLAIN (FORMAT JSON) EXECUTE advisor_generic (${values});
    SET LOCAL plan_cache_mode = auto; DEALLOCATE advisor_generic`;
  const { rows } = await database.queryText({ text }).catch(blame(source, STATEMENT_HELP, null));
  return readPlan(subject, rows[0]?.[0]);
}

/** What an EXPLAIN ANALYZE counted. */
export function actualsOf({ root }: Plan) {
  const removed = nodesOf(root).map((node) => removedBy(node) * (node['Actual Loops'] ?? 0));
  return {
    rows: root['Actual Rows'] ?? 0,
    rowsRemovedByFilter: sum(removed),
    buffers: (root['Shared Hit Blocks'] ?? 0) + (root['Shared Read Blocks'] ?? 0),
    text: linesOf(root).join('\n'),
  };
}

function readPlan({ catalog }: Subject, json: string | null | undefined): Plan {
  const root = at(JSON.parse(json ?? '[]') as { Plan: PlanNode }[], 0).Plan;
  const nodes = nodesOf(root);
  const names = unique(nodes.map((node) => node['Index Name']));
  const indexes = catalog.indexes.filter(({ name }) => names.includes(name));
  return {
    shape: nodes.map(titleOf).join(' > '),
    cost: root['Total Cost'] % DISABLE_COST,
    indexes,
    vectorIndexes: indexes.filter(isVectorIndex),
    root,
  };
}

function nodesOf(node: PlanNode): PlanNode[] {
  return [node, ...(node.Plans ?? []).flatMap(nodesOf)];
}

function titleOf(node: PlanNode): string {
  const [index, table] = [node['Index Name'], node['Relation Name']];
  return `${node['Node Type']}${index ? ` using ${index}` : ''}${table ? ` on ${table}` : ''}`;
}

function removedBy(node: PlanNode): number {
  return (node['Rows Removed by Filter'] ?? 0) + (node['Rows Removed by Join Filter'] ?? 0);
}

function linesOf(node: PlanNode): string[] {
  const details = DETAILS.flatMap((name) => {
    const text = [node[name] ?? []].flat().join(', ');
    return text ? `${name}: ${text.replace(/'[[{][-+\d.,e]{60,}[\]}]'/g, "'[...]'")}` : [];
  });
  const removed = removedBy(node) > 0 ? [`Rows Removed by Filter: ${integer(removedBy(node))}`] : [];
  const loops = (node['Actual Loops'] ?? 1) > 1 ? ` loops=${integer(node['Actual Loops'] ?? 1)}` : '';
  return [
    `${titleOf(node)}  (cost=${integer(node['Total Cost'] % DISABLE_COST)} rows=${integer(node['Actual Rows'] ?? 0)}${loops})`,
    ...[...details, ...removed, ...(node.Plans ?? []).flatMap(linesOf)].map((line) => `  ${line}`),
  ];
}
