// Applies a migration's finished files in the sandbox, and measures the searches. `Runner` schedules the builds for
// that. The program that applies migrations is called the migration tool.
import {
  AdvisorError,
  at,
  isGeneratedCorpus,
  list,
  unique,
  type CandidateReport,
  type DeploymentState,
  type Finding,
} from '../../core/index.js';
import { tableGrowth, type PreparedProject } from '../../corpus/index.js';
import {
  catchProjectError,
  judge,
  measureOnHardVectors,
  Runner,
  summariseCandidate,
  type Build,
  type RunnerOptions,
  type Trial,
} from '../../measure/index.js';
import {
  analyzeTables,
  applyScript,
  buildPerScopeIndexes,
  describePostgresError,
  PostgresError,
  readStoredSettings,
  SchemaRoles,
  sortWeakestFirst,
  storedSettingsInForce,
  withoutOtherRoles,
  type Database,
  type StoredSetting,
} from '../../postgres/index.js';
import {
  baseline,
  isSetByQuery,
  readMigrations,
  type Candidate,
  type CandidateSetting,
  type MigrationSection,
} from '../../project/index.js';
import { judgeStates, type StateName } from './deployment.js';
import {
  layoutForFormat,
  type GeneratedMigration,
  type MigrationDirection,
  type MigrationFormat,
} from './formats/formats.js';
import { REHEARSAL_SCHEMA } from './formats/node-pg-migrate.js';
import { describeDefinitions, readDefinitions } from './plan/definitions.js';
import type { SizedScopeSet } from './plan/from-candidate.js';
import { toForEachDdl } from './plan/scope-sets.js';
import { stageFiles } from './write.js';

interface Rehearsal {
  readonly candidate: Candidate;
  /** Those of the candidate's settings that the migration stores. */
  readonly stored?: readonly CandidateSetting[];
  readonly format: MigrationFormat;
  readonly prepared: PreparedProject;
  /** The migration, and the later one that drops the old indexes. Either may be absent. */
  readonly first?: GeneratedMigration;
  readonly later?: GeneratedMigration;
  /** Whether the application has to change too, so that a deployment has states in between. */
  readonly changesApplication?: boolean;
  readonly sizedSets?: readonly SizedScopeSet[];
}

export interface RehearsalOutcome {
  readonly result: CandidateReport;
  readonly findings: readonly Finding[];
  readonly states: readonly DeploymentState[];
}

interface Application {
  readonly format: MigrationFormat;
  readonly migration: GeneratedMigration;
  readonly roles: SchemaRoles;
  readonly progress?: (step: string) => void;
}

const REPORT_BUG = 'this is a fault in advisor: please report it, with the candidate file';

/** Prepares the builds of a rehearsal, and tells the user how long they will take. */
export async function openRehearsal(prepared: PreparedProject, options: RunnerOptions): Promise<Runner> {
  const progress = (step: string, done?: number) => options.progress(`rehearsing on ${step}`, done);
  const runner = await Runner.open([prepared], { ...options, progress });
  await runner.announce();
  return runner;
}

/**
 * Runs `up` on fresh builds of each corpus, and judges the result as `evaluate` would. On the first build of each
 * corpus, `down` and a second `up` come before the measuring, and each state of a deployment is measured too.
 *
 * @throws AdvisorError when the migration fails, or `down` does not restore the catalog.
 */
export async function rehearse(runner: Runner, rehearsal: Rehearsal): Promise<RehearsalOutcome> {
  const { candidate, prepared } = rehearsal;
  const tasks = runner.planWithHard();
  let finished = 0;
  const rehearseTask = async (build: Build, { isHard = false }) => {
    const result = { isHard, ...(await rehearseBuild(build, isHard, rehearsal)) };
    finished++;
    return result;
  };
  const results = await runner.run(tasks, rehearseTask, { shareDone: () => finished / tasks.length });
  const trialsOn = (hard: boolean) =>
    results.flatMap(({ isHard, trial }) => (isHard === hard ? (trial ?? []) : []));
  const measured = { candidate, trials: trialsOn(false), lowTrials: trialsOn(true), problem: undefined };
  const judgement = judge(measured, prepared.project);

  const states = new Map<StateName | 'today', Trial[] | undefined>();
  for (const [state, trial] of results.flatMap(({ between }) => between)) {
    const earlier = states.has(state) ? states.get(state) : [];
    states.set(state, trial && earlier && [...earlier, trial]);
  }
  return {
    result: summariseCandidate(measured, judgement, { traffic: prepared.project.traffic }),
    findings: judgement.findings,
    states: judgeStates(states, prepared.project),
  };
}

