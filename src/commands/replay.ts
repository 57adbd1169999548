import { basename } from 'node:path';
import { AdvisorError, at, didYouMean, list, type Profile, type ReplayReport } from '../core/index.js';
import { prepareProject, PROBE_KINDS, type Probe, type Workload } from '../corpus/index.js';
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
import { currentMasking, describeScope, STAND_IN_PREFIX } from '../postgres/index.js';
import { loadProject, parseProfile, withProfile, type Candidate } from '../project/index.js';
import { checkWholeNumber, resolveEffort, withSandbox, type RunOptions } from './run.js';

/** Where a name is left out, the first is taken. */
export interface ReplayOptions extends RunOptions {
  readonly candidate?: string;
  /** The folder of candidate files. Their predicates shape the generated scopes, so it matters to the baseline too. */
  readonly candidates?: string;
  readonly query?: string;
  readonly corpus?: string;
  readonly slice?: string;
  /** Its number in the slice, from 1. */
  readonly probe?: number;
  /** Run it with the vector index forced. */
  readonly forced?: boolean;
  readonly profile?: Profile;
  readonly seed?: number;
}

const FRESH_BUILD =
  "The seed fixes the generated rows and the probe, but this index was built anew, so the figures can differ from a report's.";
const MASKED_SCRIPT = 'The script has no live values in it. --names prints one that can be run.';
const NOTHING_TO_FORCE =
  'There was no other plan to force: this one uses a vector index already, or none can be used.';

/**
 * Seeds one corpus, applies one candidate, and runs one probe.
 *
 * @throws AdvisorError when it cannot measure.
 */
export async function replay(options: ReplayOptions): Promise<ReplayReport> {
  const { config = 'advisor.yaml', onProgress: progress = () => undefined } = options;
  const effort = resolveEffort({ seed: options.seed, jobs: 1 }, { builds: 1, seed: 1 });
  const project = withProfile(await loadProject(config, options.candidates), parseProfile(options.profile));
  const wanted = options.candidate && basename(options.candidate).replace(/\.sql$/i, '');
  const candidate = choose('candidate', project.candidates, wanted);
  if (candidate.problem) throw candidate.problem;
  const { name } = choose('query', project.queries, options.query);
  const isAsked = (query: { name: string }) => query.name === name;

  return withSandbox(options, async ({ empty }) => {
    progress('applying the schema');
    const prepared = await empty.withCopy((database) => prepareProject(database, project, effort.seed));
    const runner = await Runner.open([prepared], { ...effort, progress, notice: options.onNotice });
    const corpora = runner.corpora.filter(({ queries }) => queries.some(isAsked));
    const corpus = choose('corpus', corpora, options.corpus);
    await runner.announce({ corpora: [corpus] });
    return at(
      await runner.run(runner.plan([corpus]), (build) => replayOn(build, candidate, name, options)),
      0,
    );
  });
}

async function replayOn(
  build: Build,
  candidate: Candidate,
  name: string,
  options: ReplayOptions,
): Promise<ReplayReport> {
  const { prepared, corpus, workloads } = build.facts;
  const { project, schema } = prepared;
  const applied = await build.apply(candidate);
  const workload = at(
    workloads,
    corpus.queries.findIndex((query) => query.name === name),
  );
  const reviewed = await reviewWorkload(workload, applied, { candidate, project, history: schema.history });
  const slice = chooseSlice(reviewed, workload, corpus.name, options.slice);
  const { subject, name: title } = slice;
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
    ...{ candidate: candidate.name, query: name, corpus: corpus.name, slice: title, probe: number },
    scope: describeScope(subject.query, probe.scope),
    forced: outcome !== chosen,
    ...{ rows, trueRows: probe.truth.rows, k: probe.truth.k, fill, recall, leaks },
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

/** A report may name a slice of the workload or one of a single scope, and either by a stand-in. */
function chooseSlice(
  { subject, review }: Awaited<ReturnType<typeof reviewWorkload>>,
  workload: Workload,
  corpus: string,
  name: string | undefined,
): ReplayableSlice {
  const usual = slicesToMeasure(subject, workload, review).map(({ subject, slice }) => ({
    subject,
    name: sliceName(subject, slice),
    findProbe: (number: number) =>
      Promise.resolve(at(slice.probes, checkWholeNumber('probe', number, 1, slice.probes.length) - 1)),
  }));
  const mask = name?.includes(STAND_IN_PREFIX) ? currentMasking()?.mask : undefined;
  const found = [...usual, ...singleScopeSlices(subject, workload)].find(
    (slice) => slice.name === name || (mask && mask.text(slice.name, corpus) === name),
  );
  if (found || !mask) return found ?? choose('slice', usual, name);
  throw new AdvisorError(`there is no slice named ${name ?? ''}`, {
    help: 'set ADVISOR_MASK_KEY to the key that the report was made with',
  });
}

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
          throw new AdvisorError(`probe ${number} of "${name}" has no row to find`, {
            help: 'give a --slice and a --probe that the report names',
          });
        };
        return { subject, name, findProbe };
      }),
    ),
  );
}

function choose<T extends { name: string }>(kind: string, items: readonly T[], name: string | undefined): T {
  const found = name === undefined ? items[0] : items.find((item) => item.name === name);
  if (found) return found;
  const names = items.map((item) => item.name);
  throw new AdvisorError(`there is no ${kind} named ${name ?? ''}`, {
    help: didYouMean(name ?? '', names) ?? `choose from ${list(names.map((each) => `"${each}"`))}`,
  });
}
