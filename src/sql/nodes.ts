// Small questions about the nodes of a parse tree.
import type { FuncCall, Node } from 'libpg-query';
import { namesOf } from './parse.js';

const AGGREGATE = /_agg$|^(count|sum|avg|min|max|bool_and|bool_or|every)$/;

/** A dotted name without its qualifiers. Empty where there is none, as for a bare star. */
export function lastNameOf(name: readonly Node[] | undefined): string {
  return namesOf(name).at(-1) ?? '';
}

/** By its name: the parser cannot tell an aggregate from any other function. */
export function isAggregate({ funcname }: FuncCall): boolean {
  return AGGREGATE.test(lastNameOf(funcname));
}
