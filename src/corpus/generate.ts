import { at } from '../collections.js';
import type { Project, ProjectCorpus } from '../project/project.js';
import type { Query, Scope } from '../query/query.js';
import type { Database } from '../sandbox/database.js';
import type { Schema } from '../sandbox/schema.js';
import { findNodes } from '../sql/parse.js';
import { readConjuncts, readOver } from '../sql/proof.js';
import type { Term } from '../sql/term.js';
import { adversarial } from './adversarial.js';
import { angleScale } from './angle-scale.js';
import { solveFilters, USE_AN_SQL_CORPUS } from './filter-values.js';
import type { ScopeNumbers } from './generated.js';
import type { Seed } from './load.js';
import type { Random } from './random.js';
import { realistic } from './realistic.js';
import { isOptional, scopeValues } from './scope-values.js';
import { spaceOf } from './space.js';

type GeneratedCorpus = Extract<ProjectCorpus, { kind: 'adversarial' | 'realistic' }>;

interface Context {
  readonly project: Project;
  readonly schema: Schema;
  readonly query: Query;
  readonly random: Random;
}

/** Fits a generator's rows to a query's table. */
export async function generate(database: Database, corpus: GeneratedCorpus, context: Context): Promise<Seed> {
  const { project, query, random } = context;
  const refuse = (cause: string, help = USE_AN_SQL_CORPUS) =>
    project.configError(
      ['corpora', corpus.name],
      `the ${corpus.name} corpus cannot be generated for ${query.name}: ${cause}`,
      help,
    );
  const [space, width] = [spaceOf(query.column.type), query.column.width ?? 0];
  if (width < 2) throw refuse(`${query.column.name} has no fixed width of 2 or more`);
  if (readsOtherTables(query)) throw refuse(`it reads other tables than ${query.table.name}`);

  const predicates = indexPredicates(context);
  const wanted = corpus.kind === 'realistic' ? Math.max(3, corpus.scopes) : 2;
  const found = [];
  for (const { sql, column } of query.scopes) {
    if (!column || column.generated) throw refuse(`the scope ${sql} is not a plain column`);
    const values = await scopeValues(database, query, column, predicates, wanted);
    if (values.length === 0) throw refuse(`no value could be made up for the scope ${column.name}`);
    found.push({ sql, column, values, optional: isOptional(query, column) });
  }
  const scopes = found.toSorted((a, b) => Number(a.optional) - Number(b.optional));
  const filters = await solveFilters(
    database,
    query,
    scopes.map(({ column }) => column),
  );

  const unfailed = filters.unfailed.map(({ text }) => text).join(', or ');
  if (unfailed && scopes.length === 0 && filters.failing.length === 0) {
    throw refuse(`no row could be made to fail ${unfailed}, so nothing would be filtered out`);
  }

  const variety = {
    dimensions: space.dimensions(width),
    scopes: scopes.map(({ values, optional }) => ({ values: values.length, optional })),
    filters: filters.failing.length,
  };
  const generated =
    corpus.kind === 'realistic'
      ? realistic(corpus, variety, random)
      : adversarial({ ...corpus, angleScale: await angleScale(database, query, width) }, variety, random);

  const valuesOf = (numbers: ScopeNumbers) =>
    numbers.map((number, index) => (number === null ? null : at(at(scopes, index).values, number)));
  const scopeFor = (numbers: ScopeNumbers): Scope =>
    Object.fromEntries(valuesOf(numbers).map((value, index) => [at(scopes, index).sql, value]));
  function* rows() {
    let number = 0;
    for (const { vector, scope, fails } of generated.rows) {
      const values = fails === undefined ? filters.passing : at(filters.failing, fails);
      yield {
        number: ++number,
        vector: space.fit(vector, width),
        cells: [...valuesOf(scope), ...filters.columns.map((column) => values.get(column) ?? null)],
      };
    }
  }

  return {
    columns: [...scopes.map(({ column }) => column), ...filters.columns],
    rows: rows(),
    caveats: unfailed
      ? [
          `No row of ${corpus.name} could be made to fail ${unfailed}, so that filter of ${query.name} starved nothing.`,
        ]
      : [],
    rejected: (_, cause) => refuse(cause),
    slices: generated.slices?.map(({ name, scope, vectors }) => ({
      name,
      probes: vectors.map((vector) => ({ vector: space.fit(vector, width), scope: scopeFor(scope) })),
    })),
  };
}

export function readsOtherTables({ search }: Query): boolean {
  const ctes = findNodes(search.script.statements, 'CommonTableExpr').map(({ ctename }) => ctename);
  const tables = findNodes(search.script.statements, 'RangeVar').filter(
    ({ relname }) => !ctes.includes(relname),
  );
  return tables.some(({ relname }) => relname !== search.column.use.table.name);
}

/** The predicates of the table's partial indexes, and of those that candidates spell out. */
function indexPredicates({ project, schema, query }: Context): Term[] {
  const { use } = query.search.column;
  const existing = schema.catalog.indexes.flatMap(({ table, predicate }) =>
    table === query.table.oid && predicate ? readConjuncts(predicate, use).map(({ term }) => term) : [],
  );
  const proposed = project.candidates.flatMap(({ ddl }) =>
    ddl.filter(({ forEach }) => !forEach).map(({ node }) => node),
  );
  return [
    ...existing,
    ...findNodes(proposed, 'IndexStmt').map(({ whereClause }) => readOver(whereClause, use)),
  ];
}
