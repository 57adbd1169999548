import { at, formatInteger, sum, unique } from '../core/index.js';
import type { BoundQuery } from '../postgres/index.js';
import { isVectorIndex, type Index } from '../sql/index.js';
import type { Subject } from './subject.js';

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

export interface QueryPlan {
  /** The same for plans that differ only in their numbers. */
  readonly shape: string;
  readonly cost: number;
  readonly indexes: readonly Index[];
  readonly vectorIndexes: readonly Index[];
  readonly readsTable: boolean;
  readonly scansByDistance: boolean;
  /** Whether the rows of a scan by distance go through a full sort afterwards. */
  readonly resorted: boolean;
  readonly root: PlanNode;
}

/** Reads EXPLAIN's JSON. The plans that ran inside functions, and that read the table, become its children. */
export function parsePlan(
  { catalog, table }: Subject<BoundQuery>,
  json: string,
  nested: readonly string[],
): QueryPlan {
  const parts = catalog.tables.filter(({ oid }) => table.partitions.includes(oid));
  const readsTable = (node: PlanNode) =>
    nodesOf(node).some((each) => parts.some(({ name }) => name === each['Relation Name']));
  const inner = nested.map((text) => (JSON.parse(text) as { Plan: PlanNode }).Plan).filter(readsTable);
  const top = at(JSON.parse(json) as { Plan: PlanNode }[], 0).Plan;
  const root = { ...top, Plans: [...(top.Plans ?? []), ...inner] };

  const nodes = nodesOf(root);
  const names = unique(nodes.map((node) => node['Index Name']));
  const indexes = catalog.indexes.filter(({ name }) => names.includes(name));
  const scansByDistance = (node: PlanNode) => nodesOf(node).some((each) => each['Order By']);
  return {
    shape: nodes.map(titleOf).join(' > '),
    // A function's call is costed at a constant.
    cost: sum((inner.length > 0 ? inner : [top]).map((node) => node['Total Cost'] % DISABLE_COST)),
    indexes,
    vectorIndexes: indexes.filter(isVectorIndex),
    readsTable: readsTable(root),
    scansByDistance: scansByDistance(root),
    resorted: nodes.some((node) => node['Node Type'] === 'Sort' && scansByDistance(node)),
    root,
  };
}

/** What an EXPLAIN ANALYZE counted. */
export function planActuals({ root }: QueryPlan) {
  const removed = nodesOf(root).map((node) => removedBy(node) * (node['Actual Loops'] ?? 0));
  return {
    rows: root['Actual Rows'] ?? 0,
    rowsRemovedByFilter: sum(removed),
    buffers: (root['Shared Hit Blocks'] ?? 0) + (root['Shared Read Blocks'] ?? 0),
    text: linesOf(root).join('\n'),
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
  const removed = removedBy(node) > 0 ? [`Rows Removed by Filter: ${formatInteger(removedBy(node))}`] : [];
  const loops = (node['Actual Loops'] ?? 1) > 1 ? ` loops=${formatInteger(node['Actual Loops'] ?? 1)}` : '';
  return [
    `${titleOf(node)}  (cost=${formatInteger(node['Total Cost'] % DISABLE_COST)} rows=${formatInteger(node['Actual Rows'] ?? 0)}${loops})`,
    ...[...details, ...removed, ...(node.Plans ?? []).flatMap(linesOf)].map((line) => `  ${line}`),
  ];
}
