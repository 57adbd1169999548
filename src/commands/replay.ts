// The `replay` command, which runs one probe again and shows its SQL and its plan.
import { basename } from 'node:path';
import { AdvisorError, at, didYouMean, listChoices, type ReplayReport } from '../core/index.js';
import { PROBE_KINDS, type Probe, type Workload } from '../corpus/index.js';
import {
  checkSettingsHold,
  createObserver,
  makeTranscript,
  planVariants,
  reviewWorkload,
  Runner,
  sliceName,
  slicesToMeasure,
  type Build,
  type Subject,
} from '../measure/index.js';
import { currentMasking, describeScope, masked, STAND_IN_PREFIX } from '../postgres/index.js';
import { loadProject, withProfile, type Candidate } from '../project/index.js';
import { EXIT_CODE, runCliCommand, type CliCommand } from './cli/command.js';
import { addSharedFlags, EFFORT_HELP, parseWholeNumber, type SharedFlags } from './cli/options.js';
import {
  checkWholeNumber,
  resolveRunOptions,
  withPreparedProject,
  type EffortOptions,
  type RunOptions,
} from './run.js';

/** If the candidate, query, corpus or slice is not named, the first one is used. */
interface ReplayOptions extends RunOptions, Pick<EffortOptions, 'profile' | 'seed'> {
  readonly candidate?: string;
  /** The folder of candidate files. It matters for the baseline too, as their predicates shape the generated scopes. */
  readonly candidates?: string;
  readonly query?: string;
  readonly corpus?: string;
  readonly slice?: string;
  /** The probe's number in the slice, from 1. */
  readonly probe?: number;
  /** Run the probe with the vector index forced. */
  readonly forced?: boolean;
}

const FRESH_BUILD =
  'The test rows and the search are the same as in a report with this seed, but index builds are random, so the figures can differ.';
const MASKED_SCRIPT =
  'Values from the live database are masked in this script. Add --names to print one that can be run.';
const NOTHING_TO_FORCE =
  'There was no other plan to force: this one uses a vector index already, or none can be used.';

/**
 * Seeds one corpus, applies one candidate, and runs one probe.
 *
 * @throws AdvisorError when it cannot measure.
 */
export async function replay(options: ReplayOptions): Promise<ReplayReport> {
  const { config, profile, runnerOptions } = resolveRunOptions({ ...options, builds: 1, jobs: 1 });
  const project = withProfile(await loadProject(config, options.candidates), profile);
  const candidateName = options.candidate && basename(options.candidate).replace(/\.sql$/i, '');
  const candidate = chooseByName('candidate', project.candidates, candidateName);
  if (candidate.problem) throw candidate.problem;
  const { name } = chooseByName('query', project.queries, options.query);

  return withPreparedProject(options, project, runnerOptions.seed, async (prepared) => {
    const runner = await Runner.open([prepared], runnerOptions);
    const corpora = runner.corpora.filter(({ queries }) => queries.some((query) => query.name === name));
    const corpus = chooseByName('corpus', corpora, options.corpus);
    await runner.announce({ corpora: [corpus] });
    const reports = await runner.run(runner.plan([corpus]), (build) =>
      replayProbe(build, candidate, name, options),
    );
    return at(reports, 0);
  });
}

export const replayCommand: CliCommand = {
  name: 'replay',
  description: 'run one test search on a newly built index, and print its SQL and its plan',
  examples: [
    { purpose: 'Print the SQL and the plan of the first test search, with no fix applied', line: 'replay' },
    {
      purpose: 'Replay a test search that report.html names',
      line: 'replay partial-hnsw --corpus typical --probe 7 --forced',
    },
  ],
  configure(command, signal) {
    addSharedFlags(command, { effortHelp: EFFORT_HELP });
    // This command makes exactly one build, so --builds and --jobs do not apply.
    for (const option of command.options) option.hideHelp(['builds', 'jobs'].includes(option.name()));
    command
      .argument('[candidate]', "a candidate's name (default: baseline)")
      .option('--candidates <dir>', 'the folder of candidate files (default: candidates/ beside the config)')
      .option('--query <name>', 'the statement (default: the first)')
      .option('--corpus <name>', 'the test rows, by their name under corpora (default: the first)')
      .option('--slice <name>', 'the group of test searches, as the report names it (default: the first)')
      .option('--probe <n>', 'the number of the test search in that group (default: 1)', parseWholeNumber)
      .option('--forced', 'run it with the vector index forced')
      .action((candidate: string | undefined, flags: SharedFlags) =>
        runCliCommand({ ...flags, candidate }, signal, { work: masked(replay), finish: () => EXIT_CODE.yes }),
      );
  },
};

