import { groupBy, isGeneratedCorpus } from '../core/index.js';
import { standInIndexes, type Database, type Query, type Schema } from '../postgres/index.js';
import type { GeneratedCorpus, Project, ProjectCorpus } from '../project/index.js';
import { findNodes, printName, printTerm, readTermOverTable, type Column } from '../sql/index.js';
import { generateAdversarial } from './adversarial.js';
import { angleScale } from './angle-scale.js';
import { generatedRowCount } from './generated.js';
import type { Extent } from './import.js';
import type { SeedData } from './load.js';
import type { Random } from './random.js';
import { generateRealistic, SUBSCOPES } from './realistic.js';
import { findDecoys } from './seed/decoys.js';
import { explainRejection } from './seed/explain.js';
import { RowKinds } from './seed/kinds.js';
import { readSeedModel, type SeedContext } from './seed/model.js';
import { SeedSolver } from './seed/puzzle.js';
import { planScopes } from './seed/scope-plan.js';
import { columnConfigLine, parseColumnExpressions } from './seed/settled.js';
import { Staging } from './seed/staging.js';
import { checkFiltersAreTested } from './seed/untested.js';
import { findVectorWidth } from './seed/vector-source.js';
import { vectorSpaceFor } from './space.js';
import type { Vector } from './vectors.js';

export interface CorpusContext {
  readonly project: Project;
  readonly schema: Schema;
  readonly query: Query;
  readonly leadingPredicates?: readonly string[];
  readonly seed: number;
  readonly signal?: AbortSignal;
}

/** Fits a generator's rows to a query's tables. */
export async function generateSeed(
  database: Database,
  corpus: GeneratedCorpus,
  context: CorpusContext,
  random: Random,
): Promise<SeedData> {
  const { query } = context;
  const isRealistic = corpus.kind === 'realistic';
  const seedContext = createSeedContext(corpus, generatedRowCount(corpus), context);
  const width = requiredWidth(query.column, seedContext);
  const model = await readSeedModel(database, seedContext);
  const puzzle = new SeedSolver(model);
  const sizes = isRealistic ? { main: corpus.scopes, other: SUBSCOPES } : { main: 2, other: 2 };
  const scopes = await planScopes(puzzle, indexPredicates(context), sizes);
  const decoys = await findDecoys(puzzle, scopes.passing);
  const caveats = checkFiltersAreTested(corpus.name, puzzle, scopes, decoys, sizes.main);

  const space = vectorSpaceFor(query.column.type);
  const variety = { dimensions: space.dimensions(width), scopes: scopes.variety, filters: decoys.length };
  const generated = isRealistic
    ? generateRealistic(corpus, variety, random)
    : generateAdversarial(
        { ...corpus, angleScale: await angleScale(database, query, width) },
        variety,
        random,
      );

  const [kinds, staging] = [new RowKinds(puzzle, scopes, decoys), new Staging(puzzle)];
  const fit = fitterFor(model.source, model.source.width ?? width);
  async function* rows() {
    let number = 0;
    for (const { vector, scope, fails } of generated.rows) {
      const { choices, given } = await kinds.count(scope, fails);
      yield { number: ++number, vector: fit(vector), cells: staging.cellsOf(number, choices, given) };
    }
  }
  const slices = [];
  for (const { name, scope: numbers, vectors } of generated.slices ?? []) {
    const { scope } = await kinds.of(numbers);
    slices.push({ name, probes: vectors.map((vector) => ({ vector: space.fit(vector, width), scope })) });
  }

  return {
    model,
    staging,
    rows: rows(),
    slices: generated.slices && slices,
    caveats,
    plannedRows: (scope) => kinds.passingIn(scope),
    rejected: (_, cause) => explainRejection(model, cause),
  };
}

export function generatedExtent(corpus: GeneratedCorpus, context: CorpusContext): Extent {
  const { column } = context.query;
  const rows = generatedRowCount(corpus);
  const width = requiredWidth(column, createSeedContext(corpus, rows, context));
  return { rows, dimensions: vectorSpaceFor(column.type).dimensions(width) };
}

export function createSeedContext(
  corpus: ProjectCorpus,
  rows: number,
  { project, schema, query }: CorpusContext,
): SeedContext {
  const { catalog, vectorSchema } = schema;
  const lead = `the ${corpus.name} corpus cannot be ${isGeneratedCorpus(corpus) ? 'generated' : 'loaded'} for ${query.name}`;
  return {
    query,
    catalog,
    vectorSchema,
    rows,
    settled: parseColumnExpressions(project, catalog),
    refuse: (cause, help) => project.configError(['corpora', corpus.name], `${lead}: ${cause}`, help),
  };
}

function requiredWidth(column: Column, context: SeedContext): number {
  const width = findVectorWidth(column, context) ?? 0;
  if (width >= 2) return width;
  const line = columnConfigLine(
    context.query.table,
    column,
    `${printName(column.name)}::${column.type}(1536)`,
    context.catalog,
  );
  throw context.refuse(
    `${column.name} has no fixed width of 2 or more`,
    `give the width of your embeddings, as in ${line}`,
  );
}

/** A column that the searched one is cut from is wider than it, and gets zeros for the rest. */
function fitterFor({ type }: Column, width: number) {
  const space = vectorSpaceFor(type);
  return (vector: Vector) => {
    const whole = new Float32Array(Math.max(vector.length, space.dimensions(width)));
    whole.set(vector);
    return space.fit(whole, width);
  };
}

/**
 * The predicates of the table's partial indexes, and of those that candidates spell out. There may be more of
 * them than the corpus has scopes, so an index that is built unlike the others goes first.
 */
function indexPredicates({ project, schema, query, leadingPredicates = [] }: CorpusContext): string[] {
  const existing = schema.catalog.indexes.filter(
    (index) =>
      index.table === query.table.oid && !standInIndexes(schema).some(({ oid }) => oid === index.root),
  );
  const proposed = project.candidates.flatMap(({ ddl }) =>
    ddl.filter(({ forEach }) => !forEach).map(({ node }) => node),
  );
  return [
    ...leadingPredicates,
    ...groupBy(existing, ({ definition }) => / USING (.*?)(?: WHERE |$)/s.exec(definition)?.[1])
      .sort((a, b) => a.length - b.length)
      .flatMap((alike) => alike.map(({ predicate }) => predicate)),
    ...findNodes(proposed, 'IndexStmt').map(({ whereClause }) =>
      printTerm(readTermOverTable(whereClause, query.search.column.use)),
    ),
  ].flatMap((predicate) => predicate ?? []);
}
