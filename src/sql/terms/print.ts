// Writes names, values and terms as SQL.
import pg from 'pg';
import { isNumericType } from '../proof/constants.js';
import { tokensOf } from '../syntax/parse.js';
import { subterms, type Compound, type Term } from './term.js';

interface PrintStyle {
  /** Whether each column is prefixed with its table's alias or name. */
  readonly qualified?: boolean;
}

const PLAIN_NAME = /^[a-z_][a-z\d_]*$/;

/** Quotes a name, always. */
export function identifier(name: string): string {
  return pg.escapeIdentifier(name);
}

/** Quotes a name only if it is a keyword or has special characters. This is for SQL that people will read. */
export function printName(name: string): string {
  return PLAIN_NAME.test(name) && !tokensOf(name)[0]?.keyword ? name : identifier(name);
}

export function literal(value: string | null): string {
  return value === null ? 'NULL' : pg.escapeLiteral(value).trimStart();
}

/** Writes a term as SQL, or returns undefined if some part of it is not understood. */
export function printTerm(term: Term, style: PrintStyle = {}): string | undefined {
  const isPrintable = (each: Term) => each.kind !== 'opaque' || ['scalar', 'case'].includes(each.name);
  return subterms(term).every(isPrintable) ? print(term, style) : undefined;
}

function print(term: Term, style: PrintStyle): string {
  if (term.kind === 'column') {
    const { alias, relname = '' } = term.use.node;
    const qualifier = style.qualified ? `${printName(alias?.aliasname ?? relname)}.` : '';
    return qualifier + printName(term.column.name);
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
      return `${first}::${schema}${term.name.replace(/^[^([]+/, printFunctionOrType)}`;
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
        : `${schema}${printFunctionOrType(term.name)}(${operands.join(', ')})`;
  }
}

function printCase(operands: readonly string[]): string {
  const keywordAt = (index: number) =>
    index === operands.length - 1 ? 'ELSE' : index % 2 === 0 ? 'WHEN' : 'THEN';
  return `CASE ${operands.map((operand, index) => `${keywordAt(index)} ${operand}`).join(' ')} END`;
}

/** Whether a term can be an operand without parentheses around it. */
function bindsTightly(term: Term): boolean {
  if (!('operands' in term)) return term.kind !== 'constant' || !term.value?.startsWith('-');
  return ['cast', 'array', 'opaque'].includes(term.kind) || (term.kind === 'function' && !isInfix(term));
}

function isInfix({ name }: Compound): boolean {
  return name === 'is distinct from';
}

/**
 * Unlike `printName`, this leaves keywords unquoted, because `coalesce` and `bit` change their meaning in
 * quotes.
 */
function printFunctionOrType(name: string): string {
  return PLAIN_NAME.test(name) ? name : identifier(name);
}
