// Reads a random sample of the searched table from a live database, and the rows of other tables that it joins to.
import type { Hash } from 'node:crypto';
import { at, count, formatInteger, range, sum, unique, type AdvisorError } from '../../core/index.js';
import {
  ignorePostgresError,
  type Query,
  type Scope,
  type ScopeExpression,
  type TextRow,
} from '../../postgres/index.js';
import { MAX_SAMPLED_ROWS } from '../../project/index.js';
import { identifier, type Column, type Table } from '../../sql/index.js';
import type { Extent } from '../import.js';
import type { Random } from '../random.js';
import { Spool } from '../spool.js';
import { entriesOf, packPoint, unpackPoint, type Point } from '../vectors/points.js';
import { vectorSpaceFor } from '../vectors/space.js';
import { countVisibleRows, readLiveTables, type LiveTable, type SampleSource } from './access.js';
import { valueSizeSql } from './filler.js';
import { joinPathCondition, type JoinPath, type TableSampling } from './plan.js';
import { readLiveServer, type LiveServer } from './server.js';

export interface SampledTable extends LiveTable {
  readonly rows: SampledRows;
  /** Set if the table was not read whole, but only the rows that these joins reach from the sampled rows. */
  readonly joinPaths: readonly JoinPath[] | undefined;
}

/** A scope that has more than its share of a sample, so that it can be probed at all. */
export interface SmallScope {
  readonly scope: Scope;
  readonly liveRows: number;
  readonly sampledRows: number;
}

export interface LiveSample {
  readonly server: LiveServer;

  /** How many rows of the searched table the role can see. */
  readonly liveRows: number;
  readonly smallScopes: readonly SmallScope[];
  /** The searched table comes first. */
  readonly tables: readonly SampledTable[];
}

/** A scope that would get fewer rows than this by chance gets this many, or all that it has. */
const ROWS_PER_SMALL_SCOPE = 10;
/** Small scopes take at most this share of a sample, and are at most this many. */
const SMALL_SCOPES = { share: 0.05, most: 200 };

/** Samples up to `wanted` rows of the searched table, and reads the rows of the other tables that they need. */
export async function takeSample(
  live: SampleSource,
  plans: readonly TableSampling[],
  wanted: number,
  random: Random,
  { scopes }: Pick<Query, 'scopes'>,
): Promise<LiveSample> {
  const liveTables = await readLiveTables(live, plans);
  const server = await readLiveServer(live.session);
  const searched = at(liveTables, 0);
  const { sqlName } = searched.table;
  const liveRows = await countVisibleRows(live, searched);

  const clause = sampleClause(wanted, liveRows, random);
  const smallScopes = await findSmallScopes(live, searched, scopes, { wanted, liveRows });
  const isSmall = scopeCondition(smallScopes);
  const others = `${sqlName} ${clause} WHERE (${isSmall.sql}) IS NOT TRUE`;
  const rows = await readRows(live, server, searched, others, isSmall.values);
  rows.keepAtMost(wanted - sum(smallScopes.map(({ sampledRows }) => sampledRows)), random);
  if (smallScopes[0]) {
    const readable = [...searched.types.keys()].map(identifier).join(', ');
    const position = `row_number() OVER (PARTITION BY ${Object.keys(smallScopes[0].scope).join(', ')})`;
    const firstRows = `(SELECT ${readable}, ${position} AS advisor_position FROM ${sqlName} WHERE ${isSmall.sql}) AS small
      WHERE advisor_position <= ${ROWS_PER_SMALL_SCOPE}`;
    await readRows(live, server, searched, firstRows, isSmall.values, rows);
  }

  const tables: SampledTable[] = [{ ...searched, rows }];
  for (const joined of liveTables.slice(1)) {
    const isThinned = joined.holdsVectors && !joined.joinPaths;
    tables.push(
      await (isThinned
        ? sampleFurtherTable(live, server, joined, wanted, random)
        : readJoinedTable(live, server, joined, rows, wanted)),
    );
  }
  return { server, liveRows, smallScopes, tables };
}

/** Chooses scopes that a random sample would miss or leave with almost no rows, although they are the likeliest to starve. */
async function findSmallScopes(
  { session }: SampleSource,
  { table, types }: LiveTable,
  scopes: readonly ScopeExpression[],
  { wanted, liveRows }: { wanted: number; liveRows: number },
): Promise<SmallScope[]> {
  // A scope that is read through a join would cost the live database a subquery for each row.
  const own = scopes
    .filter(({ sql, column }) => (column ? types.has(column.name) : !/\bselect\b/i.test(sql)))
    .map(({ sql }) => sql);
  if (own.length === 0 || liveRows <= wanted) return [];
  const most = Math.min(SMALL_SCOPES.most, Math.floor((SMALL_SCOPES.share * wanted) / ROWS_PER_SMALL_SCOPE));
  const text = `SELECT count(*), ${own.join(', ')} FROM ${table.sqlName} GROUP BY ${own.join(', ')}
    HAVING count(*) < ${(ROWS_PER_SMALL_SCOPE * liveRows) / wanted} ORDER BY md5(ROW(${own.join(', ')})::text) LIMIT ${most}`;
  // An expression may use a column or a function that the live database does not have yet.
  const found = await session.queryText({ text }).catch(ignorePostgresError);
  return (found?.rows ?? []).map(([rows, ...values]) => ({
    scope: Object.fromEntries(own.map((sql, index) => [sql, values[index] ?? null])),
    liveRows: Number(rows),
    sampledRows: Math.min(Number(rows), ROWS_PER_SMALL_SCOPE),
  }));
}

