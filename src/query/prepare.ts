import { at, uniqueBy } from '../collections.js';
import type { Project } from '../project/project.js';
import type { ProjectQuery } from '../project/read-query.js';
import { findTable, type Column, type Table } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import type { Schema } from '../sandbox/schema.js';
import { answerOf, outputNameOf, type Answer } from '../sql/answer.js';
import { selectListOffset } from '../sql/clauses.js';
import { parseScript } from '../sql/parse.js';
import { readConjuncts } from '../sql/proof.js';
import { exactSql } from '../sql/rewrite.js';
import { conjunctsOf, findSearch, parseSelect, type Search } from '../sql/search.js';
import { errorAt, type Source } from '../sql/source.js';
import { list } from '../words.js';
import { checkRole, checkScopes, checkValues } from './check-config.js';
import { parameterTypes, resolveParameters, windowOf } from './parameters.js';
import { policiesOf } from './policies.js';
import { MEASURABLE_OPERATORS, type Operator, type Query } from './query.js';
import { scopeOf } from './scopes.js';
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
  const unscoped = settingsOf(query, project, schema, (sql) => ({ sql, label: sql }));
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
  const context = { search, catalog: schema.catalog, searchPath };

  const { parameters, assumptions } = resolveParameters(types, { ...context, query, project, answer });
  const settings = settingsOf(query, project, schema, (expression) => scopeOf(expression, context));
  const scopes = uniqueBy(
    [
      ...parameters.flatMap((parameter) => (parameter.kind === 'scope' ? parameter.scope : [])),
      ...settings.flatMap(({ value }) => (typeof value === 'string' ? [] : value)),
    ],
    ({ sql }) => sql,
  );
  const policies = await policiesOf(database, query, table, project);
  const prepared: Query = {
    name,
    source,
    search,
    conditions: [
      ...conjunctsOf(search),
      ...policies.conditions.flatMap((text) => readConjuncts(text, search.column.use)),
    ],
    session: { role, settings },
    innerSession: { role, settings },
    searchPath,
    parameters,
    scopes,
    table,
    column,
    operator: measurableOperator(search, answer),
    key: returnedKey(search, table),
    ...windowOf(search, answer, parameters),
    fallback: query.fallback === 'exact' ? exactFallback(search) : query.fallback,
    caveats: [...assumptions, ...policies.caveats],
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
function returnedKey(search: Search, table: Table): Query['key'] {
  const offset = selectListOffset(search.steps[0].level.select) ?? 0;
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
