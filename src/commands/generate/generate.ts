import { existsSync } from 'node:fs';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import type { CandidateReport, Finding, GenerateReport, Profile, Verdict } from '../../core/index.js';
import { prepareProject } from '../../corpus/index.js';
import { checkSameRows, Runner } from '../../measure/index.js';
import {
  baseline,
  BUILDS_BY_PROFILE,
  checkCoverage,
  loadProject,
  parseProfile,
  withProfile,
  withUncovered,
} from '../../project/index.js';
import { resolveEffort, withSandbox, type RunOptions } from '../run.js';
import { checkWritable } from '../write-files.js';
import { applicationChanges } from './application.js';
import { composeMigration } from './compose.js';
import { checkNotWritten, findDestination } from './destination.js';
import {
  checkReportIsCurrent,
  chooseReportedCandidate,
  findCandidatesFolder,
  readSourceReport,
  type ReportEntry,
} from './evidence.js';
import { forcedNote, migrationSignature } from './header.js';
import { planMigration } from './plan/make-plan.js';
import { isEmptyPlan } from './plan/plan.js';
import { withPlannedScopes } from './plan/scopes.js';
import { checkSupported } from './plan/supported.js';
import { rehearse } from './rehearse.js';
import { measureIndexSizes } from './sizing.js';
import { writeMigration } from './write.js';

export interface GenerateOptions extends RunOptions {
  /** A candidate's name or file. Default: the one that the report recommends. */
  readonly candidate?: string;
  /** A `report.json`, or its folder. Default: the newest under `reports` beside the config file. */
  readonly report?: string;
  /** The runner to write for. Default: the project's own. */
  readonly as?: string;
  /** The folder to write in. Default: that of the project's migrations. */
  readonly out?: string;
  /** Rehearse, but write nothing. */
  readonly dryRun?: boolean;
  /** Accept a candidate that did not pass. */
  readonly force?: boolean;
  /** For the rehearsal. `profile`, `builds` and `seed` default to the report's. */
  readonly profile?: Profile;
  readonly builds?: number;
  readonly jobs?: number;
  readonly seed?: number;
}

/**
 * Turns a measured candidate into a production migration, rehearses that, and writes it if it holds.
 *
 * @throws AdvisorError when it refuses, or cannot rehearse.
 */
export async function generate(options: GenerateOptions = {}): Promise<GenerateReport> {
  const { config = 'advisor.yaml', onProgress: progress = () => undefined } = options;
  const root = dirname(resolve(config));
  // Without a config, its absence is the better thing to report.
  if (!existsSync(config)) await loadProject(config);
  const evidence = await readSourceReport(root, options.report);
  const profile = parseProfile(options.profile ?? evidence.provenance.profile);
  const effort = resolveEffort(options, {
    ...evidence.provenance,
    ...(options.profile && { builds: BUILDS_BY_PROFILE[profile] }),
  });
  const project = withProfile(await loadProject(config, findCandidatesFolder(evidence, root)), profile);
  const uncovered = await checkCoverage(project);
  checkReportIsCurrent(evidence, project);

  const entry = chooseReportedCandidate(evidence, options.candidate, options.force ?? false);
  const candidate = project.candidates.find(({ name }) => name === entry.name) ?? baseline;
  checkSupported(candidate);
  const destination = await findDestination(project, entry.name, options);
  const { format, folder } = destination;
  if (!options.dryRun) await checkNotWritten(destination, migrationSignature(entry, evidence));
  const application = applicationChanges(candidate, entry, project);

  const { notes, rehearsed } = await withSandbox(options, async (sandbox) => {
    progress('applying the schema');
    const laid = await sandbox.empty.withCopy((database) => prepareProject(database, project, effort.seed));
    const { plan, notes: remarks } = await planMigration(candidate, laid, format);
    await checkSameRows(candidate, laid);
    if (isEmptyPlan(plan)) return { notes: remarks };
    if (!options.dryRun) {
      checkWritable(folder, [], { what: 'the migration', help: 'name another folder with --out' });
    }

    const prepared = { ...laid, project: withPlannedScopes(plan, laid.project) };
    const runner = await Runner.open([prepared], {
      ...effort,
      progress: (step) => progress(`rehearsing on ${step}`),
      notice: options.onNotice,
    });
    await runner.announce();
    const sizings = await measureIndexSizes(runner, candidate, plan);
    const { migration, notes } = composeMigration(
      { evidence, entry, candidate, plan, sizings, application, notes: remarks },
      destination,
    );
    const outcome = await rehearse(runner, { candidate, format, migration, prepared });
    return { notes, rehearsed: { migration, ...outcome } };
  });

  const unwritten = withUncovered<GenerateReport>(
    {
      version: 1,
      kind: 'generate',
      outcome: 'no-migration',
      candidate: entry.name,
      report: evidence.id,
      format: null,
      files: [],
      migration: [],
      application,
      notes: [...forcedNote(entry), ...notes],
      caveats: evidence.caveats,
      rehearsal: null,
      findings: [],
    },
    uncovered,
  );
  if (!rehearsed) return unwritten;

  const { migration, result, findings } = rehearsed;
  const { verdict, reason, recall, fill, p95Ms } = result;
  const rehearsal = { verdict, reason, builds: effort.builds, recall, fill, p95Ms };
  const known = { ...unwritten, format: format.id, rehearsal, findings };
  if (!holds(result, findings, entry)) return { ...known, outcome: 'failed', notes: [] };

  const texts = migration.files.map(({ name, text }) => ({ file: shown(join(folder, name)), text }));
  if (options.dryRun) return { ...known, outcome: 'dry-run', migration: texts };
  await writeMigration(folder, migration.files);
  return { ...known, outcome: 'written', files: texts.map(({ file }) => file), migration: texts };
}

/** A forced candidate is known to miss the bars. Nothing excuses a leak. */
function holds({ verdict }: CandidateReport, findings: readonly Finding[], entry: ReportEntry): boolean {
  if (verdict === 'invalid' || findings.some(({ rule }) => rule === 'scope-leak')) return false;
  const meetsBars = (each: Verdict) => each === 'pass' || each === 'ineligible';
  return meetsBars(verdict) || !meetsBars(entry.verdict);
}

function shown(path: string): string {
  const fromHere = relative(process.cwd(), path);
  return fromHere.startsWith('..') || isAbsolute(fromHere) ? path : fromHere;
}
