// Reads from a statement which of its result columns identify a row, and which collect or sum up other rows.
import { at } from '../../core/index.js';
import { canEdit, type Query } from '../../postgres/index.js';
import { findNodes, isWindow, lastNameOf, readsOtherRows, subterms, withoutCasts } from '../../sql/index.js';
import { numberRepeats, type ResultColumns } from './result-rows.js';

/**
 * Sorts the result's columns by what they say of the rows that were found. Aggregates can be ignored if the search is
 * ranked by itself, or if the statement sorts by one, as a fusion does. Otherwise they may be all that shows a short search.
 */
export function describeColumns(query: Query, columns: readonly string[]): ResultColumns {
  if (!canEdit(query)) return { ignored: [], essential: [], collections: undefined };
  const { level } = query.whole.steps[0];
  const [key] = level.sortKeys();
  const isCovered = query.metric !== undefined || (key !== undefined && readsOtherRows(key.term));
  // Postgres has its own names for columns without an alias. Only a star over an unknown relation can hide their positions.
  const outputs = level.outputs.map((each, index) =>
    level.outputs.length === columns.length ? { ...each, name: at(numberRepeats(columns), index) } : each,
  );
  const computed = outputs.filter(
    ({ term, target }) => readsOtherRows(term) || findNodes(target, 'SubLink').length > 0,
  );
  const collections = computed.flatMap(({ name, term, target }): [string, string | undefined][] => {
    const [call] = subterms(term).flatMap((each) =>
      each.kind === 'function' && each.name.endsWith('_agg') ? each : [],
    );
    if (call?.name === 'string_agg') {
      const separator = call.operands[1] && withoutCasts(call.operands[1]);
      return separator?.kind === 'constant' && separator.value ? [[name, separator.value]] : [];
    }
    const names = [
      call?.name ?? '',
      ...findNodes(target, 'FuncCall').map(({ funcname }) => lastNameOf(funcname)),
    ];
    const isArray = findNodes(target, 'SubLink').some(({ subLinkType }) => subLinkType === 'ARRAY_SUBLINK');
    return isArray || names.some((each) => /^(array|jsonb?)_agg$/.test(each)) ? [[name, undefined]] : [];
  });
  const isIgnored = ({ term }: (typeof computed)[number]) =>
    subterms(term).some(isWindow) || (isCovered && readsOtherRows(term));
  return {
    ignored: computed.filter(isIgnored).map(({ name }) => name),
    essential: computed
      .filter((each) => !isIgnored(each) && readsOtherRows(each.term))
      .map(({ name }) => name),
    collections: new Map(isCovered && query.resultLimit < Infinity ? [] : collections),
  };
}
