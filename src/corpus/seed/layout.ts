// Works out which values of a row are free to choose (the slots), and how every column follows from them.
import { at, groupBy, minBy, unique, uniqueBy } from '../../core/index.js';
import {
  columnsReadBy,
  conjunctTexts,
  equalitySides,
  findColumnReads,
  flatColumnId,
  flatColumnNamed,
  flatColumnsIn,
  flatName,
  flattenOverTable,
  literal,
  namesOf,
  parseExpression,
  replaceFlatNames,
  ROW_NUMBER_COLUMN,
  ROW_PRESENT_COLUMN,
  SEARCHED_MENTION,
  textOf,
  uncastNode,
  type Column,
  type FlatColumn,
  type Table,
} from '../../sql/index.js';
import type { ColumnExpression } from './column-expressions.js';
import {
  addParents,
  columnAt,
  includesColumn,
  isSameColumn,
  keysOfMention,
  tableAt,
  type ForeignKeyPlan,
  type JoinGraph,
} from './join-graph.js';
import type { SeedContext } from './model.js';
import { isJson, isTextual } from './options.js';

/** One value that the solver chooses: that of a set of equal columns, of a path into a JSON column, or of a switch. */
export interface Slot {
  /** A switch is a boolean that says whether a mention has a row, or whether a nullable foreign key is set. */
  readonly kind: 'value' | 'switch';
  /** The column that holds the value. Any equal columns copy it from there. */
  readonly owner: FlatColumn;
  readonly column: Column;
  readonly sqlType: string;
  readonly isNullable: boolean;
}

/** The value that has been chosen for each slot, as flat SQL. */
export type Choices = ReadonlyMap<Slot, string>;

/** The SQL that stands for each slot, for each mention's row number, and for the vector, when flat SQL is expanded. */
export interface SlotBindings {
  slot(slot: Slot): string | undefined;
  number(mention: number): string;
  readonly vector: string;
}

/** The columns that are not free to choose, and the JSON paths that need slots. */
interface FixedColumns {
  /** The column that takes each row's vector. */
  readonly vector: FlatColumn;
  /** The flat SQL that computes a column from others, if there is any. */
  definitionOf(ref: FlatColumn): string | undefined;
  /** Whether the user gives a column's values, so that equal columns must copy them. */
  isGiven(ref: FlatColumn): boolean;
  /** The JSON paths that any condition, constraint or scope reads. */
  readonly paths: readonly FlatColumn[];
}

/** How each column of the wide row follows from the slots. */
export class RowLayout {
  private readonly slots = new Map<string, Slot>();
  private readonly slotsBySql = new Map<string, Slot[]>();
  private readonly owners = new Map<string, FlatColumn>();

  constructor(
    readonly graph: JoinGraph,
    readonly parents: ForeignKeyPlan,
    private readonly fixed: FixedColumns,
  ) {}

  /** Expands flat SQL into SQL that Postgres can evaluate. A slot that has no binding is NULL. */
  expand(flatSql: string, bindings: SlotBindings): string {
    return replaceFlatNames(flatSql, (ref) => this.valueAt(ref, bindings));
  }

  /** The slots that flat SQL depends on. */
  slotsIn(flatSql: string): Slot[] {
    if (flatColumnsIn(flatSql).every(({ column }) => column === ROW_NUMBER_COLUMN)) return [];
    const slots =
      this.slotsBySql.get(flatSql) ?? unique(findColumnReads(flatSql).flatMap((ref) => this.slotsAt(ref)));
    this.slotsBySql.set(flatSql, slots);
    return slots;
  }

  /** The slots that any of the statement's scopes depends on. */
  scopeSlots(): Slot[] {
    return this.graph.scopes.flatMap((scope) => this.slotsIn(scope));
  }

  /** The slots that the searched table's column of this name depends on. */
  slotsNamed(name: string): Slot[] {
    return this.slotsAt(flatColumnNamed(tableAt(this.graph, SEARCHED_MENTION), SEARCHED_MENTION, name));
  }

