import { at } from '../collections.js';
import type { AdvisorError } from '../errors.js';
import type { Query } from '../query/query.js';
import { causeOf } from '../sandbox/blame.js';
import type { Column } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import { PostgresError } from '../sandbox/protocol.js';
import { identifier } from '../sql/quote.js';
import { fillerFor, isTextual } from './filler.js';
import type { Point } from './points.js';
import type { SliceDraft } from './probes.js';
import { spaceOf, type Space } from './space.js';

export interface SeedRow {
  /** Rises from row to row: a file's line, or a count. */
  readonly number: number;
  readonly vector: Point | null;
  /** A text value for each of the seed's columns. */
  readonly cells: readonly (string | null)[];
}

/** Rows for a query's table. Columns that it does not list get their default, or filler. */
export interface Seed {
  readonly columns: readonly Column[];
  readonly rows: Iterable<SeedRow> | AsyncIterable<SeedRow>;
  /** Where the rows are built around their probes. Otherwise probes are drawn from the rows. */
  readonly slices?: readonly SliceDraft[];
  readonly caveats: readonly string[];
  /** Makes the error for a row that the table refused. */
  readonly rejected: (row: number, cause: string) => AdvisorError;
}

const BATCH_BYTES = 16 * 2 ** 20;
const COPY_HEADER = Buffer.from('PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0', 'latin1');
const COPY_TRAILER = Buffer.from([0xff, 0xff]);

/**
 * Sends the rows by binary COPY to a staging table, and inserts them from there, so that Postgres
 * itself converts each cell, applies defaults and computes the filler. Returns how many were sent.
 */
export async function load(
  database: Database,
  query: Query,
  seed: Seed,
  vectorSchema: string,
): Promise<number> {
  const { table } = query;
  const space = spaceOf(query.column.type);
  const cells = seed.columns.map((_, index) => `, cell${index} text`).join('');
  await database.query(
    `CREATE TEMP TABLE advisor_staging (n int4, vector ${space.wireType(vectorSchema)}${cells})`,
  );
  // Only this table is seeded, so its rows have no parents.
  for (const name of table.foreignKeys) {
    await database.query(`ALTER TABLE ${table.sqlName} DROP CONSTRAINT ${identifier(name)}`);
  }

  const insert = insertSql(query, seed.columns);
  let total = 0;
  for await (const { numbers, tuples } of batches(seed.rows, space)) {
    await database.copy('advisor_staging', Buffer.concat([COPY_HEADER, ...tuples, COPY_TRAILER]));
    await database.query(insert, [numbers.at(-1)]).catch(async (error: unknown) => {
      if (!(error instanceof PostgresError)) throw error;
      const first = await firstRejected(database, insert, numbers, error);
      throw seed.rejected(first.number, causeOf(first.error));
    });
    await database.query('TRUNCATE advisor_staging');
    total += numbers.length;
  }

  await database.query('DROP TABLE advisor_staging');
  return total;
}

function insertSql({ table, column: vectorColumn }: Query, given: readonly Column[]): string {
  const values = table.columns.flatMap((column) => {
    if (column.generated) return [];
    if (column === vectorColumn) return { column, sql: `vector::${column.sqlType}` };
    const index = given.indexOf(column);
    // An explicit cast would cut a long text short in silence.
    if (index >= 0) {
      return { column, sql: isTextual(column) ? `cell${index}` : `cell${index}::${column.sqlType}` };
    }
    const sql = column.hasDefault ? undefined : fillerFor(column);
    return sql ? { column, sql } : [];
  });
  return `INSERT INTO ${table.sqlName} (${values.map(({ column }) => identifier(column.name)).join(', ')})
    OVERRIDING SYSTEM VALUE SELECT ${values.map(({ sql }) => sql).join(', ')} FROM advisor_staging WHERE n <= $1`;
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
      await database.tentatively(() => database.query(insert, [numbers[middle]]));
      low = middle + 1;
    } catch (thrown) {
      if (!(thrown instanceof PostgresError)) throw thrown;
      [high, error] = [middle, thrown];
    }
  }
  return { number: at(numbers, high), error };
}

async function* batches(rows: Seed['rows'], space: Space) {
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
function encode({ number, vector, cells }: SeedRow, space: Space): Buffer {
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

function int32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(value);
  return bytes;
}
