// Reads the file of the application's real queries.
import { count, formatInteger, list, range } from '../../core/index.js';
import type { Database } from '../../postgres/index.js';
import type { FileRef } from '../../project/index.js';
import type { RealQuery, SeedRow } from '../load.js';
import type { SeedModel } from '../seed/model.js';
import type { RefuseSpace } from '../space.js';
import { openTable } from './open.js';
import { fieldsOf } from './query-fields.js';
import { withNormaliser } from './query-values.js';
import { countItems, type ReadOptions } from './table.js';
import { readTypedRows, selectVector } from './values.js';

const MAX_QUERIES = 2000;

/** `rows` are the corpus's, whose width the queries must have. */
export async function readRealQueries(
  database: Database,
  ref: FileRef,
  options: ReadOptions,
  model: SeedModel,
  rows: () => AsyncIterable<SeedRow>,
): Promise<{ queries: RealQuery[]; caveats: string[] }> {
  const file = await openTable(ref, 'whole', options);
  const fields = fieldsOf(file, model);
  const { column, position } = fields.vector;
  const width = column.width ?? (column === model.source ? await widthIn(rows()) : null);
  const selection = {
    cells: fields.inputs.map((input) => input.position),
    vector: selectVector(position, column, width),
  };

  const total = await countItems(file.rows({ cells: [] }));
  const used = Math.min(total, MAX_QUERIES);
  const picked = new Set(range(used).map((index) => Math.floor((index * total) / used)));
  const queries: RealQuery[] = [];
  await withNormaliser(database, model, fields, async (normalise, targets) => {
    let index = 0;
    for await (const { number, vector, cells } of readTypedRows(file, selection, targets)) {
      if (!picked.has(index++) || !vector) continue;
      const refuse: RefuseSpace = (message, help) => file.refuse(number, message, help);
      queries.push(await normalise(vector, cells, refuse));
    }
  });
  if (queries.length === 0) throw file.refuse(undefined, 'no query has a vector', `fill in ${column.name}`);

  const { name, scopes } = model.query;
  const drawn = scopes.filter(({ sql }) => !fields.scopes.has(sql)).map(({ label }) => label);
  const caveats = [
    total > used &&
      `${ref.file} has ${formatInteger(total)} queries, of which ${formatInteger(used)} were taken, evenly spread.`,
    used > queries.length &&
      `Left out of ${ref.file}: ${count(used - queries.length, 'query', 'queries')} without a vector.`,
    drawn.length > 0 &&
      `${ref.file} gives no ${list(drawn)}, so ${name} asked its queries with values from the rows.`,
  ];
  return { queries, caveats: caveats.filter((caveat) => caveat !== false) };
}

async function widthIn(rows: AsyncIterable<SeedRow>): Promise<number | null> {
  for await (const { vector } of rows) if (vector) return vector.length;
  return null;
}
