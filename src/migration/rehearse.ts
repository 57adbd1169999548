// Before a migration is written, its very bytes are applied to seeded copies and measured.
import pLimit from 'p-limit';
import { judge } from '../advise/judge.js';
import { at, range, unique } from '../collections.js';
import type { Corpus } from '../corpus/corpus.js';
import type { Groundwork } from '../corpus/groundwork.js';
import { AdvisorError } from '../errors.js';
import { runTrial, type Trial } from '../measure/trial.js';
import { setsItself } from '../project/candidate-setting.js';
import type { Candidate } from '../project/candidate.js';
import { storedFor, withoutOtherRoles } from '../query/login.js';
import { loadPgvector } from '../query/session.js';
import { candidateReport } from '../report/candidate.js';
import type { CandidateReport, Finding } from '../report/report.js';
import type { Effort } from '../run.js';
import { causeOf } from '../sandbox/blame.js';
import { readCatalog } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import { PostgresError } from '../sandbox/protocol.js';
import { Roles } from '../sandbox/roles.js';
import { readStoredSettings, weakestFirst, type StoredSetting } from '../sandbox/stored-settings.js';
import { list } from '../words.js';
import type { Format, Migration } from './formats/format.js';
import { describeDefinitions, readDefinitions } from './plan/definitions.js';
import { canBeStored } from './plan/settings.js';
import { BOOKKEEPING, runMigration, type Direction } from './runner.js';
import { stageFiles } from './write.js';

export interface Stage extends Effort {
  readonly candidate: Candidate;
  readonly format: Format;
  readonly migration: Migration;
  readonly groundwork: Groundwork;
  readonly corpora: readonly Corpus[];
  readonly progress: (message: string) => void;
}

type Staged = Stage & { readonly folder: string };

const REPORT_IT = 'this is a fault in advisor: please report it, with the candidate file';

/**
 * Runs `up` on fresh builds of each corpus, and judges the result as `evaluate` would. On the first
 * build of each it then runs `down`, and `up` again.
 *
 * @throws AdvisorError when the migration fails, or `down` does not restore the catalog.
 */
export async function rehearse(
  stage: Stage,
): Promise<{ result: CandidateReport; findings: readonly Finding[] }> {
  const { candidate, migration, groundwork, corpora, builds, jobs } = stage;
  const { path: folder, remove } = await stageFiles(migration.files);
  const limit = pLimit(jobs);
  try {
    const trials = await Promise.all(
      range(builds).flatMap((index) =>
        corpora.map((corpus) => limit(rehearseBuild, corpus, index + 1, { ...stage, folder })),
      ),
    );
    const measured = { candidate, trials, problem: undefined };
    const judgement = judge(measured, groundwork.project);
    return {
      result: candidateReport(measured, judgement, { traffic: groundwork.project.traffic }),
      findings: judgement.findings,
    };
  } finally {
    limit.clearQueue();
    await remove();
  }
}

async function rehearseBuild(corpus: Corpus, build: number, stage: Staged): Promise<Trial> {
  const { project, schema } = stage.groundwork;
  const say = (what: string) =>
    stage.progress(`rehearsing on ${corpus.name}, build ${build} of ${stage.builds}: ${what}`);
  say('building');
  const { database, workloads } = await corpus.build();
  const roles = new Roles(database.host.isShared);
  for (const { name, canLogIn } of schema.logins) if (canLogIn) roles.declared.canLogIn.set(name, true);
  for (const { role, name, isServerWide, value } of schema.storedSettings) {
    if (role !== null) {
      roles.declared.recordValue(role, name, isServerWide ? 'serverWide' : 'inDatabase', value);
    }
  }
  const run = async (direction: Direction) => {
    say(direction);
    await runMigration(database, direction, stage, roles).catch((error: unknown) => {
      if (!(error instanceof PostgresError)) throw error;
      throw new AdvisorError(`${direction} failed in the rehearsal: ${causeOf(error)}`, {
        help: error.fields.hint ?? REPORT_IT,
      });
    });
    return stateOf(database, stage, roles);
  };

  const start = await stateOf(database, stage, roles);
  const migrated = await run('up');
  say('measuring');
  await loadPgvector(database, schema.vectorSchema);
  const { queries, rows, indexBytes, indexCount } = await runTrial(
    { database, catalog: await readCatalog(database), added: new Map(), runs: [], ddlMs: 0 },
    {
      candidate: asDeployed(stage, await storedIn(database, stage, roles)),
      workloads,
      project,
      history: schema.history,
      hasEveryQuery: false,
      isTimed: build === 1 || stage.jobs === 1,
    },
  );
  if (build === 1) {
    checkSame('down does not restore the catalog', start, await run('down'));
    checkSame('a second up ends differently from the first', migrated, await run('up'));
  }
  await database.close();
  return { corpus: corpus.name, build, queries, rows, indexBytes, indexCount, ddlRuns: [], buildMs: null };
}

/** The application's own changes, with whatever settings the migration has really stored. */
function asDeployed(
  { candidate, groundwork: { project, queries } }: Stage,
  stored: readonly StoredSetting[],
): Candidate {
  const { source = { file: candidate.name, text: '' } } = candidate;
  const changed = candidate.settings.filter((setting) => canBeStored(setting, project.queries));
  const fromDatabase = project.queries.flatMap((query, index) =>
    storedFor(at(queries, index).login, stored)
      .filter(({ name }) => changed.some((each) => each.name === name))
      .filter(({ name }) => !setsItself(query, name))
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
  { groundwork, candidate }: Stage,
  roles: Roles,
): Promise<StoredSetting[]> {
  const all = [...groundwork.schema.storedSettings, ...(await readStoredSettings(database, roles.declared))];
  const own = withoutOtherRoles(all, groundwork.queries).filter(({ name }) =>
    candidate.settings.some((each) => each.name === name),
  );
  const latest = new Map(
    own.map((setting) => [JSON.stringify([setting.role, setting.isServerWide, setting.name]), setting]),
  );
  return weakestFirst([...latest.values()]);
}

async function stateOf(database: Database, stage: Stage, roles: Roles): Promise<string[]> {
  const { indexes, objects } = await readDefinitions(database);
  return [
    ...describeDefinitions({ objects, indexes: indexes.filter(({ schema }) => schema !== BOOKKEEPING) }),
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
