// Evaluates a function's expressions as far as that is possible without running it.
import { at } from '../../core/index.js';
import { isJunction, toCondition } from '../proof/condition.js';
import { parseCondition } from '../syntax/parse.js';
import type { Source } from '../syntax/source.js';
import { identifier, printTerm } from '../terms/print.js';
import { readTerm } from '../terms/read-term.js';
import { constant, mapTerm, unknownTerm, withoutCasts, type Term } from '../terms/term.js';

/** Each parameter's type, and its value if the config fixes one. One without a value is taken as not NULL. */
export type KnownParameters = readonly { readonly type: string; readonly value?: string | null }[];

/** Returns whether a condition holds, or undefined if that may differ from probe to probe. */
export function decideCondition(condition: Source, known: KnownParameters): boolean | undefined {
  const term = mapTerm(readWithKnownValues(condition, known), (each) => {
    if (each.kind !== 'is' || !each.name.endsWith('null')) return undefined;
    const testsParameter = withoutCasts(at(each.operands, 0)).kind === 'parameter';
    return testsParameter ? constant(String(each.name === 'not null'), 'bool') : undefined;
  });
  const folded = toCondition(term);
  return isJunction(folded) && folded.parts.length === 0 ? folded.kind === 'and' : undefined;
}

/** Returns an expression's value if it is a constant, other than NULL and the empty string. */
export function evaluateConstant(expression: Source, known: KnownParameters): string | undefined {
  const term = withoutCasts(readWithKnownValues(expression, known));
  return (term.kind === 'constant' && term.value) || undefined;
}

/**
 * Returns the SQL that an expression builds from strings, `||` and format(), or undefined if only running it
 * could tell. Each value that is written into the SQL is passed to `nameFor`, and the name it returns takes
 * the value's place.
 */
export function evaluateDynamicSql(
  expression: Source,
  known: KnownParameters,
  nameFor: (value: string) => string,
): string | undefined {
  const asValue = (term: Term | undefined) => {
    const sql = term && printTerm(term);
    return sql && nameFor(sql);
  };
  const asIdentifier = (term: Term | undefined) => {
    const name = asText(term);
    return name && identifier(name);
  };
  const format = ([template, ...operands]: readonly Term[]) => {
    let position = 0;
    const pieces = asText(template)
      ?.split(/(%(?:\d+\$)?[sIL%])/)
      .map((piece, index) => {
        // The pieces alternate between plain text and specifiers.
        if (index % 2 === 0) return piece;
        if (piece === '%%') return '%';
        position = piece.includes('$') ? parseInt(piece.slice(1)) : position + 1;
        const operand = operands[position - 1];
        if (piece.endsWith('L')) return asValue(operand);
        return piece.endsWith('I') ? asIdentifier(operand) : asText(operand);
      });
    return pieces && concatenate(pieces);
  };
  const asText = (given: Term | undefined): string | undefined => {
    const term = given && withoutCasts(given);
    if (!term) return undefined;
    if (term.kind === 'constant') return term.value ?? undefined;
    if (!('operands' in term)) return mayHoldSql(term, known) ? undefined : asValue(given);
    const { kind, name, operands } = term;
    if (name === '||' || name === 'concat') return concatenate(operands.map(asText));
    if (name === 'quote_literal' || name === 'quote_nullable') return asValue(operands[0]);
    if (name === 'quote_ident') return asIdentifier(operands[0]);
    if (name === 'format') return format(operands);
    return kind === 'function' && !/^(least|greatest|coalesce)$/.test(name) ? undefined : asValue(given);
  };
  return asText(readWithKnownValues(expression, known));
}

function readWithKnownValues({ text }: Source, known: KnownParameters): Term {
  return mapTerm(readTerm(parseCondition(text), unknownTerm), (each) => {
    const value = each.kind === 'parameter' ? known[each.number - 1]?.value : undefined;
    return value === undefined ? undefined : constant(value, 'unknown');
  });
}

/** Text that is pasted in without quotes could be any SQL. A parameter of another type is only a value. */
function mayHoldSql(term: Term, known: KnownParameters): boolean {
  return (
    term.kind !== 'parameter' || ['text', 'varchar', 'name'].includes(known[term.number - 1]?.type ?? 'text')
  );
}

function concatenate(parts: readonly (string | undefined)[]): string | undefined {
  return parts.includes(undefined) ? undefined : parts.join('');
}