  /** The slots that one column, or one path into it, depends on. */
  slotsAt(ref: FlatColumn): Slot[] {
    if (ref.column < 0) {
      return ref.column === ROW_PRESENT_COLUMN && this.mayBeAbsent(ref.mention)
        ? [this.slot('switch', ref)]
        : [];
    }
    const whole = { ...ref, path: [] };
    const isAlong = ({ path }: FlatColumn) => path.every((key, index) => key === (ref.path[index] ?? key));
    const sources = [whole, ...this.pathsOf(whole).filter(isAlong)].flatMap((each) => {
      const owner = this.ownerOf(each);
      if (this.isVector(owner) || includesColumn(this.parents.unset, owner)) return [];
      const definition = this.fixed.definitionOf(owner);
      return definition === undefined ? this.slot('value', owner) : this.slotsIn(definition);
    });
    return [...(this.isOptional(whole) ? [this.slot('switch', whole)] : []), ...sources];
  }

  /** The paths of a JSON column that have slots of their own. */
  pathsOf(ref: FlatColumn): FlatColumn[] {
    const isFree = !this.fixed.isGiven(ref) && this.fixed.definitionOf(ref) === undefined;
    if (!isFree || !isJson(columnAt(this.graph, ref))) return [];
    const paths = this.fixed.paths.filter(
      ({ mention, column }) => mention === ref.mention && column === ref.column,
    );
    const isPrefix = (a: FlatColumn, b: FlatColumn) =>
      a.path.length < b.path.length && a.path.every((key, index) => key === b.path[index]);
    return uniqueBy(paths, flatColumnId).filter((each) => !paths.some((other) => isPrefix(each, other)));
  }

  /** Whether a mention may lack a row. The searched table and the parents of foreign keys may not. */
  mayBeAbsent(mention: number): boolean {
    return (
      mention !== this.fixed.vector.mention &&
      !this.parents.references.some(([, to]) => to.mention === mention)
    );
  }

  /**
   * Picks, among equal columns, the one that decides their value. A column that the user gives or that is computed
   * comes first, then a unique key, then any other column, then a foreign key, and last a JSON path.
   */
  ownerOf(ref: FlatColumn): FlatColumn {
    if (this.fixed.isGiven(ref)) return ref;
    const rank = (each: FlatColumn) => {
      if (each.path.length > 0) return 5;
      if (this.fixed.isGiven(each) || this.fixed.definitionOf(each) !== undefined) return 0;
      if (this.parents.references.some(([from]) => isSameColumn(from, each))) return 4;
      const keys = keysOfMention(tableAt(this.graph, each.mention), each.mention).filter((key) =>
        includesColumn(key, each),
      );
      return keys.some(({ length }) => length === 1) ? 1 : keys.length > 0 ? 2 : 3;
    };
    const owner = this.owners.get(flatColumnId(ref)) ?? minBy(this.graph.equal.of(ref).toReversed(), rank);
    this.owners.set(flatColumnId(ref), owner);
    return owner;
  }

  /**
   * Returns the SQL for a column's value. An INSERT passes `isCast: false`, because an explicit cast would silently
   * truncate text that is too long for the column.
   */
  valueAt(ref: FlatColumn, bindings: SlotBindings, isCast = true): string {
    if (ref.column === ROW_NUMBER_COLUMN) return bindings.number(ref.mention);
    if (ref.column === ROW_PRESENT_COLUMN) {
      return this.mayBeAbsent(ref.mention) ? this.slotSql('switch', ref, bindings) : 'true';
    }

    const column = columnAt(this.graph, ref);
    const owner = this.ownerOf(ref);
    let sql = this.ownerSql(owner, bindings);
    if (owner.path.length > 0) sql = `${sql} #>> '{}'`;
    else if (columnAt(this.graph, owner).type !== column.type) sql = `${sql}::text`;
    const paths = this.pathsOf(ref);
    if (paths.length > 0) {
      sql = `${sql}::jsonb || jsonb_strip_nulls(${this.jsonObjectSql(paths, 0, bindings)})`;
    }
    if (this.isOptional(ref)) sql = `CASE WHEN ${this.slotSql('switch', ref, bindings)} THEN ${sql} END`;
    return isCast || !isTextual(column) ? `((${sql})::${column.sqlType})` : sql;
  }

