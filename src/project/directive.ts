import { didYouMean, escapeRegExp } from '../core/index.js';
import { errorAt, type Source, type Token } from '../sql/index.js';

export interface ForEach {
  readonly columns: readonly string[];
  readonly minRows: number;
  /** Only this many of the largest scopes are taken. */
  readonly maxScopes?: number;
}

/** A `-- advisor:` comment in a candidate file. */
export type Directive = { readonly offset: number } & (
  | { readonly kind: 'for-each'; readonly forEach: ForEach }
  | { readonly kind: 'fallback' }
  | { readonly kind: 'replaces' | 'only'; readonly query: string }
);

const FORMS = {
  'for-each': 'for-each COLUMN[, COLUMN] [min-rows=N] [max-scopes=N]',
  fallback: 'fallback exact',
  replaces: 'replaces QUERY',
  only: 'only QUERY',
};
/** One column of a list, and the comma after it if there is one. */
const COLUMN = /(?:"((?:[^"]|""){1,200})"|([\p{L}_][\p{L}\p{M}\p{N}_$]*))(\s*,\s*)?/uy;
const OPTION = /\s+(min-rows|max-scopes)\s*=\s*(\d{1,15})/giy;

export function readDirective(source: Source, comment: Token): Directive | undefined {
  const body = comment.text
    .replace(/^--+|^\/\*+/, '')
    .replace(/(?<!\*)\*+\/$/, '')
    .trim();
  const prefix = /^advisor\s*:\s*(\S*)\s*/i.exec(body);
  if (!prefix) return undefined;

  const offset = comment.start;
  const word = (prefix[1] ?? '').toLowerCase();
  const rest = body.slice(prefix[0].length);
  if (!Object.hasOwn(FORMS, word)) {
    const help =
      didYouMean(word, Object.keys(FORMS)) ?? 'the directives are for-each, fallback, replaces and only';
    throw errorAt(source, offset, `there is no directive "${word}"`, help);
  }

  const forEach = word === 'for-each' ? readForEach(rest) : undefined;
  if (forEach) return { kind: 'for-each', offset, forEach };
  if (word === 'fallback' && rest.toLowerCase() === 'exact') return { kind: 'fallback', offset };
  if ((word === 'replaces' || word === 'only') && rest !== '') return { kind: word, offset, query: rest };
  throw errorAt(
    source,
    offset,
    `this ${word} directive cannot be read`,
    `write -- advisor: ${FORMS[word as keyof typeof FORMS]}`,
  );
}

function readForEach(text: string): ForEach | undefined {
  const columns = [];
  COLUMN.lastIndex = 0;
  for (let more = true; more;) {
    const [found, quoted, bare = '', comma] = COLUMN.exec(text) ?? [];
    if (!found) return undefined;
    columns.push(quoted?.replaceAll('""', '"') ?? bare);
    more = comma !== undefined;
  }

  const rest = text.slice(COLUMN.lastIndex);
  const given = [...rest.matchAll(OPTION)];
  const options = new Map(given.map(([, name = '', value]) => [name.toLowerCase(), Number(value)]));
  const maxScopes = options.get('max-scopes');
  if (rest.replace(OPTION, '') !== '' || options.size < given.length || maxScopes === 0) return undefined;
  return { columns, minRows: options.get('min-rows') ?? 1, ...(maxScopes && { maxScopes }) };
}

/** The directive, without its comment marker. The columns must be quoted where they need it. */
export function formatForEachDirective({ columns, minRows, maxScopes }: ForEach): string {
  return `advisor: for-each ${columns.join(', ')} min-rows=${minRows}${maxScopes ? ` max-scopes=${maxScopes}` : ''}`;
}

/** A comment by which a migration says that an exact search in place of this index is meant. */
export function measuredWithoutComment(index: string): string {
  return `advisor: measured without ${index}`;
}

/** A comment by which a schema says that one partition is meant to have no vector index. */
export function exactPartitionComment(partition: string): string {
  return `advisor: exact search on ${partition}`;
}

export function hasExactPartitionComment(partition: string, files: readonly Source[]): boolean {
  const comment = new RegExp(`${escapeRegExp(exactPartitionComment(partition))}\\s*$`, 'm');
  return files.some(({ text }) => comment.test(text));
}
