// Plans the migration for a measured candidate, writes it out for the project's migration tool, rehearses it in a
// sandbox, and only then saves it.
import { dirname, resolve } from 'node:path';
import {
  configFlag,
  count,
  needsMigration,
  shellFlags,
  shellWord,
  type CandidateReport,
  type GenerateReport,
} from '../../core/index.js';
import { DEFAULT_JUDGED_ROWS, type PreparedProject } from '../../corpus/index.js';
import { checkSameRows, type RunnerOptions } from '../../measure/index.js';
import {
  baseline,
  checkCoverage,
  formatLaterDrop,
  loadProject,
  withProfile,
  withUncovered,
} from '../../project/index.js';
import { resolveRunOptions, withPreparedProject } from '../run.js';
import { checkWritable } from '../write-files.js';
import { applicationChanges } from './application.js';
import { buildMemories, describeBuildCost, measureIndexSizes } from './build-cost.js';
import { composeMigration, type MigrationText } from './compose.js';
import { describeLaterDrop, describeOrder, splitOffDrops } from './deployment.js';
import { checkNotWritten, checkSeriesIsComplete, findDestination, type Destination } from './destination.js';
import type { GenerateOptions } from './generate.js';
import { describeReason, describeWarnings, summariseChanges } from './header.js';
import { planMigration, type PlannedMigration, type SizedScopeSet } from './plan/from-candidate.js';
import { placeSettings, readUnmeasuredCode, type PlacedCandidate } from './plan/placement.js';
import { checkSupported, isEmptyPlan, type MigrationPlan } from './plan/plan.js';
import { checkNothingInvented, withPlannedScopes } from './plan/scopes.js';
import { atLiveSize, findUnmeasuredIndexes, type Production } from './production.js';
import { openRehearsal, rehearse } from './rehearse.js';
import { emptyResult, findDoubt, meetsBars, rehearsalPassed, summariseRehearsal } from './result.js';
import { migrationSignature } from './signature.js';
import {
  checkReportIsCurrent,
  chooseReportedCandidate,
  evaluateAgainHelp,
  findCandidatesFolder,
  type SourceReport,
} from './source-report.js';
import { qualifiedName } from './sql-text.js';
import { deliverMigration, MIGRATION_WRITE_OPTIONS } from './write.js';

/** What stays the same wherever the candidate's settings are placed. */
interface Job {
  readonly report: SourceReport;
  /** The candidate's results in that report. */
  readonly reported: CandidateReport;
  readonly signature: string;
  readonly prepared: PreparedProject;
  /** The size of production's table, at which the rehearsal is judged. */
  readonly judgedRows: number | undefined;
  readonly production: Production | undefined;
  readonly destination: Destination;
  readonly options: GenerateOptions;
  readonly runnerOptions: RunnerOptions;
}

/** A migration that has been planned, and not yet rehearsed. */
interface Draft extends PlacedCandidate, PlannedMigration {
  /** The command's report so far. */
  readonly result: GenerateReport;
  /** How production differs from what was measured, if it does. */
  readonly drift: string | undefined;
}

const MAY_BE_STORED =
  'Once the application makes the settings below, give them under settings in the config too. Or give --store, to make them the defaults of all queries of a role or a database.';
const NOT_ON_FUNCTION =
  'The settings were also tried on the function that searches, and the search then missed its thresholds. So the application has to make them.';