  private ownerSql(owner: FlatColumn, bindings: SlotBindings): string {
    if (this.isVector(owner)) return bindings.vector;
    if (includesColumn(this.parents.unset, owner)) return 'NULL';
    const definition = this.fixed.definitionOf(owner);
    return definition === undefined
      ? this.slotSql('value', owner, bindings)
      : this.expand(definition, bindings);
  }

  private jsonObjectSql(paths: readonly FlatColumn[], depth: number, bindings: SlotBindings): string {
    const entries = groupBy(paths, ({ path }) => path[depth]).map((group) => {
      const [first] = group;
      const isLeaf = first.path.length === depth + 1;
      const value = isLeaf
        ? `to_jsonb(${this.ownerSql(this.ownerOf(first), bindings)})`
        : this.jsonObjectSql(group, depth + 1, bindings);
      return `${literal(at(first.path, depth))}, ${value}`;
    });
    return `jsonb_build_object(${entries.join(', ')})`;
  }

  private slotSql(kind: Slot['kind'], owner: FlatColumn, bindings: SlotBindings): string {
    const slot = this.slot(kind, owner);
    const sql = bindings.slot(slot) ?? 'NULL';
    // A path's value may copy a scope in the same JSON column. Binding only the slots that it reads ends the recursion.
    const read = this.slotsIn(sql);
    const inner: SlotBindings = {
      ...bindings,
      slot: (each) => (read.includes(each) ? bindings.slot(each) : undefined),
    };
    return `((${this.expand(sql, inner)})::${slot.sqlType})`;
  }

  private slot(kind: Slot['kind'], owner: FlatColumn): Slot {
    const id = kind + flatColumnId(owner);
    const column = columnAt(this.graph, { ...owner, column: Math.max(0, owner.column) });
    const isGivenText = kind === 'value' && isTextual(column) && this.fixed.isGiven(owner);
    const slot = this.slots.get(id) ?? {
      kind,
      owner,
      column,
      sqlType:
        kind === 'switch' ? 'bool' : owner.path.length > 0 ? 'jsonb' : isGivenText ? 'text' : column.sqlType,
      isNullable: !column.notNull && !this.graph.equal.isShared(owner),
    };
    this.slots.set(id, slot);
    return slot;
  }

  private isOptional(ref: FlatColumn): boolean {
    return includesColumn(this.parents.optional, ref) && !this.fixed.isGiven(ref);
  }

  private isVector(ref: FlatColumn): boolean {
    return isSameColumn(ref, this.fixed.vector);
  }
}

