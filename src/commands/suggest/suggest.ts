import { resolve } from 'node:path';
import { roundFigures, unique, type SuggestReport } from '../../core/index.js';
import { assembleReport, checkWaivers, prepareOnServers, runSizeSweep } from '../../measure/index.js';
import {
  baseline,
  checkCoverage,
  loadCorpora,
  loadWithoutCorpora,
  withProfile,
  withUncovered,
} from '../../project/index.js';
import { resolveEvaluateOptions, type EvaluateOptions } from '../evaluate.js';
import { collectTimings, withSandboxes } from '../run.js';
import { TimeBudget } from './budget.js';
import { searchAndConfirm } from './confirm.js';
import { readCandidateFolder, writeCandidateFolder } from './folder.js';
import { searchReport } from './summary.js';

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
  const budget = new TimeBudget(options.budgetSeconds, options.signal);
  const { config, profile, schedule } = resolveEvaluateOptions(options);
  const { builds, jobs, seed, progress } = schedule;
  const given = withProfile(await loadCorpora(await loadWithoutCorpora(config)), profile);
  checkWaivers(given);
  const uncovered = await checkCoverage(given);
  const path = options.candidates === undefined ? 'candidates/suggested' : resolve(options.candidates);
  const folder = await readCandidateFolder(given.root, path);

  const { report, candidates } = await withSandboxes(
    { ...options, signal: budget.signal },
    async (sandboxes) => {
      progress('applying the schema');
      const { preparedOnServers, conditions } = await prepareOnServers(sandboxes, given, {
        profile,
        seed,
        builds,
        jobs,
      });
      const { provenance } = conditions;
      const { engine } = provenance;

      const { diagnosis, findings, finalists, prepared, corpora, measurements, passing } =
        await searchAndConfirm(preparedOnServers, {
          ...schedule,
          budget,
          folder,
          conditions,
          resume: options.resume,
        });
      const { project } = prepared;
      const ladder = await runSizeSweep(prepared, {
        corpora,
        engine,
        jobs,
        progress,
        candidates: unique([baseline, ...passing]),
        measured: measurements.corpora,
        isOutOfTime: () => budget.isSpent,
      });

      const confirmed = await assembleReport(
        prepared,
        measurements,
        { ...provenance, inputs: project.inputs },
        collectTimings(started, sandboxes),
        ladder,
      );
      const chosen = finalists.find(({ candidate }) => candidate.name === confirmed.recommendation.candidate);
      const report = roundFigures<SuggestReport>({
        ...confirmed,
        kind: 'suggest',
        caveats: [...confirmed.caveats, ...(findings.ranOutOfTime ? [CUT_SHORT] : [])],
        search: searchReport(diagnosis, findings, chosen?.design),
        growth: ladder.growth,
        productionRows: project.productionRows ?? null,
        files: finalists.flatMap(({ candidate }) => candidate.source?.file ?? []),
      });
      return { report, candidates: finalists.map(({ candidate }) => candidate) };
    },
  );
  await writeCandidateFolder(given.root, folder, candidates);
  return withUncovered(report, uncovered);
}
