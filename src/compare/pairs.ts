// One build of one corpus, measured on both sides.
import type { Corpus } from '../corpus/corpus.js';
import { PROBES_PER_ROUND } from '../corpus/probes.js';
import type { Workload } from '../corpus/slices.js';
import { at } from '../collections.js';
import { AdvisorError } from '../errors.js';
import { applyCandidate } from '../measure/apply.js';
import type { Reading } from '../measure/observe.js';
import type { SliceResult } from '../measure/slice.js';
import { runTrial, type QueryTrial } from '../measure/trial.js';
import { baseline } from '../project/candidate.js';
import type { Bars } from '../project/config.js';
import type { Index } from '../sandbox/catalog.js';
import type { Database } from '../sandbox/database.js';
import type { Counterpart, Match } from './counterpart.js';
import type { Pairing } from './noise.js';
import { refusal, type Side } from './side.js';

/** One side's part in a pair. */
export interface Half {
  readonly trial: QueryTrial;
  readonly result: SliceResult;
  readonly workload: Workload;
  /** All that its build has. */
  readonly indexes: readonly Index[];
}

/** One slice in one build. */
export interface Pair {
  readonly corpus: string;
  readonly build: number;
  readonly head: Half;
  readonly base: Half | undefined;
  readonly readings: readonly { readonly base: Reading; readonly head: Reading }[];
  readonly pairing: Pairing | undefined;
}

/** A corpus, and what is to be measured on it. */
export interface Ground {
  readonly corpus: Corpus;
  readonly queries: readonly string[];
  /** Those of them that the base has too. */
  readonly compared: readonly string[];
  readonly counterpart: Counterpart | undefined;
  /** Why the base could not be measured on it. */
  failure?: AdvisorError;
}

export async function measurePairs(
  ground: Ground,
  build: number,
  sides: { head: Side; base?: Side },
): Promise<Pair[]> {
  const { corpus, queries, compared, counterpart } = ground;
  const { bars } = sides.head.project;
  const built = await corpus.build();
  const wanted = built.workloads.filter(({ query }) => queries.includes(query.name));
  const isCompared = ({ query }: Workload) => compared.includes(query.name);
  const rounds = wanted.map((workload) => (isCompared(workload) ? roundOf(workload, build) : workload));
  const heads = await measureSide(built.database, sides.head, rounds, bars);

  const measureBase = async (base: Side, counterpart: Counterpart) => {
    const found = await counterpart.build({ ...built, workloads: wanted.filter(isCompared) });
    if (found instanceof AdvisorError) throw found;
    const { database, matches } = found;
    const asked = rounds.filter(isCompared).map((round, index) => partnersOf(round, at(matches, index)));
    return {
      matches,
      halves: await measureSide(database, base, asked, bars).finally(() => database.close()),
    };
  };
  const outcome = sides.base && counterpart && (await measureBase(sides.base, counterpart).catch(refusal));
  await built.database.close();
  if (outcome instanceof AdvisorError) ground.failure ??= outcome;
  const { matches = [], halves = [] } = outcome instanceof AdvisorError ? {} : (outcome ?? {});

  return heads.map((head) => {
    const { query } = head.trial;
    const match = matches.find(({ workload }) => workload.query.name === query);
    const own = halves.filter(
      ({ trial, result }) => trial.query === query && result.slice.name === head.result.slice.name,
    );
    // A statement that is newly prepared has a generic plan, which takes the place of the base's custom one.
    const base = own.find(({ result }) => result.generic === head.result.generic) ?? own[0];
    const readings = head.result.readings.flatMap((reading) => {
      const partner = base?.result.readings.find(({ probe }) => probe === match?.partners.get(reading.probe));
      return partner ? { base: partner, head: reading } : [];
    });
    return { corpus: corpus.name, build, head, base, readings, pairing: match?.pairing };
  });
}

async function measureSide(
  database: Database,
  side: Side,
  workloads: readonly Workload[],
  bars: Bars,
): Promise<Half[]> {
  const { project, schema } = side;
  const applied = await applyCandidate(database, baseline, at(workloads, 0).query, schema.vectorSchema);
  const probed = workloads.filter(({ slices }) => slices.length > 0);
  const { queries } = await runTrial(applied, {
    candidate: baseline,
    workloads: probed,
    project: { ...project, bars },
    history: schema.history,
    hasEveryQuery: false,
    // Each side would add its own, which could not be paired.
    addsNewScope: false,
  });
  return queries.flatMap((trial, index) =>
    trial.slices.map((result) => ({
      trial,
      result,
      workload: at(probed, index),
      indexes: applied.catalog.indexes,
    })),
  );
}

/** Each build takes the next round of each slice's probes, so more builds are more probes too. */
function roundOf(workload: Workload, build: number): Workload {
  const slices = workload.slices.map(({ name, probes }) => {
    const start =
      PROBES_PER_ROUND * ((build - 1) % Math.max(1, Math.floor(probes.length / PROBES_PER_ROUND)));
    return { name, probes: probes.slice(start, start + PROBES_PER_ROUND) };
  });
  return { ...workload, slices };
}

function partnersOf(round: Workload, { workload, partners }: Match): Workload {
  const slices = round.slices.map(({ name, probes }) => ({
    name,
    probes: probes.flatMap((each) => partners.get(each) ?? []),
  }));
  return { ...workload, slices: slices.filter(({ probes }) => probes.length > 0) };
}