/** Adds the parents that a graph needs, and decides which columns are given, which are computed and which are free. */
export function makeLayout(graph: JoinGraph, source: Column, context: SeedContext): RowLayout {
  const { catalog, expressions, imported = [], copying } = context;
  const known = new Map<Table, Map<Column, string>>();
  const definitionsIn = (table: Table) => {
    const definitions = known.get(table) ?? findComputedColumns(table, expressions, [source, ...imported]);
    known.set(table, definitions);
    return definitions;
  };
  const schemaSql = (mention: number) => {
    const table = tableAt(graph, mention);
    const indexed = table.unique.flatMap(({ parts }) => parts.filter((part) => part.includes('(')));
    return [...table.checks, ...table.bounds, ...indexed, ...definitionsIn(table).values()].map((sql) =>
      flattenOverTable(sql, table, mention),
    );
  };
  const statementSql = [...graph.conditions.flatMap(({ sql }) => sql ?? []), ...graph.scopes];
  const isGiven = (ref: FlatColumn) => [...expressions.keys(), ...imported].includes(columnAt(graph, ref));
  const isRead = (ref: FlatColumn) =>
    isGiven(ref) ||
    [...statementSql, ...schemaSql(ref.mention)].some((sql) =>
      sql.includes(flatName(ref.mention, ref.column)),
    );

  const parentTables = catalog.tables.filter((table) => !copying?.among.includes(table));
  const parents = addParents(graph, parentTables, isRead);
  const refs = [
    ...[...statementSql, ...[...graph.mentions.keys()].flatMap(schemaSql)].flatMap(findColumnReads),
    ...graph.links.flat(),
  ];
  const wholeScopes = graph.scopes.flatMap(findColumnReads).map(flatColumnId);
  const sourceIndex = tableAt(graph, SEARCHED_MENTION).columns.indexOf(source);
  const flatDefinitions = new Map<string, string | undefined>();
  return new RowLayout(graph, parents, {
    vector: { mention: SEARCHED_MENTION, column: sourceIndex, path: [] },
    isGiven,
    paths: refs
      .filter((ref) => ref.path.length > 0 && !wholeScopes.includes(flatColumnId({ ...ref, path: [] })))
      .map(({ mention, column, path }) => ({ mention, column, path })),
    definitionOf(ref) {
      if (!flatDefinitions.has(flatColumnId(ref))) {
        const table = tableAt(graph, ref.mention);
        const sql = definitionsIn(table).get(columnAt(graph, ref));
        flatDefinitions.set(flatColumnId(ref), sql && flattenOverTable(sql, table, ref.mention));
      }
      return flatDefinitions.get(flatColumnId(ref));
    },
  });
}

/** Splits a table's CHECKs at each AND. */
export function splitChecks({ checks }: Table): string[] {
  return checks.flatMap((check) => conjunctTexts(check));
}

/**
 * Finds the columns that are computed from a table's other columns, each with its SQL. These are generated columns,
 * those that the config's `columns` compute from others, and those that a CHECK equates with an expression. The
 * `given` columns are never computed, unless they are generated.
 */
function findComputedColumns(
  table: Table,
  expressions: ReadonlyMap<Column, ColumnExpression>,
  given: readonly Column[],
) {
  const definitions = new Map<Column, string>();
  const inputsOf = (sql: string) => columnsReadBy(sql, table);
  const reads = (sql: string, column: Column): boolean =>
    inputsOf(sql).some((source) => source === column || reads(definitions.get(source) ?? 'NULL', column));

  for (const column of table.columns) if (column.generated) definitions.set(column, column.generated);
  const open = table.columns.filter((column) => !given.includes(column) && !column.generated);
  for (const column of open) {
    const entry = expressions.get(column);
    if (!entry || inputsOf(entry.sql).length === 0) continue;
    if (reads(entry.sql, column)) {
      throw entry.error('this column is made from itself', 'use n and the other columns');
    }
    definitions.set(column, entry.sql);
  }
  for (const [name, sql] of splitChecks(table).flatMap(parseEquation)) {
    const column = open.find((each) => each.name === name);
    const isFree = column && !expressions.has(column) && !definitions.has(column);
    if (isFree && inputsOf(sql).length > 0 && !reads(sql, column)) definitions.set(column, sql);
  }
  return definitions;
}

/** For a CHECK of the form `column = expression`, either way round, returns the column's name and the expression. */
function parseEquation(check: string): [string, string][] {
  const { script, node, span } = parseExpression(check);
  if (!node || !('A_Expr' in node) || node.A_Expr.kind !== 'AEXPR_OP') return [];
  const sign = node.A_Expr.location ?? 0;
  const texts = [
    { start: sign + 1, end: span.end },
    { start: span.start, end: sign },
  ].map((side) => textOf(script.source, side));
  return equalitySides(node)
    .map(uncastNode)
    .flatMap((side, index): [string, string][] =>
      side && 'ColumnRef' in side ? [[namesOf(side.ColumnRef.fields).join(), texts[index] ?? '']] : [],
    );
}
