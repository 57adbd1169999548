// Columns whose real values are withheld, and whose filler is NULL where they are, and as wide.
import { unique } from '../../core/index.js';
import {
  flatColumnId,
  flatColumnNamed,
  flatName,
  flattenOverTable,
  literal,
  SEARCHED_MENTION,
  type Column,
} from '../../sql/index.js';
import { splitChecks } from './definitions.js';
import { tableAt } from './graph.js';
import type { Choices, RowLayout, Slot, SlotBindings } from './layout.js';
import { configuredExpression, type SeedModel } from './model.js';

/** Each row has a cell for it, which is NULL where the real value is. */
export interface WithheldColumn {
  readonly slot: Slot;
  /** Whether the cell is the filler itself. Otherwise the slot keeps the value that was chosen for it. */
  readonly isSized: boolean;
}

/**
 * `example` is filler such as its cells will hold, if its type has a width to keep. A column that
 * is part of a key, or that follows from others, has no lookalike.
 */
export async function planWithheldColumn(
  model: SeedModel,
  usual: Choices,
  column: Column,
  example: string | undefined,
): Promise<WithheldColumn | undefined> {
  const { layout, keys, trials } = model;
  const place = flatColumnNamed(tableAt(layout.graph, SEARCHED_MENTION), SEARCHED_MENTION, column.name);
  const slot = layout
    .slotsAt(place)
    .find(({ kind, home }) => kind === 'value' && flatColumnId(home) === flatColumnId(place));
  if (!slot || configuredExpression(model, slot) || layout.graph.equal.of(place).length > 1) return undefined;
  if (keys.some(({ slots }) => slots.includes(slot))) return undefined;
  if (example === undefined) return { slot, isSized: false };

  // Each row can be tested for a CHECK that filler fails, but not for one that it makes raise an error.
  const choices = new Map([...usual, [slot, literal(example)]]);
  const own = `${flatName(SEARCHED_MENTION, place.column)} IS NULL`;
  let isSized = column.domainChecks.length === 0;
  for (const sql of [own, ...checksAround(layout, slot)]) {
    isSized &&= (await trials.test(sql, layout.slotsIn(sql), choices)) !== 'error';
  }
  return { slot, isSized };
}

/** In a row where the lookalikes would fail a CHECK, they get the values that were chosen to meet it. */
export function bindWithheldColumns(
  layout: RowLayout,
  chosen: SlotBindings,
  lookalikes: readonly WithheldColumn[],
  firstCell: number,
): SlotBindings {
  const usual = (slot: Slot) => `(${chosen.slot(slot) ?? 'NULL'})::${slot.sqlType}`;
  const alike = new Map(
    lookalikes.map(({ slot, isSized }, index) => {
      const cell = `cell${firstCell + index}`;
      const value = isSized ? `${cell}::${slot.sqlType}` : usual(slot);
      return [
        slot,
        `CASE WHEN ${cell} IS NOT NULL THEN ${value} ELSE ${slot.isNullable ? 'NULL' : usual(slot)} END`,
      ];
    }),
  );
  const unguarded: SlotBindings = { ...chosen, slot: (slot) => alike.get(slot) ?? chosen.slot(slot) };
  return {
    ...chosen,
    slot(slot) {
      const sql = alike.get(slot);
      if (sql === undefined) return chosen.slot(slot);
      const checks = checksAround(layout, slot).map(
        (check) => `${layout.expand(check, unguarded)} IS NOT FALSE`,
      );
      return checks.length > 0
        ? `CASE WHEN ${checks.join(' AND ')} THEN ${sql} ELSE ${usual(slot)} END`
        : sql;
    },
  };
}

/** The CHECKs that read a slot, and those that share a slot with them, as flat SQL. */
function checksAround(layout: RowLayout, slot: Slot): string[] {
  const table = tableAt(layout.graph, SEARCHED_MENTION);
  const checks = splitChecks(table).map((check) => flattenOverTable(check, table, SEARCHED_MENTION));
  const reading = (each: Slot) => checks.filter((check) => layout.slotsIn(check).includes(each));
  const slots = new Set([slot]);
  for (const each of slots) {
    for (const other of reading(each).flatMap((check) => layout.slotsIn(check))) slots.add(other);
  }
  return unique([...slots].flatMap(reading));
}
