// Plans the migration for a measured candidate, writes it out for the project's migration tool, rehearses it in a
// sandbox, and only then saves it.
import { dirname, resolve } from 'node:path';
import {
  configFlag,
  count,
  needsMigration,
  shellFlags,
  type CandidateReport,
  type GenerateReport,
} from '../../core/index.js';
import { DEFAULT_JUDGED_ROWS, type PreparedProject } from '../../corpus/index.js';
import { checkSameRows, Runner, type RunnerOptions } from '../../measure/index.js';
import {
  baseline,
  checkCoverage,
  dropLaterComment,
  loadProject,
  withProfile,
  withUncovered,
} from '../../project/index.js';
import { resolveRunOptions, withPreparedProject } from '../run.js';
import { checkWritable } from '../write-files.js';
import { applicationChanges } from './application.js';
import { buildMemories, describeBuildCost, measureIndexSizes } from './build-cost.js';
import { composeMigration } from './compose.js';
import { describeLaterDrop, describeOrder, splitOffDrops } from './deployment.js';
import { checkNotWritten, checkSeriesIsComplete, findDestination, type Destination } from './destination.js';
import type { GenerateOptions } from './generate.js';
import { describeReason, forcedNote, summariseChanges, unprovenNote } from './header.js';
import { planMigration } from './plan/from-candidate.js';
import { placeSettings, type PlacedCandidate } from './plan/placement.js';
import { checkSupported, isEmptyPlan } from './plan/plan.js';
import { declareScopeSet } from './plan/scope-sets.js';
import { checkNothingInvented, withPlannedScopes } from './plan/scopes.js';
import { findUnmeasuredIndexes, type Production } from './production.js';
import { rehearse } from './rehearse.js';
import { emptyResult, findDoubt, meetsBars, rehearsalPassed, summariseRehearsal } from './result.js';
import { migrationSignature } from './signature.js';
import {
  checkReportIsCurrent,
  chooseReportedCandidate,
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

const NOT_ON_FUNCTION =
  'The settings were also tried on the function that searches, and the search then missed its bars. So the application has to make them.';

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
  const rules = {
    stores: mayMigrate ? (store ? 'all' : 'as-written') : 'none',
    mayAlterFunctions: mayMigrate && report.allow.some(needsMigration),
    unmeasured: uncovered.filter(({ mayBeCaptured }) => !mayBeCaptured).length,
  } as const;

  const result = await withPreparedProject(options, project, effort.seed, async (initial) => {
    const tables = initial.queries.map(({ table }) => table);
    const destination = await findDestination(
      project,
      options,
      tables.map(({ name }) => name),
    );
    if (!options.dryRun && mayMigrate) {
      await checkSeriesIsComplete(destination.folder, report);
      checkNotWritten(destination, signature);
    }
    checkNothingInvented(candidate, initial);
    await checkSameRows(candidate, initial);
    // The live table may have outgrown the size that the report is about.
    const liveRows = Math.max(...tables.map(({ sqlName }) => production?.tableRows.get(sqlName) ?? 0));
    const hasGrown = liveRows > (report.judgedRows ?? 0);
    const prepared = hasGrown
      ? { ...initial, project: { ...initial.project, productionRows: liveRows } }
      : initial;
    const judgedRows = hasGrown ? liveRows : report.judgedRows;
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
  const { report, reported, judgedRows, production, destination, options, runnerOptions } = job;
  const { candidate, stored } = placed;
  const { format } = destination;
  const local = candidate.settings.filter((setting) => !stored.includes(setting));
  const { queries } = job.prepared.project;
  const application = applicationChanges({ ...candidate, settings: local }, reported.fallbacks, queries);
  const tableRows = judgedRows ?? DEFAULT_JUDGED_ROWS;
  const safeScopes = reported.price?.safeScopes?.scopes;
  const inputs = { prepared: job.prepared, format, report: report.id, safeScopes, tableRows, production };
  const { plan, effectiveSets, emptySets, notes: planNotes } = await planMigration(placed, inputs);
  const notes = [...planNotes, ...placed.notes];
  const drift = production && findUnmeasuredIndexes(production, job.prepared, plan);
  const warnings = (rehearsed: CandidateReport) => [
    ...unprovenNote(drift ?? findDoubt(reported) ?? findDoubt(rehearsed)),
    ...forcedNote(reported),
  ];
  const unwritten = {
    ...emptyResult(reported.name, report.id),
    proven: reported.verdict === 'pass' && drift === undefined,
    application,
    notes: [...warnings(reported), ...notes],
    caveats: report.caveats,
  };
  if (isEmptyPlan(plan)) return unwritten;
  if (!options.dryRun) checkWritable(destination.folder, [], MIGRATION_WRITE_OPTIONS);

  const prepared = { ...job.prepared, project: withPlannedScopes(plan, job.prepared.project) };
  const progress = (step: string) => runnerOptions.progress(`rehearsing on ${step}`);
  const runner = await Runner.open([prepared], { ...runnerOptions, progress });
  await runner.announce();
  const indexSizes = await measureIndexSizes(runner, candidate, plan);
  const memories = buildMemories(indexSizes, candidate);

  const changesApplication = application.length > 0 && !options.dropOld;
  const { first, later } = changesApplication ? splitOffDrops(plan) : { first: plan, later: undefined };
  // The rehearsal decides what the header says. The statements stay the same.
  const bare = { title: reported.name, header: [job.signature] };
  const outcome = await rehearse(runner, {
    ...{ candidate, stored, format, prepared, changesApplication, effectiveSets },
    scopeSets: plan.scopeSets,
    first: isEmptyPlan(first) ? undefined : composeMigration(first, destination, bare, memories),
    later: later && composeMigration(later, destination, { ...bare, title: 'drop old' }, memories),
  });
  const { result: rehearsed, states } = outcome;
  const { builds } = runnerOptions;
  const measured = {
    ...unwritten,
    ...summariseRehearsal(outcome, builds),
    format: format.id,
    proven: unwritten.proven && rehearsed.verdict === 'pass',
  };
  if (!rehearsalPassed(outcome, !meetsBars(reported))) {
    return { ...measured, outcome: 'failed', notes: explainFailure(effectiveSets, plan.scopeSets, job) };
  }

  const command = [
    'advisor generate --drop-old' + configFlag(options.config ?? 'advisor.yaml'),
    ...shellFlags({ as: options.as, out: options.out }),
  ].join(' ');
  const order = [
    ...(changesApplication && !isEmptyPlan(first)
      ? [describeOrder(states, summariseChanges(application))]
      : []),
    ...(later ? [describeLaterDrop(later, states, command)] : []),
  ];
  const result = {
    ...measured,
    later: later ? { drops: later.drops.map(({ name }) => name), command } : null,
    notes: [...warnings(rehearsed), ...order, ...notes],
  };
  if (isEmptyPlan(first)) return { ...result, format: null };

  const reason = describeReason({ report, reported, rehearsed, judgedRows, builds });
  const text = {
    title: reported.name,
    header: [...warnings(rehearsed), `${job.signature} ${reason}`, order.join(' ')].filter(Boolean),
    declarations: [
      ...(later?.drops ?? []).map((index) => dropLaterComment(qualifiedName(index))),
      ...emptySets.flatMap(declareScopeSet),
    ],
    notes: [...notes, ...indexSizes.flatMap((sizes) => describeBuildCost(sizes, first, tableRows))],
  };
  return deliverMigration(
    result,
    composeMigration(first, destination, text, memories),
    destination,
    options.dryRun,
  );
}

/** Says how the rehearsal differed from what the report measured, if it did. */
function explainFailure(
  effectiveSets: readonly { readonly minRows: number }[],
  sets: readonly { readonly minRows: number; readonly maxScopes?: number }[],
  { report, judgedRows, production }: Job,
): string[] {
  const limits = sets.flatMap(({ minRows, maxScopes = 0 }, index) => {
    const sureFrom = effectiveSets[index]?.minRows ?? 0;
    if (sureFrom <= minRows) return [];
    const help = production
      ? ''
      : ' With --url, the rehearsal goes by the scopes that production really has.';
    return `At most ${count(maxScopes, 'scope')} can safely have an index, so one of up to ${count(sureFrom, 'row')} ${production ? 'has' : 'may have'} none, and was rehearsed so.${help}`;
  });
  const growth =
    judgedRows === undefined || judgedRows === report.judgedRows
      ? []
      : `The live table has ${count(judgedRows, 'row')}, and the rehearsal was judged at that size. Set productionRows to it, and run advisor suggest.`;
  return [growth, limits].flat();
}
