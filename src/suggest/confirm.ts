// A search, and then its finalists measured as advisor evaluate would measure them.
import { judge } from '../advise/judge.js';
import { at } from '../collections.js';
import { corporaOf } from '../corpus/corpus.js';
import { forecast } from '../corpus/forecast.js';
import type { Groundwork } from '../corpus/groundwork.js';
import { Random } from '../corpus/random.js';
import { Lab } from '../measure/lab.js';
import { measureProject } from '../measure/measure-project.js';
import type { Schedule } from '../measure/schedule.js';
import type { Conditions } from '../measure/servers.js';
import { baseline, type Candidate } from '../project/candidate.js';
import type { Project } from '../project/project.js';
import { hashText } from '../project/text-file.js';
import type { Budget } from './budget.js';
import { diagnose } from './diagnosis.js';
import { finalistsOf } from './finalists.js';
import { filed, type Folder } from './folder.js';
import { search } from './search.js';

interface Plan extends Schedule {
  readonly budget: Budget;
  readonly folder: Folder;
  readonly conditions: Conditions;
}

/** A search and its ladder take about as long as this many builds. */
const SEARCH_BUILDS = 12;

/** `laid` has a groundwork for each server. The search runs on the first. */
export async function searchAndConfirm(laid: readonly Groundwork[], plan: Plan) {
  const first = await round(laid, plan, true);
  // Beside a baseline that passed on the search's one build, only a far better candidate was kept.
  const wasMisled = first.passing.length === 0 && first.diagnosis.isHealthy;
  const last = wasMisled ? await round(laid, plan, false) : first;
  if (last.passing.length === 0 && last.findings.ranOutOfTime) throw plan.budget.tooShort();
  return last;
}

async function round(groundworks: readonly Groundwork[], plan: Plan, mayBeHealthy: boolean) {
  const laid = at(groundworks, 0);
  const { diagnosis, findings } = await explore(laid, plan, mayBeHealthy);
  const finalists = finalistsOf(findings.attempts, diagnosis).map(({ design, candidate }) => ({
    design,
    candidate: filed(candidate, plan.folder, laid.project),
  }));
  const project = withCandidates(
    laid.project,
    finalists.map(({ candidate }) => candidate),
  );
  const { groundwork, corpora, measurements } = await measureProject(
    groundworks.map((each) => ({ ...each, project })),
    plan.conditions,
    plan,
  );
  const passing = measurements.candidates
    .filter((each) => judge(each, project).verdict === 'pass')
    .map(({ candidate }) => candidate);
  return { diagnosis, findings, finalists, groundwork, corpora, measurements, passing };
}

/** The search has a seed of its own, so that nothing is confirmed on the probes that it was tuned to. */
async function explore(
  laid: Groundwork,
  { builds, jobs, progress, notice, budget }: Plan,
  mayBeHealthy: boolean,
) {
  const groundwork = { ...laid, seed: new Random(laid.seed, 'search').below(2 ** 31) };
  const corpora = await corporaOf(groundwork);
  for (const line of await forecast(corpora, groundwork, { builds: builds + SEARCH_BUILDS, jobs })) {
    notice(line);
  }
  progress('searching: building');
  const lab = await Lab.open(groundwork, corpora, jobs);
  progress('searching: baseline');
  const seen = await diagnose(lab);
  const diagnosis = { ...seen, isHealthy: seen.isHealthy && mayBeHealthy };
  const findings = await search(lab, diagnosis, { jobs, progress, deadline: budget.searchDeadline });
  await lab.close();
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