export async function generateFromCandidate(
  report: SourceReport,
  options: GenerateOptions,
  production?: Production,
): Promise<GenerateReport> {
  const { config, profile, effort, runnerOptions } = resolveRunOptions({
    ...options,
    profile: options.profile ?? report.provenance.profile,
    builds: options.builds ?? (options.profile ? undefined : report.provenance.builds),
    seed: options.seed ?? report.provenance.seed,
  });
  const candidates = findCandidatesFolder(report, dirname(resolve(config)));
  const project = withProfile(await loadProject(config, candidates), profile);
  const uncovered = await checkCoverage(project);
  // An incomplete series also outdates the report, but a new evaluation would take it for a part of the schema.
  if (project.schema.migrations) await checkSeriesIsComplete(project.schema.migrations.folder.path, report);
  checkReportIsCurrent(report, project);

  const reported = chooseReportedCandidate(report, options);
  const candidate = project.candidates.find(({ name }) => name === reported.name) ?? baseline;
  checkSupported(candidate);
  const signature = migrationSignature(`The candidate ${reported.name}`, report.id);
  const { migration: mayMigrate = true, store } = options;

  const result = await withPreparedProject(options, project, effort.seed, async (initial) => {
    const tables = initial.queries.map(({ table }) => table.name);
    const destination = await findDestination(project, options, tables);
    if (!options.dryRun && mayMigrate) {
      await checkSeriesIsComplete(destination.folder, report);
      checkNotWritten(destination, signature);
    }
    checkNothingInvented(candidate, initial);
    await checkSameRows(candidate, initial);
    const { prepared, judgedRows } = atLiveSize(initial, production, report.judgedRows);
    const job = {
      report,
      reported,
      signature,
      prepared,
      judgedRows,
      production,
      destination,
      options,
      runnerOptions,
    };

    const rules = {
      stores: mayMigrate ? (store ? 'all' : 'as-written') : 'none',
      mayAlterFunctions: mayMigrate && report.allow.some(needsMigration),
      unmeasured: await readUnmeasuredCode(uncovered, prepared),
    } as const;
    const placed = placeSettings(candidate, prepared, rules);
    const first = await generatePlaced(placed, job);
    if (first.outcome !== 'failed' || !placed.altersFunctions) return first;
    // A setting keeps Postgres from inlining an SQL function, which can change its plan.
    const local = placeSettings(candidate, prepared, { ...rules, mayAlterFunctions: false });
    return generatePlaced({ ...local, notes: [NOT_ON_FUNCTION, ...local.notes] }, job);
  });
  return withUncovered(result, uncovered);
}

async function generatePlaced(placed: PlacedCandidate, job: Job): Promise<GenerateReport> {
  const { report, reported, prepared, judgedRows, production, destination } = job;
  const { candidate, stored } = placed;
  const local = { ...candidate, settings: candidate.settings.filter((setting) => !stored.includes(setting)) };
  const planned = await planMigration(placed, {
    prepared,
    format: destination.format,
    report: report.id,
    safeScopes: reported.price?.safeScopes?.scopes,
    tableRows: judgedRows ?? DEFAULT_JUDGED_ROWS,
    production,
  });
  const drift = production && findUnmeasuredIndexes(production, prepared, planned.plan);
  const result = {
    ...emptyResult(reported.name, report.id),
    proven: reported.verdict === 'pass' && drift === undefined,
    application: applicationChanges(local, reported.fallbacks, prepared.project.queries),
    notes: [...planned.notes, ...placed.notes],
    caveats: report.caveats,
  };
  const done = isEmptyPlan(planned.plan)
    ? { ...result, notes: [...describeWarnings(reported, drift ?? findDoubt(reported)), ...result.notes] }
    : await rehearseAndDeliver({ ...placed, ...planned, result, drift }, job);
  return placed.mayBeStored && done.outcome !== 'failed'
    ? { ...done, notes: [...done.notes, MAY_BE_STORED] }
    : done;
}

