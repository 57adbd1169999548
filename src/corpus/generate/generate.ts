// Connects a generator, which knows only vectors and numbered scopes, to the real tables of a query.
import { groupBy, range, unique } from '../../core/index.js';
import {
  bindParameters,
  findFurtherParts,
  listVectorTables,
  rethrowAtSource,
  setupSql,
  standInIndexes,
  type Database,
  type Query,
  type Scope,
} from '../../postgres/index.js';
import type { GeneratedCorpus } from '../../project/index.js';
import {
  columnsIn,
  findNodes,
  identifier,
  literal,
  parametersIn,
  printTerm,
  readTermOverTable,
  tableStep,
  type Column,
} from '../../sql/index.js';
import type { CorpusContext } from '../corpus.js';
import type { Extent } from '../import.js';
import type { SeedData } from '../load.js';
import { Random } from '../random.js';
import { checkFiltersAreTested, findDecoys, RowKinds } from '../seed/decoys.js';
import { readSeedModel } from '../seed/model.js';
import { planScopes } from '../seed/scope-plan.js';
import { explainRejection, SeedSolver } from '../seed/solver.js';
import { Staging } from '../seed/staging.js';
import { findVectorWidth, widthConfigLine, withCopiedVectors } from '../seed/vector-source.js';
import { fromCoordinates, orthonormal, type Vector } from '../vectors/dense.js';
import { vectorSpaceFor } from '../vectors/space.js';
import { generateAdversarial, IN_SCOPE_ANGLES } from './adversarial.js';
import { generateRealistic, SUBSCOPES } from './realistic.js';

/** All that a generator needs to know of a table and its statement. */
export interface GeneratorSpec {
  readonly dimensions: number;
  /** The scope columns, with the main one first. NULL in an optional one turns its filter off. */
  readonly scopes: readonly { readonly values: number; readonly optional: boolean }[];
  /** How many fixed filters a row can be made to fail. */
  readonly filters: number;
}

/** A generated scope: for each scope column, the index of its value, or null for NULL. */
export type ScopeNumbers = readonly (number | null)[];

export interface GeneratedRow {
  readonly vector: Vector;
  readonly scope: ScopeNumbers;
  /** The index of the one fixed filter that this row fails, if any. */
  readonly fails?: number;
}

export interface GeneratedRows {
  readonly rows: Iterable<GeneratedRow>;
  /** The probes, if the rows are generated around them. Otherwise probes are drawn from the rows. */
  readonly slices?: readonly {
    readonly name: string;
    readonly scope: ScopeNumbers;
    readonly vectors: readonly Vector[];
  }[];
}

/** The rows that one search of a statement gets: every `parts`th, from `index` on. */
interface RowShare {
  readonly index: number;
  readonly parts: number;
  /** The predicates whose constants become its largest scopes. */
  readonly predicates: readonly string[];
}

/**
 * Generates the rows of a corpus. If a statement has several searches, or reads its query vector from another table,
 * the rows are dealt out to those parts, so that each has rows that pass its own filters and rows that fail them.
 */
export async function generateSeed(
  database: Database,
  given: GeneratedCorpus,
  context: CorpusContext,
  random: Random,
): Promise<SeedData> {
  const further = findFurtherParts(context.query);
  const corpus = multiplied(given, listVectorTables(context.query).length);
  const parts = 1 + further.length;
  // Each part runs the generator on the same random numbers.
  const stream = () => (parts > 1 ? random.fork('parts') : random);
  const columns = withCopiedVectors(context);
  const first = await generatePart(database, corpus, columns, stream(), {
    index: 0,
    parts,
    predicates: indexPredicates(context),
  });
  async function* furtherParts() {
    const scopes = await first.listScopes();
    for (const [index, { query, origins }] of further.entries()) {
      const predicates = query.scopes.flatMap(({ sql, column }) => {
        const values = unique(scopes.flatMap((scope) => scope[origins.get(sql) ?? ''] ?? []));
        return column ? `${sql} IN (${values.map(literal).join(', ')})` : [];
      });
      const share = { index: index + 1, parts, predicates };
      yield await generatePart(database, corpus, { ...columns, query }, stream(), share);
    }
  }
  return parts > 1 ? { ...first, furtherParts } : first;
}

function multiplied(corpus: GeneratedCorpus, factor: number): GeneratedCorpus {
  return corpus.kind === 'realistic'
    ? { ...corpus, rows: factor * corpus.rows }
    : { ...corpus, inScope: factor * corpus.inScope, decoys: factor * corpus.decoys };
}

