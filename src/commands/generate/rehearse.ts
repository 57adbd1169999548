// Before a migration is written, its very bytes are applied to seeded copies and measured.
import { AdvisorError, at, list, unique, type CandidateReport, type Finding } from '../../core/index.js';
import type { PreparedProject } from '../../corpus/index.js';
import { judge, summariseCandidate, type Build, type Runner, type Trial } from '../../measure/index.js';
import {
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
import { isSetByQuery, type Candidate } from '../../project/index.js';
import type { GeneratedMigration, MigrationFormat } from './formats/format.js';
import { describeDefinitions, readDefinitions } from './plan/definitions.js';
import { canBeStored } from './plan/settings.js';
import { applyGeneratedMigration, REHEARSAL_SCHEMA, type MigrationDirection } from './runner.js';
import { stageFiles } from './write.js';

export interface Rehearsal {
  readonly candidate: Candidate;
  readonly format: MigrationFormat;
  readonly migration: GeneratedMigration;
  readonly prepared: PreparedProject;
}

type Staged = Rehearsal & { readonly folder: string };

const REPORT_IT = 'this is a fault in advisor: please report it, with the candidate file';

/**
 * Runs `up` on fresh builds of each corpus, and judges the result as `evaluate` would. On the first
 * build of each it then runs `down`, and `up` again.
 *
 * @throws AdvisorError when the migration fails, or `down` does not restore the catalog.
 */
export async function rehearse(
  runner: Runner,
  stage: Rehearsal,
): Promise<{ result: CandidateReport; findings: readonly Finding[] }> {
  const { candidate, migration, prepared } = stage;
  const { path: folder, remove } = await stageFiles(migration.files);
  try {
    const trials = await runner.run(runner.plan(), (build) => rehearseBuild(build, { ...stage, folder }));
    const measured = { candidate, trials, problem: undefined };
    const judgement = judge(measured, prepared.project);
    return {
      result: summariseCandidate(measured, judgement, { traffic: prepared.project.traffic }),
      findings: judgement.findings,
    };
  } finally {
    await remove();
  }
}

async function rehearseBuild(build: Build, stage: Staged): Promise<Trial> {
  const { schema } = stage.prepared;
  const { database } = build;
  const { number, isTimed, progress } = build.facts;
  const roles = new SchemaRoles(database.host.isShared);
  for (const { name, canLogIn } of schema.logins) if (canLogIn) roles.declared.canLogIn.set(name, true);
  for (const { role, name, isServerWide, value } of schema.storedSettings) {
    if (role !== null) {
      roles.declared.recordValue(role, name, isServerWide ? 'serverWide' : 'inDatabase', value);
    }
  }
  const run = async (direction: MigrationDirection) => {
    progress(direction);
    await applyGeneratedMigration(database, direction, stage, roles).catch((error: unknown) => {
      if (!(error instanceof PostgresError)) throw error;
      throw new AdvisorError(`${direction} failed in the rehearsal: ${describePostgresError(error)}`, {
        help: error.fields.hint ?? REPORT_IT,
      });
    });
    return stateOf(database, stage, roles);
  };

  const start = await stateOf(database, stage, roles);
  const migrated = await run('up');
  progress('measuring');
  const deployed = asDeployed(stage, await storedIn(database, stage, roles));
  const { trial } = await build.measure(deployed, { isTimed });
  if (number === 1) {
    checkSame('down does not restore the catalog', start, await run('down'));
    checkSame('a second up ends differently from the first', migrated, await run('up'));
  }
  return trial;
}

/** The application's own changes, with whatever settings the migration has really stored. */
function asDeployed(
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

/** A copy of a database does not always bring its stored settings along, so the schema's lie beneath. Weakest first. */
async function storedIn(
  database: Database,
  { prepared, candidate }: Rehearsal,
  roles: SchemaRoles,
): Promise<StoredSetting[]> {
  const all = [...prepared.schema.storedSettings, ...(await readStoredSettings(database, roles.declared))];
  const own = withoutOtherRoles(all, prepared.queries).filter(({ name }) =>
    candidate.settings.some((each) => each.name === name),
  );
  const latest = new Map(
    own.map((setting) => [JSON.stringify([setting.role, setting.isServerWide, setting.name]), setting]),
  );
  return sortWeakestFirst([...latest.values()]);
}

async function stateOf(database: Database, stage: Rehearsal, roles: SchemaRoles): Promise<string[]> {
  const { indexes, objects } = await readDefinitions(database);
  return [
    ...describeDefinitions({ objects, indexes: indexes.filter(({ schema }) => schema !== REHEARSAL_SCHEMA) }),
    ...(await storedIn(database, stage, roles)).map(
      ({ role, name, value }) => `${name} = ${value} for ${role ?? 'the database'}`,
    ),
  ];
}

function checkSame(fault: string, expected: readonly string[], found: readonly string[]): void {
  const tally = (lines: readonly string[], line: string) => lines.filter((each) => each === line).length;
  const differing = unique([...expected, ...found]).filter(
    (line) => tally(expected, line) !== tally(found, line),
  );
  if (differing.length === 0) return;
  throw new AdvisorError(`in the rehearsal, ${fault}: it differs in ${list(differing.slice(0, 3))}`, {
    help: REPORT_IT,
  });
}