async function rehearseAndDeliver(draft: Draft, job: Job): Promise<GenerateReport> {
  const { candidate, stored, plan, sizedSets, result: drafted } = draft;
  const { report, reported, signature, judgedRows, destination, options, runnerOptions } = job;
  const { format } = destination;
  if (!options.dryRun) checkWritable(destination.folder, [], MIGRATION_WRITE_OPTIONS);
  const prepared = { ...job.prepared, project: withPlannedScopes(plan, job.prepared.project) };
  const runner = await openRehearsal(prepared, runnerOptions);
  const indexSizes = await measureIndexSizes(runner, candidate, plan);
  const compose = (part: MigrationPlan, text: MigrationText) =>
    composeMigration(part, destination, text, buildMemories(indexSizes, candidate));

  const changesApplication = drafted.application.length > 0 && !options.dropOld;
  const { first, later } = changesApplication ? splitOffDrops(plan) : { first: plan, later: undefined };
  // The rehearsal decides what the header says. The statements stay the same.
  const outcome = await rehearse(runner, {
    candidate,
    stored,
    format,
    prepared,
    changesApplication,
    sizedSets,
    first: first && compose(first, { title: reported.name, header: [signature] }),
    later: later && compose(later, { title: 'later', header: [signature] }),
  });
  const { result: rehearsed, states } = outcome;
  const { builds } = runnerOptions;
  const measured = {
    ...drafted,
    ...summariseRehearsal(outcome, builds),
    proven: drafted.proven && rehearsed.verdict === 'pass',
  };
  if (!rehearsalPassed(outcome, !meetsBars(reported))) {
    return { ...measured, outcome: 'failed', format: format.id, notes: explainFailure(sizedSets, job) };
  }

  // With no first migration there is no file to declare the drop in, so it has to come from a new report.
  const command = dropOldCommand(options, first ? [] : [shellWord(reported.name)]);
  const next = first ? `run ${command}` : `${evaluateAgainHelp(reported.file)}, and then ${command},`;
  const warnings = describeWarnings(reported, draft.drift ?? findDoubt(rehearsed) ?? findDoubt(reported));
  const order = [
    first && changesApplication ? describeOrder(states, summariseChanges(drafted.application)) : [],
    later ? describeLaterDrop(later, states, next) : [],
  ].flat();
  const result = {
    ...measured,
    later: later ? { drops: later.drops.map(({ name }) => name), command } : null,
    notes: [...warnings, ...order, ...drafted.notes],
  };
  if (!first) return result;

  const reason = describeReason({ report, reported, rehearsed, judgedRows, builds });
  const costs = indexSizes.flatMap((sizes) =>
    describeBuildCost(sizes, first, judgedRows ?? DEFAULT_JUDGED_ROWS),
  );
  const migration = compose(first, {
    title: reported.name,
    header: [...warnings, `${signature} ${reason}`, order.join(' ')].filter(Boolean),
    declarations: later
      ? formatLaterDrop({ drops: later.drops.map(qualifiedName), requires: later.requires })
      : [],
    notes: [...drafted.notes, ...costs],
  });
  return deliverMigration(result, migration, destination, options.dryRun);
}

function dropOldCommand(
  { config = 'advisor.yaml', as, out }: GenerateOptions,
  candidate: readonly string[],
): string {
  return [
    'advisor generate',
    ...candidate,
    `--drop-old${configFlag(config)}`,
    ...shellFlags({ as, out }),
  ].join(' ');
}

/** Says how the rehearsal differed from what the report measured, if it did. */
function explainFailure(sets: readonly SizedScopeSet[], { report, judgedRows, production }: Job): string[] {
  const limits = sets
    .filter(({ minRows, sureFrom }) => sureFrom > minRows)
    .map(({ maxScopes = 0, sureFrom }) => {
      const limit = `At most ${count(maxScopes, 'scope')} can safely have an index, so the rehearsal gave none to a scope of under ${count(sureFrom, 'row')}.`;
      return production ? limit : `${limit} With --url, it goes by the scopes that production really has.`;
    });
  if (judgedRows === undefined || judgedRows === report.judgedRows) return limits;
  return [
    `The live table has ${count(judgedRows, 'row')}, and the rehearsal was judged at that size. Set productionRows to it, and run advisor suggest.`,
    ...limits,
  ];
}
