// The steps that concern a set of per-scope indexes as a whole: looking up its scopes, and labelling its indexes.
import { printName, scopeIndexNameSql, scopeIndexPattern } from '../../../sql/index.js';
import { fillIndexTemplate, type IndexPerScope, type PlannedTable } from '../plan/plan.js';
import { scopeSetLabel, type ScopeSet } from '../plan/scope-sets.js';
import { doBlock, forEachRow, inlineSql, oneLineLiteral } from '../sql-text.js';
import { changeStep, type MigrationStep } from './step.js';

export const INDEXES = 'pg_index JOIN pg_class ON oid = indexrelid';

/** The temporary table in which the migration keeps the scopes that it has looked up. */
export function scopesTable({ name }: IndexPerScope): string {
  return `pg_temp.${printName(name)}`;
}

/** The steps that look up the largest scopes once, and save them in `scopesTable`. */
export function findScopesSteps(set: IndexPerScope): MigrationStep[] {
  const { schema, name, table, minRows, maxScopes } = set;
  const columns = set.columns.map(printName);
  const grouped = columns.map((column) => `scope.${column}`).join(', ');
  const template = set.template.map((part) => (typeof part === 'string' ? part.replaceAll('%', '%%') : part));
  return [
    {
      kind: 'prepares',
      name: 'SEE_ALL_ROWS',
      why: 'Fail, rather than miss the scopes that row-level security would hide.',
      sql: 'SET row_security = off',
    },
    {
      kind: 'prepares',
      name: 'FIND_SCOPES',
      why: 'Find the scopes that get an index, with the largest first.',
      sql: `CREATE TEMP TABLE IF NOT EXISTS ${printName(name)} AS
SELECT format('%I.%I', ${oneLineLiteral(schema)}, ${scopeIndexNameSql(name, columns, oneLineLiteral)}) AS name,
  ${oneLineLiteral(table.sqlName)} AS on_table,
  format(${inlineSql(fillIndexTemplate({ template }, (column) => `%${column + 1}$L`))}, ${columns.join(', ')}) AS definition,
  row_number() OVER (ORDER BY count(*) DESC, ${grouped}) AS place
FROM ${table.sqlName} AS scope
WHERE ${columns.map((column) => `${column} IS NOT NULL`).join(' AND ')}
GROUP BY ${grouped}
HAVING count(*) >= ${minRows}
ORDER BY 4 LIMIT ${maxScopes ?? 'ALL'}`,
    },
    { kind: 'prepares', name: 'RESET_ROW_SECURITY', sql: 'RESET row_security' },
  ];
}

export function dropScopesTableStep(set: IndexPerScope): MigrationStep {
  const waives = { rule: 'ban-drop-table', reason: "it is this migration's own temporary table" };
  return changeStep(`DROP TABLE IF EXISTS ${scopesTable(set)}`, { name: 'FORGET_SCOPES', waives });
}

export function labelScopeSetStep(set: ScopeSet): MigrationStep {
  const members = `SELECT oid FROM ${INDEXES}\nWHERE NOT relispartition AND ${scopeSetCondition(set.name, set.table)}`;
  const label = `EXECUTE format('COMMENT ON INDEX %s IS %L', member, ${oneLineLiteral(scopeSetLabel(set))});`;
  return changeStep(doBlock(forEachRow('member', members, label), ['member regclass']), {
    name: 'LABEL_INDEXES',
    why: 'From this comment, advisor audit and advisor generate --url know which scopes should have an index.',
  });
}

/** A condition on `INDEXES` that holds for each index of the set, and for their partitions' indexes. */
export function scopeSetCondition(name: string, table: PlannedTable): string {
  return `${onTableCondition(table)} AND relname ~ ${oneLineLiteral(scopeIndexPattern(name))}`;
}

export function onTableCondition({ sqlName, partitions }: PlannedTable): string {
  const name = oneLineLiteral(sqlName);
  return partitions
    ? `indrelid IN (SELECT relid FROM pg_partition_tree(${name}))`
    : `indrelid = ${name}::regclass`;
}
