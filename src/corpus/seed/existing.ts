import { countRows, type Database } from '../../postgres/index.js';
import { identifier, type Column, type Table } from '../../sql/index.js';

/** The rows that migrations left in a table. */
export interface Existing {
  readonly rows: number;
  /** New rows are numbered from above this, to stay clear of its keys. */
  readonly lastNumber: number;
  /** The values in its first rows. */
  readonly values: ReadonlyMap<Column, readonly string[]>;
}

const SAMPLE_ROWS = 50;
/** A key beyond this is no count of rows, and new numbers will not reach it. */
const MAX_NUMBER = 1e9;

export async function readExisting(database: Database, table: Table): Promise<Existing> {
  const { columns, sqlName, key } = table;
  const rows = await countRows(database, sqlName);
  if (rows === 0) return { rows, lastNumber: 0, values: new Map() };

  const maxima = columns
    .filter(({ name, type }) => key?.includes(name) && /^int\d$/.test(type))
    .map(({ name }) => `, max(${identifier(name)}) FILTER (WHERE ${identifier(name)} < ${MAX_NUMBER})`);
  const last = await database.queryText({
    text: `SELECT greatest(count(*) ${maxima.join('')}) FROM ${sqlName}`,
  });
  const sample = await database.queryText({ text: `SELECT * FROM ${sqlName} LIMIT ${SAMPLE_ROWS}` });
  return {
    rows,
    lastNumber: Number(last.rows[0]?.[0]),
    values: new Map(columns.map((column, index) => [column, sample.rows.flatMap((row) => row[index] ?? [])])),
  };
}
