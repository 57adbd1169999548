import {
  AdvisorError,
  count,
  isGeneratedCorpus,
  isGraphMethod,
  isListMethod,
  list,
  SelfCheckError,
  unique,
} from '../core/index.js';
import {
  buildPerScopeIndexes,
  countRows,
  describePostgresError,
  PostgresError,
  readIndexOids,
  runScript,
  standInIndexes,
  type Database,
  type Query,
  type Schema,
} from '../postgres/index.js';
import type { IndexHistory, ProjectCorpus } from '../project/index.js';
import { isDeclared, isVectorIndex, type Index } from '../sql/index.js';
import { describeOddVectors } from './census.js';
import { blameUnfollowed, checkDecoys } from './check-decoys.js';
import { addDeadTuples } from './churn.js';
import { loadRows, type SeedData } from './load.js';
import type { PreparedProject } from './prepare.js';
import { Random } from './random.js';
import { createWorkload, type Workload } from './slices.js';

/** A seeded, analyzed database with one fresh set of the baseline's indexes. */
export interface SeededDatabase {
  readonly database: Database;
  readonly workloads: readonly Workload[];
  /** The time that the vector indexes took, or null where rows were inserted into them. */
  readonly indexMs: number | null;
}

/** A corpus that advisor loads itself, with the way to its rows for one query. */
type Loaded = Exclude<ProjectCorpus, { kind: 'sql' }> & {
  readonly seed: (database: Database, random: Random) => Promise<SeedData>;
};

/** Rows are seeded once for all builds, unless they go into a live graph, or into lists that were chosen before there were any. */
export function createCorpusBuilder(
  corpus: Loaded,
  query: Query,
  prepared: PreparedProject,
): () => Promise<SeededDatabase> {
  const { catalog, builtEmpty } = prepared.schema;
  const isSeededAnew =
    buildMode(corpus, query, prepared.schema) === 'incremental' ||
    catalog.indexes.some(({ oid, table }) => builtEmpty.has(oid) && table === query.table.oid);
  let shared: ReturnType<typeof seedOnce> | undefined;
  return async () => {
    const seeded = await (isSeededAnew
      ? seedOnce(corpus, query, prepared)
      : (shared ??= seedOnce(corpus, query, prepared)));
    const build = await buildFromRows(seeded, corpus, prepared);
    if (isSeededAnew) await seeded.snapshot.discard();
    return build;
  };
}

/** How a corpus is in fact built. Only an HNSW index that the schema spells out can take the rows as they come. */
export function buildMode({ build }: IndexHistory, { table }: Query, schema: Schema): IndexHistory['build'] {
  const hasGraph = rebuildable(schema).some(
    (index) => index.table === table.oid && isGraphMethod(index.method),
  );
  return hasGraph ? build : 'bulk';
}

/** A bulk load has the vector indexes off, which is several times faster, and leaves them for each build to make. */
function seedOnce(corpus: Loaded, query: Query, prepared: PreparedProject) {
  const { schema, empty } = prepared;
  return empty.withCopy(async (database) => {
    const { table } = query;
    const context = contextOf(corpus.name, query, prepared);
    const { random } = context;
    const indexes = rebuildable(schema).filter(
      (index) => index.table === table.oid && (corpus.build === 'bulk' || isListMethod(index.method)),
    );
    await dropIndexes(database, [...indexes, ...standInIndexes(schema)]);
    await redrawLists(database, schema);

    const rows = await corpus.seed(database, random);
    const before = await countRows(database, table.sqlName);
    // An expression under `columns` may call random().
    await database.query('SELECT setseed($1)', [random.fork('columns').fraction()]);
    const loaded = await loadRows(database, rows);
    const expected = before + loaded.rows;
    await database.query(`VACUUM ${rows.model.tables.map(({ sqlName }) => sqlName).join(', ')}`);
    await database.query('ANALYZE');

    const found = await countRows(database, table.sqlName);
    if (found !== expected) {
      const cause = `${table.name} was given ${count(expected, 'row')} by the ${corpus.name} corpus, and holds ${count(found, 'row')}`;
      throw new SelfCheckError(
        'row-count',
        cause,
        'look for a rule that drops or adds rows, or use an sql corpus',
        query.source.file,
      );
    }
    const probed = await createWorkload(database, context, rows).catch(blameUnfollowed(rows));
    const odd = isGeneratedCorpus(corpus) ? [] : describeOddVectors(probed.oddVectors, corpus.name, query);
    const caveats = [
      ...probed.caveats,
      ...odd,
      ...builtInBulk(corpus, [
        ...indexes,
        ...standInIndexes(schema).filter((index) => index.table === table.oid),
      ]),
      ...loaded.caveats,
      ...checkDecoys(corpus.name, rows, probed, before),
    ];
    const workload = { ...probed, caveats };
    return { snapshot: await database.snapshot(), workload, indexes, model: rows.model };
  });
}

