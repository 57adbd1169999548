import type { Token } from '../sql/parse.js';
import { errorAt, type Source } from '../sql/source.js';
import { didYouMean } from '../words.js';

export interface ForEach {
  readonly columns: readonly string[];
  readonly minRows: number;
}

/** A `-- advisor:` comment in a candidate file. */
export type Directive = { readonly offset: number } & (
  | { readonly kind: 'for-each'; readonly forEach: ForEach }
  | { readonly kind: 'fallback' }
  | { readonly kind: 'replaces'; readonly query: string }
);

const FORMS = {
  'for-each': 'for-each COLUMN[, COLUMN] [min-rows=N]',
  fallback: 'fallback exact',
  replaces: 'replaces QUERY',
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
    const help = didYouMean(word, Object.keys(FORMS)) ?? 'the directives are for-each, fallback and replaces';
    throw errorAt(source, offset, `there is no directive "${word}"`, help);
  }

  const forEach = word === 'for-each' ? readForEach(rest) : undefined;
  if (forEach) return { kind: 'for-each', offset, forEach };
  if (word === 'fallback' && rest.toLowerCase() === 'exact') return { kind: 'fallback', offset };
  if (word === 'replaces' && rest !== '') return { kind: 'replaces', offset, query: rest };
  throw errorAt(
    source,
    offset,
    `this ${word} directive cannot be read`,
    `write -- advisor: ${FORMS[word as keyof typeof FORMS]}`,
  );
}

function readForEach(text: string): ForEach | undefined {
  const [names = '', minRows = '1', ...extra] = text.split(/\smin-rows\s*=/i);
  const columns = names.split(',').map((name) => {
    const match = COLUMN.exec(name.trim());
    return match?.[1] ?? match?.[2];
  });
  const readable =
    extra.length === 0 && /^\d{1,15}$/.test(minRows.trim()) && columns.every((name) => name !== undefined);
  return readable ? { columns, minRows: Number(minRows) } : undefined;
}

/** A comment by which a migration says that an exact search in place of this index is meant. */
export function droppedOnPurpose(index: string): string {
  return `advisor: measured without ${index}`;
}
