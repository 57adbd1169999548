import { unique } from '../collections.js';
import type { Candidate } from '../project/candidate.js';
import { exactFallback } from '../query/prepare.js';
import type { Query, Scope, Session } from '../query/query.js';
import { checkSettings } from '../query/settings.js';
import { findTable, type Catalog, type Table } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import { findNodes, parseScript } from '../sql/parse.js';
import { findSearch, isExactOnPurpose, parseSelect, type Search } from '../sql/search.js';
import { errorAt, type Source } from '../sql/source.js';

/** One query as one candidate would have the application run it, on that candidate's database. */
export interface Subject {
  readonly database: Database;
  readonly catalog: Catalog;
  readonly query: Query;
  readonly table: Table;
  /** Every table that the statement or its fallback names. */
  readonly tables: readonly Table[];
  readonly statement: Source;
  /** Absent for a rewritten statement whose search is hidden, for example in a function. */
  readonly search: Search | undefined;
  readonly fallback: Source | undefined;
  readonly session: Session;
  readonly exactOnPurpose: boolean;
}

export async function subjectOf(
  database: Database,
  catalog: Catalog,
  candidate: Candidate,
  query: Query,
  scope: Scope,
): Promise<Subject> {
  const find = (schema: string | undefined, name: string) =>
    findTable(catalog, query.searchPath, schema, name);
  const statement = candidate.replacements.get(query.name) ?? query.source;
  const fallback = candidate.fallback ? exactFallback(query.search) : query.fallback;
  const table = find(query.table.schema, query.table.name);
  if (!table) {
    throw errorAt(
      candidate.source ?? statement,
      0,
      `the candidate leaves no table ${query.table.name}`,
      'keep its name',
    );
  }
  if (fallback) parseSelect(fallback, find);

  const own = candidate.settings
    .filter(({ queries }) => queries.includes(query.name))
    .map(({ name, value, source }) => ({
      name,
      value,
      mayBeCustom: query.session.settings.some((setting) => setting.name === name),
      errorAt: (message: string, help: string) => errorAt(source, 0, message, help),
    }));
  const session = { ...query.session, settings: [...query.session.settings, ...own] };
  const values = await checkSettings(database, session.settings, scope);

  const search = findSearch(statement, find);
  const named = [statement, fallback ?? []]
    .flat()
    .flatMap((source) => findNodes(parseScript(source).statements, 'RangeVar'));
  const tables = unique([
    table,
    ...named.flatMap(({ schemaname, relname = '' }) => find(schemaname, relname) ?? []),
  ]);
  const exactOnPurpose =
    values.get('enable_indexscan') === 'off' || (search !== undefined && isExactOnPurpose(search));
  return { database, catalog, query, table, tables, statement, search, fallback, session, exactOnPurpose };
}
