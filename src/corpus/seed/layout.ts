import { at, groupBy, minBy, unique, uniqueBy } from '../../core/index.js';
import {
  findColumnReads,
  flatColumnId,
  flatColumnsIn,
  literal,
  replaceFlatNames,
  ROW_NUMBER_COLUMN,
  ROW_PRESENT_COLUMN,
  type Column,
  type FlatColumn,
} from '../../sql/index.js';
import { isJson, isTextual } from './filler.js';
import { columnAt, placesOfKeys, tableAt, type JoinGraph } from './graph.js';
import type { ForeignKeyPlan } from './parents.js';

/** One value that can be chosen: that of some equal columns, of a path into JSON, or of a switch. */
export interface Slot {
  /** A switch says whether a mention has a row, or whether a foreign key is set. */
  readonly kind: 'value' | 'switch';
  /** The place that the others copy it from. */
  readonly home: FlatColumn;
  readonly column: Column;
  readonly sqlType: string;
  readonly isNullable: boolean;
}

/** The flat SQL that each slot has been given. */
export type Choices = ReadonlyMap<Slot, string>;

/** What flat SQL comes down to. */
export interface SlotBindings {
  slot(slot: Slot): string | undefined;
  number(mention: number): string;
  readonly vector: string;
}

export interface Fixings {
  /** The column that takes each row's vector. */
  readonly vector: FlatColumn;
  /** The flat SQL that a column follows from, if it is not free. */
  definitionOf(place: FlatColumn): string | undefined;
  /** Whether its values come from the user, and so other columns must copy it. */
  isGiven(place: FlatColumn): boolean;
  /** The JSON paths that anything reads. */
  readonly paths: readonly FlatColumn[];
}

/** How each column of the wide row follows from the slots. */
export class RowLayout {
  private readonly slots = new Map<string, Slot>();
  private readonly readings = new Map<string, Slot[]>();
  private readonly homes = new Map<string, FlatColumn>();

  constructor(
    readonly graph: JoinGraph,
    readonly parents: ForeignKeyPlan,
    private readonly fixings: Fixings,
  ) {}

  /** Makes SQL that Postgres can evaluate. A slot that has no value is NULL. */
  expand(flat: string, leaves: SlotBindings): string {
    return replaceFlatNames(flat, (place) => this.valueAt(place, leaves));
  }

  /** The slots that flat SQL depends on. */
  slotsIn(flat: string): Slot[] {
    if (flatColumnsIn(flat).every(({ column }) => column === ROW_NUMBER_COLUMN)) return [];
    const slots =
      this.readings.get(flat) ?? unique(findColumnReads(flat).flatMap((place) => this.slotsAt(place)));
    this.readings.set(flat, slots);
    return slots;
  }

  slotsAt(place: FlatColumn): Slot[] {
    if (place.column < 0) {
      return place.column === ROW_PRESENT_COLUMN && this.mayBeAbsent(place.mention)
        ? [this.slot('switch', place)]
        : [];
    }
    const whole = { ...place, path: [] };
    const isAlong = ({ path }: FlatColumn) => path.every((key, index) => key === (place.path[index] ?? key));
    const sources = [whole, ...this.pathsOf(whole).filter(isAlong)].flatMap((each) => {
      const home = this.homeOf(each);
      if (this.isVector(home) || includes(this.parents.unset, home)) return [];
      const definition = this.fixings.definitionOf(home);
      return definition === undefined ? this.slot('value', home) : this.slotsIn(definition);
    });
    return [...(this.isOptional(whole) ? [this.slot('switch', whole)] : []), ...sources];
  }

  /** The paths of a JSON column that have slots of their own. */
  pathsOf(place: FlatColumn): FlatColumn[] {
    const isFree = !this.fixings.isGiven(place) && this.fixings.definitionOf(place) === undefined;
    if (!isFree || !isJson(columnAt(this.graph, place))) return [];
    const paths = this.fixings.paths.filter(
      ({ mention, column }) => mention === place.mention && column === place.column,
    );
    const isAbove = (a: FlatColumn, b: FlatColumn) =>
      a.path.length < b.path.length && a.path.every((key, index) => key === b.path[index]);
    return uniqueBy(paths, flatColumnId).filter((each) => !paths.some((other) => isAbove(each, other)));
  }

  mayBeAbsent(mention: number): boolean {
    return (
      mention !== this.fixings.vector.mention &&
      !this.parents.references.some(([, to]) => to.mention === mention)
    );
  }

