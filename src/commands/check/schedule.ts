// Decides which builds a check makes. Every corpus gets the planned number, and more follow only while a single scope is
// suspected of a regression, or a drop cannot yet be told from noise.
import { isDeepStrictEqual } from 'node:util';
import { minBy, range, unique, type Profile } from '../../core/index.js';
import type { PreparedProject } from '../../corpus/index.js';
import {
  hardTask,
  isError,
  Runner,
  type Build,
  type BuildTask,
  type RunnerOptions,
} from '../../measure/index.js';
import { standInIndexes } from '../../postgres/index.js';
import type { Effort } from '../run.js';
import { BaseBuilder } from './base-builder.js';
import { diffIndexLists } from './differences.js';
import { regressionFindings } from './measured-findings.js';
import { nextCheckpoint } from './noise.js';
import { measurePairs, type ComparedCorpus, type ProbeSelection, type SlicePair } from './pairs.js';
import type { PullRequest, Side } from './pull-request.js';
import { scopesFollowedFromStart, suspectScopes, type Screening } from './scopes.js';
import {
  affectsSearch,
  compareSlices,
  sliceStatus,
  type ScoreChange,
  type SliceComparison,
} from './slice-comparison.js';

export interface ComparisonPlan extends Effort, RunnerOptions {
  /** The names of the queries to measure. */
  readonly queries: readonly string[];
  readonly profile: Profile;
}

/** A corpus, with all that has been measured on it so far. */
interface CorpusState extends ComparedCorpus {
  pairs: SlicePair[];
  readonly screenings: Screening[];
  builds: number;
  /** Makes the base's build of the corpus's hard variant. */
  readonly hardBaseBuilder: BaseBuilder | undefined;
}

/** The number of builds that a suspect scope gets before it is first tested. */
const FOLLOW_UP_BUILDS = 3;

export async function measureBothSides(
  change: PullRequest,
  plan: ComparisonPlan,
): Promise<{ comparisons: SliceComparison[]; corpora: ComparedCorpus[]; hardPairs: SlicePair[] }> {
  if (plan.queries.length === 0) return { comparisons: [], corpora: [], hardPairs: [] };
  const { runner, corpora } = await openComparedCorpora(change, plan);
  const largestFirst = corpora.toSorted((a, b) => b.corpus.size - a.corpus.size);

  let finishedBuilds = 0;
  // It is not known beforehand how many builds will follow the planned ones, so a few are always allowed for.
  const shareDone = () =>
    finishedBuilds / (Math.max(finishedBuilds, plan.builds * corpora.length) + FOLLOW_UP_BUILDS);
  const runBuilds = async (tasks: readonly BuildTask[], open: readonly SliceComparison[] = []) => {
    const measure = async (build: Build, { corpus, number }: BuildTask) => {
      const state = corpora.find((each) => each.corpus === corpus) as CorpusState;
      const selection: ProbeSelection = {
        screensScopes: number <= plan.builds || state.baseError !== undefined,
        isExhaustive: (query, slice) => open.some((each) => needsAllProbes(each, query, slice)),
      };
      const measured = await measurePairs(state, build, selection, change);
      finishedBuilds += 1;
      return { state, ...measured };
    };
    const results = await runner.run(tasks, measure, { shareDone });
    for (const { state, pairs, screenings } of results) {
      state.pairs.push(...pairs);
      state.screenings.push(...screenings);
    }
  };
  const runPlannedBuilds = (states: readonly CorpusState[]) =>
    runBuilds(runner.plan(states.map(({ corpus }) => corpus)));
  const runExtraBuilds = async (state: CorpusState, count: number, open: readonly SliceComparison[]) => {
    const purpose = 'to tell a regression from noise';
    const numbers = range(count).map((index) => state.builds + index + 1);
    const tasks = numbers.map((number) => ({ corpus: state.corpus, number, purpose }));
    await runBuilds(tasks, open);
    state.builds += count;
  };

  await runPlannedBuilds(largestFirst);
  // Where the base failed, the head's scopes were screened for a comparison and not surveyed against the bars. Those
  // builds are made again.
  const withoutBase = largestFirst.filter(
    ({ baseError, pairs }) => baseError && pairs.some(({ head }) => head.workload.scopeProbes),
  );
  for (const state of withoutBase) state.pairs = [];
  await runPlannedBuilds(withoutBase);

  const awaitingSuspects = [...largestFirst];
  for (;;) {
    const allPairs = corpora.flatMap(({ pairs }) => pairs);
    const comparisons = compareSlices(allPairs, change);
    // No more builds are spent on a query that already fails.
    const failing = regressionFindings(comparisons, change)
      .filter(isError)
      .map(({ query }) => query);
    const isUndecided = (query: string) => !failing.includes(query);
    const testable = comparisons.filter(
      (each) => isUndecided(each.query) && sliceStatus(each) === 'open' && nextCheckpoint(each.pairs.length),
    );
    const openSlices = ({ corpus, queries, baseError }: CorpusState) =>
      baseError ? [] : testable.filter((each) => each.corpus === corpus.name && queries.includes(each.query));

    // Suspects are picked only once for each corpus, so that the builds which test a scope are not those that picked it.
    const smallest = awaitingSuspects.pop();
    if (smallest) {
      const hasNew = followSuspects(smallest, smallest.baseQueries.filter(isUndecided), change);
      if (hasNew && !smallest.baseError) {
        await runExtraBuilds(smallest, FOLLOW_UP_BUILDS, openSlices(smallest));
      }
      continue;
    }

    const undecided = largestFirst.filter((each) => openSlices(each).length > 0);
    if (undecided.length === 0) {
      return {
        comparisons,
        corpora,
        hardPairs: await measureHardPairs(runner, corpora, isUndecided, change),
      };
    }
    // One proven regression is enough, so the corpus that is closest to a proof goes first. The smallest wins a tie.
    const next = minBy(undecided.toReversed(), (each) => -bestProgress(openSlices(each)));
    const open = openSlices(next);
    const missingBuilds = open.map(({ pairs }) => (nextCheckpoint(pairs.length) ?? Infinity) - pairs.length);
    await runExtraBuilds(next, Math.min(...missingBuilds), open);
  }
}

