import type { Database } from '../../postgres/index.js';
import type { Table } from '../../sql/index.js';
import type { Refuse } from './vector-source.js';

/** A trigger, with the statements that turn it off and on again. */
export interface Trigger {
  readonly name: string;
  readonly table: number;
  readonly off: string;
  readonly on: string;
}

const TRIGGERS = `
  SELECT tgname AS name, tgrelid AS table,
    format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', name, tgname) AS off,
    format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', name, CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname) AS on
  FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid, format('%s.%I', relnamespace::regnamespace, relname) AS name
  WHERE tgrelid = ANY ($1) AND NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgtype & $2 > 0`;

/** The bits of `tgtype`. */
const EVENTS = { insert: 4, update: 16 };

const HINDRANCES = `
  SELECT relname AS name, row_security_active(oid) AS bound FROM pg_class
  WHERE oid = ANY ($1) AND (row_security_active(oid) OR NOT pg_has_role(relowner, 'USAGE'))`;

/**
 * The triggers that are off while tables are loaded. They expect an application around them, and
 * would overwrite chosen values, add rows of their own or call out of the database.
 */
export function readTriggers(
  database: Database,
  tables: readonly Table[],
  event: keyof typeof EVENTS = 'insert',
): Promise<Trigger[]> {
  return database.query<Trigger>(TRIGGERS, [tables.flatMap(({ partitions }) => partitions), EVENTS[event]]);
}

/** Every row must be written and read back, which a superuser can do with any table. */
export async function checkMayLoad(
  database: Database,
  tables: readonly Table[],
  refuse: Refuse,
): Promise<void> {
  const [table] = await database.query<{ name: string; bound: boolean }>(HINDRANCES, [
    tables.map(({ oid }) => oid),
  ]);
  if (!table) return;
  const [cause, right] = table.bound
    ? [`the row-level security of ${table.name} binds`, 'BYPASSRLS']
    : [`${table.name} does not belong to`, "its owner's role"];
  throw refuse(
    `${cause} the role that advisor connects as`,
    `give that role ${right}, connect as a superuser, or leave out --server`,
  );
}
