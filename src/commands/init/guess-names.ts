// Guesses the names of the tables and schemas that a statement's source interpolates.
import { unique } from '../../core/index.js';
import { mentionsName } from '../../postgres/index.js';
import type { HoleTexts, NameHole } from '../../project/index.js';
import type { Table } from '../../sql/index.js';
import type { LikelySearch } from './find-statements.js';

/** With more ways than this to fill the holes, none is tried. */
const MAX_FILLINGS = 300;

/** The statement with each choice of names with which it reads one of `vectorTables`. */
export function possibleFillings(
  likely: LikelySearch,
  holes: readonly NameHole[],
  tables: readonly Table[],
  vectorTables: readonly Table[],
): LikelySearch[] {
  let fillings: HoleTexts[] = [{}];
  for (const hole of holes) {
    const texts = possibleTexts(hole, tables);
    fillings = fillings.flatMap((filling) => texts.map((text) => ({ ...filling, [hole.key]: text })));
    if (fillings.length > MAX_FILLINGS) return [];
  }
  return fillings
    .map((texts) => withNames(likely, texts))
    .filter(({ text }) => vectorTables.some(({ name }) => mentionsName(text, name)));
}

/** A hole that is named after a table, as `{qualified("notes")}` is, can only be that table. */
function possibleTexts({ key, kind, prefix, suffix }: NameHole, tables: readonly Table[]): string[] {
  const names = unique(tables.map((table) => (kind === 'table' ? table.name : table.schema)));
  if (kind === 'table' && prefix + suffix === '' && names.includes(key)) return [key];
  return names
    .filter(
      (name) => name.length >= (prefix + suffix).length && name.startsWith(prefix) && name.endsWith(suffix),
    )
    .map((name) => name.slice(prefix.length, name.length - suffix.length))
    .filter((text) => /^\w*$/.test(text));
}

function withNames(likely: LikelySearch, texts: HoleTexts): LikelySearch {
  const read = () => likely.read(texts);
  const guess = 'this is the only name in the schema with which the statement runs';
  const interpolate = Object.fromEntries(
    Object.entries(texts).map(([key, value]) => [key, { value, guess }]),
  );
  return { ...likely, interpolate, text: read().source.text, read };
}