function builtInBulk({ name, build }: Loaded, indexes: readonly Index[]): string[] {
  if (build === 'bulk' || indexes.length === 0) return [];
  return [
    `The ${name} corpus asks for an incremental build, but IVFFlat lists and per-scope indexes are chosen from the rows. So these were built after the load: ${list(indexes.map((index) => index.name))}.`,
  ];
}

async function buildFromRows(
  { snapshot, workload, indexes, model }: Awaited<ReturnType<typeof seedOnce>>,
  corpus: Loaded,
  { project, schema }: PreparedProject,
): Promise<SeededDatabase> {
  const database = await snapshot.open();
  let indexMs = 0;
  for (const { name, definition } of indexes) {
    // A partitioned index prints as ON ONLY, which would leave its partitions without one.
    const { elapsedMs } = await database
      .send({ text: definition.replace(' ON ONLY ', ' ON ') })
      .catch((error: unknown) => {
        if (!(error instanceof PostgresError)) throw error;
        throw project.configError(
          ['schema'],
          `${name} cannot be built on this corpus: ${describePostgresError(error)}`,
          'correct the index or the rows',
        );
      });
    indexMs += elapsedMs;
  }
  indexMs += await buildPerScopeIndexes(database, schema.perScope);
  await addDeadTuples(database, { model, rows: workload.rows, share: corpus.churn }, (cause) =>
    project.configError(
      ['corpora', corpus.name, 'churn'],
      `${workload.query.table.name} could not be given dead tuples: ${cause}`,
      'leave churn out, or make them in an sql corpus',
    ),
  );
  await database.query(`ANALYZE ${workload.query.table.sqlName}`);
  return {
    database,
    workloads: [workload],
    indexMs: buildMode(corpus, workload.query, schema) === 'bulk' ? indexMs : null,
  };
}

/** A script inserts into the live indexes, so a fresh build means running it again, and a fresh truth. */
export async function buildFromScript(
  { name, source }: Extract<ProjectCorpus, { kind: 'sql' }>,
  prepared: PreparedProject,
): Promise<SeededDatabase> {
  const { schema, empty, queries, seed } = prepared;
  const database = await empty.open();
  await dropIndexes(database, standInIndexes(schema));
  await redrawLists(database, schema);
  await database.query('SELECT setseed($1)', [new Random(seed, name).fraction()]);
  await runScript(database, source);
  await database.resetSession();

  for (const { sqlName } of unique(queries.map(({ table }) => table))) {
    if ((await countRows(database, sqlName)) > 0) continue;
    throw new AdvisorError(`the script left ${sqlName} empty`, {
      position: { file: source.file },
      help: 'insert rows for each table that is searched',
    });
  }
  const present = await readIndexOids(database);
  for (const index of rebuildable(schema)) {
    if (isListMethod(index.method) && present.has(index.oid)) {
      await database.query(`REINDEX INDEX ${index.sqlName}`);
    }
  }
  await buildPerScopeIndexes(database, schema.perScope);
  await database.query('ANALYZE');

  const workloads = [];
  for (const query of queries)
    workloads.push(await createWorkload(database, contextOf(name, query, prepared)));
  return { database, workloads, indexMs: null };
}

/** Each query has its own random stream in each corpus. */
export function randomFor(seed: number, corpus: string, query: Query): Random {
  return new Random(seed, `${corpus}/${query.name}`);
}

function contextOf(corpus: string, query: Query, { project, schema, seed }: PreparedProject) {
  const random = randomFor(seed, corpus, query);
  return {
    corpus,
    query,
    k: project.bars.k,
    traffic: project.traffic,
    vectorSchema: schema.vectorSchema,
    random,
  };
}

/** Migrations run on empty tables here, but in production an IVFFlat index added later saw rows. */
function rebuildable(schema: Schema): Index[] {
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

/** Lists that are chosen without rows are random too, so each build gets its own. */
async function redrawLists(database: Database, { catalog, builtEmpty }: Schema): Promise<void> {
  for (const { oid, sqlName } of catalog.indexes) {
    if (builtEmpty.has(oid)) await database.query(`REINDEX INDEX ${sqlName}`);
  }
}
