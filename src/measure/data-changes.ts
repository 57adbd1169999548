// A candidate's DDL can change the rows that a filter finds, while the filter's text stays the same.
import type { ColumnDef, Node, RangeVar } from 'libpg-query';
import { unique, VECTOR_TYPES } from '../core/index.js';
import { findStatementDependencies, mentionsName, type BoundQuery } from '../postgres/index.js';
import { findNodes, findTable, lastNameOf, type Column, type Table } from '../sql/index.js';
import type { Subject } from './subject.js';

/** Each holds every value of those before it, and compares them in the same way. */
const WIDENINGS = [
  ['int2', 'int4', 'int8'],
  ['varchar', 'text'],
];

/** The columns, other than vectors, whose values the candidate overwrites or makes compare in another way. */
export function findAlteredColumns({ query, catalog, ddl }: Subject<BoundQuery>): Column[] {
  const writes = ddl.flatMap(({ node }) => writesIn(node));
  return (ddl.length > 0 ? catalog.tables : []).flatMap((table) => {
    const former = findTable(query.catalog, [], table.schema, table.name);
    const parts = catalog.tables.filter(({ oid }) => table.partitions.includes(oid));
    const own = writes.filter(({ relation }) => parts.some((part) => isNamed(part, relation)));
    return table.columns.filter((column) => {
      const old = former?.columns.find(({ name }) => name === column.name);
      if (!old || [...VECTOR_TYPES, 'bit'].includes(old.type)) return false;
      return !holdsSameValues(old, column) || own.some(({ name }) => name === column.name);
    });
  });
}

/** For each table that the statement reads and the candidate takes rows from, how a finding says so. */
export function findRemovals({ query, catalog, access, statement, ddl }: Subject<BoundQuery>): string[] {
  const nodes = ddl.map(({ node }) => node);
  const targets = [
    ...findNodes(nodes, 'DeleteStmt').map(({ relation }) => relation),
    ...findNodes(findNodes(nodes, 'TruncateStmt'), 'RangeVar'),
  ];
  if (targets.length === 0) return [];
  const { searchPath, session } = query;
  const { tables, dependencies } = findStatementDependencies(statement.source, {
    catalog,
    access,
    searchPath,
    role: session.role,
  });
  const read = new Set(
    catalog.tables.filter(
      ({ oid, name }) => tables.includes(oid) || dependencies.some(({ text }) => mentionsName(text, name)),
    ),
  );
  // Rows also go with those of a partition, and with those that a foreign key refers to.
  for (const { partitions, foreignKeys } of read) {
    const related = [...partitions, ...foreignKeys.map(({ parent }) => parent)];
    for (const table of catalog.tables) if (related.includes(table.oid)) read.add(table);
  }
  const emptied = [...read].filter((table) => targets.some((target) => isNamed(table, target)));
  return unique(emptied.map(({ name }) => `only the rows that are not deleted from ${name}`));
}

function holdsSameValues(old: Column, now: Column): boolean {
  const isWider = WIDENINGS.some(
    (types) => types.includes(old.type) && types.indexOf(now.type) > types.indexOf(old.type),
  );
  const isLonger = now.type === 'varchar' && (now.width ?? Infinity) >= (old.width ?? Infinity);
  const fits = now.width === null || now.width === old.width || isLonger;
  return old.collation === now.collation && (old.type === now.type || isWider) && fits;
}

/** The columns that a statement updates, drops or converts with an expression. */
function writesIn(node: Node): { relation?: RangeVar; name?: string }[] {
  const updated = findNodes(node, 'UpdateStmt').flatMap(({ relation, targetList = [] }) =>
    targetList.flatMap((each) => ('ResTarget' in each ? { relation, name: each.ResTarget.name } : [])),
  );
  const { relation, cmds } = 'AlterTableStmt' in node ? node.AlterTableStmt : {};
  const replaced = findNodes(cmds, 'AlterTableCmd').filter(
    ({ subtype, name, def }) =>
      subtype === 'AT_DropColumn' ||
      (subtype === 'AT_AlterColumnType' && def && 'ColumnDef' in def && isComputed(def.ColumnDef, name)),
  );
  return [...updated, ...replaced.map(({ name }) => ({ relation, name }))];
}

/** Whether a USING clause is more than a cast of the column itself. */
function isComputed({ raw_default: using }: ColumnDef, name: string | undefined): boolean {
  const value = using && 'TypeCast' in using ? using.TypeCast.arg : using;
  return value !== undefined && !('ColumnRef' in value && lastNameOf(value.ColumnRef.fields) === name);
}

function isNamed({ schema, name }: Table, { schemaname = schema, relname }: RangeVar = {}): boolean {
  return schemaname === schema && relname === name;
}
