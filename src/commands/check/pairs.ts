// Measures one build of one corpus: first the head, and then the base on the same probes.
import { AdvisorError, at } from '../../core/index.js';
import { countScopes, PROBES_PER_ROUND, type Corpus, type Workload } from '../../corpus/index.js';
import {
  Build,
  type QueryTrial,
  type SliceResult,
  type Subject,
  type TrialOptions,
} from '../../measure/index.js';
import type { Scope } from '../../postgres/index.js';
import { baseline, type Bars } from '../../project/index.js';
import type { Index } from '../../sql/index.js';
import type { BaseBuilder, WorkloadMatch } from './base-builder.js';
import type { Pairing } from './noise.js';
import { catchProjectError, type PullRequest, type Side } from './pull-request.js';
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
import type { PairedProbes } from './slice-comparison.js';

/** One side's result for one slice in one build. */
export interface SideResult {
  readonly trial: QueryTrial;
  readonly result: SliceResult;
  readonly workload: Workload;
  /** Every index of that side's build. */
  readonly indexes: readonly Index[];
}

/** Both sides' results for one slice in one build. */
export interface SlicePair extends PairedProbes {
  readonly corpus: string;
  readonly build: number;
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
  /** Set once the base has failed on this corpus. Later builds then measure only the head. */
  baseError?: AdvisorError;
}

/** The probes that a build runs in addition to one round of each slice. */
export interface ProbeSelection {
  /** Whether every scope is screened with a few probes. */
  readonly screensScopes: boolean;
  /** The scopes that get slices of their own. */
  readonly followed: (query: string) => readonly Scope[];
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
  const { corpus, queries, baseBuilder } = target;
  const { bars } = head.project;
  const baseQueries = target.baseError ? [] : target.baseQueries;
  const { number: build } = headBuild.facts;
  const workloads = headBuild.facts.workloads.filter(({ query }) => queries.includes(query.name));
  const hasBase = ({ query }: Workload) => baseQueries.includes(query.name);
  const rounds = workloads.map((workload) =>
    hasBase(workload) ? selectRound(workload, build, selection) : { workload, scopes: [] },
  );
  // A statement that has no base is measured as evaluate measures it, with a survey of its scopes.
  const measuredHead = await measureSide(headBuild, rounds, bars, {
    surveyBuild: (query) => (baseQueries.includes(query) ? undefined : build),
  });
  const screened = new Map<string, HeadScreening[]>();
  for (const { trial, subject, workload } of measuredHead) {
    if (!selection.screensScopes || !hasBase(workload)) continue;
    const changed = scopesWithChangedIndex(trial.query, head, base);
    screened.set(trial.query, await screenHead({ subject, workload, bars, build }, trial, changed));
  }
  const headResults = measuredHead.flatMap((each) =>
    splitBySlice(each, screened.get(each.trial.query) ?? []),
  );

  const measureBase = async (side: Side, builder: BaseBuilder): Promise<BaseMeasurement> => {
    const { database, matches } = await builder.build({
      database: headBuild.database,
      workloads: workloads.filter(hasBase),
    });
    const baseRounds = rounds
      .filter(({ workload }) => hasBase(workload))
      .map((round, index) => matchingRound(round, at(matches, index)));
    const newScopeSlices = (query: string) =>
      headResults.flatMap(({ trial, result }) =>
        trial.query === query && result.asNew ? result.slice.name : [],
      );
    try {
      const facts = {
        ...headBuild.facts,
        prepared: side,
        workloads: matches.map(({ workload }) => workload),
      };
      const measured = await measureSide(new Build(facts, database), baseRounds, bars, { newScopeSlices });
      const screenings = [];
      for (const { trial, subject, workload } of measured) {
        screenings.push(
          ...(await screenBase({ subject, workload, bars, build }, screened.get(trial.query) ?? [])),
        );
      }
      return { matches, results: measured.flatMap((each) => splitBySlice(each, [])), screenings };
    } finally {
      await database.close();
    }
  };
  let measuredBase: BaseMeasurement = { matches: [], results: [], screenings: [] };
  if (base && baseBuilder && baseQueries.length > 0) {
    const outcome = await measureBase(base, baseBuilder).catch(catchProjectError);
    if (outcome instanceof AdvisorError) target.baseError ??= outcome;
    else measuredBase = outcome;
  }

  const pairs = headResults.map((each) => ({
    corpus: corpus.name,
    build,
    ...pairWithBase(each, measuredBase),
  }));
  return { pairs, screenings: measuredBase.screenings };
}

/** Each build takes the next round of each slice's probes, so that more builds also means more distinct probes. */
function selectRound(workload: Workload, build: number, selection: ProbeSelection): ProbeRound {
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
    scopes: scopeRounds(workload, selection.followed(query), build, isExhaustive),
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
  bars: Bars,
  plan: Pick<TrialOptions, 'surveyBuild' | 'newScopeSlices'>,
) {
  const { database } = await build.apply(baseline);
  const workloads = [];
  for (const { workload, scopes } of rounds) {
    const slices = [...workload.slices, ...(await drawScopeSlices(database, workload, scopes))];
    if (slices.length > 0) workloads.push({ ...workload, slices });
  }
  const { trial, subjects } = await build.measure(baseline, { ...plan, workloads, bars });
  return workloads.map((workload, index) => ({
    workload,
    trial: at(trial.queries, index),
    subject: at(subjects, index),
  }));
}

/** Splits one statement's trial into a result for each slice. Scopes that were only screened count as probed too. */
function splitBySlice(
  { trial, workload, subject }: { trial: QueryTrial; workload: Workload; subject: Subject },
  screened: readonly HeadScreening[],
): SideResult[] {
  const scopes = [
    ...screened.map(({ scope }) => scope),
    ...trial.slices.flatMap(({ probeResults }) => probeResults.map(({ probe }) => probe.scope)),
  ];
  const counted = { ...trial, scopesProbed: Math.max(trial.scopesProbed, countScopes(scopes)) };
  const { indexes } = subject.catalog;
  return trial.slices.map((result) => ({ trial: counted, result, workload, indexes }));
}

/** Finds the base's result for the same slice, and pairs up the probes of the two. */
function pairWithBase(head: SideResult, { matches, results }: BaseMeasurement) {
  const { slice, asNew, generic } = head.result;
  const match = matches.find(({ workload }) => workload.query.name === head.trial.query);
  const sameSlice = results.filter(
    ({ trial, result }) =>
      trial.query === head.trial.query && result.slice.name === slice.name && result.asNew === asNew,
  );
  // If the statement is newly prepared, the base has no generic plan, so the head's is compared with its custom plan.
  const base = sameSlice.find(({ result }) => result.generic === generic) ?? sameSlice[0];
  const probes = head.result.probeResults.flatMap((after) => {
    const before = base?.result.probeResults.find(({ probe }) =>
      slice.isSingledOut ? probe.number === after.probe.number : probe === match?.baseProbes.get(after.probe),
    );
    return before ? { base: before, head: after } : [];
  });
  return { head, base, probes, pairing: match?.pairing };
}
