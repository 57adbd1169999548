// "Flat" SQL is an expression over one wide row, which holds a row of each table on the way to a
// search. Every column in it has a name of its own, so it can be evaluated with no table at all.
import type { ColumnRef, Node } from 'libpg-query';
import type { Column, Table } from '../catalog.js';
import { findNodes, namesOf, nameSpan, parseScript, type Script } from '../parse.js';
import { applyEdits, type Span } from '../source.js';

/** A column of the wide row, or a path into its JSON. */
export interface FlatColumn {
  /** Which mention of a table it belongs to. */
  readonly mention: number;
  /** Its index among the table's columns, or one of the two below. */
  readonly column: number;
  readonly path: readonly string[];
}

export const SEARCHED_MENTION = 0;
/** Whether the mention has a row at all. */
export const ROW_PRESENT_COLUMN = -1;
/** The number of its row. */
export const ROW_NUMBER_COLUMN = -2;

const FLAT_NAME = /"advisor:(\d+):(-?\d+)"/g;

export function flatName(mention: number, column: number): string {
  return `"advisor:${mention}:${column}"`;
}

export function replaceFlatNames(sql: string, replacement: (place: FlatColumn) => string): string {
  return sql.replace(FLAT_NAME, (_, mention, column) =>
    replacement({ mention: Number(mention), column: Number(column), path: [] }),
  );
}

/** The columns that flat SQL names, whichever parts of them it reads. */
export function flatColumnsIn(sql: string): FlatColumn[] {
  return [...sql.matchAll(FLAT_NAME)].map(([, mention, column]) => ({
    mention: Number(mention),
    column: Number(column),
    path: [],
  }));
}

export function flatColumnNamed(table: Table, mention: number, name: string): FlatColumn {
  return { mention, column: table.columns.findIndex((column) => column.name === name), path: [] };
}

export function flatColumnId({ mention, column, path }: FlatColumn): string {
  return JSON.stringify([mention, column, ...path]);
}

/** Undefined for a name that is not flat. */
export function resolveFlatColumn(reference: ColumnRef): FlatColumn | undefined {
  return flatColumnsIn(`"${namesOf(reference.fields).join('.')}"`)[0];
}

/** Parses one expression. Positions are those of the script, whose text is longer than the expression's. */
export function parseExpression(text: string): { script: Script; node: Node | undefined; span: Span } {
  const script = parseScript({ file: '', text: `SELECT (${text}\n)` });
  return {
    script,
    node: findNodes(script.statements, 'ResTarget')[0]?.val,
    span: { start: 'SELECT ('.length, end: script.source.text.length - '\n)'.length },
  };
}

/** Makes flat SQL of an expression over one table's row, such as a CHECK. There, `n` is the row's number. */
export function flattenOverTable(text: string, table: Table, mention: number): string {
  const { script, node, span } = parseExpression(text);
  const edits = findNodes(node, 'ColumnRef').flatMap((reference) => {
    const [name = '', qualifier = table.name] = namesOf(reference.fields).reverse();
    const { column } = flatColumnNamed(table, mention, name);
    if (qualifier !== table.name || (column < 0 && name !== 'n')) return [];
    return {
      ...referenceSpan(script, reference),
      text: flatName(mention, column < 0 ? ROW_NUMBER_COLUMN : column),
    };
  });
  return applyEdits(script.source.text, edits).slice(span.start - 1);
}

/** The columns that an expression over one table's row reads. */
export function columnsReadBy(sql: string, table: Table): Column[] {
  return flatColumnsIn(flattenOverTable(sql, table, SEARCHED_MENTION)).flatMap(
    ({ column }) => table.columns[column] ?? [],
  );
}

export function referenceSpan(script: Script, { location = 0, fields = [] }: ColumnRef): Span {
  return nameSpan(script.tokens, location, fields.length);
}
