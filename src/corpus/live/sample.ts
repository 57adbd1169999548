import { at, count, integer } from '../../core/index.js';
import { MAX_SAMPLED_ROWS } from '../../project/index.js';
import { identifier } from '../../sql/index.js';
import type { Random } from '../random.js';
import { countVisibleRows, readTableAccess, type TableAccess } from './access.js';
import type { SampleSource } from './connection.js';
import type { TableSampling } from './plan.js';
import { joinPathCondition, type JoinPath } from './routes.js';
import { SampledRows } from './rows.js';
import { readLiveServer, type LiveServer } from './server.js';
import { vectorReader } from './vectors.js';
import { valueSizeSql } from './widths.js';

export interface SampledTable {
  readonly sqlName: string;
  readonly access: TableAccess;
  readonly rows: SampledRows;
  /** Set where only the rows that these lead to were read. */
  readonly routes?: readonly JoinPath[];
}

export interface LiveSample {
  readonly server: LiveServer;
  /** The column that the vectors came from. */
  readonly vector: string | undefined;
  /** The rows of the searched table that the role can see. */
  readonly liveRows: number;
  /** The searched table first. */
  readonly tables: readonly SampledTable[];
}

export interface SampleRequest {
  readonly plans: readonly TableSampling[];
  readonly rows: number;
  /** The dimensions that the schema asks for. */
  readonly width: number | undefined;
}

export async function takeSample(
  live: SampleSource,
  request: SampleRequest,
  random: Random,
): Promise<LiveSample> {
  const { plans, rows: wanted, width } = request;
  const accesses = await readTableAccess(live, plans);
  const server = await readLiveServer(live);
  const [searched, access] = [at(plans, 0), at(accesses, 0)];
  const liveRows = await countVisibleRows(live, searched, access);

  // BERNOULLI gives each row the same chance, and so keeps each scope's share. SYSTEM would take whole blocks.
  // It aims a little high and the rest is thinned here, since a LIMIT would cut off the newest rows.
  const percent = Math.min(100, (100 * (wanted + 5 * Math.sqrt(wanted) + 20)) / liveRows);
  const clause = `TABLESAMPLE BERNOULLI (${percent}) REPEATABLE (${random.below(2 ** 31)})`;
  const rows = await readRows(live, { plan: searched, access, server, width }, clause);
  rows.thin(wanted, random);

  const tables: SampledTable[] = [{ sqlName: searched.table.sqlName, access, rows }];
  for (const [index, plan] of plans.entries()) {
    if (plan === searched) continue;
    const reading = { plan, access: at(accesses, index), server, width };
    tables.push(await readJoined(live, reading, rows, wanted));
  }
  return { server, vector: searched.vector?.name, liveRows, tables };
}

interface Reading {
  readonly plan: TableSampling;
  readonly access: TableAccess;
  readonly server: LiveServer;
  readonly width: number | undefined;
}

/** A filter must find in the sandbox every row that it would find live, so these are never thinned. */
async function readJoined(
  live: SampleSource,
  reading: Reading,
  searched: SampledRows,
  wanted: number,
): Promise<SampledTable> {
  const { plan, access } = reading;
  const { sqlName } = plan.table;
  const isSmall = (await countVisibleRows(live, plan, access, wanted + 1)) <= wanted;
  const routes =
    isSmall || !plan.routes?.every((route) => startsIn(route, searched)) ? undefined : plan.routes;
  const { sql, values } = joinPathCondition(routes ?? [], (column) => searched.valuesOf(column));
  const rows = await readRows(live, reading, `WHERE ${sql || 'true'} LIMIT ${MAX_SAMPLED_ROWS + 1}`, values);
  if (rows.length <= MAX_SAMPLED_ROWS) return { sqlName, access, rows, routes };
  throw live.refuse(
    `${count(searched.length, 'sampled row')} may depend on more than ${integer(MAX_SAMPLED_ROWS)} of ${sqlName}`,
    routes
      ? 'lower rows'
      : 'use a file or sql corpus, since the statement does not join that table by a plain equality',
  );
}

function startsIn({ from, via }: JoinPath, searched: SampledRows): boolean {
  return via ? startsIn(via.route, searched) : from.every((name) => searched.copied.includes(name));
}

async function readRows(
  live: SampleSource,
  { plan, access, server, width }: Reading,
  clause: string,
  values?: readonly unknown[],
) {
  const { table, vector } = plan;
  const readable = table.columns.filter(
    (each) => access.types.has(each.name) && !each.generated && each !== vector,
  );
  const copied = readable.filter((column) => plan.copied.includes(column));
  const measured = readable.filter((column) => !plan.copied.includes(column));
  const reader = vector && vectorReader(live, server, vector, access.types.get(vector.name), width);
  const outputs = [
    reader?.sql ?? 'NULL',
    ...copied.map(({ name }) => identifier(name)),
    ...measured.map((column) =>
      valueSizeSql(column, access.types.get(column.name) ?? '', server.majorVersion),
    ),
  ];
  const rows = new SampledRows(
    copied.map(({ name }) => name),
    measured.map(({ name }) => name),
  );
  const select = `SELECT ${outputs.join(', ')} FROM ${table.sqlName} ${clause}`;
  for await (const [text = null, ...cells] of live.stream(select, values)) {
    rows.add(reader?.read(text) ?? null, cells);
  }
  return rows;
}
