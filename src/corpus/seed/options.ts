// The values that are tried for a slot, likeliest first. Each is flat SQL, and Postgres judges them.
import { unique } from '../../core/index.js';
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
import { fillerFor, isJson, isProse, isTextual } from './filler.js';
import type { Slot } from './layout.js';
import { cycle, textForms } from './patterns.js';

/** How a generated scope's UUID starts. Unlike filler, so that no other column falls in a scope by chance. */
export const INVENTED_UUID = '00000000-0000-4000-8000-';

/** What the schema and the statement suggest for one slot. */
export interface ValueHints {
  readonly words: readonly string[];
  /** JSON that a filter looks for in it. */
  readonly sought: readonly string[];
  /** A value in each partition, if it is a partition key. */
  readonly landings: readonly string[];
  /** Its values in the rows that migrations inserted. */
  readonly existing: readonly string[];
  /** Those rows are to be referred to, in preference to new ones. */
  readonly isLookup: boolean;
  /** The flat SQL of each scope that it might have to repeat. */
  readonly scopes: readonly string[];
  readonly isKey: boolean;
  /** Whether any condition reads it. */
  readonly isRead: boolean;
}

const NUMERIC = /^-?\d+(\.\d+)?$/;
/** `now()` itself, once rounded, can lie ahead of the clock in a trial and behind it by the first probe. */
const JUST_NOW = `(now() - interval '7 seconds')`;

export function optionsFor({ column, home, isNullable }: Slot, clues: ValueHints): string[] {
  const n = flatName(home.mention, ROW_NUMBER_COLUMN);
  if (home.path.length > 0) return unique([...clues.sought.map(literal), ...jsonOptions(clues, n), 'NULL']);

  const { defaultSql } = column;
  // Trials see few rows, and a number that counts up could meet a condition in just one of the others.
  const isCounted = isNumericType(column.type) && clues.isRead && !clues.isKey;
  const isTimed = isTimeType(column.type) && clues.isRead;
  const existing = clues.existing.map(literal);
  const landings = clues.landings.map((value) => `${literal(value)}::${column.sqlType}`);
  return unique([
    ...(clues.isLookup ? existing : []),
    ...(landings.length > 1 ? [cycle(landings, n)] : []),
    ...(defaultSql && !clues.isKey && !isTimed && isSteady(defaultSql) ? [defaultSql] : []),
    ...(isCounted ? [] : [fillerFor(column, n) ?? (isNullable ? 'NULL' : [])].flat()),
    ...clues.scopes.map((scope) => `${scope}::text`),
    ...byType(column, clues, n),
    ...existing,
    ...(isNullable ? ['NULL'] : []),
    ...(defaultSql && !clues.isKey ? [defaultSql] : []),
  ]);
}

/** Forms that give a scope one value for each `n`. */
export function scopeExpressions({ column, home }: Slot, clues: ValueHints): string[] {
  const n = flatName(home.mention, ROW_NUMBER_COLUMN);
  const name = home.path.at(-1) ?? column.name;
  const named = `${literal(`${name}-`)} || ${n}`;
  const uuid = `('${INVENTED_UUID}' || lpad(to_hex(${n}), 12, '0'))::uuid`;
  const scalars = [named, n, uuid];

  if (home.path.length > 0) {
    return [...scalars, ...scalars.map((each) => `ARRAY[${each}]`)].map((each) => `to_jsonb(${each})`);
  }
  if (isJson(column)) return [`jsonb_build_object('scope', ${named})`];
  if (column.type.endsWith('[]')) {
    return [...scalars, ...labelForms(column, n)].map((each) => `ARRAY[${each}]::text[]`);
  }
  if (column.labels) return labelForms(column, n);
  if (column.type === 'uuid') return [uuid];
  if (column.type === 'bool') return [`${n} = 1`];
  if (isTimeType(column.type)) return [`date '2024-01-01' + ${n}`, `current_date - ${n}`];
  if (isNumericType(column.type)) {
    return [n, ...clues.words.filter((word) => NUMERIC.test(word)).map((word) => `${word} + ${n}`)];
  }
  const fits = name.length + 8 <= (column.width ?? Infinity);
  return [...(fits ? [named] : []), `to_hex(${n})`, uuid, ...textForms(clues.words, n)];
}

/** Values just above and below another slot's, if both are numbers or both are times. */
export function optionsNear({ column }: Slot, { column: other, home }: Slot): string[] {
  const both = (test: (type: string) => boolean) => test(column.type) && test(other.type);
  const step = both(isNumericType) ? '1' : both(isTimeType) ? `interval '1 day'` : undefined;
  return step ? ['+', '-'].map((sign) => `${flatName(home.mention, home.column)} ${sign} ${step}`) : [];
}