/** Runs a corpus's generator, and gives each of one part's rows column values that suit its tables. */
async function generatePart(
  database: Database,
  corpus: GeneratedCorpus,
  context: CorpusContext,
  random: Random,
  share: RowShare,
): Promise<SeedData & { listScopes: () => Promise<Scope[]> }> {
  const { query } = context;
  const isRealistic = corpus.kind === 'realistic';
  const width = requiredWidth(context);
  const model = await readSeedModel(database, { ...context, rows: generatedRowCount(corpus) });
  const solver = new SeedSolver(model);
  const sizes = isRealistic ? { main: corpus.scopes, other: SUBSCOPES } : { main: 2, other: 2 };
  const scopes = await planScopes(solver, share.predicates, sizes);
  const decoys = await findDecoys(solver, scopes.passing);
  const caveats = checkFiltersAreTested(solver, scopes, decoys, sizes.main);

  const space = vectorSpaceFor(query.column.type);
  const spec = { dimensions: space.dimensions(width), scopes: scopes.columns, filters: decoys.length };
  const angleScale = isRealistic ? 1 : await findAngleScale(database, query, width);
  const generated = isRealistic
    ? generateRealistic({ ...corpus, variesLength: corpus.isHard && query.operator === '<#>' }, spec, random)
    : generateAdversarial(
        { ...corpus, angleScale, keepsNeighboursTogether: query.hasShortlist },
        spec,
        random,
      );

  const kinds = new RowKinds(solver, scopes, decoys);
  const staging = new Staging(solver);
  const fit = vectorConverter(model.source, model.source.width ?? width);
  async function* rows() {
    let number = 0;
    let position = 0;
    for (const { vector, scope, fails } of generated.rows) {
      if (position++ % share.parts !== share.index) continue;
      const { choices, given } = await kinds.addRow(scope, fails);
      yield { number: ++number, vector: fit(vector), cells: staging.stageRow(number, choices, given) };
    }
  }
  const slices = [];
  for (const { name, scope: numbers, vectors } of generated.slices ?? []) {
    const { scope } = await kinds.find(numbers);
    slices.push({ name, probes: vectors.map((vector) => ({ vector: space.fit(vector, width), scope })) });
  }

  return {
    model,
    staging,
    rows: rows(),
    slices: generated.slices && slices,
    caveats,
    plannedRows: (scope) => kinds.countPassing(scope),
    rejected: (_, cause) => explainRejection(model, cause),
    async listScopes() {
      const found = [];
      for (const [column, { values }] of scopes.columns.entries()) {
        for (const value of range(values)) {
          found.push(
            (await kinds.find(scopes.columns.map((_, each) => (each === column ? value : 0)))).scope,
          );
        }
      }
      return found;
    },
  };
}

export function generatedRowCount(corpus: GeneratedCorpus): number {
  return corpus.kind === 'realistic' ? corpus.rows : corpus.inScope + corpus.decoys;
}

export function generatedExtent(corpus: GeneratedCorpus, context: CorpusContext): Extent {
  const space = vectorSpaceFor(context.query.column.type);
  return {
    rows: generatedRowCount(corpus) * listVectorTables(context.query).length,
    dimensions: space.dimensions(requiredWidth(context)),
  };
}

function requiredWidth(context: CorpusContext): number {
  const { column } = context.query;
  const width = findVectorWidth(column, context) ?? 0;
  if (width >= 2) return width;
  const help = `give the width of your embeddings, as in ${widthConfigLine(context)}`;
  throw context.refuse(`${column.name} has no fixed width of 2 or more`, help);
}

/**
 * Returns a function that converts a generated vector for a column. If the searched column is a subvector of this
 * one, this one is wider, and is padded with zeros.
 */
function vectorConverter({ type }: Column, width: number) {
  const space = vectorSpaceFor(type);
  return (vector: Vector) => {
    const whole = new Float32Array(Math.max(vector.length, space.dimensions(width)));
    whole.set(vector);
    return space.fit(whole, width);
  };
}

/**
 * Lists the predicates of the table's partial indexes, and of those that candidates create. Their constants become
 * scopes. There may be more predicates than scopes, so indexes with a rarer definition come first.
 */
function indexPredicates({ project, schema, query, leadingPredicates }: CorpusContext): string[] {
  const existing = schema.catalog.indexes.filter(
    (index) =>
      index.table === query.table.oid && !standInIndexes(schema).some(({ oid }) => oid === index.root),
  );
  const proposed = project.candidates.flatMap(({ ddl }) =>
    ddl.filter(({ forEach }) => !forEach).map(({ node }) => node),
  );
  return [
    ...(leadingPredicates?.get(query.name) ?? []),
    ...groupBy(existing, ({ definition }) => / USING (.*?)(?: WHERE |$)/s.exec(definition)?.[1])
      .sort((a, b) => a.length - b.length)
      .flatMap((alike) => alike.map(({ predicate }) => predicate)),
    ...findNodes(proposed, 'IndexStmt').map(({ whereClause }) =>
      printTerm(readTermOverTable(whereClause, query.search.column.use)),
    ),
  ].flatMap((predicate) => predicate ?? []);
}

/** Finds the largest `angleScale` at which the farthest row in scope still passes the statement's similarity floor. */
async function findAngleScale(database: Database, query: Query, width: number): Promise<number> {
  const { column, conditions, parameters, search, innerSetup } = query;
  const floors = conditions.filter(
    ({ term }) =>
      columnsIn(term).every((each) => each.column === column) &&
      parametersIn(term).some((number) => parameters[number - 1]?.kind === 'vector'),
  );
  const space = vectorSpaceFor(column.type);
  const plane = orthonormal(2, space.dimensions(width), new Random(0, 'floor'));
  const atAngle = (angle: number) =>
    space.text(space.fit(fromCoordinates([Math.cos(angle), Math.sin(angle)], plane), width));
  const alias = identifier(tableStep(search).through.alias);

  for (let scale = 1; floors.length > 0 && scale > 0.01; scale *= 0.8) {
    const text = `SELECT FROM (SELECT ${literal(atAngle(IN_SCOPE_ANGLES.to * scale))}::${column.sqlType} AS ${identifier(column.name)}) AS ${alias}
      WHERE ${floors.map((floor) => `(${floor.text})`).join(' AND ')}`;
    const { rowCount } = await database
      .inRolledBackTransaction(
        () => database.queryText({ text, ...bindParameters(query, { vector: atAngle(0), scope: {} }) }),
        setupSql({ settings: innerSetup.settings }, {}),
      )
      .catch(
        rethrowAtSource(query.source, 'fill the table with your own script (kind: sql under corpora)', null),
      );
    if (rowCount > 0) return scale;
  }
  return 1;
}