/** Writes a condition that selects the rows of these scopes, in a form that an index on their columns can serve. */
function scopeCondition(scopes: readonly SmallScope[]): { sql: string; values: string[] } {
  const values: string[] = [];
  const conditions = scopes.map(({ scope }) =>
    Object.entries(scope)
      .map(([sql, value]) => `(${sql}) ${value === null ? 'IS NULL' : `= $${values.push(value)}`}`)
      .join(' AND '),
  );
  return { sql: conditions.join(' OR ') || 'false', values };
}

/** Finds a table in a sample. It is matched by name, since the sample may be from another version of the schema. */
export function findSampledTable({ tables }: LiveSample, { sqlName }: Table): SampledTable | undefined {
  return tables.find(({ table }) => table.sqlName === sqlName);
}

/**
 * Reads a small table whole, and of a large one the rows that the sample joins to. No row is dropped at random
 * here, because a filter must find in the sandbox every row that it would find in the live database.
 */
async function readJoinedTable(
  live: SampleSource,
  server: LiveServer,
  joined: LiveTable,
  searched: SampledRows,
  wanted: number,
): Promise<SampledTable> {
  const isSmall = (await countVisibleRows(live, joined, wanted + 1)) <= wanted;
  const canFollowJoins = joined.joinPaths?.every((path) => startsFromCopiedColumns(path, searched));
  const joinPaths = !isSmall && canFollowJoins ? joined.joinPaths : undefined;
  const { sql, values } = joinPathCondition(joinPaths ?? [], (column) => searched.valuesOf(column));
  const rows = await readRows(
    live,
    server,
    joined,
    `${joined.table.sqlName} WHERE ${sql || 'true'} LIMIT ${MAX_SAMPLED_ROWS + 1}`,
    values,
  );
  if (rows.length <= MAX_SAMPLED_ROWS) return { ...joined, rows, joinPaths };
  throw live.refuse(
    `${count(searched.length, 'sampled row')} may depend on more than ${formatInteger(MAX_SAMPLED_ROWS)} of ${joined.table.sqlName}`,
    joinPaths
      ? 'lower rows'
      : 'load the rows yourself (kind: file or kind: sql under corpora), since the statement does not join that table by a plain equality',
  );
}

function startsFromCopiedColumns({ from, via }: JoinPath, searched: SampledRows): boolean {
  return via
    ? startsFromCopiedColumns(via.path, searched)
    : from.every((name) => searched.copied.includes(name));
}

/** `from` is the SQL that follows FROM. The rows are added to `into`, if that is given. */
async function readRows(
  live: SampleSource,
  server: LiveServer,
  target: LiveTable,
  from: string,
  values: readonly unknown[],
  into?: SampledRows,
) {
  const { table, vector, types } = target;
  const readable = table.columns.filter((each) => types.has(each.name) && !each.generated && each !== vector);
  const copied = readable.filter((column) => target.copied.includes(column));
  const sized = readable.filter((column) => !target.copied.includes(column));
  const reader = vector && vectorReader(live, server, target, vector);
  const outputs = [
    reader?.sql ?? 'NULL',
    ...copied.map(({ name }) => identifier(name)),
    ...sized.map((column) => valueSizeSql(column, types.get(column.name) ?? '', server.majorVersion)),
  ];
  const rows =
    into ??
    new SampledRows(
      copied.map(({ name }) => name),
      sized.map(({ name }) => name),
    );
  const select = `SELECT ${outputs.join(', ')} FROM ${from}`;
  for await (const [text = null, ...cells] of live.session.stream(select, values)) {
    rows.add(reader?.read(text) ?? null, cells);
  }
  return rows;
}

/**
 * Estimates the rows and dimensions that a sample will have, without taking it. The row count comes from the
 * statistics, unless there are none or a policy may hide rows.
 */