function labelForms({ labels }: Column, n: string): string[] {
  return labels ? [cycle(labels.map(literal), `(${n} - 1)`)] : [];
}

function byType(column: Column, { words, scopes, isRead }: ValueHints, n: string): string[] {
  const { type, labels } = column;
  if (type.endsWith('[]')) {
    const items = (labels ?? words).filter((word) => !word.startsWith('{')).map(literal);
    const sets = items.flatMap((_, index) => [items.slice(0, index + 1), items.toSpliced(index, 1)]);
    const lists = [...items, ...scopes, ...sets.map((set) => set.join(', ')), n, `md5(${n}::text)`];
    return [
      ...words.filter((word) => word.startsWith('{')).map(literal),
      ...lists.map((each) => `ARRAY[${each}]::text[]`),
    ];
  }
  if (labels) return labels.map(literal);
  if (type === 'bool') return ['true'];
  if (type === 'uuid') return words.filter((word) => /^[\da-f-]{32,36}$/i.test(word)).map(literal);
  if (isNumericType(type)) {
    const numbers = words.filter((word) => NUMERIC.test(word));
    return [...nearNumbers(numbers), '1', '0', n, `${n} + 1`, ...numbers.map((word) => `${word} + ${n}`)];
  }
  if (isTimeType(type)) {
    const moments = words
      .filter((word) => /^\d{4}-\d\d/.test(word))
      .map((word) => `${literal(word)}::timestamptz`);
    const far = ['+', '-'].map((sign) => `now() ${sign} interval '50 years'`);
    return [
      ...moments.flatMap((moment) => [...around(moment), `${moment} + ${n} * interval '1 second'`]),
      ...around(JUST_NOW),
      ...far,
      ...[JUST_NOW, ...far].map((moment) => `${moment} - ${n} * interval '1 millisecond'`),
    ];
  }
  if (isJson(column)) {
    return [
      ...words.filter((word) => tryParseJson(word) !== undefined),
      '{}',
      '[]',
      '["item"]',
      '"text"',
    ].map(literal);
  }
  if (type === 'tsvector') return [`to_tsvector(${literal(words.join(' '))})`, literal(words.join(' '))];
  const prefixed = scopes.flatMap((scope) =>
    words
      .filter((word) => word.endsWith('%'))
      .map((word) => `${scope} || ${literal(word.slice(0, -1))} || ${n}`),
  );
  const unknownType = isTextual(column) ? [] : ['0', 'empty', '(0,0)', ''].map(literal);
  return [
    ...(isProse(column)
      ? words.map((word) => `${fillerFor(column, n) ?? ''} || ${literal(` ${word}`)}`)
      : []),
    ...words.map(literal),
    ...prefixed,
    ...(isRead || !isTextual(column) ? textForms(words, n) : [n]),
    ...unknownType,
  ];
}

function around(moment: string): string[] {
  return ['', ` + interval '2 days'`, ` - interval '2 days'`].map((step) => moment + step);
}

function jsonOptions({ words, scopes }: ValueHints, n: string): string[] {
  const numbers = nearNumbers(words.filter((word) => NUMERIC.test(word)));
  const json = [
    ...words.flatMap((word) => (tryParseJson(word) === undefined ? [] : word)),
    ...numbers,
    ...words.flatMap((word) => [word, [word]]).map((value) => JSON.stringify(value)),
  ];
  return [
    ...json.map(literal),
    ...scopes.map((scope) => `to_jsonb(${scope})`),
    `to_jsonb('value-' || ${n})`,
    ...words
      .filter((word) => word.includes('%'))
      .map((word) => literal(JSON.stringify(word.replaceAll('%', '')))),
    ...['true', 'false', '0', '{}', '[]'].map(literal),
    ...['+', '-'].map((sign) => `to_jsonb(now() ${sign} interval '50 years')`),
  ];
}

/** Each number, its neighbours, and the middle of it and the next. */
function nearNumbers(words: readonly string[]): string[] {
  const numbers = words.map(Number);
  const middles = numbers.slice(1).map((number, index) => (number + (numbers[index] ?? 0)) / 2);
  return [...words, ...[...numbers.flatMap((number) => [number + 1, number - 1]), ...middles].map(String)];
}

/** Whether a default is the same in a trial as in the load, as one that reads a setting is not. */
function isSteady(sql: string): boolean {
  return findNodes(parseExpression(sql).node, 'FuncCall').every(({ funcname }) =>
    ['now', 'timezone'].includes(lastNameOf(funcname)),
  );
}
