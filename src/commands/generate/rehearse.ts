// What `generate` does in the sandbox. It measures the size of the new indexes, for the migration's header
// and memory settings. Then it applies the finished files to fresh builds, and measures the searches.
// `Runner` schedules those builds. The program that applies migrations is called the migration tool.
import {
  AdvisorError,
  at,
  list,
  minBy,
  sum,
  unique,
  uniqueBy,
  type CandidateReport,
  type Finding,
} from '../../core/index.js';
import { tableGrowth, type PreparedProject } from '../../corpus/index.js';
import {
  judge,
  measureOnHardVectors,
  summariseCandidate,
  type Build,
  type Runner,
  type Trial,
} from '../../measure/index.js';
import {
  applyScript,
  buildPerScopeIndexes,
  countRows,
  describePostgresError,
  parseDeclaredIndexes,
  PostgresError,
  readCatalog,
  readStoredSettings,
  SchemaRoles,
  sortWeakestFirst,
  storedSettingsInForce,
  withoutOtherRoles,
  type Database,
  type StoredSetting,
} from '../../postgres/index.js';
import { isSetByQuery, readMigrations, type Candidate, type MigrationSection } from '../../project/index.js';
import type { Catalog, Index } from '../../sql/index.js';
import {
  layoutForFormat,
  type GeneratedMigration,
  type MigrationDirection,
  type MigrationFormat,
} from './formats/formats.js';
import { REHEARSAL_SCHEMA } from './formats/node-pg-migrate.js';
import type { MigrationPlan, PlannedTable } from './plan/plan.js';
import { describeDefinitions, readDefinitions } from './plan/schema-changes.js';
import { canBeStored } from './plan/settings.js';
import { stageFiles } from './write.js';

interface Rehearsal {
  readonly candidate: Candidate;
  readonly format: MigrationFormat;
  readonly migration: GeneratedMigration;
  readonly prepared: PreparedProject;
}

/** `folder` is a temporary folder that holds the migration's files and nothing else. */
type StagedRehearsal = Rehearsal & { readonly folder: string };

/** The time and space that a candidate's DDL took on one corpus. */
export interface IndexSizes {
  readonly buildMs: number;
  readonly tables: readonly TableIndexSizes[];
}

interface TableIndexSizes {
  readonly table: PlannedTable;
  readonly rows: number;
  readonly builtBytes: number;
  readonly droppedBytes: number;
}

const REPORT_BUG = 'this is a fault in advisor: please report it, with the candidate file';

/**
 * Runs `up` on fresh builds of each corpus, and judges the result as `evaluate` would. On the first
 * build of each corpus, `down` and a second `up` come before the measuring.
 *
 * @throws AdvisorError when the migration fails, or `down` does not restore the catalog.
 */
export async function rehearse(
  runner: Runner,
  rehearsal: Rehearsal,
): Promise<{ result: CandidateReport; findings: readonly Finding[] }> {
  const { candidate, migration, prepared } = rehearsal;
  const { path: folder, remove } = await stageFiles(migration.files);
  try {
    const results = await runner.run(runner.planWithHard(), async (build, { isHard = false }) => ({
      isHard,
      trials: await rehearseBuild(build, isHard, { ...rehearsal, folder }),
    }));
    const trialsOn = (hard: boolean) =>
      results.flatMap(({ isHard, trials }) => (isHard === hard ? trials : []));
    const measured = { candidate, trials: trialsOn(false), lowTrials: trialsOn(true), problem: undefined };
    const judgement = judge(measured, prepared.project);
    return {
      result: summariseCandidate(measured, judgement, { traffic: prepared.project.traffic }),
      findings: judgement.findings,
    };
  } finally {
    await remove();
  }
}

