import { createHash } from 'node:crypto';
import { at, unique } from '../../core/index.js';
import { flatName, identifier, ROW_PRESENT_COLUMN, SEARCHED_MENTION, type Table } from '../../sql/index.js';
import { isConstantKey } from './demands.js';
import { columnAt, placesOfColumns } from './graph.js';
import { groupAndAncestors, type TableGroup } from './groups.js';
import type { Choices, Slot, SlotBindings } from './layout.js';
import { bindWithheldColumns, type WithheldColumn } from './lookalikes.js';
import type { SeedModel } from './model.js';
import type { SeedSolver } from './puzzle.js';

/** One way of filling the slots that are not given. */
interface Variant {
  readonly number: number;
  readonly choices: Choices;
  /** For each group: its choices as text, the given slots that its rows hold, and whether like rows are one. */
  readonly groups: readonly {
    readonly id: string;
    readonly given: readonly number[];
    readonly isOne: boolean;
  }[];
}

/** A parent has about this many times the rows of the table below it. */
const FAN_OUT = 10;

/**
 * Turns wide rows into the cells of a staging table, and makes the SQL that inserts every table's
 * rows from there. The cells are the variant, the given values, and for each group the place of the
 * row's parent and whether this row is the first to need it. The caller adds one for each lookalike.
 */
export class Staging {
  readonly cells: number;
  private readonly model: SeedModel;
  private readonly groups: readonly TableGroup[];
  private readonly variants = new Map<string, Variant>();
  private readonly known = new WeakMap<Choices, Variant>();
  /** For each group, the place of each of its rows, and how many wide rows of each kind there have been. */
  private readonly tallies: readonly {
    places: Map<string, number>;
    seen: Map<string, number>;
    size: number;
  }[];

  constructor(
    { model, groups }: SeedSolver,
    private readonly lookalikes: readonly WithheldColumn[] = [],
  ) {
    [this.model, this.groups] = [model, groups];
    this.cells = 1 + model.given.length + 2 * groups.length + lookalikes.length;
    const depthOf = (group: TableGroup): number =>
      Math.max(0, ...groups.filter(({ above }) => above.includes(group)).map((below) => 1 + depthOf(below)));
    this.tallies = groups.map((group) => ({
      places: new Map(),
      seen: new Map(),
      size: FAN_OUT ** depthOf(group),
    }));
  }

  cellsOf(number: number, choices: Choices, given: readonly (string | null)[]): (string | null)[] {
    const variant = this.variantOf(choices);
    const placed = new Map<TableGroup, number>();
    const cells = this.groups.flatMap((group, index) => {
      if (group.mentions.includes(SEARCHED_MENTION)) {
        placed.set(group, number);
        return [String(number), 'first'];
      }
      const { id, given: held, isOne } = at(variant.groups, index);
      const { places, seen, size } = at(this.tallies, index);
      const kind = JSON.stringify([
        id,
        held.map((each) => given[each]),
        group.above.map((each) => placed.get(each)),
      ]);
      const before = seen.get(kind) ?? 0;
      seen.set(kind, before + 1);

      const row = isOne ? kind : kind + String(Math.floor(before / size));
      const isFirst = !places.has(row);
      const place = places.get(row) ?? places.size + 1;
      places.set(row, place);
      placed.set(group, place);
      return [String(place), isFirst ? 'first' : null];
    });
    return [String(variant.number), ...given, ...cells];
  }

  /** It is one statement, so foreign keys are checked once all tables have their rows, and cycles need no order. */
  insertSql(): string {
    const { mentions } = this.model.layout.graph;
    const [searched = '', ...others] = [...mentions].map(([mention, { table }]) =>
      this.insertInto(table, mention),
    );
    const parents = others.map((sql, index) => `table${index} AS (${sql})`);
    return `${parents.length > 0 ? `WITH ${parents.join(', ')}` : ''} ${searched}`;
  }

