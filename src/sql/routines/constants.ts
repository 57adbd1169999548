// What can be told of a function's expressions without running it.
import { isJunction, toCondition } from '../condition.js';
import { printTerm } from '../print.js';
import { identifier } from '../quote.js';
import { readTerm } from '../read-term.js';
import { parseCondition } from '../search.js';
import type { Source } from '../source.js';
import { constant, mapTerm, unknownTerm, withoutCasts, type Term } from '../term.js';

/** The type of each of the caller's parameters, and its value where the config fixes one. The others are not NULL. */
export type KnownParameters = readonly { readonly type: string; readonly value?: string | null }[];

/** Whether a condition holds, if that is the same for every probe. */
export function decideCondition(condition: Source, known: KnownParameters): boolean | undefined {
  const term = mapTerm(termOf(condition, known), (each) => {
    const isOfParameter =
      each.kind === 'is' &&
      each.name.endsWith('null') &&
      each.operands.every((operand) => withoutCasts(operand).kind === 'parameter');
    return isOfParameter ? constant(String(each.name === 'not null'), 'bool') : undefined;
  });
  const folded = toCondition(term, new Map());
  return isJunction(folded) && folded.parts.length === 0 ? folded.kind === 'and' : undefined;
}

export function constantIn(expression: Source, known: KnownParameters): string | undefined {
  const term = withoutCasts(termOf(expression, known));
  return (term.kind === 'constant' && term.value) || undefined;
}

/**
 * The SQL that an expression puts together from strings, `||` and format(). A value that is written
 * into it is handed to `nameFor`, and stands there under the name that this returns.
 */
export function dynamicSql(
  expression: Source,
  known: KnownParameters,
  nameFor: (value: string) => string,
): string | undefined {
  const value = (term: Term) => {
    const sql = printTerm(term);
    return sql && nameFor(sql);
  };
  const text = (given: Term | undefined): string | undefined => {
    const term = given && withoutCasts(given);
    if (!given || !term) return undefined;
    if (term.kind === 'constant') return term.value ?? undefined;
    if (!('operands' in term)) return isText(term, known) ? undefined : value(given);
    const [first, ...rest] = term.operands;
    if (term.name === '||' || term.name === 'concat') return joined(term.operands.map(text));
    if (term.name === 'quote_literal' || term.name === 'quote_nullable') return first && value(first);
    if (term.name === 'quote_ident') return quoted(text(first));
    if (term.name !== 'format') {
      return term.kind === 'function' && !/^(least|greatest|coalesce)$/.test(term.name)
        ? undefined
        : value(given);
    }

    let next = 0;
    const pieces = text(first)?.split(/(%(?:\d+\$)?[sIL%])/);
    const filled = pieces?.map((piece, index) => {
      if (index % 2 === 0 || piece === '%%') return index % 2 === 0 ? piece : '%';
      next = piece.includes('$') ? parseInt(piece.slice(1)) : next + 1;
      const operand = rest[next - 1];
      return piece.endsWith('L')
        ? operand && value(operand)
        : piece.endsWith('I')
          ? quoted(text(operand))
          : text(operand);
    });
    return filled && joined(filled);
  };
  return text(termOf(expression, known));
}

function termOf({ text }: Source, known: KnownParameters): Term {
  const term = readTerm(parseCondition(text), unknownTerm);
  return mapTerm(term, (each) => {
    const own = each.kind === 'parameter' ? known[each.number - 1] : undefined;
    return own?.value === undefined ? undefined : constant(own.value, 'unknown');
  });
}

/** Text that is pasted in as it is may be any SQL. */
function isText(term: Term, known: KnownParameters): boolean {
  return (
    term.kind !== 'parameter' || ['text', 'varchar', 'name'].includes(known[term.number - 1]?.type ?? 'text')
  );
}

function joined(parts: readonly (string | undefined)[]): string | undefined {
  return parts.includes(undefined) ? undefined : parts.join('');
}

function quoted(name: string | undefined): string | undefined {
  return name && identifier(name);
}
