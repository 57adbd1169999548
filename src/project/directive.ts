import type { Token } from '../sql/parse.js';
import { errorAt, type Source } from '../sql/source.js';
import { didYouMean } from '../words.js';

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
const COLUMN = /^(?:"([^"]+)"|([\p{L}_][\p{L}\p{N}_$]*))$/u;

export function readDirective(source: Source, comment: Token): Directive | undefined {
  const body = comment.text.replace(/^--+|^\/\*+|\*+\/$/g, '').trim();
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
  const [names = '', ...options] = text.split(/\s(?=(?:min-rows|max-scopes)\s*=)/i);
  const numberOf = (name: string) => {
    const pattern = new RegExp(String.raw`^${name}\s*=\s*(\d{1,15})\s*$`, 'i');
    return options.flatMap((option) => pattern.exec(option)?.[1] ?? []).map(Number)[0];
  };
  const [minRows, maxScopes] = [numberOf('min-rows'), numberOf('max-scopes')];
  const columns = names.split(',').map((name) => {
    const match = COLUMN.exec(name.trim());
    return match?.[1] ?? match?.[2];
  });
  const given = [minRows, maxScopes].filter((value) => value !== undefined);
  const readable =
    given.length === options.length && maxScopes !== 0 && columns.every((name) => name !== undefined);
  return readable ? { columns, minRows: minRows ?? 1, ...(maxScopes && { maxScopes }) } : undefined;
}

/** The directive, without its comment marker. The columns must be quoted where they need it. */
export function forEachDirective({ columns, minRows, maxScopes }: ForEach): string {
  return `advisor: for-each ${columns.join(', ')} min-rows=${minRows}${maxScopes ? ` max-scopes=${maxScopes}` : ''}`;
}

/** A comment by which a migration says that an exact search in place of this index is meant. */
export function droppedOnPurpose(index: string): string {
  return `advisor: measured without ${index}`;
}
