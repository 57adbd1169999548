// Makes one build of a corpus: a database with the corpus's rows, fresh indexes, and the workloads to measure.
import {
  count,
  formatInteger,
  isGeneratedCorpus,
  isGraphMethod,
  isListMethod,
  list,
  SelfCheckError,
  type OddVectors,
} from '../core/index.js';
import {
  analyzeTables,
  buildPerScopeIndexes,
  countRows,
  describePostgresError,
  describeScope,
  listVectorTables,
  PostgresError,
  readIndexOids,
  runScript,
  standInIndexes,
  type Database,
  type Query,
  type Schema,
} from '../postgres/index.js';
import { errorIn, type IndexHistory, type ProjectCorpus } from '../project/index.js';
import { isDeclared, isVectorIndex, type Index } from '../sql/index.js';
import { addDeadTuples } from './churn.js';
import { loadRows, type SeedData } from './load.js';
import type { PreparedProject } from './prepare.js';
import { createWorkload, type Workload } from './probes/workload.js';
import { Random } from './random.js';
import { scaleOf, tableGrowth } from './scale.js';
import { USE_AN_SQL_CORPUS } from './seed/column-expressions.js';
import { describeFilters } from './seed/decoys.js';

/** A seeded, analyzed database with one fresh set of the baseline's indexes. */
export interface SeededDatabase {
  readonly database: Database;
  readonly workloads: readonly Workload[];
  /** The time taken to build the vector indexes. It is null if the rows were inserted into existing indexes. */
  readonly indexMs: number | null;
}

/** A corpus that advisor loads itself, with the function that gives its rows for one query. */
type LoadedCorpus = Exclude<ProjectCorpus, { kind: 'sql' }> & {
  readonly seed: (database: Database, random: Random) => Promise<SeedData>;
  readonly isEvidence: boolean;
};

/**
 * Returns a function that makes one build on each call. The rows are normally seeded once and shared by all builds.
 * They are seeded again for each build if they are inserted into an existing index: an incrementally built HNSW
 * graph, or an IVFFlat index that was created on an empty table.
 */
export function createCorpusBuilder(
  corpus: LoadedCorpus,
  query: Query,
  prepared: PreparedProject,
): () => Promise<SeededDatabase> {
  const { catalog, builtEmpty } = prepared.schema;
  const seedsEachBuild =
    buildMode(corpus, query, prepared.schema) === 'incremental' ||
    catalog.indexes.some(
      ({ oid, table }) => builtEmpty.has(oid) && listVectorTables(query).some((each) => each.oid === table),
    );
  let shared: ReturnType<typeof seedSnapshot> | undefined;
  return async () => {
    const seeded = await (seedsEachBuild
      ? seedSnapshot(corpus, query, prepared)
      : (shared ??= seedSnapshot(corpus, query, prepared)));
    const build = await buildFromRows(seeded, corpus, prepared);
    if (seedsEachBuild) await seeded.snapshot.discard();
    return build;
  };
}

/** The build mode that applies. `incremental` needs an HNSW index that the schema itself declares on the table. */
export function buildMode({ build }: IndexHistory, { table }: Query, schema: Schema): IndexHistory['build'] {
  const hasGraph = rebuildableIndexes(schema).some(
    (index) => index.table === table.oid && isGraphMethod(index.method),
  );
  return hasGraph ? build : 'bulk';
}

/**
 * Makes one build of an `sql` corpus. The script inserts into the existing indexes, so each build runs the script
 * again, and gets its own true answers.
 */
export async function buildFromScript(
  corpus: Extract<ProjectCorpus, { kind: 'sql' }>,
  prepared: PreparedProject,
): Promise<SeededDatabase> {
  const { name, source } = corpus;
  const { project, schema, empty, queries, seed } = prepared;
  const database = await empty.open();
  await dropIndexes(database, standInIndexes(schema));
  await reindexEmptyLists(database, schema);
  await database.query('SELECT setseed($1)', [new Random(seed, name).fraction()]);
  await runScript(database, source);
  await database.resetSession();

  const scales = [];
  for (const query of queries) {
    for (const { sqlName } of query.unfollowed ? [query.table] : listVectorTables(query)) {
      if ((await countRows(database, sqlName)) > 0) continue;
      throw errorIn(
        source,
        `the script left ${sqlName} empty`,
        'insert rows for each table that is searched',
      );
    }
    const rows = await countRows(database, query.table.sqlName);
    scales.push({ query, scale: scaleOf(corpus, query, project, { rows }) });
  }
  const present = await readIndexOids(database);
  for (const index of rebuildableIndexes(schema)) {
    if (isListMethod(index.method) && present.has(index.oid)) {
      await database.query(`REINDEX INDEX ${index.sqlName}`);
    }
  }
  await buildPerScopeIndexes(database, schema.perScope, tableGrowth(scales));
  await analyzeTables(database);

  const workloads = [];
  for (const { query, scale } of scales) {
    workloads.push(await createWorkload(database, { ...workloadContext(name, query, prepared), scale }));
  }
  return { database, workloads, indexMs: null };
}

