// The values that the solver tries for a slot, with the likeliest first. Each is flat SQL, in which `n` is the row's
// number. A guess may be invalid for the column, since Postgres tests each one.
import RandExp from 'randexp';
import { at, range, unique } from '../../core/index.js';
import {
  findNodes,
  flatName,
  isNumericType,
  isTimeType,
  lastNameOf,
  literal,
  parseExpression,
  ROW_NUMBER_COLUMN,
  tryParseJson,
  type Column,
} from '../../sql/index.js';
import { Random } from '../random.js';
import type { ValueHints } from './hints.js';
import type { Slot } from './layout.js';

/** The prefix of a generated scope's UUID. Filler never has it, so no other column matches a scope by chance. */
export const INVENTED_UUID = '00000000-0000-4000-8000-';

/** A moment just past. `now()` itself, once a column rounds it, can be in the future in a trial and in the past at a probe. */
const JUST_NOW = `(now() - interval '7 seconds')`;

/** A column holds prose if its name matches PROSE and does not match IDENTIFIER. */
const PROSE = /content|body|text|chunk|document|description|summary|passage|message/i;
const IDENTIFIER = /(^|_)(id|key|hash|type)$|[a-z](Id|Key|Hash|Type)$/;

/** JavaScript ranges for the POSIX character classes. */
const POSIX_CLASSES = {
  alnum: 'a-z0-9',
  alpha: 'a-z',
  lower: 'a-z',
  upper: 'A-Z',
  digit: '0-9',
  xdigit: 'a-f0-9',
  space: ' ',
};

const MAX_PATTERN_REPEATS = 8;
const PATTERN_SAMPLES = 64;
const MAX_TEXT_LENGTH = 10_000;

/** Lists the values to try for a slot. */
export function likelyValues({ column, owner, isNullable }: Slot, hints: ValueHints): string[] {
  const n = flatName(owner.mention, ROW_NUMBER_COLUMN);
  if (owner.path.length > 0) {
    return unique([...hints.soughtJson.map(literal), ...jsonOptions(hints, n), 'NULL']);
  }

  const { defaultSql } = column;
  // Filler for a number counts up. Trials see few rows, and would miss a condition that only some later row meets.
  const skipsFiller = isNumericType(column.type) && hints.isRead && !hints.isKey;
  const isReadTime = isTimeType(column.type) && hints.isRead;
  const existing = hints.existing.map(literal);
  const partitionValues = hints.partitionValues.map((value) => `${literal(value)}::${column.sqlType}`);
  return unique([
    ...(hints.isLookup ? existing : []),
    ...(partitionValues.length > 1 ? [cycleSql(partitionValues, n)] : []),
    ...(defaultSql && !hints.isKey && !isReadTime && isStableDefault(defaultSql) ? [defaultSql] : []),
    ...(skipsFiller ? [] : [fillerFor(column, n) ?? (isNullable ? 'NULL' : [])].flat()),
    ...hints.scopes.map((scope) => `${scope}::text`),
    ...optionsByType(column, hints, n),
    ...existing,
    ...(isNullable ? ['NULL'] : []),
    ...(defaultSql && !hints.isKey ? [defaultSql] : []),
  ]);
}

/** Lists expressions that give a scope a different value for each `n`. */
export function scopeExpressions({ column, owner }: Slot, hints: ValueHints): string[] {
  const n = flatName(owner.mention, ROW_NUMBER_COLUMN);
  const name = owner.path.at(-1) ?? column.name;
  const named = `${literal(`${name}-`)} || ${n}`;
  const uuid = `('${INVENTED_UUID}' || lpad(to_hex(${n}), 12, '0'))::uuid`;
  const scalars = [named, n, uuid];

  if (owner.path.length > 0) {
    return [...scalars, ...scalars.map((each) => `ARRAY[${each}]`)].map((each) => `to_jsonb(${each})`);
  }
  if (isJson(column)) return [`jsonb_build_object('scope', ${named})`];
  if (column.type.endsWith('[]')) {
    return [...scalars, ...labelOptions(column, n)].map((each) => `ARRAY[${each}]::text[]`);
  }
  if (column.labels) return labelOptions(column, n);
  if (column.type === 'uuid') return [uuid];
  if (column.type === 'bool') return [`${n} = 1`];
  if (isTimeType(column.type)) return [`date '2024-01-01' + ${n}`, `current_date - ${n}`];
  if (isNumericType(column.type)) {
    return [n, ...numericConstants(hints.constants).map((number) => `${number} + ${n}`)];
  }
  const fits = name.length + 8 <= (column.width ?? Infinity);
  return [...(fits ? [named] : []), `to_hex(${n})`, uuid, ...textOptions(hints.constants, n)];
}

