// The indexes that a migration deals with, as rows that its own SQL can go through.
import { formatForEachDirective } from '../../../project/index.js';
import { indexNamePrefix, memberNameSql, memberPattern, printName } from '../../../sql/index.js';
import {
  fillIndexTemplate,
  isPerScope,
  isSingleIndex,
  type IndexPerScope,
  type IndexSet,
} from '../plan/plan.js';
import { indented, inlineSql, oneLineLiteral, qualifiedIndexName } from '../sql-text.js';
import { changeStep, type MigrationStep } from './step.js';

/** A query with the columns `name`, `on_table` and `definition`, one row for each index. */
export function indexRowsQuery(sets: readonly IndexSet[]): string {
  const rows = sets
    .filter(isSingleIndex)
    .map(
      (index) =>
        `(${oneLineLiteral(qualifiedIndexName(index))}, ${oneLineLiteral(index.table.sqlName)}, ${inlineSql(index.body)})`,
    );
  return [
    ...(rows.length > 0
      ? [`SELECT * FROM (VALUES\n${indented(rows.join(',\n'))}\n) AS listed (name, on_table, definition)`]
      : []),
    ...sets.filter(isPerScope).map((set) => `SELECT name, on_table, definition FROM ${scopesTable(set)}`),
  ].join('\nUNION ALL ');
}

export function scopesTable({ name }: IndexPerScope): string {
  return `pg_temp.${printName(name)}`;
}

/** Looks up the scopes once, and keeps them for the steps that follow. */
export function findScopesSteps(set: IndexPerScope): MigrationStep[] {
  const { schema, name, table, minRows, maxScopes } = set;
  const columns = set.columns.map(printName);
  const joined = columns.join(', ');
  const grouped = columns.map((column) => `scope.${column}`).join(', ');
  const escaped = {
    template: set.template.map((part) => (typeof part === 'string' ? part.replaceAll('%', '%%') : part)),
  };
  return [
    {
      kind: 'prepares',
      why: 'Fail, rather than miss the scopes that row-level security would hide.',
      sql: 'SET row_security = off',
    },
    {
      kind: 'prepares',
      why: 'Find the scopes that get an index. advisor reads the next two lines, to give its sandbox the same.',
      declaration: [
        formatForEachDirective({ columns, minRows, maxScopes }),
        `CREATE INDEX ${printName(name)} ON ${table.sqlName} ${fillIndexTemplate(set, (column) => `:'${set.columns[column] ?? ''}'`)};`,
      ],
      sql: `CREATE TEMP TABLE IF NOT EXISTS ${printName(name)} AS
SELECT format('%I.%I', ${oneLineLiteral(schema)}, ${memberNameSql(oneLineLiteral(name), columns)}) AS name,
  ${oneLineLiteral(table.sqlName)} AS on_table,
  format(${inlineSql(fillIndexTemplate(escaped, (column) => `%${column + 1}$L`))}, ${joined}) AS definition
FROM ${table.sqlName} AS scope
WHERE ${columns.map((column) => `${column} IS NOT NULL`).join(' AND ')}
GROUP BY ${grouped}
HAVING count(*) >= ${minRows}${maxScopes ? `\nORDER BY count(*) DESC, ${grouped}\nLIMIT ${maxScopes}` : ''}`,
    },
    { kind: 'prepares', sql: 'RESET row_security' },
  ];
}

export function dropScopesTableStep(set: IndexPerScope): MigrationStep {
  return {
    ...changeStep(`DROP TABLE IF EXISTS ${scopesTable(set)}`),
    waives: { rule: 'ban-drop-table', reason: "it is this migration's own temporary table" },
  };
}

/** A condition on a row of pg_index joined to its pg_class: the index is of this set, or a partition's share of one. */
export function memberCondition(set: IndexSet): string {
  const { sqlName, partitions } = set.table;
  if (set.kind === 'one' && !partitions)
    return `indexrelid = to_regclass(${oneLineLiteral(qualifiedIndexName(set))})`;
  const table = partitions
    ? `IN (SELECT relid FROM pg_partition_tree(${oneLineLiteral(sqlName)}))`
    : `= ${oneLineLiteral(sqlName)}::regclass`;
  return `indrelid ${table} AND relname ~ ${oneLineLiteral(memberPattern(indexNamePrefix(set.name)))}`;
}
