// The rows of a seeded table, read back from Postgres. Probes are drawn from them and ranked against them.
import type { OddVectors } from '../../core/index.js';
import {
  rethrowAtSource,
  setupSql,
  type Query,
  type Scope,
  type Session,
  type TextRow,
} from '../../postgres/index.js';
import { identifier } from '../../sql/index.js';
import { Spool } from '../spool.js';
import type { ResultTable } from '../truth/result-rows.js';
import { hashPoint, isZeroVector, packPoint, unpackPoint, type Point } from '../vectors/points.js';
import { vectorSpaceFor } from '../vectors/space.js';

/** A row as the seeded table holds it. */
export interface StoredRow {
  readonly position: number;
  readonly key: string;
  /** All rows of one scope share this object, so scopes can be compared by identity. */
  readonly scope: Scope;
  readonly vector: 'null' | 'zero' | 'other';
  /** A hash of the vector, which is equal for rows with equal vectors. */
  readonly hash: number;
}

const FETCH_ROWS = 500;

/** Joins the values of a row's key columns into one string. */
export function rowKey(parts: Readonly<TextRow>): string {
  return parts.join('\0');
}

/** Reads the key of each row of a result from these columns. An outer join can return rows that have none. */
export function readKeys({ rows, columns }: ResultTable, names: readonly string[]): string[] {
  const positions = names.map((name) => columns.indexOf(name));
  const keys = rows.map((row) => positions.map((position) => row[position] ?? null));
  return keys.filter(([first]) => first !== null).map(rowKey);
}

/** A table's rows. The keys and scopes are held in memory, and the vectors in a `Spool`. */
export class StoredRows {
  readonly rows: StoredRow[] = [];
  readonly positions = new Map<string, number>();
  private readonly vectors = new Spool();
  private readonly ranked: Spool;

  /** `isPlain` says that the statement ranks by the vector itself. */
  constructor(isPlain: boolean) {
    this.ranked = isPlain ? this.vectors : new Spool();
  }

  add(key: string, scope: Scope, point: Point | null, ranked: Point | null): void {
    const position = this.vectors.add(packPoint(point));
    if (this.ranked !== this.vectors) this.ranked.add(packPoint(ranked));
    const vector = !point ? 'null' : isZeroVector(point) ? 'zero' : 'other';
    this.rows.push({ position, key, scope, vector, hash: point ? hashPoint(point) : 0 });
    this.positions.set(key, position);
  }

  find(key: string): StoredRow | undefined {
    return this.rows[this.positions.get(key) ?? -1];
  }

  readVector({ position }: StoredRow): Point | null {
    return unpackPoint(this.vectors.get(position));
  }

  /** Reads the value that the statement ranks a row by: its vector, or an expression of that vector. */
  readRanked({ position }: StoredRow): Point | null {
    return unpackPoint(this.ranked.get(position));
  }

  /** Finds, for each of `points`, the rows that have that vector. */
  findByVector(points: readonly Point[]): Map<Point, StoredRow[]> {
    const byHash = new Map(points.map((point) => [hashPoint(point), [] as StoredRow[]]));
    for (const row of this.rows) byHash.get(row.hash)?.push(row);
    return new Map(points.map((point) => [point, byHash.get(hashPoint(point)) ?? []]));
  }

  /** Counts the NULL, zero and duplicate vectors, which pgvector treats specially. */
  countOddVectors(): OddVectors {
    const having = (kind: StoredRow['vector']) => this.rows.filter(({ vector }) => vector === kind);
    const hashes = Float64Array.from(having('other'), ({ hash }) => hash).sort();
    return {
      null: having('null').length,
      zero: having('zero').length,
      duplicate: hashes.filter((hash, index) => hash === hashes[index - 1]).length,
    };
  }

  close(): void {
    this.vectors.close();
    this.ranked.close();
  }
}

/** Reads the table back after seeding, so that the effects of defaults, triggers and scripts are included. */
export async function readStoredRows(
  session: Session,
  query: Query,
  vectorSchema: string,
): Promise<StoredRows> {
  const { table, column, key, scopes, metric, innerSetup } = query;
  const space = vectorSpaceFor(column.type);
  const computed = metric?.plain.stored === false ? metric : undefined;
  const rankedSpace = vectorSpaceFor(computed?.type ?? column.type);
  const outputs = [
    space.outputSql(identifier(column.name), vectorSchema),
    computed ? rankedSpace.outputSql(computed.storedSql, vectorSchema) : 'NULL',
    ...key.map(identifier),
    ...scopes.map(({ sql }) => `(${sql})`),
  ];
  const stored = new StoredRows(!computed);
  const knownScopes = new Map<string, Scope>();

  const readAll = async () => {
    await session.query(`DECLARE stored CURSOR FOR SELECT ${outputs.join(', ')} FROM ${table.sqlName}`);
    for (let fetched = FETCH_ROWS; fetched === FETCH_ROWS;) {
      const { rows } = await session.queryText({ text: `FETCH ${FETCH_ROWS} FROM stored` });
      fetched = rows.length;
      for (const [vector, ranked, ...rest] of rows) {
        const values = rest.slice(key.length);
        const id = JSON.stringify(values);
        const scope =
          knownScopes.get(id) ??
          Object.fromEntries(scopes.map(({ sql }, index) => [sql, values[index] ?? null]));
        knownScopes.set(id, scope);
        stored.add(
          rowKey(rest.slice(0, key.length)),
          scope,
          vector ? space.fromOutput(vector) : null,
          ranked ? rankedSpace.fromOutput(ranked) : null,
        );
      }
    }
  };
  // With row_security off, a policy that would hide rows from this role raises an error instead.
  const setup = setupSql({ settings: innerSetup.settings }, {}, { row_security: 'off' });
  const help =
    'advisor must be able to read every row of the table, including the columns that the statement filters on';
  await session.inRolledBackTransaction(readAll, setup).catch(rethrowAtSource(query.source, help, null));
  return stored;
}

/** For a table without a key, reads a checksum that changes when rows move, since they are identified by ctid. */
export async function readPlacement(session: Session, { table }: Query): Promise<string | undefined> {
  if (table.key) return undefined;
  const [row] = await session.query<{ sum: string }>(
    `SELECT sum(hashtext(pg_relation_filenode(tableoid) || ctid::text))::text FROM ${table.sqlName}`,
  );
  return row?.sum;
}

/** A subset of a table's rows, stored as one bit for each row. */
export class RowSet {
  size = 0;
  /** Whether some row was added more than once. */
  hasRepeats = false;
  private readonly bits: Uint8Array;

  /** `positions` maps the key of each of the table's rows to its position. */
  constructor(private readonly positions: ReadonlyMap<string, number>) {
    this.bits = new Uint8Array(Math.ceil(positions.size / 8));
  }

  add({ position }: StoredRow): void {
    if (this.hasPosition(position)) this.hasRepeats = true;
    else this.size++;
    this.bits[position >> 3] = (this.bits[position >> 3] ?? 0) | (1 << (position & 7));
  }

  has(key: string): boolean {
    return this.hasPosition(this.positions.get(key) ?? -1);
  }

  hasPosition(position: number): boolean {
    return ((this.bits[position >> 3] ?? 0) & (1 << (position & 7))) !== 0;
  }

  equals(other: RowSet): boolean {
    return Buffer.compare(this.bits, other.bits) === 0;
  }
}
