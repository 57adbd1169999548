// The caveats of a summary: those that repeat one another are merged, and those that cast doubt come first.
import { count, escapeRegExp, groupBy, unique } from '../../core/index.js';
import { doc, type DocumentContent } from '../document.js';
import type { Room } from '../screen.js';
import { nameSome } from './parts.js';

/** The words with which a caveat says that the verdict may be wrong, or does not cover everything. */
const CASTS_DOUBT =
  /\bmay not\b|\bsmoke\b|\bguess|\bassum|\bnot (?:\w+ )?(?:check|cover|measur|scor|know|judg)/i;

export function castsDoubt(caveat: string): boolean {
  return CASTS_DOUBT.test(caveat);
}

/** `names` are those of the report's statements and corpora, by which alone many caveats differ. */
export function caveatsInBrief(
  caveats: readonly string[],
  names: readonly string[],
  room: Room,
): DocumentContent {
  if (room.isVerbose) return doc.caveats(unique(caveats));
  const merged = mergeCaveats(caveats, names).toSorted(
    (a, b) => Number(castsDoubt(b)) - Number(castsDoubt(a)),
  );
  const omitted = merged.length - room.caveats;
  const more = `${count(omitted, 'more caveat')} may bear on this result. Read them with --verbose.`;
  return doc.caveats([...merged.slice(0, room.caveats), ...(omitted > 0 ? [more] : [])]);
}

/** Gives one text for all of the caveats that differ only in names, numbers and quoted words. */
export function mergeCaveats(caveats: readonly string[], names: readonly string[]): string[] {
  const longestFirst = unique(names.filter(Boolean)).sort((a, b) => b.length - a.length);
  const name = new RegExp(
    `(?<![\\w-])(?:${longestFirst.map(escapeRegExp).join('|') || '$^'})(?![\\w-])`,
    'g',
  );
  const shape = (text: string) => text.replace(name, '#').replace(/"[^"]*"|\b\d+(?:[,.]\d+)*\b/g, '#');
  const namesIn = (text: string): string[] => text.match(name) ?? [];

  return groupBy(unique(caveats), shape).map(([first, ...repeats]) => {
    if (repeats.length === 0) return first;
    const others = unique(repeats.flatMap(namesIn)).filter((each) => !namesIn(first).includes(each));
    const about = others.length > 0 ? `, about ${nameSome(others)}` : '';
    return `${first} (And ${count(repeats.length, 'more', 'more')} like this${about}.)`;
  });
}
