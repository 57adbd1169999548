import { at, list, range, unique } from '../core/index.js';
import { describePostgresError, int32, PostgresError, type Database, type Scope } from '../postgres/index.js';
import type { Point } from './points.js';
import type { SliceDraft } from './probes.js';
import type { SeedModel } from './seed/model.js';
import { readTriggers } from './seed/safeguards.js';
import type { Staging } from './seed/staging.js';
import { vectorSpaceFor, type VectorSpace } from './space.js';

export interface SeedRow {
  /** Rises from row to row: a file's line, or a count. */
  readonly number: number;
  readonly vector: Point | null;
  readonly cells: readonly (string | null)[];
}

export interface RealQuery {
  /** Of the searched column's type and width. */
  readonly vector: Point;
  /** Values for the query's scopes, as Postgres prints them. Those that it lacks are drawn from the rows. */
  readonly scope: Scope | undefined;
}

/** Rows for a query's table, and with them the rows of the tables that it joins or refers to. */
export interface SeedData {
  readonly model: SeedModel;
  readonly staging: Staging;
  readonly rows: AsyncIterable<SeedRow>;
  /** Where the rows are built around their probes. Otherwise probes are drawn from the rows. */
  readonly slices?: readonly SliceDraft[];
  /** The application's real queries, to be probes beside those that are drawn. */
  readonly queries?: readonly RealQuery[];
  readonly caveats: readonly string[];
  /** Once the rows are loaded: how many were meant to be eligible in a scope, if that is known. */
  readonly plannedRows?: (scope: Scope) => number;
  /** Runs once the rows are loaded. */
  readonly finish?: () => Promise<void>;
  /** Makes the error for a row that a table refused. */
  readonly rejected: (row: number, cause: string) => Error;
}

const BATCH_BYTES = 16 * 2 ** 20;
const COPY_HEADER = Buffer.from('PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0', 'latin1');
const COPY_TRAILER = Buffer.from([0xff, 0xff]);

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
  for (const { off } of triggers) await database.query(off);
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
      const first = await firstRejected(database, insert, numbers, error);
      throw seed.rejected(first.number, describePostgresError(first.error));
    });
    await database.query('TRUNCATE advisor_staging');
    rows += numbers.length;
  }

  await database.query('DROP TABLE advisor_staging');
  await database.resetSession();
  await seed.finish?.();
  for (const { on } of triggers) await database.query(on);
  const own = list(
    unique(triggers.filter((each) => table.partitions.includes(each.table)).map(({ name }) => name)),
  );
  return {
    rows,
    caveats: own ? [`The triggers of ${table.name} were off while it was seeded: ${own}.`] : [],
  };
}

/** Postgres does not say which row of an INSERT failed, so it is found by bisection. */
async function firstRejected(
  database: Database,
  insert: string,
  numbers: readonly number[],
  failure: PostgresError,
) {
  let [low, high, error] = [0, numbers.length - 1, failure];
  while (low < high) {
    const middle = (low + high) >> 1;
    try {
      await database.inRolledBackTransaction(() => database.query(insert, [numbers[middle]]));
      low = middle + 1;
    } catch (thrown) {
      if (!(thrown instanceof PostgresError)) throw thrown;
      [high, error] = [middle, thrown];
    }
  }
  return { number: at(numbers, high), error };
}

async function* batches(rows: SeedData['rows'], space: VectorSpace) {
  let batch = { numbers: [] as number[], tuples: [] as Buffer[], bytes: 0 };
  for await (const row of rows) {
    const tuple = encode(row, space);
    batch.numbers.push(row.number);
    batch.tuples.push(tuple);
    batch.bytes += tuple.length;
    if (batch.bytes < BATCH_BYTES) continue;
    yield batch;
    batch = { numbers: [], tuples: [], bytes: 0 };
  }
  if (batch.bytes > 0) yield batch;
}

/** One tuple of COPY's binary format: a field count, then each field's length and bytes. */
function encode({ number, vector, cells }: SeedRow, space: VectorSpace): Buffer {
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