async function replayProbe(
  build: Build,
  candidate: Candidate,
  queryName: string,
  options: ReplayOptions,
): Promise<ReplayReport> {
  const { prepared, corpus, workloads } = build.facts;
  const { project, schema } = prepared;
  const applied = await build.apply(candidate);
  const queryIndex = corpus.queries.findIndex(({ name }) => name === queryName);
  const workload = at(workloads, queryIndex);
  const reviewed = await reviewWorkload(workload, applied, { candidate, project, history: schema.history });
  const slice = chooseSlice(reviewed, workload, corpus.name, options.slice);
  const { subject } = slice;
  const number = options.probe ?? 1;
  const probe = await slice.findProbe(number);

  await checkSettingsHold(subject, probe);
  const { chosen, forced } = await createObserver(subject, workload, project.bars)(probe);
  const outcome = (options.forced ? forced : undefined) ?? chosen;
  const { rows, fill, recall, leaks } = outcome.grade;
  return {
    version: 1,
    kind: 'replay',
    findings: [],
    candidate: candidate.name,
    query: queryName,
    corpus: corpus.name,
    slice: slice.name,
    probe: number,
    scope: describeScope(subject.query, probe.scope),
    forced: outcome !== chosen,
    rows,
    trueRows: probe.truth.rows,
    k: probe.truth.k,
    fill,
    recall,
    leaks,
    passes: await makeTranscript(subject, outcome, corpus.name),
    caveats: [
      ...subject.query.caveats,
      ...(options.forced && !forced ? [NOTHING_TO_FORCE] : []),
      ...(corpus.kind === 'database' && !options.names ? [MASKED_SCRIPT] : []),
      FRESH_BUILD,
    ],
  };
}

interface ReplayableSlice {
  readonly name: string;
  readonly subject: Subject;
  readonly findProbe: (number: number) => Promise<Probe>;
}

/** Finds a slice by the name that a report gave it. That may be a single scope's slice, and the name may be masked. */
function chooseSlice(
  { subject, review }: Awaited<ReturnType<typeof reviewWorkload>>,
  workload: Workload,
  corpus: string,
  name: string | undefined,
): ReplayableSlice {
  const workloadSlices = slicesToMeasure(subject, workload, review).map(({ subject, slice }) => ({
    subject,
    name: sliceName(subject, slice),
    findProbe: (number: number) =>
      Promise.resolve(at(slice.probes, checkWholeNumber('probe', number, 1, slice.probes.length) - 1)),
  }));
  const mask = name?.includes(STAND_IN_PREFIX) ? currentMasking()?.mask : undefined;
  const found = [...workloadSlices, ...singleScopeSlices(subject, workload)].find(
    (slice) => slice.name === name || (mask && mask.text(slice.name, corpus) === name),
  );
  if (found || !mask) return found ?? chooseByName('slice', workloadSlices, name);
  throw new AdvisorError(`there is no slice named ${name ?? ''}`, {
    help: 'set ADVISOR_MASK_KEY to the key that the report was made with',
  });
}

/** Lists the slices that a report can have for single scopes: one for each scope and kind of probe. */
function singleScopeSlices(reviewed: Subject, { scopeProbes }: Workload): ReplayableSlice[] {
  if (!scopeProbes) return [];
  return planVariants(reviewed).flatMap((subject) =>
    scopeProbes.scopes.flatMap((scope) =>
      PROBE_KINDS.map((kind) => {
        const name = sliceName(subject, { name: scopeProbes.nameOf(scope, kind) });
        const findProbe = async (number: number) => {
          const numbers = [checkWholeNumber('probe', number, 1, Number.MAX_SAFE_INTEGER)];
          const [probe] = (await scopeProbes.slice(subject.database, scope, kind, numbers)).probes;
          if (probe) return probe;
          throw new AdvisorError(`test search ${number} of "${name}" has no row to find`, {
            help: 'give a --slice and a --probe that the report names',
          });
        };
        return { subject, name, findProbe };
      }),
    ),
  );
}

function chooseByName<T extends { name: string }>(
  kind: string,
  items: readonly T[],
  name: string | undefined,
): T {
  const found = name === undefined ? items[0] : items.find((item) => item.name === name);
  if (found) return found;
  const names = items.map((item) => item.name);
  throw new AdvisorError(`there is no ${kind} named ${name ?? ''}`, {
    help:
      didYouMean(name ?? '', names) ??
      listChoices(
        names.map((each) => `"${each}"`),
        'choice',
      ),
  });
}
