// One build of one corpus, measured on both sides.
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
import type { PairedProbes } from './contrast.js';
import type { BaseBuilder, WorkloadMatch } from './counterpart.js';
import type { Pairing } from './noise.js';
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
import { catchProjectError, type Side } from './side.js';

/** One side's part in a pair. */
export interface SideResult {
  readonly trial: QueryTrial;
  readonly result: SliceResult;
  readonly workload: Workload;
  /** All that its build has. */
  readonly indexes: readonly Index[];
}

/** One slice in one build. */
export interface SlicePair extends PairedProbes {
  readonly corpus: string;
  readonly build: number;
  readonly head: SideResult;
  readonly base: SideResult | undefined;
  readonly pairing: Pairing | undefined;
}

/** A corpus, and what is to be measured on it. */
export interface ComparedCorpus {
  readonly corpus: Corpus;
  readonly queries: readonly string[];
  /** Those of them that the base has too. */
  readonly compared: readonly string[];
  readonly counterpart: BaseBuilder | undefined;
  /** Why the base could not be measured on it. */
  failure?: AdvisorError;
}

/** What one build is to look at more closely than its round of each slice's probes. */
export interface ProbeSelection {
  /** Whether each scope gets a few probes. */
  readonly screens: boolean;
  /** The scopes that get slices of their own. */
  readonly followed: (query: string) => readonly Scope[];
  /** Whether a slice gets all of its probes. */
  readonly isExhaustive: (query: string, slice: string) => boolean;
}

/** What one side is asked of one statement. */
interface Round {
  readonly workload: Workload;
  readonly scopes: readonly ScopeRound[];
}

export async function measurePairs(
  ground: ComparedCorpus,
  headBuild: Build,
  focus: ProbeSelection,
  sides: { head: Side; base?: Side },
): Promise<{ pairs: SlicePair[]; screenings: Screening[] }> {
  const { corpus, queries, counterpart } = ground;
  const { bars } = sides.head.project;
  const compared = ground.failure ? [] : ground.compared;
  const { number: build } = headBuild.facts;
  const wanted = headBuild.facts.workloads.filter(({ query }) => queries.includes(query.name));
  const isCompared = ({ query }: Workload) => compared.includes(query.name);
  const rounds = wanted.map((workload) =>
    isCompared(workload) ? roundOf(workload, build, focus) : { workload, scopes: [] },
  );
  // With no base to set it against, a statement is judged as evaluate judges it.
  const heads = await measureSide(headBuild, rounds, bars, {
    surveyBuild: (query) => (compared.includes(query) ? undefined : build),
  });
  const samples = new Map<string, HeadScreening[]>();
  for (const { trial, ...probed } of heads.filter(({ workload }) => focus.screens && isCompared(workload))) {
    const touched = scopesWithChangedIndex(trial.query, sides.head, sides.base);
    samples.set(trial.query, await screenHead({ ...probed, bars, build }, trial, touched));
  }
  const headHalves = heads.flatMap((each) => halvesOf(each, samples.get(each.trial.query) ?? []));

  const measureBase = async (base: Side, counterpart: BaseBuilder) => {
    const found = await counterpart.build({
      database: headBuild.database,
      workloads: wanted.filter(isCompared),
    });
    if (found instanceof AdvisorError) throw found;
    const { database, matches } = found;
    const asked = rounds
      .filter(({ workload }) => isCompared(workload))
      .map((round, index) => partnersOf(round, at(matches, index)));
    const newScopeSlices = (query: string) =>
      headHalves.flatMap(({ trial, result }) =>
        trial.query === query && result.asNew ? result.slice.name : [],
      );
    try {
      const workloads = matches.map(({ workload }) => workload);
      const baseBuild = new Build({ ...headBuild.facts, prepared: base, workloads }, database);
      const bases = await measureSide(baseBuild, asked, bars, { newScopeSlices });
      const screenings = [];
      for (const { trial, ...probed } of bases) {
        screenings.push(await screenBase({ ...probed, bars, build }, samples.get(trial.query) ?? []));
      }
      return { matches, halves: bases.flatMap((each) => halvesOf(each, [])), screenings: screenings.flat() };
    } finally {
      await database.close();
    }
  };
  const outcome =
    sides.base && counterpart && compared.length > 0
      ? await measureBase(sides.base, counterpart).catch(catchProjectError)
      : undefined;
  if (outcome instanceof AdvisorError) ground.failure ??= outcome;
  const {
    matches = [],
    halves = [],
    screenings = [],
  } = outcome instanceof AdvisorError ? {} : (outcome ?? {});

  const pairs = headHalves.map((head) => {
    const match = matches.find(({ workload }) => workload.query.name === head.trial.query);
    return { corpus: corpus.name, build, ...pairUp(head, halves, match) };
  });
  return { pairs, screenings };
}

function pairUp(head: SideResult, bases: readonly SideResult[], match: WorkloadMatch | undefined) {
  const { slice, asNew, generic } = head.result;
  const own = bases.filter(
    ({ trial, result }) =>
      trial.query === head.trial.query && result.slice.name === slice.name && result.asNew === asNew,
  );
  // A statement that is newly prepared has a generic plan, which takes the place of the base's custom one.
  const base = own.find(({ result }) => result.generic === generic) ?? own[0];
  const readings = head.result.readings.flatMap((reading) => {
    const partner = base?.result.readings.find(({ probe }) =>
      slice.isSingledOut
        ? probe.number === reading.probe.number
        : probe === match?.partners.get(reading.probe),
    );
    return partner ? { base: partner, head: reading } : [];
  });
  return { head, base, readings, pairing: match?.pairing };
}

async function measureSide(
  build: Build,
  rounds: readonly Round[],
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

function halvesOf(
  { trial, workload, subject }: { trial: QueryTrial; workload: Workload; subject: Subject },
  screened: readonly HeadScreening[],
): SideResult[] {
  const scopes = [
    ...screened.map(({ scope }) => scope),
    ...trial.slices.flatMap(({ readings }) => readings.map(({ probe }) => probe.scope)),
  ];
  const scopesProbed = Math.max(trial.scopesProbed, countScopes(scopes));
  const counted = { ...trial, scopesProbed };
  return trial.slices.map((result) => ({
    trial: counted,
    result,
    workload,
    indexes: subject.catalog.indexes,
  }));
}

/** Each build takes the next round of each slice's probes, so more builds are more probes too. */
function roundOf(workload: Workload, build: number, focus: ProbeSelection): Round {
  const { name: query } = workload.query;
  const isExhaustive = (slice: string) => focus.isExhaustive(query, slice);
  const slices = workload.slices.map((slice) => {
    const { name, probes } = slice;
    if (isExhaustive(name)) return { ...slice, isExhaustive: true };
    const start =
      PROBES_PER_ROUND * ((build - 1) % Math.max(1, Math.floor(probes.length / PROBES_PER_ROUND)));
    return { ...slice, probes: probes.slice(start, start + PROBES_PER_ROUND) };
  });
  return {
    workload: { ...workload, slices },
    scopes: scopeRounds(workload, focus.followed(query), build, isExhaustive),
  };
}

function partnersOf(round: Round, { workload, partners }: WorkloadMatch): Round {
  const slices = round.workload.slices.map((slice) => ({
    ...slice,
    probes: slice.probes.flatMap((each) => partners.get(each) ?? []),
  }));
  return { ...round, workload: { ...workload, slices: slices.filter(({ probes }) => probes.length > 0) } };
}
