// Measures one build of one corpus: first the head, and then the base on the same probes.
import { AdvisorError, at } from '../../core/index.js';
import { countScopes, PROBES_PER_ROUND, type Corpus, type Probe, type Workload } from '../../corpus/index.js';
import {
  catchProjectError,
  type Build,
  type SliceInBuild,
  type Subject,
  type TrialOptions,
} from '../../measure/index.js';
import type { Scope } from '../../postgres/index.js';
import { baseline } from '../../project/index.js';
import type { Index } from '../../sql/index.js';
import type { BaseBuilder, WorkloadMatch } from './base-builder.js';
import type { Pairing } from './noise.js';
import type { PullRequest } from './pull-request.js';
import {
  drawScopeSlices,
  scopeRounds,
  scopesWithChangedIndex,
  screenBase,
  screenHead,
  type HeadScreening,
  type ScopeRound,
  type Screening,
} from './scopes.js';
import { pairProbes, type PairedProbes } from './slice-comparison.js';

/** The results of one statement in one build, for the base or for the head. */
export interface MeasuredStatement extends Omit<SliceInBuild, 'result'> {
  readonly workload: Workload;
  readonly subject: Subject;
}

/** One side's result for one slice in one build. */
export interface SideResult extends SliceInBuild {
  readonly workload: Workload;
  /** Every index of that side's build. */
  readonly indexes: readonly Index[];
}

/** Both sides' results for one slice in one build. */
export interface SlicePair extends PairedProbes {
  readonly head: SideResult;
  readonly base: SideResult | undefined;
  readonly pairing: Pairing | undefined;
}

/** A corpus, and the queries to measure on it. */
export interface ComparedCorpus {
  readonly corpus: Corpus;
  readonly queries: readonly string[];
  /** Those of `queries` that the base has too, and that it can measure. */
  readonly baseQueries: readonly string[];
  readonly baseBuilder: BaseBuilder | undefined;
  /** For each query, the scopes that get slices of their own. */
  readonly followed: Map<string, readonly Scope[]>;
  /** Set once the base has failed on this corpus. Later builds then measure only the head. */
  baseError?: AdvisorError;
}

/** The probes that a build runs in addition to one round of each slice and of each followed scope. */
export interface ProbeSelection {
  /** Whether every scope gets a few probes of its own. */
  readonly screensScopes: boolean;
  /** Whether a slice runs all of its probes, and not only one round. */
  readonly isExhaustive: (query: string, slice: string) => boolean;
}

/** The probes that one side runs for one statement in one build. */
interface ProbeRound {
  readonly workload: Workload;
  readonly scopes: readonly ScopeRound[];
}

interface BaseMeasurement {
  readonly matches: readonly WorkloadMatch[];
  readonly results: readonly SideResult[];
  readonly screenings: Screening[];
}

/** Measures the head's build and a matching build of the base. If the base fails, its error is stored in `target`. */
export async function measurePairs(
  target: ComparedCorpus,
  headBuild: Build,
  selection: ProbeSelection,
  { head, base }: PullRequest,
): Promise<{ pairs: SlicePair[]; screenings: Screening[] }> {
  const { queries, baseBuilder } = target;
  const { bars } = head.project;
  const baseQueries = target.baseError ? [] : target.baseQueries;
  const { number: build } = headBuild.facts;
  const workloads = headBuild.facts.workloads.filter(({ query }) => queries.includes(query.name));
  const hasBase = ({ query }: Workload) => baseQueries.includes(query.name);
  const rounds = workloads.map((workload) =>
    hasBase(workload) ? selectRound(workload, build, target, selection) : { workload, scopes: [] },
  );
  // A statement that has no base is measured as evaluate measures it, with a survey of its scopes.
  const probesEachScope = (query: string) => selection.screensScopes && !baseQueries.includes(query);
  const measuredHead = await measureSide(headBuild, rounds, { probesEachScope });
  const screened = new Map<string, HeadScreening[]>();
  const headResults: SideResult[] = [];
  for (const statement of measuredHead) {
    const { query } = statement.trial;
    if (selection.screensScopes && baseQueries.includes(query)) {
      screened.set(query, await screenHead(statement, bars, scopesWithChangedIndex(query, head, base)));
    }
    headResults.push(...splitBySlice(statement, screened.get(query)));
  }

  const measureBase = async (builder: BaseBuilder): Promise<BaseMeasurement> => {
    const compared = rounds.filter(({ workload }) => hasBase(workload));
    const { build: baseBuild, matches } = await builder.build(headBuild, workloads.filter(hasBase));
    const baseRounds = compared.map((round, index) => matchingRound(round, at(matches, index)));
    const newScopeSlices = (query: string) =>
      headResults.flatMap(({ trial, result }) =>
        trial.query === query && result.asNew ? result.slice.name : [],
      );
    try {
      const measured = await measureSide(baseBuild, baseRounds, { bars, newScopeSlices });
      const screenings = [];
      for (const statement of measured) {
        screenings.push(...(await screenBase(statement, bars, screened.get(statement.trial.query) ?? [])));
      }
      return { matches, results: measured.flatMap((each) => splitBySlice(each)), screenings };
    } finally {
      await baseBuild.close();
    }
  };
  let measuredBase: BaseMeasurement = { matches: [], results: [], screenings: [] };
  if (baseBuilder && baseQueries.length > 0) {
    const outcome = await measureBase(baseBuilder).catch(catchProjectError);
    if (outcome instanceof AdvisorError) target.baseError ??= outcome;
    else measuredBase = outcome;
  }
  const pairs = headResults.map((each) => pairWithBase(each, measuredBase));
  return { pairs, screenings: measuredBase.screenings };
}