async function rehearseBuild(build: Build, isHard: boolean, rehearsal: Rehearsal) {
  const { format, first, later, prepared, sizedSets = [] } = rehearsal;
  const { database } = build;
  const { number, isTimed, progress, workloads, corpus } = build.facts;
  const roles = declareRoles(database, prepared);
  const isThorough = number === 1 && !isHard;
  const apply = async (migration: GeneratedMigration) => {
    const application = { format, migration, roles, progress };
    const readSettings = () => readSettingsInEffect(database, rehearsal, roles);
    await (isThorough
      ? applyBothWays(database, application, readSettings)
      : applyMigration(database, 'up', application));
    build.noteSchemaChange();
  };
  const deployed = async () =>
    deployedCandidate(rehearsal, await readSettingsInEffect(database, rehearsal, roles));
  const between: [StateName | 'today', Trial | undefined][] = [];
  const measureState = async (state: StateName | 'today', hasShipped: boolean) => {
    if (!isThorough || !rehearsal.changesApplication) return;
    progress(`measuring ${state}`);
    const { whole, withoutApplication } = await deployed();
    const measured = await build
      .measure(hasShipped ? whole : withoutApplication, {})
      .catch(catchProjectError);
    between.push([state, 'trial' in measured ? measured.trial : undefined]);
  };

  await measureState('today', false);
  if (first) {
    await measureState('application-only', true);
    await apply(first);
    // Production has other scopes than the corpus, and in its larger table more of them are large enough for an index.
    // A generated corpus has too few scopes to reach the limit, so it leaves out those of the sizes that the limit would.
    const declared = sizedSets.map((set) => ({
      ddl: toForEachDdl(isGeneratedCorpus(corpus) ? { ...set, minRows: set.sureFrom } : set),
    }));
    if (await buildPerScopeIndexes(database, declared, tableGrowth(workloads))) await analyzeTables(database);
    await measureState('migration-only', false);
  }
  if (later) {
    await measureState('old-index-kept', true);
    await apply(later);
  }

  progress('measuring');
  const { whole } = await deployed();
  const trial = isHard
    ? await measureOnHardVectors(build, whole)
    : (await build.measure(whole, { isTimed })).trial;
  return { trial, between };
}

function declareRoles(database: Database, { schema }: PreparedProject): SchemaRoles {
  const roles = new SchemaRoles(database.host.isShared);
  for (const { name, canLogIn } of schema.logins) if (canLogIn) roles.declared.canLogIn.set(name, true);
  for (const { role, name, isServerWide, value } of schema.storedSettings) {
    if (role !== null) {
      roles.declared.recordValue(role, name, isServerWide ? 'serverWide' : 'inDatabase', value);
    }
  }
  return roles;
}

/** Runs up, down and up again, and checks that down restores the catalog and that the second up ends as the first did. */
export async function applyBothWays(
  database: Database,
  application: Application,
  readSettings: () => Promise<readonly StoredSetting[]> = () => Promise.resolve([]),
): Promise<void> {
  const readState = async () => {
    const { indexes, objects } = await readDefinitions(database);
    return [
      ...describeDefinitions({
        objects,
        indexes: indexes.filter(({ schema }) => schema !== REHEARSAL_SCHEMA),
      }),
      ...(await readSettings()).map(
        ({ role, name, value }) => `${name} = ${value} for ${role ?? 'the database'}`,
      ),
    ];
  };
  const run = async (direction: MigrationDirection) => {
    await applyMigration(database, direction, application);
    return readState();
  };
  const start = await readState();
  const migrated = await run('up');
  checkSameState('down does not restore the catalog', start, await run('down'));
  checkSameState('a second up ends differently from the first', migrated, await run('up'));
}

/**
 * The candidate as it stands in a database that may have been migrated: no DDL, and the settings that were really
 * stored. `whole` has the application's changes too.
 */
function deployedCandidate(
  { candidate, stored = [], prepared: { project, queries } }: Rehearsal,
  inEffect: readonly StoredSetting[],
): Record<'whole' | 'withoutApplication', Candidate> {
  const { name, source = { file: name, text: '' } } = candidate;
  const fromDatabase = project.queries.flatMap((query, index) =>
    storedSettingsInForce(at(queries, index).login, inEffect)
      .filter((setting) => stored.some((each) => each.name === setting.name))
      .filter((setting) => !isSetByQuery(query, setting.name))
      .map((setting) => ({ name: setting.name, value: setting.value, source, queries: [query.name] })),
  );
  const local = candidate.settings.filter((each) => !stored.includes(each));
  return {
    whole: { ...candidate, ddl: [], settings: [...fromDatabase, ...local] },
    withoutApplication: { ...baseline, name, source, settings: fromDatabase },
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
async function applyMigration(
  database: Database,
  direction: MigrationDirection,
  { format, migration, roles, progress }: Application,
): Promise<void> {
  progress?.(direction);
  const { path: folder, remove } = await stageFiles(migration.files);
  try {
    await database.resetSession();
    if (format.runTool) await format.runTool(database, direction, folder, roles);
    else {
      const sections = migration[direction] ?? (await readUpSections(format, folder));
      for (const { sql, transaction } of sections) await applyScript(database, sql, { roles, transaction });
    }
    await database.resetSession();
  } catch (error) {
    if (!(error instanceof PostgresError)) throw error;
    throw new AdvisorError(`${direction} failed in the rehearsal: ${describePostgresError(error)}`, {
      help: error.fields.hint ?? REPORT_BUG,
    });
  } finally {
    await remove();
  }
}

async function readUpSections(format: MigrationFormat, folder: string): Promise<MigrationSection[]> {
  return (await readMigrations(folder, '.', { layout: layoutForFormat(format) })).list.flatMap(
    ({ up }) => up,
  );
}
