import type { Query } from '../../postgres/index.js';
import {
  applyEdits,
  decideCondition,
  findNodes,
  flatColumnId,
  flatColumnsIn,
  flatName,
  literal,
  parseExpression,
  ROW_PRESENT_COLUMN,
  tokensOf,
  type FlatColumn,
} from '../../sql/index.js';
import { columnAt, placesOfKeys, tableAt } from './graph.js';
import type { RowLayout, Slot } from './layout.js';

/** A condition of the statement or of a policy, whose outcome depends on what is chosen. */
export interface SeedFilter {
  readonly text: string;
  readonly sql: string;
  readonly slots: readonly Slot[];
  /** It may read the probe's scope, from a parameter or through a setting. */
  readonly readsProbe: boolean;
  /** Only a `filter` gets decoys. A `lookup` is a join that finds a row for every row, and `details` are an outer join's. */
  readonly kind: 'filter' | 'lookup' | 'details';
}

export function seedFilters(layout: RowLayout): SeedFilter[] {
  const holdsScope = (mention: number) =>
    layout.graph.scopes.flatMap(flatColumnsIn).some((place) => place.mention === mention);
  return layout.graph.conditions.flatMap(({ text, sql, outer }): SeedFilter[] => {
    const slots = sql === undefined ? [] : layout.slotsIn(sql);
    if (sql === undefined || slots.length === 0) return [];
    // An optional filter that the config turns off is no filter.
    if (decideCondition({ file: '', text: sql }, []) === true) return [];
    const joined = flatColumnsIn(sql).find(({ mention }) => sql === flatName(mention, ROW_PRESENT_COLUMN));
    const { node } = parseExpression(sql);
    const readsProbe = [...findNodes(node, 'ParamRef'), ...findNodes(node, 'FuncCall')].length > 0;
    const kind = outer
      ? 'details'
      : joined && (holdsScope(joined.mention) || isLookup(layout, joined.mention))
        ? 'lookup'
        : 'filter';
    return [{ text, sql, slots, readsProbe, kind }];
  });
}

/** Writes values into SQL in place of its parameters, and of CURRENT_USER. Undefined leaves one as it is. */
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
    const [value, parameter] = [values[index], query.parameters[index]];
    return value === undefined || !parameter
      ? []
      : { start, end, text: `(${literal(value)}::${parameter.sqlType})` };
  });
  return applyEdits(sql, edits);
}

/** A join to a document by its id finds one for every row. A join to the pins on a row does not. */
function isLookup({ graph, parents }: RowLayout, mention: number): boolean {
  const links = graph.links.filter(([, to]) => to.mention === mention);
  const coversKey = (places: readonly FlatColumn[]) =>
    places.some(({ mention }) =>
      placesOfKeys(tableAt(graph, mention), mention).some((key) =>
        key.every((part) => places.map(flatColumnId).includes(flatColumnId(part))),
      ),
    );
  const [from, to] = [links.map((link) => link[0]), links.map((link) => link[1])];
  const refersBack = parents.references.some(
    ([a, b]) => a.mention === mention && from.some((each) => each.mention === b.mention),
  );
  return (
    coversKey(to) &&
    !refersBack &&
    (!coversKey(from) || to.some((place) => columnAt(graph, place).name === 'id'))
  );
}
