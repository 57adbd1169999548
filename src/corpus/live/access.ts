// What the live database has of a table, and what the sampling role may see of it.
import { at, list } from '../../core/index.js';
import { printName, type Column } from '../../sql/index.js';
import type { SampleSource } from './connection.js';
import type { TableSampling } from './plan.js';

export interface TableAccess {
  /** The type of each column that the role may select. */
  readonly types: ReadonlyMap<string, string>;
  /** The columns that it may not. */
  readonly denied: readonly string[];
  /** Quoted where it needs to be. */
  readonly role: string;
  /** Whether row-level security binds the role. */
  readonly isFiltered: boolean;
  /** By the statistics, which no policy affects. Null where there are none. */
  readonly estimate: number | null;
}

interface Relation extends Omit<TableAccess, 'types' | 'denied'> {
  readonly isSampleable: boolean;
  readonly mayUseSchema: boolean;
  readonly columns: readonly { name: string; type: string; maySelect: boolean }[];
}

/** It is found by name, since a cast to regclass fails without USAGE on the schema. */
const RELATION = `
  SELECT quote_ident(current_user) AS role, c.relkind IN ('r', 'p', 'm') AS "isSampleable",
    has_schema_privilege(n.oid, 'USAGE') AS "mayUseSchema", row_security_active(c.oid) AS "isFiltered",
    (SELECT sum(reltuples::float8) FROM pg_class WHERE relkind <> 'p' AND reltuples > 0
       AND (oid = c.oid OR oid IN (SELECT relid FROM pg_partition_tree(c.oid)))) AS estimate,
    (SELECT coalesce(json_agg(json_build_object('name', attname, 'type', typname,
       'maySelect', has_column_privilege(c.oid, attnum, 'SELECT'))), '[]')
     FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
     WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2`;

/** Refuses unless every table and column that is needed can be read. One error names all the grants. */
export async function readTableAccess(
  live: SampleSource,
  plans: readonly TableSampling[],
): Promise<TableAccess[]> {
  const [accesses, closed, grants]: [TableAccess[], string[], Set<string>] = [[], [], new Set()];
  for (const plan of plans) {
    const { schema, sqlName } = plan.table;
    const needed = [plan.vector ?? [], plan.needed].flat();
    const { columns, mayUseSchema, role, isFiltered, estimate } = await relationOf(live, plan, needed);
    const denied = columns.flatMap(({ name, maySelect }) => (maySelect ? [] : name));
    const maySelect = denied.length < columns.length && !needed.some(({ name }) => denied.includes(name));
    if (!mayUseSchema) grants.add(`GRANT USAGE ON SCHEMA ${printName(schema)} TO ${role};`);
    if (!maySelect) grants.add(`GRANT SELECT ON ${sqlName} TO ${role};`);
    if (!mayUseSchema || !maySelect) closed.push(sqlName);
    const types = new Map(columns.flatMap(({ name, type, maySelect }) => (maySelect ? [[name, type]] : [])));
    accesses.push({ types, denied, role, isFiltered, estimate });
  }
  if (closed.length === 0) return accesses;
  throw live.refuse(`${at(accesses, 0).role} may not read ${list(closed)}`, `run ${[...grants].join(' ')}`);
}

/** Counts no further than `limit`. */
export async function countVisibleRows(
  live: SampleSource,
  plan: TableSampling,
  access: TableAccess,
  limit?: number,
): Promise<number> {
  const { sqlName } = plan.table;
  const source = limit === undefined ? sqlName : `(SELECT FROM ${sqlName} LIMIT ${limit}) AS first`;
  // A policy that reads one of the application's settings may raise an error without it.
  const help = access.isFiltered
    ? `if a policy is the cause, run ALTER ROLE ${access.role} BYPASSRLS`
    : undefined;
  const { rows } = at(
    await live.query<{ rows: number }>(`SELECT count(*)::float8 AS rows FROM ${source}`, [], help),
    0,
  );
  if (rows > 0) return rows;
  if (access.isFiltered && (plan.vector ?? access.estimate) !== null) {
    throw live.refuse(
      `row-level security hides every row of ${sqlName} from ${access.role}`,
      bypassRlsHelp(sqlName, access),
    );
  }
  if (plan.vector) throw live.refuse(`${sqlName} is empty there`, 'sample a database that has rows');
  return rows;
}

export function bypassRlsHelp(sqlName: string, { role }: TableAccess): string {
  return `run ALTER ROLE ${role} BYPASSRLS, or CREATE POLICY advisor ON ${sqlName} FOR SELECT TO ${role} USING (true)`;
}

async function relationOf(
  live: SampleSource,
  { table }: TableSampling,
  needed: readonly Column[],
): Promise<Relation> {
  const [relation] = await live.query<Relation>(RELATION, [table.schema, table.name]);
  if (!relation) {
    throw live.refuse(
      `it has no table ${table.sqlName}`,
      "check that the URL names the application's database",
    );
  }
  if (!relation.isSampleable) {
    throw live.refuse(
      `${table.sqlName} is a view or a foreign table there, and a table in the schema`,
      'sample the database that holds the table itself',
    );
  }
  const missing = needed.find((column) => !relation.columns.some(({ name }) => name === column.name));
  if (!missing) return relation;
  throw live.refuse(
    `${table.sqlName} has no column ${missing.name} there`,
    `migrate that database, or give the column's values in the config, as in columns: { ${table.name}.${missing.name}: "EXPRESSION" }`,
  );
}
