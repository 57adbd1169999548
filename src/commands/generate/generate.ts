// `advisor generate`: plans the migration for a measured candidate, writes it out for the project's migration
// tool, rehearses it in a sandbox, and only then saves it.
import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { CandidateReport, Finding, GenerateReport, Verdict } from '../../core/index.js';
import { checkSameRows, Runner } from '../../measure/index.js';
import { baseline, checkCoverage, loadProject, withProfile, withUncovered } from '../../project/index.js';
import { resolveRunOptions, withPreparedProject, type EffortOptions, type RunOptions } from '../run.js';
import { checkWritable } from '../write-files.js';
import { applicationChanges } from './application.js';
import {
  checkNotWritten,
  checkSeriesIsComplete,
  displayPath,
  findDestination,
  type Destination,
} from './destination.js';
import type { GeneratedMigration } from './formats/formats.js';
import { generateFromAudit } from './from-audit.js';
import {
  forcedNote,
  migrationHeader,
  migrationSignature,
  unprovenNote,
  type MigrationFacts,
} from './header.js';
import { checkSupported, isEmptyPlan, planMigration, reversePlan } from './plan/plan.js';
import { withPlannedScopes } from './plan/scopes.js';
import { canBeStored } from './plan/settings.js';
import { measureIndexSizes, rehearse } from './rehearse.js';
import {
  checkReportIsCurrent,
  chooseReportedCandidate,
  findCandidatesFolder,
  readSourceReport,
} from './source-report.js';
import type { BuildMemory } from './steps/settings.js';
import { planToStages } from './steps/stages.js';
import { MIGRATION_WRITE_OPTIONS, writeMigration } from './write.js';

/** `profile`, `builds`, `jobs` and `seed` are for the rehearsal. All but `jobs` default to the report's. */
export interface GenerateOptions extends RunOptions, EffortOptions {
  /** A candidate's name or file. Default: the one that the report recommends. */
  readonly candidate?: string;
  /** A `report.json`, or its folder. Default: the newest under `reports` beside the config file. */
  readonly report?: string;
  /** The format of the migration, named after the tool that will run it. Default: the project's own. */
  readonly as?: string;
  /** The folder to write in. Default: the project's migrations folder. */
  readonly out?: string;
  /** Rehearse, but write nothing. */
  readonly dryRun?: boolean;
  /** Accept a candidate that did not pass. */
  readonly force?: boolean;
}

/**
 * Turns a measured candidate into a production migration, rehearses that, and writes it if the rehearsal passes.
 *
 * @throws AdvisorError if the report is out of date, no safe migration can be written, or the rehearsal cannot run.
 */
