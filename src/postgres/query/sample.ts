import { scanOf, subterms } from '../../sql/index.js';
import { sampleValue } from '../catalog/sample-value.js';
import type { Database } from '../sandbox/database.js';
import type { BoundQuery } from './query.js';
import { enter, type StatementInput } from './session.js';

/** Values to plan a statement with. None may be NULL, or the planner would see that nothing matches. */
export async function sampleInput(database: Database, query: BoundQuery): Promise<StatementInput> {
  const scope: Record<string, string | null> = {};
  const setup = enter({ settings: query.innerSession.settings }, {});
  for (const { sql } of query.scopes) {
    scope[sql] = await sampleValue(database, query.table.sqlName, sql, setup);
  }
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
