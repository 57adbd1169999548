import type { SelectStmt } from 'libpg-query';
import { splitClauses, splitList, withoutAlias } from '../clauses.js';
import type { QueryLevel } from '../level.js';
import { findNodes, spanOf, type Script } from '../parse.js';
import { textOf } from '../source.js';

/** Whether a subquery passes its tables' rows on, each by itself. */
export function isPlain(level: QueryLevel | undefined): level is QueryLevel {
  if (!level) return false;
  const { larg, groupClause, havingClause, limitCount, limitOffset } = level.select;
  return !(larg ?? groupClause ?? havingClause ?? limitCount ?? limitOffset);
}

export function firstOutput(script: Script, select: SelectStmt): string {
  const [tokens = []] = splitList(splitClauses(script, select).SELECT ?? []);
  const value = withoutAlias(tokens, findNodes(select.targetList, 'ResTarget')[0]);
  return value.length > 0 ? textOf(script.source, spanOf(value)) : '1';
}
