import { resolve } from 'node:path';
import { unique } from './collections.js';
import { checkCoverage, withUncovered } from './coverage/coverage.js';
import { withDefaults, type EvaluateOptions } from './evaluate.js';
import { measureLadder, type Ladder } from './growth/ladder.js';
import { rankFor } from './growth/rank.js';
import { layOnEach } from './measure/servers.js';
import { baseline } from './project/candidate.js';
import { withProfile } from './project/profile.js';
import { loadWithoutRows, withRows, type Project } from './project/project.js';
import { assembleReport } from './report/assemble.js';
import { notRankedFor } from './report/limits.js';
import type { Report } from './report/report.js';
import { rounded } from './report/rounded.js';
import type { SuggestReport } from './report/suggestion/report.js';
import { checkWaivers } from './rules/waivers.js';
import { timingsOf, withSandboxes } from './run.js';
import { Budget } from './suggest/budget.js';
import { searchAndConfirm } from './suggest/confirm.js';
import { readFolder, writeFolder } from './suggest/folder.js';
import { searchReport } from './suggest/summary.js';
import { count } from './words.js';

export interface SuggestOptions extends EvaluateOptions {
  /** The folder to write candidate files in. Default: `candidates/suggested` beside the config file. */
  readonly candidates?: string;
  /** The longest that the whole run may take. Default: no limit. */
  readonly budgetSeconds?: number;
}

const CUT_SHORT = 'The search was cut short by the budget, so a better candidate may exist.';

/**
 * Searches for a fix, confirms the best few on fresh builds and probes, measures those at other sizes,
 * and writes them as candidate files.
 *
 * @throws AdvisorError when it cannot measure, or the budget ends before anything is confirmed.
 */
export async function suggest(options: SuggestOptions = {}): Promise<SuggestReport> {
  const started = performance.now();
  const budget = new Budget(options.budgetSeconds, options.signal);
  const { config, profile, schedule } = withDefaults(options);
  const { builds, jobs, seed, progress } = schedule;
  const given = withProfile(await withRows(await loadWithoutRows(config)), profile);
  checkWaivers(given);
  const uncovered = await checkCoverage(given);
  const path = options.candidates === undefined ? 'candidates/suggested' : resolve(options.candidates);
  const folder = await readFolder(given.root, path);

  const { report, candidates } = await withSandboxes(
    { ...options, signal: budget.signal },
    async (sandboxes) => {
      progress('applying the schema');
      const { groundworks, conditions } = await layOnEach(sandboxes, given, { profile, seed, builds, jobs });
      const { provenance } = conditions;
      const { engine } = provenance;

      const { diagnosis, findings, finalists, groundwork, corpora, measurements, passing } =
        await searchAndConfirm(groundworks, { ...schedule, budget, folder, conditions });
      const { project } = groundwork;
      const ladder = await measureLadder(groundwork, {
        corpora,
        engine,
        jobs,
        progress,
        candidates: unique([baseline, ...passing]),
        measured: measurements.corpora,
        isOutOfTime: () => budget.isSpent,
      });

      const confirmed = await assembleReport(
        groundwork,
        measurements,
        { ...provenance, inputs: project.inputs },
        timingsOf(started, sandboxes),
      );
      const ranked = withLadder(confirmed, ladder, project);
      const chosen = finalists.find(({ candidate }) => candidate.name === ranked.recommendation.candidate);
      const report = rounded<SuggestReport>({
        ...ranked,
        caveats: [...ranked.caveats, ...(findings.ranOutOfTime ? [CUT_SHORT] : [])],
        search: searchReport(diagnosis, findings, chosen?.design),
        growth: ladder.growth,
        productionRows: project.productionRows ?? null,
        files: finalists.flatMap(({ candidate }) => candidate.source?.file ?? []),
      });
      return { report, candidates: finalists.map(({ candidate }) => candidate) };
    },
  );
  await writeFolder(given.root, folder, candidates);
  return withUncovered(report, uncovered);
}

function withLadder(report: Report, { growth, caveats }: Ladder, project: Project): Report {
  const { productionRows } = project;
  const known = { ...report, caveats: [...report.caveats, ...caveats] };
  if (productionRows === undefined || report.recommendation.candidate === null) return known;
  const size = count(productionRows, 'row');
  const ranking = rankFor(productionRows, report, growth, project);
  if (!ranking) return { ...known, caveats: [...known.caveats, ...notRankedFor(project)] };
  const rule = `${report.rule} Work is taken at ${size}, and a candidate that is to miss a bar by that size is passed over.`;
  return { ...known, ...ranking, rule };
}
