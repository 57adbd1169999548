// Loads the rows of a corpus into a sandbox's tables.
import { at, list, range, unique } from '../core/index.js';
import { describePostgresError, int32, PostgresError, type Database, type Scope } from '../postgres/index.js';
import type { Table } from '../sql/index.js';
import type { LiveTableAccess } from './live/access.js';
import type { SliceDraft } from './probes/drafts.js';
import type { SeedModel } from './seed/model.js';
import type { Staging } from './seed/staging.js';
import type { Point } from './vectors/points.js';
import { vectorSpaceFor, type Refuse, type VectorSpace } from './vectors/space.js';

export interface SeedRow {
  /** The row's line in its file, or its ordinal. It increases from row to row. */
  readonly number: number;
  readonly vector: Point | null;
  /** The row's other values, as text. */
  readonly cells: readonly (string | null)[];
}

/** A search that the application really sent. */
export interface RealQuery {
  /** The query vector, in the type and width of the searched column. */
  readonly vector: Point;
  /** The values of the query's scopes, as Postgres prints them. Missing values are drawn from the rows. */
  readonly scope: Scope | undefined;
}

/** The rows to load into a query's table, and into the tables that it joins or references. */
export interface SeedData {
  readonly model: SeedModel;
  readonly staging: Staging;
  readonly rows: AsyncIterable<SeedRow>;
  /** The probes, if the rows were generated around them. Otherwise probes are drawn from the rows. */
  readonly slices?: readonly SliceDraft[];
  /** The application's real queries, which become probes in addition to the drawn ones. */
  readonly queries?: readonly RealQuery[];
  readonly caveats: readonly string[];
  /** The share of a file or a sample that these rows are. */
  readonly share?: number;
  /** The live database that the rows were sampled from. */
  readonly live?: LiveTableAccess;
  /** Says how many rows were meant to be eligible in a scope. It is valid once the rows are loaded. */
  readonly plannedRows?: (scope: Scope) => number;
  /** Gives the rows of the statement's further searches, and of its query rows. Each part is loaded before the next is made. */
  readonly furtherParts?: () => AsyncIterable<SeedData>;
  /** Runs once the rows are loaded. */
  readonly finish?: () => Promise<void>;
  /** Makes the error for a row that a table refused. */
  readonly rejected: (row: number, cause: string) => Error;
}

/** A trigger, with the statements that disable it and restore it. */
interface Trigger {
  readonly name: string;
  readonly table: number;
  readonly disableSql: string;
  readonly enableSql: string;
}

const BATCH_BYTES = 16 * 2 ** 20;
const COPY_HEADER = Buffer.from('PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0', 'latin1');
const COPY_TRAILER = Buffer.from([0xff, 0xff]);

const TRIGGERS = `
  SELECT tgname AS name, tgrelid AS table,
    format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', name, tgname) AS "disableSql",
    format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', name, CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname) AS "enableSql"
  FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid, format('%s.%I', relnamespace::regnamespace, relname) AS name
  WHERE tgrelid = ANY ($1) AND NOT tgisinternal AND tgenabled IN ('O', 'A') AND tgtype & $2 > 0`;

/** The bits of `tgtype`. */
const EVENTS = { insert: 4, update: 16 };

const UNLOADABLE_TABLES = `
  SELECT relname AS name, row_security_active(oid) AS bound FROM pg_class
  WHERE oid = ANY ($1) AND (row_security_active(oid) OR NOT pg_has_role(relowner, 'USAGE'))`;

/**
 * Sends the rows by binary COPY to a staging table, and inserts them from there, so that Postgres
 * itself converts each cell, computes the other columns and checks every constraint.
 */
