import { isNumericType } from './constants.js';
import { identifier, literal } from './quote.js';
import { subterms, type Compound, type Term } from './term.js';
import { tokensOf } from './tokens.js';

interface Style {
  /** Put each column's table or alias before it. */
  readonly qualified?: boolean;
}

/** A term as SQL. Undefined if any part of it is not understood. */
export function printTerm(term: Term, style: Style = {}): string | undefined {
  return subterms(term).some((each) => each.kind === 'opaque' && !['scalar', 'case'].includes(each.name))
    ? undefined
    : print(term, style);
}

/** A name as people write it: in quotes only where it needs them. */
export function printName(name: string): string {
  const isPlain = /^[a-z_][a-z\d_]*$/.test(name) && !tokensOf(name)[0]?.keyword;
  return isPlain ? name : identifier(name);
}

function print(term: Term, style: Style): string {
  if (term.kind === 'column') {
    const { alias, relname = '' } = term.use.node;
    return [...(style.qualified ? [alias?.aliasname ?? relname] : []), term.column.name]
      .map(printName)
      .join('.');
  }
  if (term.kind === 'parameter') return `$${term.number}`;
  if (term.kind === 'constant') {
    if (term.type === 'bit') return `${term.value?.[0] ?? ''}'${term.value?.slice(1) ?? ''}'`;
    return isNumericType(term.type) || term.type === 'bool' ? (term.value ?? '') : literal(term.value);
  }

  const operands = term.operands.map((operand) =>
    bindsTightly(operand) ? print(operand, style) : `(${print(operand, style)})`,
  );
  const [first = '', ...rest] = operands;
  const schema = term.schema === undefined ? '' : `${printName(term.schema)}.`;
  switch (term.kind) {
    case 'operator': {
      const operator = schema ? `OPERATOR(${schema}${term.name})` : term.name;
      return rest.length > 0 ? operands.join(` ${operator} `) : `${operator} ${first}`;
    }
    case 'cast':
      return `${first}::${schema}${term.name.replace(/^[^([]+/, callable)}`;
    case 'opaque':
      return term.name === 'case' ? printCase(operands) : `(SELECT ${first})`;
    case 'array':
      return `ARRAY[${operands.join(', ')}]`;
    case 'in':
      return `${first} ${term.name === '=' ? 'IN' : 'NOT IN'} (${rest.join(', ')})`;
    case 'any':
    case 'all':
      return `${first} ${term.name} ${term.kind.toUpperCase()} (${rest.join()})`;
    case 'is':
      return `${first} IS ${term.name.toUpperCase()}`;
    case 'not':
      return `NOT ${first}`;
    case 'and':
    case 'or':
      return operands.join(` ${term.kind.toUpperCase()} `);
    default:
      return isInfix(term)
        ? operands.join(' IS DISTINCT FROM ')
        : `${schema}${callable(term.name)}(${operands.join(', ')})`;
  }
}

/** Conditions and results alternate, and the last operand is the ELSE. */
function printCase(operands: readonly string[]): string {
  const wordFor = (index: number) =>
    index === operands.length - 1 ? 'ELSE' : index % 2 === 0 ? 'WHEN' : 'THEN';
  return `CASE ${operands.map((operand, index) => `${wordFor(index)} ${operand}`).join(' ')} END`;
}

function bindsTightly(term: Term): boolean {
  if (!('operands' in term)) return term.kind !== 'constant' || !term.value?.startsWith('-');
  return ['cast', 'array', 'opaque'].includes(term.kind) || (term.kind === 'function' && !isInfix(term));
}

function isInfix({ name }: Compound): boolean {
  return name === 'is distinct from';
}

/** Keywords such as coalesce and bit are names of functions and types only while they have no quotes. */
function callable(name: string): string {
  return /^[a-z_][a-z\d_]*$/.test(name) ? name : identifier(name);
}
