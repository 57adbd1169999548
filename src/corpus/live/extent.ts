import { at } from '../../collections.js';
import type { Column } from '../../sandbox/catalog.js';
import { identifier } from '../../sql/quote.js';
import type { Extent } from '../import.js';
import { entriesOf } from '../points.js';
import { accessTo, visibleRows } from './access.js';
import type { Live } from './connection.js';
import type { Request } from './sample.js';
import { readServer } from './server.js';
import { vectorReader } from './vectors.js';

/** From the statistics. Rows are counted only where there are none, or where a policy may hide some. */
export async function readExtent(
  live: Live,
  { plans, rows: most, width }: Request,
  source: Column,
): Promise<Extent> {
  const [plan, access] = [at(plans, 0), at(await accessTo(live, plans), 0)];
  const estimate = access.isFiltered ? null : access.estimate;
  const rows = Math.min(most, Math.round(estimate ?? (await visibleRows(live, plan, access, most))));
  if (width !== undefined && source.type !== 'sparsevec') return { rows, dimensions: width };

  const reader = vectorReader(live, await readServer(live), source, access.types.get(source.name), width);
  const [first] = await live.query<{ vector: string }>(
    `SELECT (${reader.sql})::text AS vector FROM ${plan.table.sqlName} WHERE ${identifier(source.name)} IS NOT NULL LIMIT 1`,
  );
  const vector = reader.read(first?.vector ?? null);
  return { rows, dimensions: vector ? entriesOf(vector).length : 0 };
}
