// Recognises the statements that a generator such as sqlc has copied from a file that people edit.
import { unlessRefused } from '../../core/index.js';
import { numberPlaceholders, withoutComments, type Source } from '../../sql/index.js';
import type { FoundStatement } from '../extract/statements.js';

const GENERATED = /^\W*Code generated\b.*\bDO NOT EDIT\b/m;
/** sqlc keeps this comment in its copy, whose text differs where it has expanded `*` or a macro. */
const QUERY_NAME = /^\s*-- name: (\w+) \\?:\w+/;

interface PlacedStatement {
  readonly file: string;
  readonly name: string | null;
  readonly statement: Pick<FoundStatement, 'roughText' | 'read'> | undefined;
}

/** Leaves out each search in a generated file that repeats one in another file. `sources` holds all their files. */
export function withoutGeneratedCopies<Search>(
  searches: readonly Search[],
  sources: readonly Source[],
  place: (search: Search) => PlacedStatement,
): Search[] {
  const generated = new Set(sources.filter(({ text }) => GENERATED.test(text)).map(({ file }) => file));
  if (generated.size === 0) return [...searches];
  const originals = searches.map(place).filter(({ file }) => !generated.has(file));
  const texts = new Set(originals.flatMap((each) => comparableText(each) ?? []));
  const isCopy = (each: PlacedStatement) => {
    const name = QUERY_NAME.exec(each.statement?.roughText ?? '')?.[1];
    return (
      originals.some((original) => original.name === name && original.file.endsWith('.sql')) ||
      texts.has(comparableText(each) ?? '')
    );
  };
  return searches.filter((search) => !(generated.has(place(search).file) && isCopy(place(search))));
}

function comparableText({ statement }: PlacedStatement): string | undefined {
  const sql = statement && unlessRefused(() => numberPlaceholders(statement.read()).source.text);
  return (
    sql &&
    withoutComments(sql)
      .replace(/[\s;]+/g, ' ')
      .trim()
  );
}
