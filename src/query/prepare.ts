import { at, uniqueBy } from '../collections.js';
import type { Project, ProjectQuery } from '../project/project.js';
import { causeOf } from '../sandbox/blame.js';
import { findTable, type Column, type Table } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import { PostgresError } from '../sandbox/protocol.js';
import type { Schema } from '../sandbox/schema.js';
import { answerOf, outputNameOf, type Answer } from '../sql/answer.js';
import { findNodes, parseScript } from '../sql/parse.js';
import { identifier } from '../sql/quote.js';
import { exactSql } from '../sql/rewrite.js';
import { findSearch, parseSelect, type Search } from '../sql/search.js';
import { errorAt, type Source } from '../sql/source.js';
import { didYouMean, list } from '../words.js';
import { parameterTypes, resolveParameters, windowOf } from './parameters.js';
import { MEASURABLE_OPERATORS, type Operator, type Query, type ScopeExpression } from './query.js';
import { enter, loadPgvector } from './session.js';
import { checkSettings, settingsOf } from './settings.js';

/** Checks a statement and its config against the empty schema, so that mistakes show before any seeding. */
export async function prepareQuery(
  database: Database,
  query: ProjectQuery,
  project: Project,
  schema: Schema,
): Promise<Query> {
  const { name, source, role } = query;
  parseSelect(source, () => undefined);
  checkHasVectorColumn(project, schema);
  await loadPgvector(database, schema.vectorSchema);
  await checkRole(database, query, project);

  // Scope expressions need the table, and finding the table needs the search path that settings give.
  const unscoped = settingsOf(query, project, schema, (sql) => ({ sql }));
  await checkSettings(database, unscoped, {});
  const { types, searchPath } = await database.tentatively(
    async () => ({
      types: await parameterTypes(database, query, project),
      searchPath: at(
        await database.query<{ path: string[] }>('SELECT current_schemas(false)::text[] AS path'),
        0,
      ).path,
    }),
    enter({ role, settings: unscoped }, {}),
  );

  const search = findSearch(source, (schemaName, table) =>
    findTable(schema.catalog, searchPath, schemaName, table),
  );
  if (!search) {
    const help =
      "the first sort key must be the distance to a table's vector column, as in ORDER BY embedding <=> $1; views and functions are not followed";
    throw errorAt(
      source,
      at(parseScript(source).statements, 0).start,
      'no vector search was found in this statement',
      help,
    );
  }
  const answer = answerOf(search);
  const [table, column] = [search.column.use.table as Table, search.column.column as Column];
  const scopeOf = (expression: string): ScopeExpression => {
    const named = table.columns.find(
      (each) => expression === each.name || expression === identifier(each.name),
    );
    return named ? { sql: identifier(named.name), column: named } : { sql: expression };
  };

  const { parameters, assumptions } = resolveParameters(types, { query, project, search, answer, scopeOf });
  const settings = settingsOf(query, project, schema, scopeOf);
  const scopes = uniqueBy(
    [
      ...parameters.flatMap((parameter) => (parameter.kind === 'scope' ? parameter.scope : [])),
      ...settings.flatMap(({ value }) => (typeof value === 'string' ? [] : value)),
    ],
    ({ sql }) => sql,
  );
  const prepared: Query = {
    name,
    source,
    search,
    session: { role, settings },
    searchPath,
    parameters,
    scopes,
    table,
    column,
    operator: measurableOperator(search, answer),
    key: keyOf(search, table),
    ...windowOf(search, answer, parameters),
    fallback: query.fallback === 'exact' ? exactFallback(search) : query.fallback,
    assumptions,
  };
  await checkScopes(database, prepared, project);
  await checkValues(database, prepared, project);
  return prepared;
}

export function exactFallback(search: Search): Source {
  return { file: search.script.source.file, text: exactSql(search), generated: true };
}

function checkHasVectorColumn(project: Project, { catalog }: Schema): void {
  const types = catalog.tables.flatMap(({ columns }) => columns.map(({ type }) => type));
  if (types.some((type) => ['vector', 'halfvec', 'sparsevec', 'bit'].includes(type))) return;
  const help = 'add the column in a migration, and check that none swallows a failure to create it';
  throw project.configError(['schema'], 'the schema applied, but no table in it has a vector column', help);
}

async function checkRole(database: Database, { name, role }: ProjectQuery, project: Project): Promise<void> {
  if (role === undefined) return;
  await database
    .tentatively(() => database.query(`SET LOCAL ROLE ${identifier(role)}`))
    .catch(
      blameConfig(
        project,
        ['queries', name, 'role'],
        'create the role in a migration or under schema.before, and grant it to the role that advisor connects as',
      ),
    );
}

function measurableOperator({ script, column }: Search, { operator }: Answer): Operator {
  const known = MEASURABLE_OPERATORS.find((each) => each === operator);
  if (known && column.column.type === 'vector') return known;
  const offset = script.tokens.findLast(({ text }) => text === operator)?.start ?? 0;
  const message = `a search with ${operator} on a ${column.column.type} column cannot be measured`;
  throw errorAt(
    script.source,
    offset,
    message,
    `advisor measures vector columns, with ${list(MEASURABLE_OPERATORS)}`,
  );
}

/** Returned rows are matched to the truth by their key. */
function keyOf(search: Search, table: Table): Query['key'] {
  const offset = findNodes(search.steps[0].level.select.targetList, 'ResTarget')[0]?.location ?? 0;
  const refuse = (cause: string, help: string) =>
    errorAt(search.script.source, offset, `returned rows cannot be told apart: ${cause}`, help);
  if (!table.key) throw refuse(`${table.name} has no primary key`, 'give the table a primary key');
  return table.columns
    .filter(({ name }) => table.key?.includes(name))
    .map((column) => {
      const output = outputNameOf(search, { ...search.column, column });
      if (output !== undefined) return { column: column.name, output };
      throw refuse(
        `the select list lacks ${table.name}.${column.name}`,
        `select ${column.name}, under a name of its own`,
      );
    });
}

async function checkScopes(
  database: Database,
  { name, scopes, table }: Query,
  project: Project,
): Promise<void> {
  for (const { sql } of scopes) {
    const help =
      didYouMean(
        sql,
        table.columns.map((column) => column.name),
      ) ?? `a scope is a column of ${table.name}, or an expression over its row`;
    await database
      .query(`SELECT (${sql})::text FROM ${table.sqlName} LIMIT $1`, [0])
      .catch(blameConfig(project, ['queries', name, 'params'], help, `the scope ${sql} cannot be read: `));
  }
}

async function checkValues(database: Database, { name, parameters }: Query, project: Project): Promise<void> {
  for (const [index, parameter] of parameters.entries()) {
    if (parameter.kind !== 'value') continue;
    await database
      .queryText({ text: 'SELECT $1', types: [parameter.typeOid], values: [parameter.value] })
      .catch(
        blameConfig(
          project,
          ['queries', name, 'params', String(index + 1)],
          `give a value of type ${parameter.sqlType}`,
        ),
      );
  }
}

function blameConfig(
  project: Project,
  path: readonly string[],
  help: string,
  lead = '',
): (error: unknown) => never {
  return (error) => {
    throw error instanceof PostgresError ? project.configError(path, lead + causeOf(error), help) : error;
  };
}
