import type { Column } from '../sandbox/catalog.js';
import { isNumber } from '../sql/constants.js';
import { literal } from '../sql/quote.js';

const PROSE = /content|body|text|chunk|document|description|summary|passage|message/i;
/** About 330 characters that do not compress: a row's width decides whether its vector is stored out of line. */
const PARAGRAPH = `(SELECT string_agg(md5(n || ':' || word), ' ') FROM generate_series(1, 10) AS word)`;

const BY_TYPE: Partial<Record<string, string>> = {
  bool: 'false',
  int2: 'n % 32767',
  uuid: 'md5(n::text)',
  json: `json_build_object('source', md5(n::text))`,
  jsonb: `jsonb_build_object('source', md5(n::text))`,
  date: `date '2024-01-01' + n / 1440`,
  timestamp: `timestamp '2024-01-01' + n * interval '1 minute'`,
  timestamptz: `timestamptz '2024-01-01' + n * interval '1 minute'`,
  time: `'12:00'`,
  interval: `'1 day'`,
  bytea: `decode(md5(n::text), 'hex')`,
  tsvector: `to_tsvector('simple', ${PARAGRAPH})`,
  inet: `'192.0.2.1'`,
};

export function isTextual({ type }: Pick<Column, 'type'>): boolean {
  return ['text', 'varchar', 'bpchar', 'citext', 'name'].includes(type);
}

/** An SQL expression over the row's number `n` that gives a column a value of realistic width. */
export function fillerFor(column: Column): string | undefined {
  const expression = uncast(column);
  return expression && `(${expression})::${column.sqlType}`;
}

function uncast(column: Column): string | undefined {
  const { name, type, sqlType, labels, width, notNull } = column;
  if (labels?.[0] !== undefined) return literal(labels[0]);
  if (isTextual(column)) return PROSE.test(name) ? PARAGRAPH : `to_hex(n) || '-' || left(md5(n::text), 16)`;
  if (type.endsWith('[]')) return `'{}'`;
  if (type === 'numeric' && sqlType.includes('(')) return '0';
  if (['vector', 'halfvec'].includes(type)) {
    return notNull ? `array_fill(1, ARRAY[${width ?? 1}])` : undefined;
  }
  return BY_TYPE[type] ?? (isNumber(type) ? 'n' : undefined);
}
