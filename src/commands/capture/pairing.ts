// Decides which of two lists' searches are one search before and after a change of the application.
import { distance } from 'fastest-levenshtein';

export interface PairedSearch {
  readonly subject: string;
  readonly sql: string;
  readonly entry: object;
}

/** Statements that differ in a larger share of their text are two searches, and one must not excuse the other's faults. */
const MOST_CHANGED = 0.4;

/** Maps each new search to the most similar old one on the same table or function, and uses no old one twice. */
export function pairSearches<Old extends PairedSearch, New extends PairedSearch>(
  before: readonly Old[],
  after: readonly New[],
): Map<New, Old> {
  const change = (a: string, b: string) => distance(a, b) / Math.max(a.length, b.length);
  const options = after.flatMap((now) =>
    before.flatMap((old) => {
      const inText = old.subject === now.subject ? change(old.sql, now.sql) : 1;
      // The entries tell apart the variants of one statement, which run under different settings.
      const inEntry = change(JSON.stringify(old.entry), JSON.stringify(now.entry));
      return inText <= MOST_CHANGED ? { old, now, cost: inText + inEntry / 10 } : [];
    }),
  );
  const pairs = new Map<New, Old>();
  const taken = new Set<Old>();
  for (const { old, now } of options.sort((a, b) => a.cost - b.cost)) {
    if (pairs.has(now) || taken.has(old)) continue;
    pairs.set(now, old);
    taken.add(old);
  }
  return pairs;
}
