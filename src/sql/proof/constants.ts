// Compares constants, and models the casts that Postgres adds to them or removes.
import { compound, constant, type Constant, type Term } from '../terms/term.js';

const INTEGERS = ['int2', 'int4', 'int8'];
const FLOATS = ['float4', 'float8'];
/** The numeric types, in the order in which Postgres promotes them. */
const NUMBERS = [...INTEGERS, 'numeric', ...FLOATS];
const TEXTS = ['text', 'varchar'];
const TIMES = ['date', 'timestamp', 'timestamptz'];

/** How one constant compares with another. `different` means unequal, in an order that is not known here. */
export type ConstantOrder = 'less' | 'equal' | 'greater' | 'different';

/**
 * Compares two constants, or returns undefined if that takes the database. `subject` is the term that both
 * are compared with. If it is an enum column, its labels give the order.
 */
export function compareConstants(a: Constant, b: Constant, subject?: Term): ConstantOrder | undefined {
  const type = a.type === 'unknown' ? b.type : a.type;
  if (a.value === null || b.value === null) return undefined;
  if (b.type !== 'unknown' && operatorFamily(type) !== operatorFamily(b.type)) return undefined;

  if (FLOATS.includes(type)) return compareNumbers(readFloat(a.value, a.type), readFloat(b.value, b.type));
  if (NUMBERS.includes(type)) return compareNumbers(readDecimal(a.value), readDecimal(b.value));
  if (a.value === b.value) return 'equal';
  if (TIMES.includes(type)) return compareNumbers(readInstant(a.value, type), readInstant(b.value, type));
  const labels = subject?.kind === 'column' ? subject.column.labels : undefined;
  if (labels) return compareNumbers(labels.indexOf(a.value), labels.indexOf(b.value));
  // The order of text depends on a collation. Other types can spell one value in several ways.
  return TEXTS.includes(type) ? 'different' : undefined;
}

export function isNumericType(type: string): boolean {
  return NUMBERS.includes(type);
}

export function isTimeType(type: string): boolean {
  return TIMES.includes(type);
}

/** The type of a column, constant or cast. The type of any other term is not known without the catalog. */
export function typeOf(term: Term): string | undefined {
  if (term.kind === 'column') return term.column.type;
  if (term.kind === 'constant') return term.type;
  return term.kind === 'cast' ? term.name : undefined;
}

/** Casts a term as the planner does: it drops a cast that only relabels, and folds one of a constant. */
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
export function castForComparison(subject: Term, value: Term): [Term, Term] {
  const left = typeOf(subject) ?? '';
  const right = typeOf(value) ?? '';
  if (right === 'unknown' && left !== '') return [subject, castTo(left.replace(/\(.*\)/, ''), value)];
  if (!NUMBERS.includes(left) || !NUMBERS.includes(right) || operatorFamily(left) === operatorFamily(right)) {
    return [subject, value];
  }
  const common = FLOATS.includes(left) || FLOATS.includes(right) ? 'float8' : 'numeric';
  const promote = (term: Term, type: string) => (FLOATS.includes(type) ? term : castTo(common, term));
  return [promote(subject, left), promote(value, right)];
}

/** Casts the items of an IN list to the widest numeric type among them and the tested term. */
export function castListItems(subject: Term, items: readonly Term[]): Term[] {
  const ranks = [subject, ...items].map((term) => NUMBERS.indexOf(typeOf(term) ?? ''));
  const common = NUMBERS[Math.max(...ranks)];
  return items.map((item) => (common && items.length > 1 ? castTo(common, item) : item));
}

/** Types in one btree operator family compare with each other without a cast. */
function operatorFamily(type: string): string {
  return [INTEGERS, FLOATS, TEXTS].find((family) => family.includes(type))?.[0] ?? type;
}

function compareNumbers<T extends number | bigint>(
  a: T | undefined,
  b: T | undefined,
): ConstantOrder | undefined {
  if (a === undefined || b === undefined || Number.isNaN(a) || Number.isNaN(b)) return undefined;
  return a < b ? 'less' : a > b ? 'greater' : 'equal';
}

function readFloat(value: string, type: string): number {
  return type === 'float4' ? Math.fround(Number(value)) : Number(value);
}

/** Reads a decimal exactly, times 10^40, because a double cannot tell all bigints and numerics apart. */
function readDecimal(value: string): bigint | undefined {
  const match = /^([-+]?\d+)(?:\.(\d{0,40}))?$/.exec(value.replace(/^([-+]?)\./, '$10.'));
  return match ? BigInt(`${match[1] ?? ''}${(match[2] ?? '').padEnd(40, '0')}`) : undefined;
}

/** Reads an ISO date or time as milliseconds. The default zone is UTC, as it is in the sandbox. */
function readInstant(value: string, type: string): number | undefined {
  const match = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?)(?:Z|([-+]\d\d):?(\d\d)?)?)?$/.exec(value);
  if (!match) return undefined;
  const [, day = '', time = '00:00', hours = '+00', minutes = '00'] = match;
  const zone = type === 'timestamptz' ? `${hours}:${minutes}` : 'Z';
  return Date.parse(`${day}T${type === 'date' ? '00:00' : time}${zone}`);
}
