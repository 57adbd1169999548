// Describes the rows that must be made for a query, before any value is chosen. The rest of this folder starts here.
//
// Each row of the searched table is planned as one "wide row", which also holds its rows of the joined and parent
// tables (join-graph.ts). Conditions are rewritten over the wide row as "flat SQL". The values that are free to choose
// are its slots (layout.ts). The solver (solver.ts) tries likely values (options.ts) for each slot until Postgres
// agrees that all constraints hold (constraints.ts). The choices then become INSERTs (staging.ts).
import { at, unique } from '../../core/index.js';
import { countRows, policyConditions, type Database, type Query } from '../../postgres/index.js';
import {
  applyEdits,
  decideCondition,
  findNodes,
  flatColumnsIn,
  flatName,
  flatScope,
  identifier,
  literal,
  parseExpression,
  ROW_PRESENT_COLUMN,
  tokensOf,
  WideRow,
  type Column,
  type FlatColumn,
  type Table,
} from '../../sql/index.js';
import type { CorpusContext } from '../corpus.js';
import { checkMayLoad } from '../load.js';
import { vectorSpaceFor } from '../vectors/space.js';
import { USE_AN_SQL_CORPUS, type ColumnExpression } from './column-expressions.js';
import { findUniqueKeys, type UniqueKey } from './groups.js';
import {
  buildJoinGraph,
  columnAt,
  includesColumn,
  keysOfMention,
  tableAt,
  type JoinGraph,
} from './join-graph.js';
import { makeLayout, type RowLayout, type Slot } from './layout.js';
import { TrialRunner } from './trials.js';
import { checkOtherVectors, findVectorSource, findVectorWidth } from './vector-source.js';

export interface SeedContext extends CorpusContext {
  /** About how many rows are wanted. */
  readonly rows: number;
  /** The columns that come with the rows, if those are imported from a file or a live database. */
  readonly imported?: readonly Column[];
  /**
   * Set when sampled tables are copied one by one. `table` then takes the searched table's place and has no filters
   * to pass, and no parents are generated in the tables that are `among` the copied ones.
   */
  readonly copying?: { readonly table: Table; readonly among: readonly Table[] };
}

/** Everything that is known of the rows to be made, before any value is chosen. */
export interface SeedModel extends SeedContext {
  readonly tables: readonly Table[];
  readonly layout: RowLayout;
  readonly keys: readonly UniqueKey[];
  readonly filters: readonly SeedFilter[];
  /** The slots whose values come with each row: the imported columns, or else the slots that decide the scopes. */
  readonly given: readonly Slot[];
  /** The column that takes each row's vector. */
  readonly source: Column;
  readonly existing: ReadonlyMap<Table, ExistingRows>;
  /** The statement's search path followed by every other schema, so that any name from the catalog resolves. */
  readonly searchPath: string;
  readonly trials: TrialRunner;
  /** Returns SQL for the number of a mention's row, given its position among the new rows. */
  readonly rowNumberSql: (mention: number, position: string) => string;
}

/** A condition of the statement or of a policy, which seeding makes true or false by its choice of values for `slots`. */
export interface SeedFilter {
  readonly text: string;
  readonly sql: string;
  readonly slots: readonly Slot[];
  /** Whether it has a parameter or a function call, either of which may read the probe's scope. */
  readonly readsProbe: boolean;
  /**
   * Only a `filter` gets decoys. A `lookup` is a join that every row must satisfy, and an `outer` condition belongs
   * to an outer join, which rules out no row.
   */
  readonly kind: 'filter' | 'lookup' | 'outer';
}

/** The rows that migrations left in a table. */
interface ExistingRows {
  readonly rows: number;
  /** New rows are numbered from above this, so that their keys do not collide with existing ones. */
  readonly lastNumber: number;
  /** Each column's values in the table's first rows. */
  readonly values: ReadonlyMap<Column, readonly string[]>;
}

const SAMPLE_ROWS = 50;

