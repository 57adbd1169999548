import { at } from '../../core/index.js';
import { identifier, type Column } from '../../sql/index.js';
import type { Extent } from '../import.js';
import { entriesOf } from '../points.js';
import { countVisibleRows, readTableAccess } from './access.js';
import type { SampleSource } from './connection.js';
import type { SampleRequest } from './sample.js';
import { readLiveServer } from './server.js';
import { vectorReader } from './vectors.js';

/** From the statistics. Rows are counted only where there are none, or where a policy may hide some. */
export async function readSampleExtent(
  live: SampleSource,
  { plans, rows: most, width }: SampleRequest,
  source: Column,
): Promise<Extent> {
  const [plan, access] = [at(plans, 0), at(await readTableAccess(live, plans), 0)];
  const estimate = access.isFiltered ? null : access.estimate;
  const rows = Math.min(most, Math.round(estimate ?? (await countVisibleRows(live, plan, access, most))));
  if (width !== undefined && source.type !== 'sparsevec') return { rows, dimensions: width };

  const reader = vectorReader(live, await readLiveServer(live), source, access.types.get(source.name), width);
  const [first] = await live.query<{ vector: string }>(
    `SELECT (${reader.sql})::text AS vector FROM ${plan.table.sqlName} WHERE ${identifier(source.name)} IS NOT NULL LIMIT 1`,
  );
  const vector = reader.read(first?.vector ?? null);
  return { rows, dimensions: vector ? entriesOf(vector).length : 0 };
}
