// Merges the statements that are one search of the application's: those that differ only in an inlined LIMIT or
// threshold, or in the length of a list.
import { groupBy, minBy, sum } from '../../core/index.js';
import type { LoggedCall } from '../../project/index.js';
import { tokensOf } from '../../sql/index.js';
import type { ApplicationSearch } from '../observed/find.js';
import { loggedSettings } from '../observed/session.js';

const WINDOW = /^(?:limit|offset|first|next)$/i;
const COMPARISON = /^[<>]=?$/;
/** A longer value is a vector, which differs from run to run. */
const SHORT_VALUE = 100;

/** The result does not depend on the order of the calls, which concurrent tests change. */
export function mergeRepeats(searches: readonly ApplicationSearch[]): ApplicationSearch[] {
  const sorted = sortByText(searches, (each) => JSON.stringify([each.statement.text, describeSession(each)]));
  const sameSearch = (each: ApplicationSearch) =>
    each.problem ? each : collapseLists(withoutWindow(each)) + describeSession(each);

  return groupBy(sorted, sameSearch).map((group) => {
    // The call that is owed the most rows starves first: that with the largest LIMIT, and then the loosest bounds.
    const most = Math.max(...group.map(countRowsAsked));
    const hardest = minBy(
      group.filter((each) => countRowsAsked(each) === most),
      measureStrictness,
    );
    const alike = group.filter((each) => withoutWindow(each) === withoutWindow(hardest));
    return {
      ...hardest,
      calls: sum(group.map(({ calls }) => calls ?? 0)),
      prepared: alike.some(({ prepared }) => prepared),
      samples: sortByText(
        alike.flatMap(({ samples }) => samples),
        describeCall,
      ),
    };
  });
}

function describeSession(search: ApplicationSearch): string {
  return JSON.stringify([search.user, search.role, loggedSettings(search).sort()]);
}

function describeCall({ values }: LoggedCall): string {
  return JSON.stringify(values.filter((value) => (value?.length ?? 0) < SHORT_VALUE));
}

function readWords({ sql, statement, problem }: ApplicationSearch): string[] {
  return problem
    ? [statement.text]
    : tokensOf(sql ?? statement.text).map(({ text, keyword }) => keyword ?? text);
}

function withoutWindow(search: ApplicationSearch): string {
  const isValue = (word: string, before = '') =>
    /^\.?\d/.test(word) && (WINDOW.test(before) || COMPARISON.test(before));
  return readWords(search)
    .map((word, index, words) => (isValue(word, words[index - 1]) ? '?' : word))
    .join(' ');
}

function collapseLists(text: string): string {
  return text.replace(/\$\d+/g, '$').replace(/\bIN \( (\$(?: :: \w+)?)(?: , \1)* \)/g, 'IN ( $ )');
}

function countRowsAsked(search: ApplicationSearch): number {
  return sum(
    readWords(search).map((word, index, words) => (WINDOW.test(words[index - 1] ?? '') && Number(word)) || 0),
  );
}

function measureStrictness(search: ApplicationSearch): number {
  const sign = (before = '') => (COMPARISON.test(before) ? (before.startsWith('>') ? 1 : -1) : 0);
  return sum(readWords(search).map((word, index, words) => sign(words[index - 1]) * Number(word) || 0));
}

function sortByText<Item>(items: readonly Item[], toText: (item: Item) => string): Item[] {
  return items
    .map((item) => ({ item, text: toText(item) }))
    .sort((a, b) => Number(a.text > b.text) - Number(a.text < b.text))
    .map(({ item }) => item);
}