/** A key above this is not a row counter, and is ignored, since new row numbers will never reach it. */
const MAX_NUMBER = 1e9;

export async function readSeedModel(database: Database, context: SeedContext): Promise<SeedModel> {
  const { query, catalog, imported, copying } = context;
  const source = findVectorSource(context);
  if (!copying) checkOtherVectors(source, imported ?? [], context);
  const graph = copying ? singleTableGraph(copying.table) : statementGraph(context);
  const layout = makeLayout(graph, source, context);
  const { mentions, scopes } = layout.graph;

  const tables = unique([...mentions.values()].map(({ table }) => table));
  await checkMayLoad(database, tables, context.refuse);
  const existing = new Map<Table, ExistingRows>();
  for (const table of tables) existing.set(table, await readExistingRows(database, table));
  // Mentions of one table take row numbers in turn, so that their keys differ.
  const rowNumberSql = (mention: number, position: string) => {
    const table = tableAt(layout.graph, mention);
    const peers = [...mentions].filter(([, each]) => each.table === table).map(([number]) => number);
    return `((${position}) * ${peers.length} + ${(existing.get(table)?.lastNumber ?? 0) + peers.indexOf(mention)})`;
  };

  const schemas = [
    ...query.innerPath,
    'public',
    ...[...catalog.tables, ...catalog.helpers].map(({ schema }) => schema),
  ];
  const searchPath = [...unique(schemas).map(identifier), context.vectorSchema].join(', ');
  const width = findVectorWidth(source, context) ?? 2;
  const space = vectorSpaceFor(source.type);
  const point = space.fit(new Float32Array(space.dimensions(width)).fill(1, 0, 1), width);
  const vector = `(${literal(space.text(point))}::${space.wireType(context.vectorSchema)})`;

  return {
    ...context,
    tables,
    layout,
    keys: findUniqueKeys(layout),
    filters: findFilters(layout),
    given: imported
      ? imported.map((column) => at(layout.slotsNamed(column.name), 0))
      : unique(scopes.flatMap((scope) => scopeValueSlots(scope, layout))),
    source,
    existing,
    searchPath,
    trials: new TrialRunner({ ...context, database, layout, vector, searchPath, rowNumberSql }),
    rowNumberSql,
  };
}

/** Returns the expression that the config's `columns` give a slot, if any. */
export function configuredExpression(model: SeedModel, slot: Slot): ColumnExpression | undefined {
  return slot.kind === 'value' ? model.expressions.get(slot.column) : undefined;
}

/** The slots that a scope's value comes from. In a JSON column those are its paths, not the object around them. */
export function scopeValueSlots(scope: string, layout: RowLayout): Slot[] {
  return layout
    .slotsIn(scope)
    .filter(
      ({ kind, owner }) => kind === 'value' && (owner.path.length > 0 || layout.pathsOf(owner).length === 0),
    );
}

/** Replaces the parameters and CURRENT_USER in SQL with literals. A parameter whose value is undefined is kept. */
export function inlineParameters(
  sql: string,
  query: Query,
  values: readonly (string | null | undefined)[],
): string {
  const { role } = query.innerSetup;
  const edits = tokensOf(sql).flatMap(({ start, end, text, keyword = '' }) => {
    if (role && ['CURRENT_USER', 'CURRENT_ROLE'].includes(keyword)) {
      return { start, end, text: literal(role) };
    }
    const index = /^\$\d+$/.test(text) ? Number(text.slice(1)) - 1 : -1;
    const value = values[index];
    const parameter = query.parameters[index];
    return value === undefined || !parameter
      ? []
      : { start, end, text: `(${literal(value)}::${parameter.sqlType})` };
  });
  return applyEdits(sql, edits);
}

function singleTableGraph(table: Table): JoinGraph {
  return buildJoinGraph([{ table, alias: table.name, by: 'join', inStatement: true }], [], []);
}

