// Decides which of two lists' searches are one search before and after a change of the application.
import { distance } from 'fastest-levenshtein';

interface PairedSearch {
  /** The SQL name of the table that holds its vectors. */
  readonly table: string;
  readonly sql: string;
  readonly entry: object;
}

/**
 * Maps each new search to the most similar old one on the same table, and uses no old one twice.
 *
 * @param mostChanged The largest share of their text in which two statements may differ.
 */
export function pairSearches<Old extends PairedSearch, New extends PairedSearch>(
  before: readonly Old[],
  after: readonly New[],
  mostChanged = 1,
): Map<New, Old> {
  const options = after.flatMap((now) =>
    before
      .filter(({ table }) => table === now.table)
      .flatMap((old) => {
        // The columns that an ORM selects can be most of the text, and say the least about the search.
        const inSearch = shareChanged(withoutColumns(old.sql), withoutColumns(now.sql));
        const inText = shareChanged(old.sql, now.sql);
        // The entries tell apart the variants of one statement, which run under different settings.
        const inEntry = shareChanged(JSON.stringify(old.entry), JSON.stringify(now.entry));
        return Math.min(inSearch, inText) <= mostChanged
          ? { old, now, cost: inSearch + (inText + inEntry) / 4 }
          : [];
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

function shareChanged(a: string, b: string): number {
  return distance(a, b) / Math.max(a.length, b.length, 1);
}

function withoutColumns(sql: string): string {
  return sql.slice(Math.max(0, sql.search(/\bFROM\b/i)));
}