  /** Among equal places, the one whose row decides the value: a parent's key, unless the user decides. */
  homeOf(place: FlatColumn): FlatColumn {
    if (this.fixings.isGiven(place)) return place;
    const rank = (each: FlatColumn) => {
      if (each.path.length > 0) return 5;
      if (this.fixings.isGiven(each) || this.fixings.definitionOf(each) !== undefined) return 0;
      if (this.parents.references.some(([from]) => flatColumnId(from) === flatColumnId(each))) return 4;
      const keys = placesOfKeys(tableAt(this.graph, each.mention), each.mention).filter((key) =>
        includes(key, each),
      );
      return keys.some(({ length }) => length === 1) ? 1 : keys.length > 0 ? 2 : 3;
    };
    const home = this.homes.get(flatColumnId(place)) ?? minBy(this.graph.equal.of(place).toReversed(), rank);
    this.homes.set(flatColumnId(place), home);
    return home;
  }

  /** A column's value, for an INSERT. An explicit cast would cut a user's long text short in silence. */
  valueAt(place: FlatColumn, leaves: SlotBindings, isCast = true): string {
    if (place.column === ROW_NUMBER_COLUMN) return leaves.number(place.mention);
    if (place.column === ROW_PRESENT_COLUMN) {
      return this.mayBeAbsent(place.mention) ? this.chosen('switch', place, leaves) : 'true';
    }

    const column = columnAt(this.graph, place);
    const home = this.homeOf(place);
    let sql = this.sourceAt(home, leaves);
    if (home.path.length > 0) sql = `${sql} #>> '{}'`;
    else if (columnAt(this.graph, home).type !== column.type) sql = `${sql}::text`;
    const paths = this.pathsOf(place);
    if (paths.length > 0) sql = `${sql}::jsonb || jsonb_strip_nulls(${this.objectOf(paths, 0, leaves)})`;
    if (this.isOptional(place)) sql = `CASE WHEN ${this.chosen('switch', place, leaves)} THEN ${sql} END`;
    return isCast || !isTextual(column) ? `((${sql})::${column.sqlType})` : sql;
  }

  private sourceAt(home: FlatColumn, leaves: SlotBindings): string {
    if (this.isVector(home)) return leaves.vector;
    if (includes(this.parents.unset, home)) return 'NULL';
    const definition = this.fixings.definitionOf(home);
    return definition === undefined ? this.chosen('value', home, leaves) : this.expand(definition, leaves);
  }

  private objectOf(paths: readonly FlatColumn[], depth: number, leaves: SlotBindings): string {
    const entries = groupBy(paths, ({ path }) => path[depth]).map((group) => {
      const [first] = group;
      const isLeaf = first.path.length === depth + 1;
      const value = isLeaf
        ? `to_jsonb(${this.sourceAt(this.homeOf(first), leaves)})`
        : this.objectOf(group, depth + 1, leaves);
      return `${literal(at(first.path, depth))}, ${value}`;
    });
    return `jsonb_build_object(${entries.join(', ')})`;
  }

  private chosen(kind: Slot['kind'], home: FlatColumn, leaves: SlotBindings): string {
    const slot = this.slot(kind, home);
    const sql = leaves.slot(slot) ?? 'NULL';
    // An option may repeat a scope that lies in the same JSON column, and must not take in itself.
    const read = this.slotsIn(sql);
    const inner: SlotBindings = {
      ...leaves,
      slot: (each) => (read.includes(each) ? leaves.slot(each) : undefined),
    };
    return `((${this.expand(sql, inner)})::${slot.sqlType})`;
  }

  private slot(kind: Slot['kind'], home: FlatColumn): Slot {
    const id = kind + flatColumnId(home);
    const column = columnAt(this.graph, { ...home, column: Math.max(0, home.column) });
    const isUsers = kind === 'value' && isTextual(column) && this.fixings.isGiven(home);
    const slot = this.slots.get(id) ?? {
      kind,
      home,
      column,
      sqlType:
        kind === 'switch' ? 'bool' : home.path.length > 0 ? 'jsonb' : isUsers ? 'text' : column.sqlType,
      isNullable: !column.notNull && this.graph.equal.of(home).length === 1,
    };
    this.slots.set(id, slot);
    return slot;
  }

  private isOptional(place: FlatColumn): boolean {
    return includes(this.parents.optional, place) && !this.fixings.isGiven(place);
  }

  private isVector(place: FlatColumn): boolean {
    return flatColumnId(place) === flatColumnId(this.fixings.vector);
  }
}

function includes(places: readonly FlatColumn[], place: FlatColumn): boolean {
  return places.some((each) => flatColumnId(each) === flatColumnId(place));
}