/** Measures both sides on one build of hard vectors, for each wanted statement that is new or whose search has changed. */
async function measureHardPairs(
  runner: Runner,
  corpora: readonly CorpusState[],
  isWanted: (query: string) => boolean,
  change: PullRequest,
): Promise<SlicePair[]> {
  const isAffected = (query: string, { baseQueries }: CorpusState) =>
    !baseQueries.includes(query) || change.differencesIn(query).some(affectsSearch);
  const states = corpora.filter(
    (state) =>
      state.corpus.hard && state.queries.some((query) => isWanted(query) && isAffected(query, state)),
  );
  const results = await runner.run(
    states.map(({ corpus }) => hardTask(corpus)),
    async (build, { corpus }) => {
      const state = states.find((each) => each.corpus === corpus) as CorpusState;
      const hard = { ...state, baseBuilder: state.hardBaseBuilder, followed: new Map() };
      const selection = { screensScopes: false, isExhaustive: () => true };
      return (await measurePairs(hard, build, selection, change)).pairs;
    },
  );
  return results.flat();
}

async function openComparedCorpora(
  { head, base }: PullRequest,
  plan: ComparisonPlan,
): Promise<{ runner: Runner; corpora: CorpusState[] }> {
  const { queries: names, seed, builds, profile } = plan;
  const [error] = names.flatMap((name) => head.queryErrors.get(name) ?? []);
  if (error) throw error;
  const prepared: PreparedProject = {
    project: head.project,
    schema: head.schema,
    empty: head.empty,
    queries: head.measurable,
    seed,
    leadingPredicates: new Map(names.map((name) => [name, leadingPredicates(name, head, base)])),
  };

  const runner = await Runner.open([prepared], plan);
  const buildsPerPair = base && base.schema !== head.schema ? 2 : 1;
  await runner.announce({ builds: buildsPerPair * builds });
  const corpora = runner.corpora.flatMap((corpus): CorpusState[] => {
    const queries = corpus.queries.map(({ name }) => name).filter((name) => names.includes(name));
    if (queries.length === 0) return [];
    const inBase = queries.flatMap((name) => base?.measurable.find((query) => query.name === name) ?? []);
    const baseQueries = inBase.map(({ name }) => name);
    const [baseBuilder, hardBaseBuilder] = [false, true].map((isHard) =>
      base && inBase.length > 0
        ? new BaseBuilder(corpus, prepared, base, inBase, profile, isHard)
        : undefined,
    );
    const followed = new Map(baseQueries.map((name) => [name, scopesFollowedFromStart(name, head, base)]));
    return [
      {
        corpus,
        queries,
        baseQueries,
        baseBuilder,
        hardBaseBuilder,
        pairs: [],
        screenings: [],
        followed,
        builds,
      },
    ];
  });
  return { runner, corpora };
}

/**
 * Lists the predicates of the partial indexes whose scopes a generated corpus must have, so that both sides get the same
 * scopes. Those of changed indexes come first, which makes their scopes the largest, and so certain to have rows.
 */
function leadingPredicates(name: string, head: Side, base: Side | undefined): string[] {
  const [before = [], after = []] = [base, head].map((side) => {
    const table = side?.queries.find((query) => query.name === name)?.table.oid;
    return side?.schema.catalog.indexes.filter(
      (index) => index.table === table && !standInIndexes(side.schema).some(({ oid }) => oid === index.root),
    );
  });
  const { dropped, built } = diffIndexLists(before, after);
  const changed = base ? [...dropped, ...built] : [];
  return unique([...changed, ...after].flatMap(({ predicate }) => predicate ?? []));
}

/** Adds the scopes that the screenings make suspect to those that are followed. Returns whether any was added. */
function followSuspects(
  { screenings, followed }: CorpusState,
  queries: readonly string[],
  change: PullRequest,
): boolean {
  let hasNew = false;
  for (const query of queries) {
    const known = followed.get(query) ?? [];
    const others = screenings.filter(
      (each) => each.query === query && !known.some((scope) => isDeepStrictEqual(scope, each.scope)),
    );
    const suspects = suspectScopes(others, change.differencesIn(query), change.head.project.bars);
    followed.set(query, [...known, ...suspects]);
    hasNew ||= suspects.length > 0;
  }
  return hasNew;
}

function openScores({ scores }: SliceComparison): ScoreChange[] {
  return scores.filter(({ status }) => status === 'open');
}

function bestProgress(comparisons: readonly SliceComparison[]): number {
  return Math.max(...comparisons.flatMap(openScores).map(({ progress }) => progress));
}

/** Close to a bar, a drop of a few rows in a hundred probes matters, and one round of probes is too few to show it. */
function needsAllProbes(comparison: SliceComparison, query: string, slice: string): boolean {
  return (
    comparison.query === query &&
    comparison.pairs[0].head.result.slice.name === slice &&
    openScores(comparison).some(({ isNearBar }) => isNearBar)
  );
}