function statementGraph({ query, catalog, refuse }: SeedContext): JoinGraph {
  const { search, innerPath: searchPath, parameters, innerSetup } = query;
  const row = new WideRow({ search, catalog, searchPath }, ({ oid }) =>
    policyConditions(query.access, oid, innerSetup.role),
  );
  if (query.channel && query.whole) row.addOuterJoins(query.whole);
  const scopes = query.scopes.map(({ label }) => {
    const flat = flatScope(label, row, searchPath);
    if (flat !== undefined && flatColumnsIn(flat).length > 0) return flat;
    const cause = `the scope ${label} does not come from a table that the statement or its policies read`;
    throw refuse(cause, USE_AN_SQL_CORPUS);
  });
  const fixed = parameters.map((parameter) => (parameter.kind === 'value' ? parameter.value : undefined));
  const conditions = row.conditions.map((each) => ({
    ...each,
    sql: each.sql && inlineParameters(each.sql, query, fixed),
  }));
  return buildJoinGraph(row.mentions, conditions, scopes);
}

async function readExistingRows(database: Database, table: Table): Promise<ExistingRows> {
  const { columns, sqlName, key } = table;
  const rows = await countRows(database, sqlName);
  if (rows === 0) return { rows, lastNumber: 0, values: new Map() };

  const maxima = columns
    .filter(({ name, type }) => key?.includes(name) && /^int\d$/.test(type))
    .map(({ name }) => `, max(${identifier(name)}) FILTER (WHERE ${identifier(name)} < ${MAX_NUMBER})`);
  const last = await database.queryText({
    text: `SELECT greatest(count(*) ${maxima.join('')}) FROM ${sqlName}`,
  });
  const sample = await database.queryText({ text: `SELECT * FROM ${sqlName} LIMIT ${SAMPLE_ROWS}` });
  return {
    rows,
    lastNumber: Number(last.rows[0]?.[0]),
    values: new Map(columns.map((column, index) => [column, sample.rows.flatMap((row) => row[index] ?? [])])),
  };
}

function findFilters(layout: RowLayout): SeedFilter[] {
  const holdsScope = (mention: number) =>
    layout.graph.scopes.flatMap(flatColumnsIn).some((ref) => ref.mention === mention);
  return layout.graph.conditions.flatMap(({ text, sql, outer }): SeedFilter[] => {
    const slots = sql === undefined ? [] : layout.slotsIn(sql);
    if (sql === undefined || slots.length === 0) return [];
    // An optional filter that the config's parameters turn off is always true, and is left out.
    if (decideCondition({ file: '', text: sql }, []) === true) return [];
    const joined = flatColumnsIn(sql).find(({ mention }) => sql === flatName(mention, ROW_PRESENT_COLUMN));
    const { node } = parseExpression(sql);
    const readsProbe = [...findNodes(node, 'ParamRef'), ...findNodes(node, 'FuncCall')].length > 0;
    const isLookupJoin = joined && (holdsScope(joined.mention) || isLookup(layout, joined.mention));
    return [{ text, sql, slots, readsProbe, kind: outer ? 'outer' : isLookupJoin ? 'lookup' : 'filter' }];
  });
}

/**
 * Whether a join is meant to find a row for every searched row, as a join to a chunk's document by its id is. A
 * join to a table of pinned rows is not: it is a filter.
 */
function isLookup({ graph, parents }: RowLayout, mention: number): boolean {
  const links = graph.links.filter(([, to]) => to.mention === mention);
  const coversKey = (refs: readonly FlatColumn[]) =>
    refs.some(({ mention }) =>
      keysOfMention(tableAt(graph, mention), mention).some((key) =>
        key.every((part) => includesColumn(refs, part)),
      ),
    );
  const from = links.map((link) => link[0]);
  const to = links.map((link) => link[1]);
  const refersBack = parents.references.some(
    ([a, b]) => a.mention === mention && from.some((each) => each.mention === b.mention),
  );
  return (
    coversKey(to) && !refersBack && (!coversKey(from) || to.some((ref) => columnAt(graph, ref).name === 'id'))
  );
}