/** Each build takes the next round of each slice's probes, so that more builds also means more distinct probes. */
function selectRound(
  workload: Workload,
  build: number,
  { followed }: ComparedCorpus,
  selection: ProbeSelection,
): ProbeRound {
  const { name: query } = workload.query;
  const isExhaustive = (slice: string) => selection.isExhaustive(query, slice);
  const slices = workload.slices.map((slice) => {
    const { name, probes } = slice;
    if (isExhaustive(name)) return { ...slice, isExhaustive: true };
    const rounds = Math.max(1, Math.floor(probes.length / PROBES_PER_ROUND));
    const start = PROBES_PER_ROUND * ((build - 1) % rounds);
    return { ...slice, probes: probes.slice(start, start + PROBES_PER_ROUND) };
  });
  return {
    workload: { ...workload, slices },
    scopes: scopeRounds(workload, followed.get(query) ?? [], build, isExhaustive),
  };
}

/** Translates the head's round into the base's own probes. */
function matchingRound(round: ProbeRound, { workload, baseProbes }: WorkloadMatch): ProbeRound {
  const slices = round.workload.slices.map((slice) => ({
    ...slice,
    probes: slice.probes.flatMap((each) => baseProbes.get(each) ?? []),
  }));
  return { ...round, workload: { ...workload, slices: slices.filter(({ probes }) => probes.length > 0) } };
}

async function measureSide(
  build: Build,
  rounds: readonly ProbeRound[],
  options: TrialOptions,
): Promise<MeasuredStatement[]> {
  const { database } = await build.apply(baseline);
  const workloads = [];
  for (const { workload, scopes } of rounds) {
    const slices = [...workload.slices, ...(await drawScopeSlices(database, workload, scopes))];
    if (slices.length > 0) workloads.push({ ...workload, slices });
  }
  const { trial, subjects } = await build.measure(baseline, { ...options, workloads });
  return workloads.map((workload, index) => ({
    corpus: trial.corpus,
    build: trial.build,
    workload,
    trial: at(trial.queries, index),
    subject: at(subjects, index),
  }));
}

/** Splits one statement's trial into a result for each slice. Scopes that were only screened count as probed too. */
function splitBySlice(
  { trial, subject, ...statement }: MeasuredStatement,
  screened: readonly HeadScreening[] = [],
): SideResult[] {
  const scopes = [
    ...screened.map(({ scope }) => scope),
    ...trial.slices.flatMap(({ probeResults }) => probeResults.map(({ probe }) => probe.scope)),
  ];
  const counted = { ...trial, scopesProbed: Math.max(trial.scopesProbed, countScopes(scopes)) };
  const { indexes } = subject.catalog;
  return trial.slices.map((result) => ({ ...statement, trial: counted, result, indexes }));
}

/** Finds the base's result for the same slice, and pairs up the probes of the two. */
function pairWithBase(head: SideResult, { matches, results }: BaseMeasurement): SlicePair {
  const { slice, asNew, generic } = head.result;
  const match = matches.find(({ workload }) => workload.query.name === head.trial.query);
  const sameSlice = results.filter(
    ({ trial, result }) =>
      trial.query === head.trial.query && result.slice.name === slice.name && result.asNew === asNew,
  );
  // If the statement is newly prepared, the base has no generic plan, so the head's is compared with its custom plan.
  const base = sameSlice.find(({ result }) => result.generic === generic) ?? sameSlice[0];
  const isSame = (before: Probe, after: Probe) =>
    slice.isSingledOut ? before.number === after.number : before === match?.baseProbes.get(after);
  const probes = pairProbes(base?.result.probeResults ?? [], head.result.probeResults, isSame);
  return { head, base, probes, pairing: match?.pairing };
}