/** Lists values just above and below another slot's value, if both slots are numbers or both are times. */
export function optionsNear({ column }: Slot, { column: other, owner }: Slot): string[] {
  const both = (test: (type: string) => boolean) => test(column.type) && test(other.type);
  const step = both(isNumericType) ? '1' : both(isTimeType) ? `interval '1 day'` : undefined;
  return step ? ['+', '-'].map((sign) => `${flatName(owner.mention, owner.column)} ${sign} ${step}`) : [];
}

/** Returns an example expression of a column's type, to show in an error's help. */
export function exampleFor(column: Column, path: readonly string[]): string {
  const text = `'value-' || n`;
  if (isJson(column)) {
    const keys = path.length > 0 ? path : ['key'];
    return keys.reduceRight((inner, key) => `jsonb_build_object(${literal(key)}, ${inner})`, text);
  }
  return isTextual(column) ? text : (fillerFor(column, 'n') ?? `'...'`);
}

export function isTextual({ type }: Pick<Column, 'type'>): boolean {
  return ['text', 'varchar', 'bpchar', 'citext', 'name'].includes(type);
}

export function isJson({ type }: Pick<Column, 'type'>): boolean {
  return type === 'json' || type === 'jsonb';
}

/** Returns filler for a column: a value of realistic width, as SQL over the row's number `n`. */
function fillerFor(column: Column, n: string): string | undefined {
  const { type, sqlType, labels, notNull } = column;
  const width = column.width ?? 1;
  const hash = `md5(${n}::text)`;
  // This is about 330 characters that do not compress. A row's width decides whether its vector is TOASTed.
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

function labelOptions({ labels }: Column, n: string): string[] {
  return labels ? [cycleSql(labels.map(literal), `(${n} - 1)`)] : [];
}

function optionsByType(column: Column, { constants, scopes, isRead }: ValueHints, n: string): string[] {
  const { type, labels } = column;
  if (type.endsWith('[]')) {
    const items = (labels ?? constants).filter((value) => !value.startsWith('{')).map(literal);
    const sets = items.flatMap((_, index) => [items.slice(0, index + 1), items.toSpliced(index, 1)]);
    const lists = [...items, ...scopes, ...sets.map((set) => set.join(', ')), n, `md5(${n}::text)`];
    return [
      ...constants.filter((value) => value.startsWith('{')).map(literal),
      ...lists.map((each) => `ARRAY[${each}]::text[]`),
    ];
  }
  if (labels) return labels.map(literal);
  if (type === 'bool') return ['true'];
  if (type === 'uuid') return constants.filter((value) => /^[\da-f-]{32,36}$/i.test(value)).map(literal);
  if (isNumericType(type)) {
    const numbers = numericConstants(constants);
    return [...nearNumbers(numbers), '1', '0', n, `${n} + 1`, ...numbers.map((value) => `${value} + ${n}`)];
  }
  if (isTimeType(type)) {
    const moments = constants
      .filter((value) => /^\d{4}-\d\d/.test(value))
      .map((value) => `${literal(value)}::timestamptz`);
    const far = ['+', '-'].map((sign) => `now() ${sign} interval '50 years'`);
    return [
      ...moments.flatMap((moment) => [...daysAround(moment), `${moment} + ${n} * interval '1 second'`]),
      ...daysAround(JUST_NOW),
      ...far,
      ...[JUST_NOW, ...far].map((moment) => `${moment} - ${n} * interval '1 millisecond'`),
    ];
  }
  if (isJson(column)) {
    const json = constants.filter((value) => tryParseJson(value) !== undefined);
    return [...json, '{}', '[]', '["item"]', '"text"'].map(literal);
  }
  if (type === 'tsvector') {
    return [`to_tsvector(${literal(constants.join(' '))})`, literal(constants.join(' '))];
  }
  const prefixed = scopes.flatMap((scope) =>
    constants
      .filter((value) => value.endsWith('%'))
      .map((value) => `${scope} || ${literal(value.slice(0, -1))} || ${n}`),
  );
  const unknownType = isTextual(column) ? [] : ['0', 'empty', '(0,0)', ''].map(literal);
  return [
    ...(isProse(column)
      ? constants.map((value) => `${fillerFor(column, n) ?? ''} || ${literal(` ${value}`)}`)
      : []),
    ...constants.map(literal),
    ...prefixed,
    ...(isRead || !isTextual(column) ? textOptions(constants, n) : [n]),
    ...unknownType,
  ];
}

function daysAround(moment: string): string[] {
  return ['', ` + interval '2 days'`, ` - interval '2 days'`].map((step) => moment + step);
}

function jsonOptions({ constants, scopes }: ValueHints, n: string): string[] {
  const numbers = nearNumbers(numericConstants(constants));
  const json = [
    ...constants.flatMap((value) => (tryParseJson(value) === undefined ? [] : value)),
    ...numbers,
    ...constants.flatMap((value) => [value, [value]]).map((value) => JSON.stringify(value)),
  ];
  return [
    ...json.map(literal),
    ...scopes.map((scope) => `to_jsonb(${scope})`),
    `to_jsonb('value-' || ${n})`,
    ...constants
      .filter((value) => value.includes('%'))
      .map((value) => literal(JSON.stringify(value.replaceAll('%', '')))),
    ...['true', 'false', '0', '{}', '[]'].map(literal),
    ...['+', '-'].map((sign) => `to_jsonb(now() ${sign} interval '50 years')`),
  ];
}

function numericConstants(constants: readonly string[]): string[] {
  return constants.filter((value) => /^-?\d+(\.\d+)?$/.test(value));
}

/** Returns each number, the numbers 1 above and below it, and the midpoint between it and the next. */
function nearNumbers(constants: readonly string[]): string[] {
  const numbers = constants.map(Number);
  const middles = numbers.slice(1).map((number, index) => (number + (numbers[index] ?? 0)) / 2);
  const neighbours = numbers.flatMap((number) => [number + 1, number - 1]);
  return [...constants, ...[...neighbours, ...middles].map(String)];
}

/** Whether a default gives the same value in a trial as in the load. One that reads a setting does not. */
function isStableDefault(sql: string): boolean {
  return findNodes(parseExpression(sql).node, 'FuncCall').every(({ funcname }) =>
    ['now', 'timezone'].includes(lastNameOf(funcname)),
  );
}

/**
 * Lists text that might match a LIKE pattern, a regular expression or a length among the conditions' `constants`.
 * Expressions that differ from row to row come first.
 */
function textOptions(constants: readonly string[], n: string): string[] {
  const digits = `lpad(${n}::text, greatest(4, length(${n}::text)), '0')`;
  const letters = `translate(${digits}, '0123456789', 'abcdefghij')`;
  const tails = [digits, letters, `upper(${letters})`];
  const lengths = constants.filter(
    (value) => /^\d+$/.test(value) && Number(value) > 0 && Number(value) < MAX_TEXT_LENGTH,
  );
  const likes = constants
    .filter((value) => value.includes('%'))
    .map((value) => value.replace(/\\(.)/g, '$1').split('%'));
  const matches = constants
    .filter((value) => /[\^$[\\+*|]/.test(value))
    .map(samplePattern)
    .filter(({ length }) => length > 0);

  return [
    ...likes.map((parts) => parts.map(literal).join(` || ${digits} || `)),
    ...matches.flatMap((samples) => {
      const sample = literal(at(samples, 0));
      return [
        ...tails.map((tail) => `left(${sample}, -length(${digits})) || ${tail}`),
        ...tails.flatMap((tail) => [`${sample} || ${tail}`, `${tail} || ${sample}`]),
      ];
    }),
    ...lengths.flatMap((length) => [0, 1].map((more) => `rpad(${letters}, ${Number(length) + more}, 'x')`)),
    ...tails,
    `md5(${n}::text)::uuid`,
    `${letters} || '@example.com'`,
    `'https://example.com/' || ${letters}`,
    ...matches.flatMap((samples) => [cycleSql(samples.map(literal), n), literal(at(samples, 0))]),
  ];
}

/** Returns SQL that cycles through the values as `n` rises. */
function cycleSql(values: readonly string[], n: string): string {
  return `(ARRAY[${values.join(', ')}])[1 + ${n} % ${values.length}]`;
}

/** Generates strings that match a regular expression. A pattern with a huge repeat count gets none. */
function samplePattern(pattern: string): string[] {
  if (/\d{5}/.test(pattern)) return [];
  const source = pattern.replace(
    /\[:(\w+):\]/g,
    (all, name: string) => new Map(Object.entries(POSIX_CLASSES)).get(name) ?? all,
  );
  const random = new Random(0, pattern);
  try {
    const generator = new RandExp(source);
    generator.max = MAX_PATTERN_REPEATS;
    generator.randInt = (least, most) => least + random.below(1 + most - least);
    return unique(range(PATTERN_SAMPLES).map(() => generator.gen()));
  } catch {
    // The constant is not a regular expression, or uses syntax that only Postgres has.
    return [];
  }
}

/** Whether a column's name suggests that it holds a paragraph of text. */
function isProse(column: Column): boolean {
  return isTextual(column) && PROSE.test(column.name) && !IDENTIFIER.test(column.name);
}