export async function readSampleExtent(
  live: SampleSource,
  plans: readonly TableSampling[],
  most: number,
  source: Column,
): Promise<Extent> {
  const searched = at(await readLiveTables(live, plans), 0);
  const { table, width, isFiltered } = searched;
  const estimate = isFiltered ? null : searched.estimate;
  const rows = Math.min(most, Math.round(estimate ?? (await countVisibleRows(live, searched, most))));
  if (width !== undefined && source.type !== 'sparsevec') return { rows, dimensions: width };

  const reader = vectorReader(live, await readLiveServer(live.session), searched, source);
  const [first] = await live.session.query<{ vector: string }>(
    `SELECT (${reader.sql})::text AS vector FROM ${table.sqlName} WHERE ${identifier(source.name)} IS NOT NULL LIMIT 1`,
  );
  const vector = reader.read(first?.vector ?? null);
  return { rows, dimensions: vector ? entriesOf(vector).length : 0 };
}

/**
 * Returns the SQL that selects a vector column, and the parser for what that SQL returns. Every vector must have the
 * table's `width` or, if that is undefined, the width of the first vector.
 */
function vectorReader(
  live: SampleSource,
  { vectorSchema }: LiveServer,
  { types, width }: LiveTable,
  column: Column,
) {
  const space = vectorSpaceFor(column.type);
  const name = identifier(column.name);
  // pgvector's own types cannot hold NaN, so they are read in binary. An array can, so it is read as text and each
  // number is checked.
  const isBinary =
    vectorSchema !== null &&
    types.get(column.name) === column.type &&
    ['vector', 'halfvec'].includes(column.type);
  const malformed = (message: string): AdvisorError =>
    live.refuse(`in ${column.name}, ${message}`, 'correct that row in the live database');
  return {
    sql: isBinary ? space.outputSql(name, vectorSchema) : name,
    read(text: string | null): Point | null {
      if (text === null) return null;
      const vector = isBinary ? space.fromOutput(text) : space.parse(text, malformed);
      width ??= vector.length;
      if (vector.length === width) return vector;
      throw live.refuse(
        `a vector in ${column.name} has ${count(vector.length, 'dimension')}, and ${width} were expected`,
        'sample a database whose vectors all have the width that the schema gives them',
      );
    },
  };
}

/** The memory of one spool. It is small because any number of tables may be sampled, and each has two spools. */
const MEMORY_BYTES = 4 * 2 ** 20;

/** One table's sampled rows, in the order that they were read. All but the first few megabytes are kept on disk. */
export class SampledRows {
  private readonly vectors = new Spool(MEMORY_BYTES);
  private readonly cells = new Spool(MEMORY_BYTES);
  private kept: number[] = [];

  /** A row's cells are its values in the `copied` columns, followed by the sizes of its values in the `sized` columns. */
  constructor(
    readonly copied: readonly string[],
    readonly sized: readonly string[],
  ) {}

  get length(): number {
    return this.kept.length;
  }

  add(vector: Point | null, cells: TextRow): void {
    this.vectors.add(packPoint(vector));
    this.kept.push(this.cells.add(new TextEncoder().encode(JSON.stringify(cells))));
  }

  /** Drops rows at random until at most `rows` are left. */
  keepAtMost(rows: number, random: Random): void {
    const chosen = new Set(random.shuffled(range(this.length)).slice(0, rows));
    this.kept = this.kept.filter((_, index) => chosen.has(index));
  }

  *[Symbol.iterator](): Generator<{ vector: Point | null; cells: TextRow }> {
    for (const position of this.kept) {
      yield { vector: unpackPoint(this.vectors.get(position)), cells: this.cellsAt(position) };
    }
  }

  /** The distinct values of a copied column. */
  valuesOf(column: string): string[] {
    const index = this.copied.indexOf(column);
    return unique(this.kept.flatMap((position) => this.cellsAt(position)[index] ?? []));
  }

  addTo(hash: Hash): void {
    hash.update(JSON.stringify([this.copied, this.sized]));
    for (const position of this.kept) {
      hash.update(this.vectors.get(position)).update(this.cells.get(position));
    }
  }

  private cellsAt(position: number): TextRow {
    return JSON.parse(new TextDecoder().decode(this.cells.get(position))) as TextRow;
  }
}

async function sampleFurtherTable(
  live: SampleSource,
  server: LiveServer,
  table: LiveTable,
  wanted: number,
  random: Random,
): Promise<SampledTable> {
  const clause = sampleClause(wanted, await countVisibleRows(live, table), random);
  const rows = await readRows(live, server, table, `${table.table.sqlName} ${clause}`, []);
  rows.keepAtMost(wanted, random);
  return { ...table, rows, joinPaths: undefined };
}

/**
 * BERNOULLI gives each row the same chance, and so keeps each scope's share. SYSTEM would take whole blocks. The
 * percentage is a little too high and the surplus is dropped at random, since a LIMIT would cut off the newest rows.
 */
function sampleClause(wanted: number, liveRows: number, random: Random): string {
  const percent = Math.min(100, (100 * (wanted + 5 * Math.sqrt(wanted) + 20)) / liveRows);
  return `TABLESAMPLE BERNOULLI (${percent}) REPEATABLE (${random.below(2 ** 31)})`;
}
