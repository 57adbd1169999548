// The types of constants, their order, and the casts that Postgres puts on them.
import { compound, constant, type Constant, type Term } from './term.js';

const INTEGERS = ['int2', 'int4', 'int8'];
const FLOATS = ['float4', 'float8'];
/** In the order in which Postgres promotes them. */
const NUMBERS = [...INTEGERS, 'numeric', ...FLOATS];
const TEXTS = ['text', 'varchar'];
const TIMES = ['date', 'timestamp', 'timestamptz'];

/** How two constants stand to each other. `different` is for types whose order is not known here. */
export type ConstantOrder = 'less' | 'equal' | 'greater' | 'different';

/** `subject` is what both are compared with. Where it is an enum column, it knows their order. */
export function orderOf(a: Constant, b: Constant, subject?: Term): ConstantOrder | undefined {
  const type = a.type === 'unknown' ? b.type : a.type;
  if (a.value === null || b.value === null) return undefined;
  if (b.type !== 'unknown' && familyOf(type) !== familyOf(b.type)) return undefined;

  if (FLOATS.includes(type)) return compare(floatOf(a.value, a.type), floatOf(b.value, b.type));
  if (NUMBERS.includes(type)) return compare(scaledDecimal(a.value), scaledDecimal(b.value));
  if (a.value === b.value) return 'equal';
  if (TIMES.includes(type)) return compare(instantOf(a.value, type), instantOf(b.value, type));
  const labels = subject?.kind === 'column' ? subject.column.labels : undefined;
  if (labels) return compare(labels.indexOf(a.value), labels.indexOf(b.value));
  // Text is ordered by a collation, and other types can spell one value in several ways.
  return TEXTS.includes(type) ? 'different' : undefined;
}

/** The type of a term, where it can be told without the catalog of functions. */
export function typeOf(term: Term): string | undefined {
  if (term.kind === 'column') return term.column.type;
  if (term.kind === 'constant') return term.type;
  return term.kind === 'cast' ? term.name : undefined;
}

/** A cast as the planner leaves it: gone where it only relabels, and folded into a constant where it can be. */
export function castTo(type: string, term: Term): Term {
  const from = typeOf(term) ?? '';
  if (from === type || (TEXTS.includes(from) && TEXTS.includes(type))) return term;
  if (term.kind === 'array' && type.endsWith('[]')) {
    return compound('array', '', ...term.operands.map((element) => castTo(type.slice(0, -2), element)));
  }
  if (term.kind === 'constant' && !type.includes('(')) {
    const widens =
      NUMBERS.includes(from) && !FLOATS.includes(from) && NUMBERS.indexOf(type) > NUMBERS.indexOf(from);
    const staysWhole = INTEGERS.includes(from) && INTEGERS.includes(type);
    if (from === 'unknown' || term.value === null || widens || staysWhole) return constant(term.value, type);
  }
  return compound('cast', type, term);
}

/** Adds the casts that Postgres adds to compare two terms: `n > 1.5` really compares `n::numeric`. */
export function comparable(subject: Term, value: Term): [Term, Term] {
  const [left = '', right = ''] = [typeOf(subject), typeOf(value)];
  if (right === 'unknown' && left !== '') return [subject, castTo(left.replace(/\(.*\)/, ''), value)];
  if (!NUMBERS.includes(left) || !NUMBERS.includes(right) || familyOf(left) === familyOf(right)) {
    return [subject, value];
  }
  const common = FLOATS.includes(left) || FLOATS.includes(right) ? 'float8' : 'numeric';
  const promote = (term: Term, type: string) => (FLOATS.includes(type) ? term : castTo(common, term));
  return [promote(subject, left), promote(value, right)];
}

/** The items of an IN list, cast to the one type that they share with its subject. */
export function withCommonType(subject: Term, items: readonly Term[]): Term[] {
  const ranks = [subject, ...items].map((term) => NUMBERS.indexOf(typeOf(term) ?? ''));
  const common = NUMBERS[Math.max(...ranks)];
  return items.map((item) => (common && items.length > 1 ? castTo(common, item) : item));
}

/** Types that share a btree operator family compare with each other directly. */
function familyOf(type: string): string {
  return [INTEGERS, FLOATS, TEXTS].find((family) => family.includes(type))?.[0] ?? type;
}

export function isNumericType(type: string): boolean {
  return NUMBERS.includes(type);
}

export function isTimeType(type: string): boolean {
  return TIMES.includes(type);
}

function compare<T extends number | bigint>(a: T | undefined, b: T | undefined): ConstantOrder | undefined {
  if (a === undefined || b === undefined || Number.isNaN(a) || Number.isNaN(b)) return undefined;
  return a < b ? 'less' : a > b ? 'greater' : 'equal';
}

function floatOf(value: string, type: string): number {
  return type === 'float4' ? Math.fround(Number(value)) : Number(value);
}

/** Exact, because bigint and numeric values can differ past a double's precision. */
function scaledDecimal(value: string): bigint | undefined {
  const match = /^([-+]?\d+)(?:\.(\d{0,40}))?$/.exec(value.replace(/^([-+]?)\./, '$10.'));
  return match ? BigInt(`${match[1] ?? ''}${(match[2] ?? '').padEnd(40, '0')}`) : undefined;
}

/** ISO spellings only. The sandbox runs in UTC. */
function instantOf(value: string, type: string): number | undefined {
  const match = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?)(?:Z|([-+]\d\d):?(\d\d)?)?)?$/.exec(value);
  if (!match) return undefined;
  const [, day = '', time = '00:00', hours = '+00', minutes = '00'] = match;
  return Date.parse(
    `${day}T${type === 'date' ? '00:00' : time}${type === 'timestamptz' ? `${hours}:${minutes}` : 'Z'}`,
  );
}
