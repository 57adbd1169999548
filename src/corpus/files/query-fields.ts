// Finds the vector and the scopes among the headings of a file of real queries.
import { at, didYouMean } from '../../core/index.js';
import type { ScopeExpression } from '../../postgres/index.js';
import {
  flatColumnsIn,
  flattenOverTable,
  identifier,
  SEARCHED_MENTION,
  type Column,
  type Table,
} from '../../sql/index.js';
import type { SeedModel } from '../seed/model.js';
import { indexOfName } from './columns.js';
import type { FileTable } from './table.js';

/** A field that is read: a column of the searched table, or the value of a scope that is none. */
export interface QueryField {
  readonly position: number;
  readonly name: string;
  /** What messages call it. */
  readonly label: string;
  /** Over the searched table. It gives the field its type. */
  readonly sql: string;
  readonly column?: Column;
}

export interface QueryFields {
  /** It is for the searched column, or for the one that that is made from. */
  readonly vector: { readonly position: number; readonly column: Column };
  readonly inputs: readonly QueryField[];
  /** For each scope that the file gives, by its SQL: that value as SQL over the inputs' names. */
  readonly scopes: ReadonlyMap<string, string>;
}

export function fieldsOf(file: FileTable, { query, source }: SeedModel): QueryFields {
  const names = file.headings.map(({ name }) => name);
  const column = indexOfName(names, query.column.name) >= 0 ? query.column : source;
  const position = indexOfName(names, column.name);
  if (position < 0 && !file.matrix) {
    throw file.refuse(undefined, `the header lacks ${column.name}`, 'give the query vectors under that name');
  }

  const inputs = new Map<string, QueryField>();
  const scopes = new Map<string, string>();
  for (const [index, scope] of query.scopes.entries()) {
    const own = scope.column
      ? -1
      : (namesOf(scope)
          .map((name) => indexOfName(names, name))
          .find((at) => at >= 0) ?? -1);
    const read: QueryField[] =
      own >= 0
        ? [{ position: own, name: `advisor_scope_${index}`, label: scope.label, sql: scope.sql }]
        : columnsRead(scope, query.table).map((each) => {
            const { name } = each;
            return {
              position: indexOfName(names, name),
              name,
              label: name,
              sql: identifier(name),
              column: each,
            };
          });
    if (read.length === 0 || read.some((input) => input.position < 0)) continue;
    for (const input of read) inputs.set(input.name, input);
    scopes.set(scope.sql, own >= 0 ? at(read, 0).name : scope.sql);
  }

  const lacking = query.scopes.filter(({ sql }) => !scopes.has(sql)).flatMap(namesOf);
  checkSpelling(file, lacking, query.table);
  return { vector: { position, column }, inputs: [...inputs.values()], scopes };
}

/** As the config writes it, and by the last name of `documents.owner_id` or `metadata->>'tenant'`. */
function namesOf({ label }: ScopeExpression): string[] {
  const last = /^[\w"]+(?:\.|\s*->>\s*)['"]?(\w+)['"]?$/.exec(label)?.[1];
  return last ? [label, last] : [label];
}

/** None for a scope that reads another table, whose rows are not there yet. */
function columnsRead({ sql, column }: ScopeExpression, table: Table): Column[] {
  if (column) return [column];
  if (/\bselect\b/i.test(sql)) return [];
  return flatColumnsIn(flattenOverTable(sql, table, SEARCHED_MENTION)).flatMap(
    (place) => table.columns[place.column] ?? [],
  );
}

/** Other fields, such as a query's text, are ignored. A misspelt scope must not pass for one of them. */
function checkSpelling(file: FileTable, lacking: readonly string[], table: Table): void {
  const columns = table.columns.map(({ name }) => name);
  for (const { name, line } of file.headings) {
    const help = name && indexOfName(columns, name) < 0 && didYouMean(name.slice(0, 60), lacking);
    if (help) throw file.refuse(line, `no scope is called ${name.slice(0, 60)}`, help);
  }
}
