import {
  rethrowAtSource,
  setupSql,
  type Database,
  type Query,
  type Scope,
  type Session,
  type TextRow,
} from '../postgres/index.js';
import { identifier } from '../sql/index.js';
import { hashPoint, isZeroVector, packPoint, unpackPoint } from './packed.js';
import type { Point } from './points.js';
import { vectorSpaceFor } from './space.js';
import { Spool } from './spool.js';

/** A row as the seeded table holds it. */
export interface StoredRow {
  readonly position: number;
  readonly key: string;
  /** Rows of one scope share this object. */
  readonly scope: Scope;
  readonly vector: 'null' | 'zero' | 'other';
  /** The same for rows with the same vector. */
  readonly digest: number;
}

const FETCH_ROWS = 500;

export function rowKey(parts: Readonly<TextRow>): string {
  return parts.join('\0');
}

/** A table's rows. Only their keys and scopes are held in memory. */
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
    this.rows.push({ position, key, scope, vector, digest: point ? hashPoint(point) : 0 });
    this.positions.set(key, position);
  }

  find(key: string): StoredRow | undefined {
    return this.rows[this.positions.get(key) ?? -1];
  }

  vectorOf({ position }: StoredRow): Point | null {
    return unpackPoint(this.vectors.get(position));
  }

  /** What the statement takes its distance from: the vector, or an expression of it. */
  rankedOf({ position }: StoredRow): Point | null {
    return unpackPoint(this.ranked.get(position));
  }

  /** The rows that hold each of some vectors. */
  twinsOf(points: readonly Point[]): Map<Point, StoredRow[]> {
    const twins = new Map(points.map((point) => [hashPoint(point), [] as StoredRow[]]));
    for (const row of this.rows) twins.get(row.digest)?.push(row);
    return new Map(points.map((point) => [point, twins.get(hashPoint(point)) ?? []]));
  }

  close(): void {
    this.vectors.close();
    this.ranked.close();
  }
}

/** Reads the table back, whoever seeded it: defaults and triggers have then had their say. */
export async function readStoredRows(
  database: Database,
  query: Query,
  vectorSchema: string,
): Promise<StoredRows> {
  const { table, column, key, scopes, metric, innerSetup } = query;
  const [space, rankedSpace] = [vectorSpaceFor(column.type), vectorSpaceFor(metric.type)];
  const outputs = [
    space.outputSql(identifier(column.name), vectorSchema),
    metric.plain.stored ? 'NULL' : rankedSpace.outputSql(metric.storedSql, vectorSchema),
    ...key.map(identifier),
    ...scopes.map(({ sql }) => `(${sql})`),
  ];
  const stored = new StoredRows(metric.plain.stored);
  const known = new Map<string, Scope>();

  const readAll = async () => {
    await database.query(`DECLARE stored CURSOR FOR SELECT ${outputs.join(', ')} FROM ${table.sqlName}`);
    for (let fetched = FETCH_ROWS; fetched === FETCH_ROWS;) {
      const { rows } = await database.queryText({ text: `FETCH ${FETCH_ROWS} FROM stored` });
      fetched = rows.length;
      for (const [own, ranked, ...rest] of rows) {
        const values = rest.slice(key.length);
        const id = JSON.stringify(values);
        const scope =
          known.get(id) ?? Object.fromEntries(scopes.map(({ sql }, index) => [sql, values[index] ?? null]));
        known.set(id, scope);
        stored.add(
          rowKey(rest.slice(0, key.length)),
          scope,
          own ? space.fromOutput(own) : null,
          ranked ? rankedSpace.fromOutput(ranked) : null,
        );
      }
    }
  };
  // With row_security off, a policy that would hide rows from this role raises an error instead.
  await database
    .inRolledBackTransaction(
      readAll,
      setupSql({ settings: innerSetup.settings }, {}, { row_security: 'off' }),
    )
    .catch(
      rethrowAtSource(
        query.source,
        'advisor must be able to read every row of the table, with its scope',
        null,
      ),
    );
  return stored;
}

/** For a table without a key, a sum that changes when its rows move. */
export async function readPlacement(database: Session, { table }: Query): Promise<string | undefined> {
  if (table.key) return undefined;
  const [row] = await database.query<{ sum: string }>(
    `SELECT sum(hashtext(pg_relation_filenode(tableoid) || ctid::text))::text FROM ${table.sqlName}`,
  );
  return row?.sum;
}
