import type { Database } from '../sandbox/database.js';
import { PostgresError } from '../sandbox/protocol.js';
import { scanOf } from '../sql/search.js';
import { subterms } from '../sql/term.js';
import type { BoundQuery } from './query.js';
import { enter, type Input } from './session.js';

const UUID = '00000000-0000-4000-8000-000000000001';
const LIKELY_VALUES = ['1', UUID, '2024-01-01', '{1}', `{${UUID}}`, '192.0.2.1', '{}'];

/** Values to plan a statement with. None may be NULL, or the planner would see that nothing matches. */
export async function sampleInput(database: Database, query: BoundQuery): Promise<Input> {
  const scope: Record<string, string | null> = {};
  for (const { sql } of query.scopes) scope[sql] = await sampleOf(database, query, sql);
  return { vector: sampleVector(query), scope };
}

function sampleVector({ column, whole }: BoundQuery): string {
  const { distance } = scanOf(whole);
  const casts = distance ? [distance.query, distance.stored].flatMap(subterms) : [];
  const [cast] = casts.flatMap((term) =>
    term.kind === 'cast' ? (/\((\d+)\)/.exec(term.name)?.[1] ?? []) : [],
  );
  const width = column.width ?? Number(cast ?? 3);
  if (column.type === 'sparsevec') return `{1:1}/${width}`;
  return column.type.endsWith('bit') ? '1'.repeat(width) : `[${Array<number>(width).fill(1).join()}]`;
}

async function sampleOf(
  database: Database,
  { table, innerSession }: BoundQuery,
  sql: string,
): Promise<string | null> {
  // coalesce with NULL gives a domain's base type, whose values need meet no CHECK.
  const [type] = await database.tentatively(
    () =>
      database.query<{ name: string; label: string | null }>(
        `SELECT format('%s.%I', typnamespace::regnamespace, typname) AS name,
           (SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder LIMIT 1) AS label
         FROM pg_type t WHERE oid = pg_typeof((SELECT coalesce(${sql}, NULL) FROM ${table.sqlName} LIMIT 0))`,
      ),
    enter({ settings: innerSession.settings }, {}),
  );
  if (!type || type.label !== null) return type?.label ?? null;
  for (const value of type.name.includes('json') ? ['{"key": 1}'] : LIKELY_VALUES) {
    try {
      await database.query(`SELECT $1::text::${type.name}`, [value]);
      return value;
    } catch (error) {
      if (!(error instanceof PostgresError)) throw error;
    }
  }
  return null;
}