async function rehearseBuild(build: Build, isHard: boolean, rehearsal: StagedRehearsal): Promise<Trial[]> {
  const { schema } = rehearsal.prepared;
  const { database } = build;
  const { number, isTimed, progress, workloads } = build.facts;
  const roles = new SchemaRoles(database.host.isShared);
  for (const { name, canLogIn } of schema.logins) if (canLogIn) roles.declared.canLogIn.set(name, true);
  for (const { role, name, isServerWide, value } of schema.storedSettings) {
    if (role !== null) {
      roles.declared.recordValue(role, name, isServerWide ? 'serverWide' : 'inDatabase', value);
    }
  }
  const run = async (direction: MigrationDirection) => {
    progress(direction);
    await applyGeneratedMigration(database, direction, rehearsal, roles).catch((error: unknown) => {
      if (!(error instanceof PostgresError)) throw error;
      throw new AdvisorError(`${direction} failed in the rehearsal: ${describePostgresError(error)}`, {
        help: error.fields.hint ?? REPORT_BUG,
      });
    });
    return readDatabaseState(database, rehearsal, roles);
  };

  const start = await readDatabaseState(database, rehearsal, roles);
  const migrated = await run('up');
  if (number === 1 && !isHard) {
    checkSameState('down does not restore the catalog', start, await run('down'));
    checkSameState('a second up ends differently from the first', migrated, await run('up'));
  }

  progress('measuring');
  // In production's larger table, the migration finds more scopes that are large enough for an index of their own.
  const declared = rehearsal.migration.files.flatMap(({ name, text }) =>
    parseDeclaredIndexes({ file: name, text }),
  );
  if (declared.length > 0 && tableGrowth(workloads).growth > 1) {
    await buildPerScopeIndexes(
      database,
      declared.map((ddl) => ({ ddl })),
      tableGrowth(workloads),
    );
  }
  const deployed = deployedCandidate(rehearsal, await readSettingsInEffect(database, rehearsal, roles));
  const trial = isHard
    ? await measureOnHardVectors(build, deployed)
    : (await build.measure(deployed, { isTimed })).trial;
  return trial ? [trial] : [];
}

/** The candidate as it stands after the migration: no DDL, the application's changes, and the settings that were really stored. */
function deployedCandidate(
  { candidate, prepared: { project, queries } }: Rehearsal,
  stored: readonly StoredSetting[],
): Candidate {
  const { source = { file: candidate.name, text: '' } } = candidate;
  const changed = candidate.settings.filter((setting) => canBeStored(setting, project.queries));
  const fromDatabase = project.queries.flatMap((query, index) =>
    storedSettingsInForce(at(queries, index).login, stored)
      .filter(({ name }) => changed.some((each) => each.name === name))
      .filter(({ name }) => !isSetByQuery(query, name))
      .map(({ name, value }) => ({ name, value, source, queries: [query.name] })),
  );
  return {
    ...candidate,
    ddl: [],
    settings: [...fromDatabase, ...candidate.settings.filter((each) => !changed.includes(each))],
  };
}

/**
 * Reads the stored values of the candidate's settings, lowest precedence first. A copy of a database does
 * not always keep its stored settings, so the schema's values fill in for those that the copy lacks.
 */
async function readSettingsInEffect(
  database: Database,
  { prepared, candidate }: Rehearsal,
  roles: SchemaRoles,
): Promise<StoredSetting[]> {
  const all = [...prepared.schema.storedSettings, ...(await readStoredSettings(database, roles.declared))];
  const relevant = withoutOtherRoles(all, prepared.queries).filter(({ name }) =>
    candidate.settings.some((each) => each.name === name),
  );
  const latest = new Map(
    relevant.map((setting) => [JSON.stringify([setting.role, setting.isServerWide, setting.name]), setting]),
  );
  return sortWeakestFirst([...latest.values()]);
}

/** One line for each definition and stored setting, so that two states can be compared. */
async function readDatabaseState(
  database: Database,
  rehearsal: Rehearsal,
  roles: SchemaRoles,
): Promise<string[]> {
  const { indexes, objects } = await readDefinitions(database);
  return [
    ...describeDefinitions({ objects, indexes: indexes.filter(({ schema }) => schema !== REHEARSAL_SCHEMA) }),
    ...(await readSettingsInEffect(database, rehearsal, roles)).map(
      ({ role, name, value }) => `${name} = ${value} for ${role ?? 'the database'}`,
    ),
  ];
}

