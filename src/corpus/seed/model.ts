import { at, unique } from '../../core/index.js';
import { policyConditions, type Database } from '../../postgres/index.js';
import {
  flatColumnNamed,
  flatColumnsIn,
  flatScope,
  identifier,
  literal,
  SEARCHED_MENTION,
  WideRow,
  type Column,
  type Table,
} from '../../sql/index.js';
import { vectorSpaceFor } from '../space.js';
import { readExisting, type Existing } from './existing.js';
import { inlineParameters, seedFilters, type SeedFilter } from './filters.js';
import { buildJoinGraph, tableAt, type JoinGraph } from './graph.js';
import { findUniqueKeys, type UniqueKey } from './groups.js';
import type { RowLayout, Slot } from './layout.js';
import { makeLayout } from './make-layout.js';
import { checkMayLoad } from './safeguards.js';
import { USE_AN_SQL_CORPUS, type ColumnExpression } from './settled.js';
import { TrialRunner } from './trials.js';
import { checkOtherVectors, findVectorSource, findVectorWidth, type VectorContext } from './vector-source.js';

export interface SeedContext extends VectorContext {
  readonly vectorSchema: string;
  /** About how many rows are wanted. */
  readonly rows: number;
  /** The columns that a file gives, if the rows come from one. */
  readonly file?: readonly Column[];
  /** Set where tables are copied one by one. This one stands in the searched one's place, with no filters to meet. */
  readonly copying?: { readonly table: Table; readonly among: readonly Table[] };
}

/** All that is known of the rows to be made, before any value is chosen. */
export interface SeedModel extends SeedContext {
  readonly tables: readonly Table[];
  readonly layout: RowLayout;
  readonly keys: readonly UniqueKey[];
  readonly filters: readonly SeedFilter[];
  /** The slots whose values come with each row: a file's columns, or else those that decide the scopes. */
  readonly given: readonly Slot[];
  /** The column that takes each row's vector. */
  readonly source: Column;
  readonly existing: ReadonlyMap<Table, Existing>;
  /** The statement's search path, and then every schema, so that any name from the catalog is found. */
  readonly searchPath: string;
  readonly trials: TrialRunner;
  /** SQL for the number of a mention's row, given its place among the new rows. */
  readonly numberOf: (mention: number, place: string) => string;
}

export async function readSeedModel(database: Database, context: SeedContext): Promise<SeedModel> {
  const { query, catalog, file, copying } = context;
  const source = findVectorSource(context);
  if (!copying) checkOtherVectors(source, file ?? [], context);
  const graph = copying
    ? buildJoinGraph(
        [{ table: copying.table, alias: copying.table.name, by: 'join', inStatement: true }],
        [],
        [],
      )
    : readGraph(context);
  const layout = makeLayout(graph, source, context);
  const { mentions, scopes } = layout.graph;

  const tables = unique([...mentions.values()].map(({ table }) => table));
  await checkMayLoad(database, tables, context.refuse);
  const existing = new Map<Table, Existing>();
  for (const table of tables) existing.set(table, await readExisting(database, table));
  // Mentions of one table take its numbers in turn, so that their keys differ.
  const numberOf = (mention: number, place: string) => {
    const table = tableAt(layout.graph, mention);
    const peers = [...mentions].filter(([, each]) => each.table === table).map(([number]) => number);
    return `((${place}) * ${peers.length} + ${(existing.get(table)?.lastNumber ?? 0) + peers.indexOf(mention)})`;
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
    filters: seedFilters(layout),
    given: file
      ? file.map((column) =>
          at(
            layout.slotsAt(flatColumnNamed(tableAt(graph, SEARCHED_MENTION), SEARCHED_MENTION, column.name)),
            0,
          ),
        )
      : unique(scopes.flatMap((scope) => scopeValueSlots(scope, layout))),
    source,
    existing,
    searchPath,
    trials: new TrialRunner({ database, query, layout, vector, searchPath, rows: context.rows, numberOf }),
    numberOf,
  };
}

/** What the config's `columns` say of a slot. */
export function configuredExpression(
  { settled }: SeedModel,
  { kind, column }: Slot,
): ColumnExpression | undefined {
  return kind === 'value' ? settled.get(column) : undefined;
}

/** The slots that a scope's value comes from. In JSON those are its paths, and not the object around them. */
export function scopeValueSlots(scope: string, layout: RowLayout): Slot[] {
  return layout
    .slotsIn(scope)
    .filter(
      ({ kind, home }) => kind === 'value' && (home.path.length > 0 || layout.pathsOf(home).length === 0),
    );
}

function readGraph({ query, catalog, refuse }: SeedContext): JoinGraph {
  const { search, innerPath: searchPath, parameters, innerSetup } = query;
  const row = new WideRow({ search, catalog, searchPath }, ({ oid }) =>
    policyConditions(query.access, oid, innerSetup.role),
  );
  const scopes = query.scopes.map(({ label }) => {
    const flat = flatScope(label, row, searchPath);
    if (flat !== undefined && flatColumnsIn(flat).length > 0) return flat;
    throw refuse(
      `the scope ${label} does not come from a table that the statement or its policies read`,
      USE_AN_SQL_CORPUS,
    );
  });
  const fixed = parameters.map((parameter) => (parameter.kind === 'value' ? parameter.value : undefined));
  const conditions = row.conditions.map((each) => ({
    ...each,
    sql: each.sql && inlineParameters(each.sql, query, fixed),
  }));
  return buildJoinGraph(row.mentions, conditions, scopes);
}
