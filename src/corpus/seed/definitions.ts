import {
  columnsReadBy,
  conjunctTexts,
  equalitySides,
  namesOf,
  parseExpression,
  textOf,
  uncastNode,
  type Column,
  type Table,
} from '../../sql/index.js';
import type { ColumnExpression } from './settled.js';

/**
 * The columns of a table that follow from its others, each with its SQL: generated ones, settled
 * ones, and those that a CHECK equates with an expression. The `given` columns follow from nothing.
 */
export function definitionsOf(
  table: Table,
  settled: ReadonlyMap<Column, ColumnExpression>,
  given: readonly Column[],
) {
  const definitions = new Map<Column, string>();
  const sourcesOf = (sql: string) => columnsReadBy(sql, table);
  const reads = (sql: string, column: Column): boolean =>
    sourcesOf(sql).some((source) => source === column || reads(definitions.get(source) ?? 'NULL', column));

  for (const column of table.columns) if (column.generated) definitions.set(column, column.generated);
  const open = table.columns.filter((column) => !given.includes(column) && !column.generated);
  for (const column of open) {
    const entry = settled.get(column);
    if (!entry || sourcesOf(entry.sql).length === 0) continue;
    if (reads(entry.sql, column)) {
      throw entry.error('this column is made from itself', 'use n and the other columns');
    }
    definitions.set(column, entry.sql);
  }
  for (const [name, sql] of splitChecks(table).flatMap(equationIn)) {
    const column = open.find((each) => each.name === name);
    const isFree = column && !settled.has(column) && !definitions.has(column);
    if (isFree && sourcesOf(sql).length > 0 && !reads(sql, column)) definitions.set(column, sql);
  }
  return definitions;
}

/** A table's CHECKs, cut at each AND. */
export function splitChecks({ checks }: Table): string[] {
  return checks.flatMap((check) => conjunctTexts(check));
}

/** For `column = expression`, either way round, the column's name and the expression. */
function equationIn(check: string): [string, string][] {
  const { script, node, span } = parseExpression(check);
  if (!node || !('A_Expr' in node) || node.A_Expr.kind !== 'AEXPR_OP') return [];
  const sign = node.A_Expr.location ?? 0;
  const texts = [
    { start: sign + 1, end: span.end },
    { start: span.start, end: sign },
  ].map((side) => textOf(script.source, side));
  return equalitySides(node)
    .map(uncastNode)
    .flatMap((side, index): [string, string][] =>
      side && 'ColumnRef' in side ? [[namesOf(side.ColumnRef.fields).join(), texts[index] ?? '']] : [],
    );
}
