// Turns the solver's choices into the rows of a staging table, and into the INSERT that fills the real tables from it.
import { createHash } from 'node:crypto';
import { at, unique } from '../../core/index.js';
import {
  flatColumnNamed,
  flatName,
  flattenOverTable,
  identifier,
  literal,
  ROW_PRESENT_COLUMN,
  SEARCHED_MENTION,
  type Column,
  type Table,
} from '../../sql/index.js';
import { isConstantKey } from './constraints.js';
import { groupAndAncestors, type TableGroup } from './groups.js';
import { columnAt, columnsOfMention, isSameColumn, tableAt } from './join-graph.js';
import { splitChecks, type Choices, type RowLayout, type Slot, type SlotBindings } from './layout.js';
import { configuredExpression, type SeedModel } from './model.js';
import type { SeedSolver } from './solver.js';

/**
 * A column of a live database whose values are not sampled. It gets filler that is as wide as the real value, and
 * NULL where that is NULL. Each staged row has one cell for it.
 */
interface WithheldColumn {
  readonly slot: Slot;
  /** Whether the cell holds the filler. Otherwise it only marks NULLs, and other rows get the slot's chosen value. */
  readonly isSized: boolean;
}

/** One set of choices for the slots that are not given. Each staged row names its variant by number. */
interface Variant {
  readonly number: number;
  readonly choices: Choices;
  readonly groups: readonly {
    /** A hash of the choices for the group's slots. */
    readonly id: string;
    /** The indexes of the given slots that the group's rows depend on. */
    readonly given: readonly number[];
    /** Whether all wide rows that agree on those must share a single row of the group. */
    readonly isSingleRow: boolean;
  }[];
}

/** About this many rows share one parent row. */
const FAN_OUT = 10;

/**
 * Encodes wide rows as the text cells of the staging table. The cells of a row are the number of its variant, its
 * given values, and two cells for each group: the position of the group's row, and whether this wide row is the
 * first to need that row. The caller appends one cell for each withheld column.
 */
export class Staging {
  /** The number of cells in a row. */
  readonly cells: number;
  private readonly model: SeedModel;
  private readonly groups: readonly TableGroup[];
  private readonly variants = new Map<string, Variant>();
  private readonly variantByChoices = new WeakMap<Choices, Variant>();
  private readonly tallies: readonly {
    /** The position of each of a group's rows so far. */
    positions: Map<string, number>;
    /** How many wide rows there have been for each combination of the group's values and ancestors. */
    seen: Map<string, number>;
    rowsPerParent: number;
  }[];

  constructor(
    { model, groups }: SeedSolver,
    private readonly withheld: readonly WithheldColumn[] = [],
  ) {
    this.model = model;
    this.groups = groups;
    this.cells = 1 + model.given.length + 2 * groups.length + withheld.length;
    const descendants = (group: TableGroup) => groups.filter(({ ancestors }) => ancestors.includes(group));
    const depthOf = (group: TableGroup): number =>
      Math.max(0, ...descendants(group).map((each) => 1 + depthOf(each)));
    this.tallies = groups.map((group) => ({
      positions: new Map(),
      seen: new Map(),
      rowsPerParent: FAN_OUT ** depthOf(group),
    }));
  }

  /** Assigns a wide row its parent rows, and returns its cells. It must be called once for each row, in order. */
  stageRow(number: number, choices: Choices, given: readonly (string | null)[]): (string | null)[] {
    const variant = this.variantOf(choices);
    const placed = new Map<TableGroup, number>();
    const cells = this.groups.flatMap((group, index) => {
      if (group.mentions.includes(SEARCHED_MENTION)) {
        placed.set(group, number);
        return [String(number), 'first'];
      }
      const { id, given: held, isSingleRow } = at(variant.groups, index);
      const { positions, seen, rowsPerParent } = at(this.tallies, index);
      const kind = JSON.stringify([
        id,
        held.map((each) => given[each]),
        group.ancestors.map((each) => placed.get(each)),
      ]);
      const before = seen.get(kind) ?? 0;
      seen.set(kind, before + 1);

      const row = isSingleRow ? kind : kind + String(Math.floor(before / rowsPerParent));
      const isFirst = !positions.has(row);
      const position = positions.get(row) ?? positions.size + 1;
      positions.set(row, position);
      placed.set(group, position);
      return [String(position), isFirst ? 'first' : null];
    });
    return [String(variant.number), ...given, ...cells];
  }