export async function generate(options: GenerateOptions = {}): Promise<GenerateReport> {
  const { config = 'advisor.yaml' } = options;
  const root = dirname(resolve(config));
  // If the config is missing, loading it throws. That error is more useful than one about a missing report.
  const report = await readSourceReport(root, options.report).catch(async (error: unknown) => {
    if (!existsSync(config) && options.report === undefined) await loadProject(config);
    throw error;
  });
  if (report.kind === 'audit') return generateFromAudit(report, options);
  const { profile, effort, runnerOptions } = resolveRunOptions({
    ...options,
    profile: options.profile ?? report.provenance.profile,
    builds: options.builds ?? (options.profile ? undefined : report.provenance.builds),
    seed: options.seed ?? report.provenance.seed,
  });
  const project = withProfile(await loadProject(config, findCandidatesFolder(report, root)), profile);
  const uncovered = await checkCoverage(project);
  // An incomplete series also outdates the report, but a new evaluation would take it for a part of the schema.
  if (project.schema.migrations) await checkSeriesIsComplete(project.schema.migrations.folder.path, report);
  checkReportIsCurrent(report, project);

  const reported = chooseReportedCandidate(report, options.candidate, options.force ?? false);
  const candidate = project.candidates.find(({ name }) => name === reported.name) ?? baseline;
  checkSupported(candidate);
  const destination = await findDestination(project, reported.name, options);
  const { format, folder } = destination;
  if (!options.dryRun) {
    await checkSeriesIsComplete(folder, report);
    await checkNotWritten(destination, migrationSignature(reported, report));
  }
  const reportedDoubt = findDoubt(reported);
  const application = applicationChanges(
    {
      ...candidate,
      settings: candidate.settings.filter((setting) => !canBeStored(setting, project.queries)),
    },
    reported.fallbacks,
    project.queries,
  );

  const { notes, rehearsed } = await withPreparedProject(options, project, effort.seed, async (initial) => {
    const { plan, notes: planNotes } = await planMigration(candidate, initial, format);
    await checkSameRows(candidate, initial);
    if (isEmptyPlan(plan)) return { notes: planNotes };
    if (!options.dryRun) checkWritable(folder, [], MIGRATION_WRITE_OPTIONS);

    const prepared = { ...initial, project: withPlannedScopes(plan, initial.project) };
    const progress = (step: string) => runnerOptions.progress(`rehearsing on ${step}`);
    const runner = await Runner.open([prepared], { ...runnerOptions, progress });
    await runner.announce();
    const indexSizes = await measureIndexSizes(runner, candidate, plan);
    const facts = {
      report,
      reported,
      doubt: reportedDoubt,
      candidate,
      plan,
      indexSizes,
      application,
      notes: planNotes,
    };
    const drafted = composeMigration(facts, destination);
    const outcome = await rehearse(runner, { candidate, format, migration: drafted.migration, prepared });
    // If only the rehearsal finds the candidate unproven, the header is written again. The statements stay the same.
    const doubt = reportedDoubt ?? findDoubt(outcome.result);
    const { migration, notes } =
      doubt === reportedDoubt ? drafted : composeMigration({ ...facts, doubt }, destination);
    return { notes, rehearsed: { migration, doubt, ...outcome } };
  });

  const doubt = rehearsed?.doubt ?? reportedDoubt;
  const result: GenerateReport = {
    version: 1,
    kind: 'generate',
    outcome: 'no-migration',
    candidate: reported.name,
    proven: [reported, rehearsed?.result ?? reported].every(({ verdict }) => verdict === 'pass'),
    report: report.id,
    format: null,
    files: [],
    migration: [],
    application,
    notes: [...unprovenNote(doubt), ...forcedNote(reported), ...notes],
    caveats: report.caveats,
    rehearsal: null,
    findings: [],
  };
  const unwritten = withUncovered(result, uncovered);
  if (!rehearsed) return unwritten;

  const { migration, findings } = rehearsed;
  const { verdict, reason, recall, fill, p95Ms, atSize } = rehearsed.result;
  const rehearsal = { verdict, reason, builds: effort.builds, recall, fill, p95Ms, atSize };
  const rehearsedReport = { ...unwritten, format: format.id, rehearsal, findings };
  if (!rehearsalPassed(verdict, findings, reported)) {
    return { ...rehearsedReport, outcome: 'failed', notes: [] };
  }

  const texts = migration.files.map(({ name, text }) => ({ file: displayPath(join(folder, name)), text }));
  if (options.dryRun) return { ...rehearsedReport, outcome: 'dry-run', migration: texts };
  await writeMigration(folder, migration.files);
  return { ...rehearsedReport, outcome: 'written', files: texts.map(({ file }) => file), migration: texts };
}

/** A candidate that missed the bars in the report, and was forced, may miss them again. No candidate may leak rows. */
function rehearsalPassed(verdict: Verdict, findings: readonly Finding[], reported: CandidateReport): boolean {
  if (verdict === 'invalid' || findings.some(({ rule }) => rule === 'scope-leak')) return false;
  const isPassing = (each: Verdict) => each === 'pass' || each === 'unproven' || each === 'ineligible';
  return isPassing(verdict) || !isPassing(reported.verdict);
}

function findDoubt({ verdict, reason }: CandidateReport): string | undefined {
  return verdict === 'unproven' ? reason : undefined;
}

/** Turns the plan into the text of the migration's files, and collects the notes for the user. */
function composeMigration(
  facts: MigrationFacts,
  destination: Destination,
): { migration: GeneratedMigration; notes: string[] } {
  const { format, neighbours, words } = destination;
  const up = planToStages(facts.plan, format, buildMemories('builtBytes', facts));
  const down = planToStages(reversePlan(facts.plan), format, buildMemories('droppedBytes', facts));
  const notes = [...facts.notes, ...(up.isLongRunning ? format.notes : [])];
  const rerun = format.isStepwise ? [] : ['If it is interrupted, run it again.'];
  const header = migrationHeader({ ...facts, notes: [...notes, ...rerun] });
  return {
    migration: format.write({ words, header, up, down, neighbours, now: new Date() }),
    notes: [...destination.notes, ...notes],
  };
}

function buildMemories(
  bytes: 'builtBytes' | 'droppedBytes',
  { indexSizes, candidate }: MigrationFacts,
): BuildMemory[] {
  // maintenance_work_mem reads a bare number as kilobytes, but pg_size_bytes would read it as bytes.
  const atLeast = candidate.buildMemory?.replace(/^\d+$/, '$&kB');
  return indexSizes
    .flatMap(({ tables }) => tables)
    .filter((sizes) => sizes[bytes] > 0 && sizes.rows > 0)
    .map((sizes) => ({ table: sizes.table, bytesPerRow: sizes[bytes] / sizes.rows, atLeast }));
}
