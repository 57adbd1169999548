import { editSource, errorAt, sliceSource, type Source } from '../../sql/index.js';

/** The stretches of a file that start at an `up` marker, each as far as the next `down` marker. */
export function upSections(file: Source, marker: RegExp, expected: string): Source[] {
  const markers = [...file.text.matchAll(new RegExp(marker, 'gim'))];
  const sections = markers.flatMap(({ index: start, 1: direction }, position) => {
    const end = markers[position + 1]?.index ?? file.text.length;
    return direction?.toLowerCase() === 'up' ? [sliceSource(file, { start, end })] : [];
  });
  const stray = /^[ \t]*(?!--)\S/m.exec(file.text.slice(0, markers[0]?.index));
  if (sections.length === 0 || stray) {
    const message = sections.length === 0 ? 'the file has no up marker' : 'this stands before the up marker';
    throw errorAt(file, stray?.index ?? 0, message, `start the migration with ${expected}`);
  }
  return sections;
}

/** Replaces each match, and keeps the way back to the file. */
export function replaceInSource(
  source: Source,
  pattern: RegExp,
  replacement: (match: RegExpExecArray) => string,
): Source {
  const edits = [...source.text.matchAll(pattern)].map((match) => ({
    start: match.index,
    end: match.index + match[0].length,
    text: replacement(match),
  }));
  return edits.length === 0 ? source : editSource(source, edits);
}

export function missingPlaceholder(source: Source, offset: number, name: string): never {
  const help = `set schema.placeholders to { ${JSON.stringify(name)}: VALUE }, or to false if this is plain text`;
  throw errorAt(source, offset, `nothing gives a value to the placeholder ${name}`, help);
}
