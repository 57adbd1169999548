import { findVectorScan, subterms } from '../../sql/index.js';
import { readSampleValue } from '../catalog/sample-value.js';
import type { Session } from '../session.js';
import type { BoundQuery } from './query.js';
import { setupSql, type StatementInput } from './session.js';

/** Values to plan a statement with. None may be NULL, or the planner would see that nothing matches. */
export async function sampleInput(database: Session, query: BoundQuery): Promise<StatementInput> {
  const scope: Record<string, string | null> = {};
  const setup = setupSql({ settings: query.innerSetup.settings }, {});
  for (const { sql } of query.scopes) {
    scope[sql] = await readSampleValue(database, query.table.sqlName, sql, setup);
  }
  return { vector: sampleVector(query), scope };
}

function sampleVector({ column, whole }: BoundQuery): string {
  const { distance } = findVectorScan(whole);
  const casts = distance ? [distance.query, distance.stored].flatMap(subterms) : [];
  const [cast] = casts.flatMap((term) =>
    term.kind === 'cast' ? (/\((\d+)\)/.exec(term.name)?.[1] ?? []) : [],
  );
  const width = column.width ?? Number(cast ?? 3);
  if (column.type === 'sparsevec') return `{1:1}/${width}`;
  return column.type.endsWith('bit') ? '1'.repeat(width) : `[${Array<number>(width).fill(1).join()}]`;
}