function checkSameState(problem: string, expected: readonly string[], found: readonly string[]): void {
  const tally = (lines: readonly string[], line: string) => lines.filter((each) => each === line).length;
  const differing = unique([...expected, ...found]).filter(
    (line) => tally(expected, line) !== tally(found, line),
  );
  if (differing.length === 0) return;
  throw new AdvisorError(`in the rehearsal, ${problem}: it differs in ${list(differing.slice(0, 3))}`, {
    help: REPORT_BUG,
  });
}

/** Applies a migration to a sandbox with its own tool if advisor has that, and otherwise as that tool would. */
export async function applyGeneratedMigration(
  database: Database,
  direction: MigrationDirection,
  { format, migration, folder }: Pick<StagedRehearsal, 'format' | 'migration' | 'folder'>,
  roles: SchemaRoles,
): Promise<void> {
  await database.resetSession();
  if (format.runTool) await format.runTool(database, direction, folder, roles);
  else {
    const sections = direction === 'up' ? await readUpSections(format, folder) : migration.down;
    for (const { sql, transaction } of sections) await applyScript(database, sql, { roles, transaction });
  }
  await database.resetSession();
}

async function readUpSections(format: MigrationFormat, folder: string): Promise<MigrationSection[]> {
  return (await readMigrations(folder, '.', { layout: layoutForFormat(format) })).list.flatMap(
    ({ up }) => up,
  );
}

/** Measures the indexes that the candidate builds and drops, on each table's largest corpus. A report has only the total of all indexes. */
export function measureIndexSizes(
  runner: Runner,
  candidate: Candidate,
  plan: MigrationPlan,
): Promise<IndexSizes[]> {
  const { corpora } = runner;
  const corpusFor = ({ sqlName }: PlannedTable) => {
    const onTable = corpora.filter(({ queries }) => queries.some(({ table }) => table.sqlName === sqlName));
    return minBy(onTable.length > 0 ? onTable : corpora, ({ size }) => -size);
  };
  const tables = [...plan.builds, ...plan.drops].map(({ table }) => table);
  const indexed = uniqueBy(tables, ({ sqlName }) => sqlName);

  const purpose = 'to measure the size of the indexes';
  const tasks = unique(indexed.map(corpusFor)).map((corpus) => ({ corpus, number: 1, purpose }));
  return runner.run(tasks, async (build, { corpus }) => {
    const before = await readCatalog(build.database);
    const { database, catalog, ddlMs } = await build.apply(candidate);
    const sizes = [];
    for (const table of indexed.filter((each) => corpusFor(each) === corpus)) {
      const rows = await countRows(database, table.sqlName);
      sizes.push({ table, rows, ...changedIndexBytes(table.sqlName, plan, before, catalog) });
    }
    return { buildMs: ddlMs, tables: sizes };
  });
}

function changedIndexBytes(table: string, { drops }: MigrationPlan, before: Catalog, after: Catalog) {
  const oid = before.tables.find(({ sqlName }) => sqlName === table)?.oid;
  const totalBytes = (indexes: readonly Index[]) =>
    sum(indexes.filter((index) => index.table === oid).map(({ bytes }) => bytes));
  // REINDEX keeps an index's OID, so the plan's list of drops decides which indexes are the old ones.
  const oldRoots = before.indexes
    .filter(({ name }) => drops.some((each) => each.name === name))
    .map((each) => each.oid);
  const isOld = ({ root }: Index) => oldRoots.includes(root);
  const isNew = (index: Index) => isOld(index) || !before.indexes.some((each) => each.oid === index.oid);
  return {
    builtBytes: totalBytes(after.indexes.filter(isNew)),
    droppedBytes: totalBytes(before.indexes.filter(isOld)),
  };
}
