// A search, and then its finalists measured as advisor evaluate would measure them.
import { at } from '../../core/index.js';
import { Random, type PreparedProject } from '../../corpus/index.js';
import {
  BuildSnapshots,
  judge,
  measureCandidates,
  Runner,
  type RunConditions,
  type RunnerOptions,
} from '../../measure/index.js';
import { baseline, hashText, type Candidate, type Project } from '../../project/index.js';
import type { TimeBudget } from './budget.js';
import { diagnoseBaseline } from './diagnosis.js';
import { finalistsOf } from './finalists.js';
import { asCandidateFile, type CandidateFolder } from './folder.js';
import { searchDesigns } from './search.js';

interface Plan extends RunnerOptions {
  readonly resume: boolean | undefined;
  readonly budget: TimeBudget;
  readonly folder: CandidateFolder;
  readonly conditions: RunConditions;
}

/** A search and its ladder take about as long as this many builds. */
const SEARCH_BUILDS = 12;

/** `laid` has a groundwork for each server. The search runs on the first. */
export async function searchAndConfirm(laid: readonly PreparedProject[], plan: Plan) {
  const first = await round(laid, plan, true);
  // Beside a baseline that passed on the search's one build, only a far better candidate was kept.
  const wasMisled = first.passing.length === 0 && first.diagnosis.isHealthy;
  const last = wasMisled ? await round(laid, plan, false) : first;
  if (last.passing.length === 0 && last.findings.ranOutOfTime) throw plan.budget.tooShort();
  return last;
}

async function round(preparedOnServers: readonly PreparedProject[], plan: Plan, mayBeHealthy: boolean) {
  const laid = at(preparedOnServers, 0);
  const { diagnosis, findings } = await explore(laid, plan, mayBeHealthy);
  const finalists = finalistsOf(findings.attempts, diagnosis).map(({ design, candidate }) => ({
    design,
    candidate: asCandidateFile(candidate, plan.folder, laid.project),
  }));
  const project = withCandidates(
    laid.project,
    finalists.map(({ candidate }) => candidate),
  );
  const runner = await Runner.open(
    preparedOnServers.map((each) => ({ ...each, project })),
    plan,
  );
  const { prepared, corpora } = runner;
  const measurements = await measureCandidates(runner, plan.conditions, plan);
  const passing = measurements.candidates
    .filter((each) => judge(each, project).verdict === 'pass')
    .map(({ candidate }) => candidate);
  return { diagnosis, findings, finalists, prepared, corpora, measurements, passing };
}

/** The search has a seed of its own, so that nothing is confirmed on the probes that it was tuned to. */
async function explore(
  laid: PreparedProject,
  { builds, jobs, progress, notice, budget }: Plan,
  mayBeHealthy: boolean,
) {
  const prepared = { ...laid, seed: new Random(laid.seed, 'search').below(2 ** 31) };
  const runner = await Runner.open([prepared], {
    builds: 1,
    jobs,
    notice,
    progress: (step) => progress(`searching: ${step}`),
  });
  await runner.announce({ builds: builds + SEARCH_BUILDS });
  const snapshots = await BuildSnapshots.open(runner);
  progress('searching: baseline');
  const seen = await diagnoseBaseline(snapshots);
  const diagnosis = { ...seen, isHealthy: seen.isHealthy && mayBeHealthy };
  const findings = await searchDesigns(snapshots, diagnosis, { progress, deadline: budget.searchDeadline });
  await snapshots.close();
  return { diagnosis, findings };
}

/** With their hashes among the inputs, advisor generate knows the files for the ones that were measured. */
function withCandidates(project: Project, candidates: readonly Candidate[]): Project {
  const hashes = candidates.flatMap(({ source }) =>
    source ? [[source.file, hashText(source.text)] as const] : [],
  );
  return {
    ...project,
    candidates: [baseline, ...candidates],
    inputs: { ...project.inputs, ...Object.fromEntries(hashes) },
  };
}
