// Reads the file of the application's real queries.
import { at, count, didYouMean, formatInteger, list, range } from '../../core/index.js';
import {
  describePostgresError,
  PostgresError,
  setupSql,
  type Database,
  type ScopeExpression,
} from '../../postgres/index.js';
import type { FileRef } from '../../project/index.js';
import { columnsReadBy, identifier, type Column, type Table } from '../../sql/index.js';
import type { RealQuery, SeedRow } from '../load.js';
import type { SeedModel } from '../seed/model.js';
import type { Point } from '../vectors/points.js';
import { vectorSpaceFor, type Refuse } from '../vectors/space.js';
import { countFileRows, indexOfName, openTable, type FileTable, type ReadOptions } from './table.js';
import { readTypedRows, selectVector, type TargetColumn } from './values.js';

/** A field of the file that is read: a column of the searched table, or the value of a scope that is not a column. */
interface QueryField {
  readonly position: number;
  readonly name: string;
  /** What messages call the field. */
  readonly label: string;
  /** An expression over the searched table, which gives the field its type. */
  readonly sql: string;
  readonly column?: Column;
}

interface QueryFields {
  /** The vector's field. It is for the searched column, or for the column from which that is computed. */
  readonly vector: { readonly position: number; readonly column: Column };
  readonly inputs: readonly QueryField[];
  /** For each scope that the file gives, keyed by the scope's SQL: the SQL that computes it from the inputs. */
  readonly scopes: ReadonlyMap<string, string>;
}

type Normalise = (vector: Point, values: readonly (string | null)[], refuse: Refuse) => Promise<RealQuery>;

const MAX_QUERIES = 2000;

/** Reads the types of the inputs, since only Postgres knows the type of an expression. Column 1 is the vector. */
const INPUT_TYPES = `
  SELECT coalesce(base.typname, own.typname) AS type
  FROM pg_attribute JOIN pg_type own ON own.oid = atttypid LEFT JOIN pg_type base ON base.oid = own.typbasetype
  WHERE attrelid = 'pg_temp.advisor_queries'::regclass AND attnum > 1 ORDER BY attnum`;

/** Reads up to MAX_QUERIES queries, evenly spread through the file. They must be as wide as the corpus's `rows`. */
export async function readRealQueries(
  database: Database,
  ref: FileRef,
  options: ReadOptions,
  model: SeedModel,
  rows: () => AsyncIterable<SeedRow>,
): Promise<{ queries: RealQuery[]; caveats: string[] }> {
  const file = await openTable(ref, 'whole', options);
  const fields = findQueryFields(file, model);
  const { column, position } = fields.vector;
  const width = column.width ?? (column === model.source ? await readFirstWidth(rows()) : null);
  const selection = {
    cells: fields.inputs.map((input) => input.position),
    vector: selectVector(position, column, width),
  };

  const total = await countFileRows(file);
  const used = Math.min(total, MAX_QUERIES);
  const picked = new Set(range(used).map((index) => Math.floor((index * total) / used)));
  const queries: RealQuery[] = [];
  await withNormaliser(database, model, fields, async (normalise, targets) => {
    let index = 0;
    for await (const { number, vector, cells } of readTypedRows(file, selection, targets)) {
      if (!picked.has(index++) || !vector) continue;
      const refuse: Refuse = (message, help) => file.refuse(number, message, help);
      queries.push(await normalise(vector, cells, refuse));
    }
  });
  if (queries.length === 0) throw file.refuse(undefined, 'no query has a vector', `fill in ${column.name}`);

  const { scopes } = model.query;
  const drawn = scopes.filter(({ sql }) => !fields.scopes.has(sql)).map(({ label }) => label);
  const caveats = [
    total > used &&
      `${ref.file} has ${formatInteger(total)} queries, of which advisor used ${formatInteger(used)}, spread evenly through the file.`,
    used > queries.length &&
      `advisor left out ${count(used - queries.length, 'query', 'queries')} without a vector from ${ref.file}.`,
    drawn.length > 0 &&
      `${ref.file} gives no ${list(drawn)}, so its queries were run with values taken from the test rows.`,
  ];
  return { queries, caveats: caveats.filter((caveat) => caveat !== false) };
}

async function readFirstWidth(rows: AsyncIterable<SeedRow>): Promise<number | null> {
  for await (const { vector } of rows) if (vector) return vector.length;
  return null;
}

