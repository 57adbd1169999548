// The constraints that the chosen values must meet. Each is checked by having Postgres run a trial.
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
import { groupAndAncestors, type TableGroup, type UniqueKey } from './groups.js';
import { columnAt, columnsOfMention, keysOfMention, tableAt } from './join-graph.js';
import { splitChecks, type Choices, type Slot } from './layout.js';
import { inlineParameters, type SeedFilter, type SeedModel } from './model.js';
import type { TrialOutcome } from './trials.js';

/** A condition that the chosen values must meet. */
export interface Constraint {
  /** What an error message calls it. */
  readonly text: string;
  readonly slots: readonly Slot[];
  /** True if it asks only for a value of the column's type. An error names other constraints in preference. */
  readonly isPlainType?: boolean;
  isMet(choices: Choices): Promise<boolean> | boolean;
}

/** The schema's constraints: each column's type and NOT NULL, and each table's CHECKs, partitions and existing rows. */
export function tableConstraints(model: SeedModel): Constraint[] {
  const { layout, trials, given } = model;
  return [...layout.graph.mentions].flatMap(([mention, { table }]) => {
    const constraint = (text: string, sql: string): Constraint => {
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
        ...constraint(
          [`the type ${sqlType}${notNull ? ' NOT NULL' : ''}`, ...domainChecks].join(', with '),
          `num_nulls(${flatName(mention, column)}) <= ${notNull ? 0 : 1}`,
        ),
        isPlainType: domainChecks.length === 0,
      })),
      ...splitChecks(table).map((check) =>
        constraint(`CHECK (${check})`, `${flattenOverTable(check, table, mention)} IS NOT FALSE`),
      ),
      ...(bounds.length > 0 ? [constraint(`a partition of ${table.name}`, bounds.join(' OR '))] : []),
      ...existingRowConditions(model, mention).map((sql) =>
        constraint(`the rows already in ${table.name}`, sql),
      ),
    ];
  });
}

/** A key must be distinct for every row. A parent's key may instead be constant, since the parent is then one row. */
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
    isMet: async (choices) => accepted.includes(await trials.testKey(key, group, slots, choices)),
  };
}

/** Requires a filter to have an outcome for a probe's scope. By default, that is the row's own scope. */
export function filterConstraint(
  model: SeedModel,
  filter: SeedFilter,
  outcome: TrialOutcome,
  probe?: Scope,
): Constraint {
  const { layout, query, trials } = model;
  const { text, sql, readsProbe } = filter;
  const inScopes = readsProbe ? layout.scopeSlots() : [];
  return {
    text,
    slots: unique([...filter.slots, ...inScopes]),
    async isMet(choices) {
      if (!readsProbe) return (await trials.test(sql, filter.slots, choices)) === outcome;
      const scope = probe ?? (await evaluateScope(model, choices));
      const bound = inlineParameters(sql, query, bindParameters(query, { vector: null, scope }).values);
      return (await trials.test(bound, filter.slots, choices, scope)) === outcome;
    },
  };
}

/** Has Postgres compute the scope of a row that has these choices. */
export async function evaluateScope({ layout, query, trials }: SeedModel, choices: Choices): Promise<Scope> {
  const scope: Record<string, string | null> = {};
  for (const [index, flatSql] of layout.graph.scopes.entries()) {
    const values = await trials.values(flatSql, layout.slotsIn(flatSql), choices);
    scope[at(query.scopes, index).sql] = values instanceof PostgresError ? null : (values[0] ?? null);
  }
  return scope;
}

/** Whether a parent's key is the same for all rows, so that the parent and its ancestors are one row each. */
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

/**
 * Returns conditions against conflicts with the rows that migrations inserted. A searched row must have a new key.
 * A parent whose key is taken is not inserted, so the existing row must agree with it in every column that matters.
 */
function existingRowConditions({ layout, existing }: SeedModel, mention: number): string[] {
  const { graph } = layout;
  const table = tableAt(graph, mention);
  if (existing.get(table)?.rows === 0) return [];
  const statementSql = [...graph.conditions.map(({ sql }) => sql ?? ''), ...graph.scopes].join();
  const relevant = columnsOfMention(table, mention).filter(
    (ref) => graph.equal.isShared(ref) || statementSql.includes(flatName(mention, ref.column)),
  );
  const existingValue = (ref: FlatColumn) => `taken.${identifier(columnAt(graph, ref).name)}`;
  const newValue = (ref: FlatColumn) => flatName(mention, ref.column);
  const row = (value: typeof newValue) => `ROW(${relevant.map(value).join(', ')})::text`;
  const differs = mention === SEARCHED_MENTION ? 'true' : `${row(existingValue)} <> ${row(newValue)}`;
  return keysOfMention(table, mention).map((key) => {
    const same = key.map((ref) => `${existingValue(ref)} = ${newValue(ref)}`);
    return `NOT EXISTS (SELECT FROM ${table.sqlName} AS taken WHERE ${[...same, differs].join(' AND ')})`;
  });
}