/** Each query has its own random stream in each corpus. */
export function randomFor(seed: number, corpus: string, query: Query): Random {
  return new Random(seed, `${corpus}/${query.name}`);
}

/**
 * Loads the rows into a copy of the empty database, makes the workload, and takes a snapshot. A bulk load drops the
 * vector indexes first, which is several times faster, and each build then creates them again.
 */
function seedSnapshot(corpus: LoadedCorpus, query: Query, prepared: PreparedProject) {
  const { schema, empty } = prepared;
  return empty.withCopy(async (database) => {
    const { table } = query;
    const context = workloadContext(corpus.name, query, prepared);
    const { random } = context;
    const tables = listVectorTables(query).map(({ oid }) => oid);
    const indexes = rebuildableIndexes(schema).filter(
      (index) => tables.includes(index.table) && (corpus.build === 'bulk' || isListMethod(index.method)),
    );
    await dropIndexes(database, [...indexes, ...standInIndexes(schema)]);
    await reindexEmptyLists(database, schema);

    const rows = await corpus.seed(database, random);
    const before = await countRows(database, table.sqlName);
    // An expression under `columns` may call random().
    await database.query('SELECT setseed($1)', [random.fork('columns').fraction()]);
    const loadCaveats = await loadAndCount(database, rows, corpus.name);
    for await (const part of rows.furtherParts?.() ?? []) {
      loadCaveats.push(...part.caveats, ...(await loadAndCount(database, part, corpus.name)));
    }
    await analyzeTables(database);
    const found = await countRows(database, table.sqlName);

    const scale = corpus.isEvidence
      ? scaleOf(corpus, query, prepared.project, { ...rows, rows: found })
      : undefined;
    const probed = await createWorkload(database, { ...context, scale }, rows).catch(
      explainNoEligibleRows(rows),
    );
    const odd = isGeneratedCorpus(corpus) ? [] : describeOddVectors(probed.oddVectors, corpus.name, query);
    const perScope = standInIndexes(schema).filter((index) => index.table === table.oid);
    const caveats = [
      ...probed.caveats,
      ...odd,
      ...describeBulkFallback(corpus, [...indexes, ...perScope]),
      ...loadCaveats,
      ...checkDecoys(corpus.name, rows, probed, before),
    ];
    const workload = { ...probed, caveats };
    return { snapshot: await database.intoSnapshot(), workload, indexes, model: rows.model };
  });
}

/** Loads rows, checks that their table has gained as many, and returns the caveats of the load. */
async function loadAndCount(database: Database, seed: SeedData, corpus: string): Promise<string[]> {
  const { query, tables } = seed.model;
  const { name, sqlName } = query.table;
  const before = await countRows(database, sqlName);
  const { rows, caveats } = await loadRows(database, seed);
  await database.query(`VACUUM ${tables.map((each) => each.sqlName).join(', ')}`);
  const found = await countRows(database, sqlName);
  if (found === before + rows) return caveats;
  const cause = `${name} was given ${count(before + rows, 'row')} by the ${corpus} corpus, and holds ${count(found, 'row')}`;
  const help = 'look for a rule that drops or adds rows, or use an sql corpus';
  throw new SelfCheckError('row-count', cause, help, query.source.file);
}

/** Opens the snapshot of the seeded rows, creates the indexes that were dropped, and adds any dead tuples. */
async function buildFromRows(
  { snapshot, workload, indexes, model }: Awaited<ReturnType<typeof seedSnapshot>>,
  corpus: LoadedCorpus,
  { project, schema }: PreparedProject,
): Promise<SeededDatabase> {
  const database = await snapshot.open();
  let indexMs = 0;
  for (const { name, definition } of indexes) {
    // The definition of a partitioned index says ON ONLY, which would leave the partitions without an index.
    const { elapsedMs } = await database
      .send({ text: definition.replace(' ON ONLY ', ' ON ') })
      .catch((error: unknown) => {
        if (!(error instanceof PostgresError)) throw error;
        const cause = `${name} cannot be built on this corpus: ${describePostgresError(error)}`;
        throw project.configError(['schema'], cause, 'correct the index or the rows');
      });
    indexMs += elapsedMs;
  }
  indexMs += await buildPerScopeIndexes(database, schema.perScope, tableGrowth([workload]));
  await addDeadTuples(database, { model, rows: workload.rows, share: corpus.churn }, (cause) =>
    project.configError(
      ['corpora', corpus.name, 'churn'],
      `${workload.query.table.name} could not be given dead tuples: ${cause}`,
      'leave churn out, or make them in an sql corpus',
    ),
  );
  await database.query(`ANALYZE ${workload.query.table.sqlName}`);
  const isBulk = buildMode(corpus, workload.query, schema) === 'bulk';
  return { database, workloads: [workload], indexMs: isBulk ? indexMs : null };
}

