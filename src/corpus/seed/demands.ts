// What the chosen values must meet, each as a question for Postgres.
import { at, unique } from '../../core/index.js';
import { bindParameters, PostgresError, type Scope } from '../../postgres/index.js';
import {
  flatColumnsIn,
  flatName,
  flattenOverTable,
  identifier,
  ROW_NUMBER_COLUMN,
  SEARCHED_MENTION,
  type FlatColumn,
} from '../../sql/index.js';
import { splitChecks } from './definitions.js';
import { inlineParameters, type SeedFilter } from './filters.js';
import { columnAt, placesOfColumns, placesOfKeys, tableAt } from './graph.js';
import { groupAndAncestors, type TableGroup, type UniqueKey } from './groups.js';
import type { Choices, Slot } from './layout.js';
import type { SeedModel } from './model.js';
import type { Constraint } from './solve.js';
import type { TrialOutcome } from './trials.js';

/** Each column's type and NOT NULL, and each table's CHECKs, partitions and rows so far. */
export function tableConstraints(model: SeedModel): Constraint[] {
  const { layout, trials, given } = model;
  return [...layout.graph.mentions].flatMap(([mention, { table }]) => {
    const demand = (text: string, sql: string): Constraint => {
      const slots = layout.slotsIn(sql);
      // A parent whose key is NULL is not inserted.
      const isLeftOut = (choices: Choices) =>
        mention !== SEARCHED_MENTION &&
        slots.some((slot) => given.includes(slot) && choices.get(slot) === 'NULL');
      return {
        text,
        slots,
        isMet: async (choices) => isLeftOut(choices) || (await trials.test(sql, slots, choices)) === 'all',
      };
    };
    const bounds = table.bounds.map((bound) => flattenOverTable(bound, table, mention));
    return [
      ...table.columns.map(({ sqlType, notNull, domainChecks }, column) => ({
        ...demand(
          [`the type ${sqlType}${notNull ? ' NOT NULL' : ''}`, ...domainChecks].join(', with '),
          `num_nulls(${flatName(mention, column)}) <= ${notNull ? 0 : 1}`,
        ),
        isPlainType: domainChecks.length === 0,
      })),
      ...splitChecks(table).map((check) =>
        demand(`CHECK (${check})`, `${flattenOverTable(check, table, mention)} IS NOT FALSE`),
      ),
      ...(bounds.length > 0 ? [demand(`a partition of ${table.name}`, bounds.join(' OR '))] : []),
      ...agreements(model, mention).map((sql) => demand(`the rows already in ${table.name}`, sql)),
    ];
  });
}

/** A key must tell rows apart. A parent's may instead be one value, since the parent is then one row. */
export function keyConstraint(
  { trials }: SeedModel,
  key: UniqueKey,
  groups: readonly TableGroup[],
  slots: readonly Slot[],
): Constraint {
  const group = at(groupAndAncestors(groups, key.mention), 0);
  const accepted: TrialOutcome[] = group.mentions.includes(SEARCHED_MENTION) ? ['all'] : ['all', 'none'];
  return {
    text: key.name,
    slots,
    isMet: async (choices) => accepted.includes(await trials.tellsApart(key, group, slots, choices)),
  };
}

/** That a filter has an outcome for a probe, which is that of the row's own scope unless another is named. */
export function filterConstraint(
  model: SeedModel,
  filter: SeedFilter,
  outcome: TrialOutcome,
  probe?: Scope,
): Constraint {
  const { layout, query, trials } = model;
  const { text, sql, readsProbe } = filter;
  const inScopes = readsProbe ? layout.graph.scopes.flatMap((scope) => layout.slotsIn(scope)) : [];
  return {
    text,
    slots: unique([...filter.slots, ...inScopes]),
    async isMet(choices) {
      const scope = readsProbe ? (probe ?? (await evaluateScope(model, choices))) : {};
      const bound = readsProbe
        ? inlineParameters(sql, query, bindParameters(query, { vector: null, scope }).values)
        : sql;
      return (await trials.test(bound, filter.slots, choices, readsProbe ? scope : undefined)) === outcome;
    },
  };
}

/** The scope that a row is in. */
export async function evaluateScope({ layout, query, trials }: SeedModel, choices: Choices): Promise<Scope> {
  const entries = [];
  for (const [index, flat] of layout.graph.scopes.entries()) {
    const values = await trials.values(flat, layout.slotsIn(flat), choices);
    entries.push([
      at(query.scopes, index).sql,
      values instanceof PostgresError ? null : (values[0] ?? null),
    ] as const);
  }
  return Object.fromEntries(entries);
}

/** Whether a parent's key is one value for all rows, so that the parent and all above it are one row each. */
export function isConstantKey({ mention, parts, predicate, slots }: UniqueKey, choices: Choices): boolean {
  const isConstant = (slot: Slot) => {
    const sql = choices.get(slot) ?? 'NULL';
    return (
      slot.kind === 'value' &&
      sql !== 'NULL' &&
      flatColumnsIn(sql).every(({ column }) => column !== ROW_NUMBER_COLUMN)
    );
  };
  const isUnset = parts.length > 0 && slots.length === 0;
  return mention !== SEARCHED_MENTION && predicate === null && !isUnset && slots.every(isConstant);
}

/** A row whose key is taken is not inserted, so the row that has it must do as well. */
function agreements({ layout, existing }: SeedModel, mention: number): string[] {
  const { graph } = layout;
  const table = tableAt(graph, mention);
  if (existing.get(table)?.rows === 0) return [];
  const asked = [...graph.conditions.map(({ sql }) => sql ?? ''), ...graph.scopes].join();
  const matter = placesOfColumns(table, mention).filter(
    (place) => graph.equal.of(place).length > 1 || asked.includes(flatName(mention, place.column)),
  );
  const rows = (places: readonly FlatColumn[]) => [
    `ROW(${places.map((place) => `taken.${identifier(columnAt(graph, place).name)}`).join(', ')})::text`,
    `ROW(${places.map(({ column }) => flatName(mention, column)).join(', ')})::text`,
  ];
  const differs = mention === SEARCHED_MENTION ? 'true' : rows(matter).join(' <> ');
  return placesOfKeys(table, mention).map((key) => {
    const same = key.map(
      (place) => `taken.${identifier(columnAt(graph, place).name)} = ${flatName(mention, place.column)}`,
    );
    return `NOT EXISTS (SELECT FROM ${table.sqlName} AS taken WHERE ${[...same, differs].join(' AND ')})`;
  });
}
