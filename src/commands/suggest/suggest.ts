// advisor suggest: searches the possible fixes for the one that passes with the least work, and writes it as a candidate.
import { resolve } from 'node:path';
import {
  CHANGES,
  groupBy,
  roundFigures,
  unique,
  uniqueBy,
  type OwnIndexes,
  type SearchReport,
  type SuggestReport,
} from '../../core/index.js';
import { checkWaivers, judgeAndReport, prepareOnServers, runSizeSweep } from '../../measure/index.js';
import type { Sandbox } from '../../postgres/index.js';
import {
  baseline,
  checkCoverage,
  loadCorpora,
  loadWithoutCorpora,
  withoutMigrations,
  withProfile,
  withUncovered,
} from '../../project/index.js';
import type { EvaluateOptions } from '../evaluate.js';
import { collectTimings, resolveRunOptions, withSandboxes } from '../run.js';
import { TimeBudget } from './budget.js';
import { maxOwnScopes } from './ddl.js';
import { draftAllDesigns, type Design } from './design.js';
import type { BaselineDiagnosis } from './diagnosis.js';
import { PROGRESS, searchAndConfirm } from './finalists.js';
import { readCandidateFolder, writeCandidateFolder } from './folder.js';
import { parseIfAllowed } from './proposal.js';
import type { DesignSearchResult } from './search.js';

export interface SuggestOptions extends EvaluateOptions {
  /** The folder to write candidate files in. Default: `candidates/suggested` beside the config file. */
  readonly candidates?: string;
  /** The longest that the whole run may take. By default, the search is cut to fit the time that one build takes. */
  readonly budgetSeconds?: number;
}

const CUT_SHORT =
  'The search stopped at its time limit, so a cheaper fix may exist. A longer --budget tries more.';

/**
 * Searches for a fix, confirms the best few on fresh builds and probes, measures those at other table sizes, and
 * writes them as candidate files.
 *
 * @throws AdvisorError when it cannot measure, or the budget ends before anything is confirmed.
 */
export async function suggest(options: SuggestOptions = {}): Promise<SuggestReport> {
  const started = performance.now();
  const budget = new TimeBudget(options.budgetSeconds, options.signal);
  const { config, profile, effort, runnerOptions } = resolveRunOptions(options);
  const { jobs, progress } = runnerOptions;
  const loaded = withProfile(await loadCorpora(await loadWithoutCorpora(config)), profile);
  const given = options.migration === false ? withoutMigrations(loaded) : loaded;
  checkWaivers(given);
  const uncovered = await checkCoverage(given);
  const path = options.candidates === undefined ? 'candidates/suggested' : resolve(options.candidates);
  const folder = await readCandidateFolder(given.root, path);

  const run = async (sandboxes: readonly Sandbox[]) => {
    progress('applying the schema');
    const { preparedOnServers, environment } = await prepareOnServers(sandboxes, given, {
      profile,
      ...effort,
    });
    const plan = {
      ...runnerOptions,
      budget,
      folder,
      environment,
      cache: options.cache,
      resume: options.resume,
    };
    const result = await searchAndConfirm(preparedOnServers, plan);
    const { diagnosis, search, finalists, candidates, prepared, measurements } = result;
    const sweep = await runSizeSweep(prepared, {
      corpora: result.corpora,
      engine: environment.provenance.engine,
      jobs,
      progress: (message, done = 0) =>
        progress(message, PROGRESS.confirmed + done * (1 - PROGRESS.confirmed)),
      isShortOfTime: !budget.hasTimeForFullSweep,
      candidates: unique([baseline, ...result.passing]),
      measured: measurements.corpora,
      isOutOfTime: () => budget.isSpent,
    });

    const provenance = {
      ...environment.provenance,
      builds: measurements.builds,
      inputs: prepared.project.inputs,
    };
    const timings = collectTimings(started, sandboxes);
    const confirmed = await judgeAndReport(prepared, measurements, provenance, timings, sweep);
    const chosen = finalists.find(({ candidate }) => candidate.name === confirmed.recommendation.candidate);
    const report = roundFigures<SuggestReport>({
      ...confirmed,
      kind: 'suggest',
      caveats: [
        ...confirmed.caveats,
        ...(search.ranOutOfTime ? [CUT_SHORT] : []),
        ...(measurements.builds < effort.builds
          ? [describeFewerBuilds(measurements.builds, effort.builds)]
          : []),
      ],
      search: reportSearch(diagnosis, search, chosen?.design),
      growth: sweep.growth,
      productionRows: prepared.project.productionRows ?? null,
      files: candidates.flatMap(({ source }) => source?.file ?? []),
    });
    return { report, candidates };
  };
  const { report, candidates } = await withSandboxes({ ...options, signal: budget.signal }, run);
  await writeCandidateFolder(given.root, folder, candidates);
  return withUncovered(report, uncovered);
}

function describeFewerBuilds(finished: number, planned: number): string {
  return `The budget ran out after ${finished} of the ${planned} index builds that confirm a fix. Run advisor evaluate on the written files to finish them.`;
}

/** `chosen` is the design of the recommended candidate. */
function reportSearch(
  diagnosis: BaselineDiagnosis,
  search: DesignSearchResult,
  chosen: Design | undefined,
): SearchReport {
  const { attempts, ranOutOfTime, breakEvenRows } = search;
  const { space } = diagnosis;
  const all = draftAllDesigns(space);
  // Parsing hundreds of candidates is slow, and is needed only to see which of them `allow` rules out.
  const isAllAllowed = CHANGES.every((change) => space.project.allow.includes(change));
  const allowed = isAllAllowed ? all : all.filter((draft) => parseIfAllowed(draft, space.project));
  return {
    space: new Set([...allowed, ...attempts.map(({ candidate }) => candidate)].map(({ name }) => name)).size,
    ruledOut: all.length - allowed.length,
    steps: attempts.map(({ candidate: { name }, outcome, reason, work }) => ({
      name,
      outcome,
      reason,
      work: Number.isFinite(work) ? work : null,
    })),
    ranOutOfTime,
    breakEvenRows: breakEvenRows ?? null,
    ownIndexes: chosen ? reportOwnIndexes(chosen, diagnosis) : [],
  };
}

/**
 * Lists the scopes that the design gives an index or a partition of their own. Adversarial corpora are left out,
 * since their scopes are nothing like the user's.
 */
function reportOwnIndexes(design: Design, { space, scopes }: BaselineDiagnosis): OwnIndexes[] {
  const { layout } = design;
  const { productionRows } = space.project;
  if (!('minRows' in layout)) return [];
  const representative = scopes.filter(({ corpus }) => corpus.kind !== 'adversarial');
  return groupBy(representative, ({ corpus, column }) => JSON.stringify([corpus.name, column.name])).flatMap(
    (sameColumn) => {
      const [{ corpus, column }] = sameColumn;
      // Statements that share a table each list its scopes, so the duplicates are removed.
      const all = uniqueBy(sameColumn, ({ value }) => value);
      const target = space.targets.find(({ splitBy }) => splitBy === column);
      const own = all
        .filter(({ judgedRows }) => judgedRows >= layout.minRows)
        .slice(0, target && maxOwnScopes(design, target, space))
        .map(({ value, rows }) => ({ value, rows }));
      const scopesInProduction = productionRows ? own.length : null;
      if (own.length === 0) return [];
      const otherScopes = all.length - own.length;
      return { corpus: corpus.name, column: column.name, scopes: own, otherScopes, scopesInProduction };
    },
  );
}