function workloadContext(corpus: string, query: Query, { project, schema, seed }: PreparedProject) {
  const { vectorSchema } = schema;
  const random = randomFor(seed, corpus, query);
  return { corpus, query, k: project.bars.k, traffic: project.traffic, vectorSchema, random };
}

/**
 * The vector indexes to build again once there are rows. Migrations run on empty tables here, but in production a
 * later migration built its index on existing rows, which matters for IVFFlat.
 */
function rebuildableIndexes(schema: Schema): Index[] {
  return schema.catalog.indexes.filter(
    (index) =>
      isVectorIndex(index) &&
      isDeclared(index) &&
      !schema.builtEmpty.has(index.oid) &&
      !standInIndexes(schema).includes(index),
  );
}

async function dropIndexes(database: Database, indexes: readonly Index[]): Promise<void> {
  for (const { sqlName } of indexes) await database.query(`DROP INDEX ${sqlName}`);
}

/** An IVFFlat index that is built on an empty table has random lists, so it is rebuilt to give each build its own. */
async function reindexEmptyLists(database: Database, { catalog, builtEmpty }: Schema): Promise<void> {
  for (const { oid, sqlName } of catalog.indexes) {
    if (builtEmpty.has(oid)) await database.query(`REINDEX INDEX ${sqlName}`);
  }
}

/** Returns a caveat that names the indexes that could not be built incrementally, as the corpus asked. */
function describeBulkFallback({ name, build }: LoadedCorpus, indexes: readonly Index[]): string[] {
  if (build === 'bulk' || indexes.length === 0) return [];
  return [
    `The ${name} corpus asks for an incremental build, but IVFFlat lists and per-scope indexes are chosen from the rows. So these were built after the load: ${list(indexes.map((index) => index.name))}.`,
  ];
}

/**
 * Checks that the statement really filters out the decoys, which were chosen from an analysis of its conditions.
 * Returns a caveat if it lets some of them through, and refuses the corpus if it lets all through.
 */
function checkDecoys(
  corpus: string,
  { plannedRows, model }: SeedData,
  workload: Workload,
  rowsBefore: number,
): string[] {
  const { query, slices, rows } = workload;
  if (!plannedRows || !query.metric) return [];
  const probes = slices.flatMap((slice) => slice.probes);
  const leaky = probes.find(({ scope, truth }) => truth.eligible.size > plannedRows(scope) + rowsBefore);
  if (!leaky) return [];

  if (probes.every(({ truth }) => truth.eligible.size >= rows - rowsBefore)) {
    throw model.refuse('the rows that were made to fail its filters meet them after all', USE_AN_SQL_CORPUS);
  }
  const where = query.scopes.length > 0 ? ` for ${describeScope(query, leaky.scope)}` : '';
  return [
    `${query.name} lets ${count(leaky.truth.eligible.size, 'row')} of ${corpus} through${where}, where ${formatInteger(plannedRows(leaky.scope))} were meant to pass, so that corpus is milder than intended.`,
  ];
}

/** Rethrows an error. If no row was eligible, it names the conditions that seeding could not analyse as the cause. */
function explainNoEligibleRows({ model }: SeedData): (error: unknown) => never {
  return (error) => {
    const unanalysed = describeFilters(model, []);
    const isEmpty = error instanceof SelfCheckError && error.message.includes('true-answers');
    throw isEmpty && unanalysed
      ? model.refuse(`no row could be made to meet ${unanalysed}`, USE_AN_SQL_CORPUS)
      : error;
  };
}

/** Returns a caveat that counts the NULL, zero and duplicate vectors among the user's rows. */
function describeOddVectors(odd: OddVectors, corpus: string, { table, operator }: Query): string[] {
  const zeros =
    operator === '<=>'
      ? 'without a cosine distance, so never indexed or in a true answer'
      : 'ranked like any other';
  const parts = [
    ...(odd.null > 0 ? [`${count(odd.null, 'NULL vector')} (never indexed or in a true answer)`] : []),
    ...(odd.zero > 0 ? [`${count(odd.zero, 'zero vector')} (${zeros})`] : []),
    ...(odd.duplicate > 0 ? [`${count(odd.duplicate, 'duplicate vector')} (any of tied rows is a hit)`] : []),
  ];
  return parts.length > 0 ? [`In the ${corpus} corpus, ${table.name} has ${list(parts)}.`] : [];
}
