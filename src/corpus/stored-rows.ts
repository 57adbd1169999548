import type { Query, Scope } from '../query/query.js';
import { blame } from '../sandbox/blame.js';
import type { Database, TextRow } from '../sandbox/database.js';
import { identifier } from '../sql/quote.js';
import type { Point } from './points.js';
import { spaceOf } from './space.js';

/** A row as the seeded table holds it. */
export interface StoredRow {
  readonly key: string;
  readonly vector: Point | null;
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
  const { table, column, key, scopes } = query;
  const space = spaceOf(column.type);
  const outputs = [
    space.outputSql(identifier(column.name), vectorSchema),
    ...key.map((part) => identifier(part.column)),
    ...scopes.map(({ sql }) => `(${sql})`),
  ];
  const stored: StoredRow[] = [];
  const known = new Map<string, Scope>();

  const readAll = async () => {
    await database.query(`DECLARE stored CURSOR FOR SELECT ${outputs.join(', ')} FROM ${table.sqlName}`);
    for (let fetched = FETCH_ROWS; fetched === FETCH_ROWS;) {
      const { rows } = await database.queryText({ text: `FETCH ${FETCH_ROWS} FROM stored` });
      fetched = rows.length;
      for (const [vector, ...rest] of rows) {
        const values = rest.slice(key.length);
        const id = JSON.stringify(values);
        const scope =
          known.get(id) ?? Object.fromEntries(scopes.map(({ sql }, index) => [sql, values[index] ?? null]));
        known.set(id, scope);
        stored.push({
          key: keyOf(rest.slice(0, key.length)),
          vector: vector ? space.fromOutput(vector) : null,
          scope,
        });
      }
    }
  };
  // With row_security off, a policy that would hide rows from this role raises an error instead.
  await database
    .tentatively(readAll, 'SET LOCAL row_security = off')
    .catch(blame(query.source, 'advisor must be able to read every row of the table, with its scope', null));
  return stored;
}
