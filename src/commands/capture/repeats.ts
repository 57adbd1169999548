// Merges the statements that are one search of the application's: those that differ only in an inlined LIMIT or
// threshold, in the length of a list, or in the random name of a table or a schema that a test made.
import { groupBy, minBy, sum } from '../../core/index.js';
import type { LoggedCall } from '../../project/index.js';
import { tokensOf } from '../../sql/index.js';
import type { ApplicationSearch } from '../observed/find.js';
import { loggedSettings } from '../observed/session.js';

const WINDOW = /^(?:limit|offset|first|next)$/i;
const COMPARISON = /^[<>]=?$/;
/** Matches a part of a name that is a hash, a UUID or a timestamp. */
const RANDOM_PART = /(?=[a-f]*\d)[\da-f]{8,}(?:[-_][\da-f]{4,})*/g;
/** A longer value is a vector, which differs from run to run. */
const SHORT_VALUE = 100;

/** The result does not depend on the order of the calls, which concurrent tests change. */
export function mergeRepeats(searches: readonly ApplicationSearch[]): ApplicationSearch[] {
  const sorted = sortByText(searches, (each) => JSON.stringify([each.statement.text, describeSession(each)]));
  const sameSearch = (each: ApplicationSearch) =>
    each.problem
      ? each
      : (collapseLists(withoutWindow(each)) + describeSession(each)).replace(RANDOM_PART, '?');

  return groupBy(sorted, sameSearch).map((group) => {
    // The call that asks for the most rows starves first.
    const hardest = minBy(group, (each) => -countRowsAsked(each) - (each.calls ?? 0) / 1e9);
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

function sortByText<Item>(items: readonly Item[], toText: (item: Item) => string): Item[] {
  return items
    .map((item) => ({ item, text: toText(item) }))
    .sort((a, b) => Number(a.text > b.text) - Number(a.text < b.text))
    .map(({ item }) => item);
}
