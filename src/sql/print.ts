import { isNumber } from './constants.js';
import { identifier, literal } from './quote.js';
import { subterms, type Term } from './term.js';

/** A term as SQL over bare column names, fully parenthesised. Undefined if any part of it is opaque. */
export function printTerm(term: Term): string | undefined {
  return subterms(term).some(({ kind }) => kind === 'opaque') ? undefined : print(term);
}

function print(term: Term): string {
  if (term.kind === 'column') return identifier(term.column.name);
  if (term.kind === 'parameter') return `$${term.number}`;
  if (term.kind === 'constant') {
    return isNumber(term.type) || term.type === 'bool' ? (term.value ?? '') : literal(term.value);
  }

  const operands = term.operands.map((operand) =>
    'operands' in operand ? `(${print(operand)})` : print(operand),
  );
  const [first = '', ...rest] = operands;
  switch (term.kind) {
    case 'operator':
      return rest.length > 0 ? operands.join(` ${term.name} `) : `${term.name} ${first}`;
    case 'cast':
      return `CAST(${first} AS ${term.name.replace(/^[^([]+/, identifier)})`;
    case 'array':
      return `ARRAY[${operands.join(', ')}]`;
    case 'in':
      return `${first} ${term.name === '=' ? 'IN' : 'NOT IN'} (${rest.join(', ')})`;
    case 'any':
    case 'all':
      return `${first} ${term.name} ${term.kind} (${rest.join()})`;
    case 'is':
      return `${first} IS ${term.name.toUpperCase()}`;
    case 'not':
      return `NOT ${first}`;
    case 'and':
    case 'or':
      return operands.join(` ${term.kind.toUpperCase()} `);
    default:
      return term.name === 'is distinct from'
        ? operands.join(' IS DISTINCT FROM ')
        : `${term.name}(${operands.join(', ')})`;
  }
}
