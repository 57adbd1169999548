import { isNumericType, literal, type Column } from '../../sql/index.js';

const PROSE = /content|body|text|chunk|document|description|summary|passage|message/i;
const IDENTIFIER = /(^|_)(id|key|hash|type)$|[a-z](Id|Key|Hash|Type)$/;

export function isTextual({ type }: Pick<Column, 'type'>): boolean {
  return ['text', 'varchar', 'bpchar', 'citext', 'name'].includes(type);
}

export function isProse(column: Column): boolean {
  return isTextual(column) && PROSE.test(column.name) && !IDENTIFIER.test(column.name);
}

export function isJson({ type }: Pick<Column, 'type'>): boolean {
  return type === 'json' || type === 'jsonb';
}

/** A value of realistic width for a column, as SQL over the row's number `n`. */
export function fillerFor(column: Column, n: string): string | undefined {
  const { type, sqlType, labels, notNull } = column;
  const width = column.width ?? 1;
  const hash = `md5(${n}::text)`;
  // About 330 characters that do not compress: a row's width decides whether its vector is stored out of line.
  const paragraph = `(SELECT string_agg(md5(${n} || ':' || word), ' ') FROM generate_series(1, 10) AS word)`;
  const moment = `timestamptz '2024-01-01' + ${n} * interval '1 minute'`;

  if (type.endsWith('[]')) return `'{}'`;
  if (labels?.[0] !== undefined) return literal(labels[0]);
  if (isTextual(column)) {
    return isProse(column) ? paragraph : `to_hex(${n}) || '-' || left(${hash}, 16)`;
  }
  if (isJson(column)) return `jsonb_build_object('source', ${hash})`;
  if (type === 'numeric' && sqlType.includes('(')) return '0';
  if (type === 'int2') return `${n} % 32767`;
  if (isNumericType(type)) return n;

  const vectors: Partial<Record<string, string>> = {
    vector: `array_fill(1, ARRAY[${width}])`,
    halfvec: `array_fill(1, ARRAY[${width}])`,
    sparsevec: `'{1:1}/${width}'`,
    bit: `repeat('1', ${width})`,
  };
  const others: Partial<Record<string, string>> = {
    bool: 'false',
    uuid: hash,
    date: moment,
    timestamp: moment,
    timestamptz: moment,
    time: `'12:00'`,
    timetz: `'12:00'`,
    interval: `'1 day'`,
    bytea: `decode(${hash}, 'hex')`,
    tsvector: `to_tsvector('simple', ${paragraph})`,
    inet: `inet '10.0.0.0' + ${n}`,
    int4range: `int4range(${n}, ${n} + 1)`,
    int8range: `int8range(${n}, ${n} + 1)`,
    tstzrange: `tstzrange(${moment}, ${moment} + interval '1 minute')`,
  };
  return others[type] ?? (vectors[type] && (notNull ? vectors[type] : 'NULL'));
}

/** An expression of a column's type, for a user to start from. */
export function exampleFor(column: Column, path: readonly string[]): string {
  const text = `'value-' || n`;
  if (isJson(column)) {
    const keys = path.length > 0 ? path : ['key'];
    return keys.reduceRight((inner, key) => `jsonb_build_object(${literal(key)}, ${inner})`, text);
  }
  return isTextual(column) ? text : (fillerFor(column, 'n') ?? `'...'`);
}
