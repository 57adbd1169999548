// Finds the application's code that a migration leaves out of date: code that may build a dropped index again, and a
// list of migrations that the new one has to join.
import { join, posix, relative, sep } from 'node:path';
import { escapeRegExp, formatPosition, list } from '../../core/index.js';
import { isSqlFile, isSqlOrSourceFile, listProjectFiles, readMatchingFiles } from '../../project/index.js';
import { positionAt, type Source } from '../../sql/index.js';
import type { Destination } from './destination.js';
import { layoutForFormat } from './formats/formats.js';
import { NUMBERED_MODULE } from './formats/javascript.js';
import type { FileEdit, IndexChange } from './models/index.js';

/** Rails writes this file itself, from the database. */
const RAILS_DUMP = /(^|\/)db\/\w*schema\.rb$/;
const MAX_PLACES = 3;

/** Returns a note for each. `edits` are those that are made to the model, which may take a mention away. */
export async function findStaleMentions(
  { root, format, neighbours }: Destination,
  { drops }: IndexChange,
  edits: readonly FileEdit[],
): Promise<string[]> {
  const migrations = neighbours.files.filter(({ name }) => NUMBERED_MODULE.test(name));
  const newest = layoutForFormat(format) ? undefined : migrations.at(-1)?.name;
  if (drops.length === 0 && newest === undefined) return [];
  const indexes = wholeWords(drops.map(({ name }) => name));
  const listing = wholeWords(newest === undefined ? [] : [posix.parse(newest).name]);

  const own = new Set(
    neighbours.names
      .filter((name) => !/^index\./.test(name))
      .map((name) => relative(root, join(neighbours.folder, name)).replaceAll(sep, '/')),
  );
  const files = await listProjectFiles(root, {
    isWanted: (file) =>
      isSqlOrSourceFile(file) && !isSqlFile(file) && !own.has(file) && !RAILS_DUMP.test(file),
  });
  const sources = (
    await readMatchingFiles(root, files, new RegExp(`${indexes.source}|${listing.source}`))
  ).map(({ file, text }) => ({ file, text: edits.find((edit) => edit.file === file)?.after ?? text }));
  const [naming, lists] = [findPlaces(sources, indexes), findPlaces(sources, listing)];
  return [
    naming
      ? `An index that this migration drops is still named at ${naming}. If that code builds it, as at start-up, take that out, or the index will come back.`
      : [],
    lists ? `The migrations are listed one by one at ${lists}. Add this one there.` : [],
  ].flat();
}

/** With no words, it matches nothing. */
function wholeWords(words: readonly string[]): RegExp {
  return new RegExp(String.raw`(?<!\w)(?:${words.map(escapeRegExp).join('|') || '(?!)'})(?!\w)`);
}

function findPlaces(sources: readonly Source[], pattern: RegExp): string {
  const places = sources.flatMap((source) => {
    const offset = source.text.search(pattern);
    return offset < 0 ? [] : formatPosition({ file: source.file, line: positionAt(source, offset).line });
  });
  const rest = places.length - MAX_PLACES;
  return list([...places.slice(0, MAX_PLACES), ...(rest > 0 ? [`${rest} more`] : [])]);
}