  private insertInto(table: Table, mention: number): string {
    const { layout, given, numberOf } = this.model;
    const cellOf = (each: number) =>
      1 + given.length + 2 * this.groups.findIndex(({ mentions }) => mentions.includes(each));
    const chosen: SlotBindings = {
      slot: (slot) => (given.includes(slot) ? `cell${1 + given.indexOf(slot)}` : this.choiceSql(slot)),
      number: (each) => numberOf(each, `cell${cellOf(each)}::int4`),
      vector: 'advisor_staging.vector',
    };
    const leaves = bindWithheldColumns(layout, chosen, this.lookalikes, this.cells - this.lookalikes.length);
    const places = placesOfColumns(table, mention).filter(
      (place) => !columnAt(layout.graph, place).generated,
    );
    const referred = layout.parents.references.flatMap(([, to]) =>
      to.mention === mention ? flatName(mention, to.column) : [],
    );
    const isParent = mention !== SEARCHED_MENTION;
    const wanted = [
      flatName(mention, ROW_PRESENT_COLUMN),
      ...(isParent ? unique(referred) : []).map((name) => `${name} IS NOT NULL`),
    ];
    // A parent may be there already, from a migration or from another mention of its table.
    const mayRepeat = isParent && table.unique.every(({ immediate }) => immediate);

    return `INSERT INTO ${table.sqlName} (${places.map((place) => identifier(columnAt(layout.graph, place).name)).join(', ')})
      OVERRIDING SYSTEM VALUE SELECT ${places.map((place) => layout.valueAt(place, leaves, false)).join(', ')}
      FROM advisor_staging WHERE n <= $1 AND cell${cellOf(mention) + 1} IS NOT NULL AND ${layout.expand(wanted.join(' AND '), leaves)}
      ${mayRepeat ? 'ON CONFLICT DO NOTHING' : ''}`;
  }

  private choiceSql(slot: Slot): string {
    const variants = [...this.variants.values()];
    const [usual = 'NULL', ...others] = unique(variants.map(({ choices }) => choices.get(slot) ?? 'NULL'));
    const arms = others.map((sql) => {
      const numbers = variants.filter(({ choices }) => choices.get(slot) === sql).map(({ number }) => number);
      return `WHEN cell0::int4 IN (${numbers.join()}) THEN (${sql})::${slot.sqlType}`;
    });
    return arms.length > 0 ? `CASE ${arms.join(' ')} ELSE (${usual})::${slot.sqlType} END` : usual;
  }

  private variantOf(choices: Choices): Variant {
    const known = this.known.get(choices);
    if (known) return known;
    const { layout, given, keys } = this.model;
    const chosen = (slots: readonly Slot[]) =>
      slots.flatMap((slot) => (given.includes(slot) ? [] : (choices.get(slot) ?? 'NULL')));
    const single = [
      ...keys
        .filter((key) =>
          isConstantKey(key, new Map([...choices, ...given.map((slot) => [slot, 'given'] as const)])),
        )
        .map(({ mention }) => mention),
      ...[...layout.graph.mentions].flatMap(([mention, { by }]) => (by === 'scalar subquery' ? mention : [])),
    ].flatMap((mention) => groupAndAncestors(this.groups, mention));

    const id = JSON.stringify(this.groups.map(({ slots }) => chosen(slots)));
    const variant = this.variants.get(id) ?? {
      number: this.variants.size,
      choices,
      groups: this.groups.map((group) => {
        const read = [...group.slots, ...chosen(group.slots).flatMap((sql) => layout.slotsIn(sql))];
        const held = given.flatMap((slot, index) => (read.includes(slot) ? index : []));
        return {
          id: createHash('sha1').update(chosen(group.slots).join('\0')).digest('base64'),
          given: held,
          isOne: single.includes(group),
        };
      }),
    };
    this.variants.set(id, variant);
    this.known.set(choices, variant);
    return variant;
  }
}