export async function loadRows(
  database: Database,
  seed: SeedData,
): Promise<{ rows: number; caveats: string[] }> {
  const { staging, model } = seed;
  const { table } = model.query;
  const space = vectorSpaceFor(model.source.type);
  const cells = range(staging.cells).map((index) => `, cell${index} text`);
  const triggers = await readTriggers(database, model.tables);
  for (const { disableSql } of triggers) await database.query(disableSql);
  await database.query(`SET search_path = ${model.searchPath}`);
  await database.query(
    `CREATE TEMP TABLE advisor_staging (n int4, vector ${space.wireType(model.vectorSchema)}${cells.join('')})`,
  );

  let rows = 0;
  for await (const { numbers, tuples } of batches(seed.rows, space)) {
    const insert = staging.insertSql();
    await database.copy('advisor_staging', Buffer.concat([COPY_HEADER, ...tuples, COPY_TRAILER]));
    await database.query(insert, [numbers.at(-1)]).catch(async (error: unknown) => {
      if (!(error instanceof PostgresError)) throw error;
      const first = await findFirstRejected(database, insert, numbers, error);
      throw seed.rejected(first.number, describePostgresError(first.error));
    });
    await database.query('TRUNCATE advisor_staging');
    rows += numbers.length;
  }

  await database.query('DROP TABLE advisor_staging');
  await database.resetSession();
  await seed.finish?.();
  for (const { enableSql } of triggers) await database.query(enableSql);
  const onSearched = triggers.filter((each) => table.partitions.includes(each.table));
  const names = list(unique(onSearched.map(({ name }) => name)));
  return {
    rows,
    caveats: names
      ? [`The triggers of ${table.name} were turned off while the test rows were loaded: ${names}.`]
      : [],
  };
}

/**
 * Reads the enabled triggers that fire on an event, so that they can be disabled while rows are written. They
 * expect an application around them, and could overwrite chosen values, add rows or call out of the database.
 */
export function readTriggers(
  database: Database,
  tables: readonly Table[],
  event: keyof typeof EVENTS = 'insert',
): Promise<Trigger[]> {
  return database.query<Trigger>(TRIGGERS, [tables.flatMap(({ partitions }) => partitions), EVENTS[event]]);
}

/**
 * Refuses a table that the current role does not own, or whose row-level security applies to that role. Loading
 * must be able to write every row and read it back.
 */
export async function checkMayLoad(
  database: Database,
  tables: readonly Table[],
  refuse: Refuse,
): Promise<void> {
  const [table] = await database.query<{ name: string; bound: boolean }>(UNLOADABLE_TABLES, [
    tables.map(({ oid }) => oid),
  ]);
  if (!table) return;
  const cause = table.bound
    ? `the row-level security of ${table.name} applies to`
    : `${table.name} does not belong to`;
  const right = table.bound ? 'BYPASSRLS' : "its owner's role";
  throw refuse(
    `${cause} the role that advisor connects as`,
    `give that role ${right}, connect as a superuser, or leave out --server`,
  );
}

/** Finds the first row that an INSERT rejects. Postgres does not say which row failed, so this bisects the batch. */
async function findFirstRejected(
  database: Database,
  insert: string,
  numbers: readonly number[],
  failure: PostgresError,
) {
  let low = 0;
  let high = numbers.length - 1;
  let error = failure;
  while (low < high) {
    const middle = (low + high) >> 1;
    try {
      await database.inRolledBackTransaction(() => database.query(insert, [numbers[middle]]));
      low = middle + 1;
    } catch (thrown) {
      if (!(thrown instanceof PostgresError)) throw thrown;
      high = middle;
      error = thrown;
    }
  }
  return { number: at(numbers, high), error };
}

async function* batches(rows: SeedData['rows'], space: VectorSpace) {
  let batch = { numbers: [] as number[], tuples: [] as Buffer[], bytes: 0 };
  for await (const row of rows) {
    const tuple = encodeTuple(row, space);
    batch.numbers.push(row.number);
    batch.tuples.push(tuple);
    batch.bytes += tuple.length;
    if (batch.bytes < BATCH_BYTES) continue;
    yield batch;
    batch = { numbers: [], tuples: [], bytes: 0 };
  }
  if (batch.bytes > 0) yield batch;
}

/** Encodes one tuple in COPY's binary format: the number of fields, then each field's length and bytes. */
function encodeTuple({ number, vector, cells }: SeedRow, space: VectorSpace): Buffer {
  const fields = [
    int32(number),
    vector && space.toWire(vector),
    ...cells.map((cell) => (cell === null ? null : Buffer.from(cell))),
  ];
  return Buffer.concat([
    int32(fields.length).subarray(2),
    ...fields.flatMap((field) => (field ? [int32(field.length), field] : [int32(-1)])),
  ]);
}