/** Finds the vector and the scopes among the file's headings. */
function findQueryFields(file: FileTable, { query, source }: SeedModel): QueryFields {
  const names = file.headings.map(({ name }) => name);
  const column = indexOfName(names, query.column.name) >= 0 ? query.column : source;
  const position = indexOfName(names, column.name);
  if (position < 0 && !file.matrix) {
    throw file.refuse(undefined, `the header lacks ${column.name}`, 'give the query vectors under that name');
  }

  const fieldFor = (column: Column): QueryField => {
    const { name } = column;
    return { position: indexOfName(names, name), name, label: name, sql: identifier(name), column };
  };
  const inputs = new Map<string, QueryField>();
  const scopes = new Map<string, string>();
  for (const [index, scope] of query.scopes.entries()) {
    const headings = scope.column ? [] : scopeHeadings(scope);
    const own = headings.map((name) => indexOfName(names, name)).find((position) => position >= 0);
    const read: QueryField[] =
      own === undefined
        ? columnsRead(scope, query.table).map(fieldFor)
        : [{ position: own, name: `advisor_scope_${index}`, label: scope.label, sql: scope.sql }];
    if (read.length === 0 || read.some((input) => input.position < 0)) continue;
    for (const input of read) inputs.set(input.name, input);
    scopes.set(scope.sql, own === undefined ? scope.sql : at(read, 0).name);
  }

  const lacking = query.scopes.filter(({ sql }) => !scopes.has(sql)).flatMap(scopeHeadings);
  checkSpelling(file, lacking, query.table);
  return { vector: { position, column }, inputs: [...inputs.values()], scopes };
}

/** A scope's heading can be its label, or the last name in `documents.owner_id` or `metadata->>'tenant'`. */
function scopeHeadings({ label }: ScopeExpression): string[] {
  const last = /^[\w"]+(?:\.|\s*->>\s*)['"]?(\w+)['"]?$/.exec(label)?.[1];
  return last ? [label, last] : [label];
}

/** The columns that a scope reads. A scope with a subquery gets none, since other tables are not loaded yet. */
function columnsRead({ sql, column }: ScopeExpression, table: Table): Column[] {
  if (column) return [column];
  return /\bselect\b/i.test(sql) ? [] : columnsReadBy(sql, table);
}

/** Refuses a heading that looks like a misspelt scope, which would otherwise be ignored like any unknown heading. */
function checkSpelling(file: FileTable, lacking: readonly string[], table: Table): void {
  const columns = table.columns.map(({ name }) => name);
  for (const { name, line } of file.headings) {
    const help = name && indexOfName(columns, name) < 0 && didYouMean(name.slice(0, 60), lacking);
    if (help) throw file.refuse(line, `the statement has no scope named ${name.slice(0, 60)}`, help);
  }
}

/**
 * Gives `work` a function that has Postgres convert a query as it converts the rows, so that 007 is the scope 7 and
 * a halfvec is rounded. The values are inserted into a temporary table, because a cast would truncate one that is
 * too long, perhaps to the value of another scope.
 */
function withNormaliser(
  database: Database,
  model: SeedModel,
  { vector: { column }, inputs, scopes }: QueryFields,
  work: (normalise: Normalise, targets: readonly TargetColumn[]) => Promise<void>,
): Promise<void> {
  const { query, vectorSchema, searchPath } = model;
  const given = vectorSpaceFor(column.type);
  const searched = vectorSpaceFor(query.column.type);
  const columns = [
    identifier(column.name),
    ...inputs.map(({ sql, name }) => `(${sql}) AS ${identifier(name)}`),
  ];
  const outputs = [
    searched.outputSql(computedSql(column, query.column, model), vectorSchema),
    ...scopes.values(),
  ];
  const text = `INSERT INTO advisor_queries AS ${identifier(query.table.name)}
    VALUES (${columns.map((_, index) => `$${index + 1}`).join(', ')})
    RETURNING ${outputs.map((sql) => `(${sql})`).join(', ')}`;

  const normalise: Normalise = async (vector, values, refuse) => {
    const { rows } = await database
      .queryText({ text, values: [given.text(vector), ...values] })
      .catch((error: unknown) => {
        if (!(error instanceof PostgresError)) throw error;
        throw refuse(
          `Postgres cannot read this query: ${describePostgresError(error)}`,
          'correct it, or leave it out',
        );
      });
    const [output, ...printed] = at(rows, 0);
    if (!output) throw refuse(`${query.column.name} comes out as NULL`, 'correct the query, or leave it out');
    const entries = [...scopes.keys()].map((sql, index) => [sql, printed[index] ?? null] as const);
    return {
      vector: searched.fromOutput(output),
      scope: scopes.size > 0 ? Object.fromEntries(entries) : undefined,
    };
  };
  // These are the settings under which the scopes of the stored rows are printed.
  const setup = `${setupSql({ settings: query.innerSetup.settings }, {})} SET LOCAL search_path = ${searchPath};
    CREATE TEMP TABLE advisor_queries AS SELECT ${columns.join(', ')} FROM ${query.table.sqlName} WITH NO DATA`;
  return database.inRolledBackTransaction(async () => {
    const types = await database.query<{ type: string }>(INPUT_TYPES);
    const targets = inputs.map(
      ({ column, label }, index) => column ?? { name: label, type: at(types, index).type },
    );
    return work(normalise, targets);
  }, setup);
}

/** Returns SQL that computes `column` from `source`, by its generation expression or the config's `columns`. */
function computedSql(source: Column, column: Column, model: SeedModel): string {
  if (column === source) return identifier(source.name);

  const sql = column.generated ?? model.expressions.get(column)?.sql ?? 'NULL';
  const from = columnsReadBy(sql, model.query.table).find((each) => each !== column) ?? source;
  return `(SELECT (${sql})::${column.sqlType} FROM (SELECT ${computedSql(source, from, model)} AS ${identifier(from.name)}) AS step)`;
}