  /**
   * Returns the SQL that inserts the staged rows up to number `$1` into every table. It is one statement, so
   * foreign keys are checked only when all tables have their rows, and cycles among them need no special order.
   */
  insertSql(): string {
    const { mentions } = this.model.layout.graph;
    const [searched = '', ...others] = [...mentions].map(([mention, { table }]) =>
      this.insertInto(table, mention),
    );
    const parents = others.map((sql, index) => `table${index} AS (${sql})`);
    return `${parents.length > 0 ? `WITH ${parents.join(', ')}` : ''} ${searched}`;
  }

  private insertInto(table: Table, mention: number): string {
    const { layout, given, rowNumberSql } = this.model;
    const cellOf = (each: number) =>
      1 + given.length + 2 * this.groups.findIndex(({ mentions }) => mentions.includes(each));
    const chosen: SlotBindings = {
      slot: (slot) => (given.includes(slot) ? `cell${1 + given.indexOf(slot)}` : this.choiceSql(slot)),
      number: (each) => rowNumberSql(each, `cell${cellOf(each)}::int4`),
      vector: 'advisor_staging.vector',
    };
    const bindings = bindWithheldColumns(layout, chosen, this.withheld, this.cells - this.withheld.length);
    const refs = columnsOfMention(table, mention).filter((ref) => !columnAt(layout.graph, ref).generated);
    const referred = layout.parents.references.flatMap(([, to]) =>
      to.mention === mention ? flatName(mention, to.column) : [],
    );
    const isParent = mention !== SEARCHED_MENTION;
    const wanted = [
      flatName(mention, ROW_PRESENT_COLUMN),
      ...(isParent ? unique(referred) : []).map((name) => `${name} IS NOT NULL`),
    ];
    // A parent row may exist already, from a migration or from another mention of its table.
    const mayRepeat = isParent && table.unique.every(({ immediate }) => immediate);

    return `INSERT INTO ${table.sqlName} (${refs.map((ref) => identifier(columnAt(layout.graph, ref).name)).join(', ')})
      OVERRIDING SYSTEM VALUE SELECT ${refs.map((ref) => layout.valueAt(ref, bindings, false)).join(', ')}
      FROM advisor_staging WHERE n <= $1 AND cell${cellOf(mention) + 1} IS NOT NULL AND ${layout.expand(wanted.join(' AND '), bindings)}
      ${mayRepeat ? 'ON CONFLICT DO NOTHING' : ''}`;
  }

  private choiceSql(slot: Slot): string {
    const variants = [...this.variants.values()];
    const [defaults = 'NULL', ...others] = unique(variants.map(({ choices }) => choices.get(slot) ?? 'NULL'));
    const arms = others.map((sql) => {
      const numbers = variants.filter(({ choices }) => choices.get(slot) === sql).map(({ number }) => number);
      return `WHEN cell0::int4 IN (${numbers.join()}) THEN (${sql})::${slot.sqlType}`;
    });
    return arms.length > 0 ? `CASE ${arms.join(' ')} ELSE (${defaults})::${slot.sqlType} END` : defaults;
  }

  private variantOf(choices: Choices): Variant {
    const known = this.variantByChoices.get(choices);
    if (known) return known;
    const { layout, given, keys } = this.model;
    const chosen = (slots: readonly Slot[]) =>
      slots.flatMap((slot) => (given.includes(slot) ? [] : (choices.get(slot) ?? 'NULL')));
    // A given slot does not depend on the row's number, so it counts as a constant here.
    const withGiven = new Map([...choices, ...given.map((slot) => [slot, 'given'] as const)]);
    const single = [
      ...keys.filter((key) => isConstantKey(key, withGiven)).map(({ mention }) => mention),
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
          isSingleRow: single.includes(group),
        };
      }),
    };
    this.variants.set(id, variant);
    this.variantByChoices.set(choices, variant);
    return variant;
  }
}

