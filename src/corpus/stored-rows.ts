import type { Query, Scope } from '../query/query.js';
import { enter } from '../query/session.js';
import { blame } from '../sandbox/blame.js';
import type { Database, TextRow } from '../sandbox/database.js';
import { identifier } from '../sql/quote.js';
import type { Point } from './points.js';
import { spaceOf } from './space.js';

/** A row as the seeded table holds it. */
export interface StoredRow {
  readonly key: string;
  readonly vector: Point | null;
  /** What the statement takes its distance from: the vector, or an expression of it. */
  readonly ranked: Point | null;
  /** Rows of one scope share this object. */
  readonly scope: Scope;
}

const FETCH_ROWS = 2000;

export function keyOf(parts: Readonly<TextRow>): string {
  return parts.join('\0');
}

/** Reads the table back, whoever seeded it: defaults and triggers have then had their say. */
export async function readStoredRows(
  database: Database,
  query: Query,
  vectorSchema: string,
): Promise<StoredRow[]> {
  const { table, column, key, scopes, metric, innerSession } = query;
  const [space, rankedSpace] = [spaceOf(column.type), spaceOf(metric.type)];
  const outputs = [
    space.outputSql(identifier(column.name), vectorSchema),
    metric.plain.stored ? 'NULL' : rankedSpace.outputSql(metric.storedSql, vectorSchema),
    ...key.map(identifier),
    ...scopes.map(({ sql }) => `(${sql})`),
  ];
  const stored: StoredRow[] = [];
  const known = new Map<string, Scope>();

  const readAll = async () => {
    await database.query(`DECLARE stored CURSOR FOR SELECT ${outputs.join(', ')} FROM ${table.sqlName}`);
    for (let fetched = FETCH_ROWS; fetched === FETCH_ROWS;) {
      const { rows } = await database.queryText({ text: `FETCH ${FETCH_ROWS} FROM stored` });
      fetched = rows.length;
      for (const [own, ranked, ...rest] of rows) {
        const vector = own ? space.fromOutput(own) : null;
        const values = rest.slice(key.length);
        const id = JSON.stringify(values);
        const scope =
          known.get(id) ?? Object.fromEntries(scopes.map(({ sql }, index) => [sql, values[index] ?? null]));
        known.set(id, scope);
        stored.push({
          key: keyOf(rest.slice(0, key.length)),
          vector,
          ranked: metric.plain.stored ? vector : ranked ? rankedSpace.fromOutput(ranked) : null,
          scope,
        });
      }
    }
  };
  // With row_security off, a policy that would hide rows from this role raises an error instead.
  await database
    .tentatively(readAll, enter({ settings: innerSession.settings }, {}, { row_security: 'off' }))
    .catch(blame(query.source, 'advisor must be able to read every row of the table, with its scope', null));
  return stored;
}

/** For a table without a key, a sum that changes when its rows move. */
export async function placementOf(database: Database, { table }: Query): Promise<string | undefined> {
  if (table.key) return undefined;
  const [row] = await database.query<{ sum: string }>(
    `SELECT sum(hashtext(pg_relation_filenode(tableoid) || ctid::text))::text FROM ${table.sqlName}`,
  );
  return row?.sum;
}
