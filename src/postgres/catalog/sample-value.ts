import { PostgresError } from '../protocol.js';
import type { Session } from '../session.js';

const UUID = '00000000-0000-4000-8000-000000000001';
const LIKELY_VALUES = ['1', UUID, '2024-01-01', '{1}', `{${UUID}}`, '192.0.2.1', '{}'];

/** Some value of the type that an expression over a table's row has. `setup` is run before it is read. */
export async function readSampleValue(
  database: Session,
  table: string,
  expression: string,
  setup = '',
): Promise<string | null> {
  // coalesce with NULL gives a domain's base type, whose values need meet no CHECK.
  const [type] = await database.inRolledBackTransaction(
    () =>
      database.query<{ name: string; label: string | null }>(
        `SELECT format('%s.%I', typnamespace::regnamespace, typname) AS name,
           (SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder LIMIT 1) AS label
         FROM pg_type t WHERE oid = pg_typeof((SELECT coalesce(${expression}, NULL) FROM ${table} LIMIT 0))`,
      ),
    setup,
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