/**
 * Plans how to fill a withheld column. `example` is filler like that in its cells, if its type has a width to
 * imitate. The result is undefined for a column that is part of a key or a join, or whose value the schema or the
 * config decides.
 */
export async function planWithheldColumn(
  model: SeedModel,
  defaults: Choices,
  column: Column,
  example: string | undefined,
): Promise<WithheldColumn | undefined> {
  const { layout, keys, trials } = model;
  const ref = flatColumnNamed(tableAt(layout.graph, SEARCHED_MENTION), SEARCHED_MENTION, column.name);
  const slot = layout.slotsAt(ref).find(({ kind, owner }) => kind === 'value' && isSameColumn(owner, ref));
  if (!slot || configuredExpression(model, slot) || layout.graph.equal.isShared(ref)) return undefined;
  if (keys.some(({ slots }) => slots.includes(slot))) return undefined;
  if (example === undefined) return { slot, isSized: false };

  // The INSERT can fall back for a row whose filler fails a CHECK, but not for one whose filler raises an error.
  const choices = new Map([...defaults, [slot, literal(example)]]);
  const own = `${flatName(SEARCHED_MENTION, ref.column)} IS NULL`;
  let isSized = column.domainChecks.length === 0;
  for (const sql of [own, ...relatedChecks(layout, slot)]) {
    isSized &&= (await trials.test(sql, layout.slotsIn(sql), choices)) !== 'error';
  }
  return { slot, isSized };
}

/** Binds withheld columns to their cells. In a row where that would fail a CHECK, they get the solver's values. */
function bindWithheldColumns(
  layout: RowLayout,
  chosen: SlotBindings,
  withheld: readonly WithheldColumn[],
  firstCell: number,
): SlotBindings {
  const defaults = (slot: Slot) => `(${chosen.slot(slot) ?? 'NULL'})::${slot.sqlType}`;
  const fromCells = new Map(
    withheld.map(({ slot, isSized }, index) => {
      const cell = `cell${firstCell + index}`;
      const value = isSized ? `${cell}::${slot.sqlType}` : defaults(slot);
      return [
        slot,
        `CASE WHEN ${cell} IS NOT NULL THEN ${value} ELSE ${slot.isNullable ? 'NULL' : defaults(slot)} END`,
      ];
    }),
  );
  const unguarded: SlotBindings = { ...chosen, slot: (slot) => fromCells.get(slot) ?? chosen.slot(slot) };
  return {
    ...chosen,
    slot(slot) {
      const sql = fromCells.get(slot);
      if (sql === undefined) return chosen.slot(slot);
      const checks = relatedChecks(layout, slot).map(
        (check) => `${layout.expand(check, unguarded)} IS NOT FALSE`,
      );
      return checks.length > 0
        ? `CASE WHEN ${checks.join(' AND ')} THEN ${sql} ELSE ${defaults(slot)} END`
        : sql;
    },
  };
}

/** Finds the CHECKs that read a slot, and those that are tied to them through other slots, as flat SQL. */
function relatedChecks(layout: RowLayout, slot: Slot): string[] {
  const table = tableAt(layout.graph, SEARCHED_MENTION);
  const checks = splitChecks(table).map((check) => flattenOverTable(check, table, SEARCHED_MENTION));
  const reading = (each: Slot) => checks.filter((check) => layout.slotsIn(check).includes(each));
  const slots = new Set([slot]);
  for (const each of slots) {
    for (const other of reading(each).flatMap((check) => layout.slotsIn(check))) slots.add(other);
  }
  return unique([...slots].flatMap(reading));
}
