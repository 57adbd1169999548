// Imports a corpus from a live database, and writes the caveats that say how the sample differs from that database.
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import pLimit, { type LimitFunction } from 'p-limit';
import { at, count, formatInteger, list } from '../../core/index.js';
import type { LiveSession } from '../../postgres/index.js';
import type { DatabaseCorpus, Project } from '../../project/index.js';
import type { CorpusContext } from '../corpus.js';
import type { Extent, Importer } from '../import.js';
import { Random } from '../random.js';
import { findVectorSource } from '../seed/vector-source.js';
import { bypassRlsHelp, corpusDatabaseAddress, withSampleSource, type SampleSource } from './access.js';
import { planSampling, type TableSampling } from './plan.js';
import {
  findSampledTable,
  readSampleExtent,
  takeSample,
  type LiveSample,
  type SampledTable,
} from './sample.js';
import { seedFromSample } from './seed.js';
import { compareWithLiveServer } from './server.js';

/** What one run has already read of one corpus, so that the live database is not read twice. */
interface SampleCache {
  /** The seed of the first request. Later ones use it too, so that every sample of a table picks the same rows. */
  readonly seed: number;
  readonly samples: LiveSample[];
  readonly extents: Map<string, Extent>;
  readonly answers: Map<string, Promise<unknown>>;
  /** Runs reads one after another, so that the live database has only one connection from us at a time. */
  readonly queue: LimitFunction;
}

const caches = new WeakMap<object, SampleCache>();

/** The importer does not connect until its rows, or their count and width, are first asked for. */
export function databaseImporter(corpus: DatabaseCorpus, context: CorpusContext): Importer {
  // A missing or malformed URL is reported now, before any work is done.
  corpusDatabaseAddress(corpus, context.project);
  const plans = planSampling(corpus, context);
  const source = findVectorSource(context);
  const connect = <T>(work: (live: SampleSource) => Promise<T>) =>
    withSampleSource(corpus, context.project, context.empty.host.closed, work);
  const cache = caches.get(corpus.identity) ?? {
    seed: context.seed,
    samples: [],
    extents: new Map<string, Extent>(),
    answers: new Map<string, Promise<unknown>>(),
    queue: pLimit(1),
  };
  caches.set(corpus.identity, cache);

  // A rejected promise is kept too, so that each build does not try a failing database again.
  let pending: Promise<LiveSample> | undefined;
  const getSample = () =>
    (pending ??= cache.queue(async () => {
      const known = cache.samples.find((sample) => coversPlans(sample, plans));
      if (known) return known;
      const random = new Random(cache.seed, `${corpus.name}/sample`);
      const sample = await connect((live) => takeSample(live, plans, corpus.rows, random, context.query));
      checkNothingHidden(corpus, sample, context.project);
      cache.samples.push(sample);
      return sample;
    }));

  const ask = <T>(key: string, work: (session: LiveSession) => Promise<T>) => {
    const answer = cache.answers.get(key) ?? cache.queue(() => connect(({ session }) => work(session)));
    cache.answers.set(key, answer);
    return answer as Promise<T>;
  };

  return {
    extent: () =>
      cache.queue(async () => {
        const id = `${context.query.table.sqlName}.${source.name}`;
        const extent =
          cache.extents.get(id) ??
          (await connect((live) => readSampleExtent(live, plans, corpus.rows, source)));
        cache.extents.set(id, extent);
        return extent;
      }),
    async fingerprint() {
      const sample = await getSample();
      // A saved build includes its caveats, and those depend on the server as well as on the rows.
      const metadata = [
        sample.server,
        sample.liveRows,
        sample.smallScopes,
        sampleCaveats(corpus, sample, plans, context),
      ];
      const hash = createHash('sha256').update(JSON.stringify(metadata));
      for (const { rows } of sample.tables) rows.addTo(hash);
      return hash.digest('hex');
    },
    async seed(database, share) {
      const sample = await getSample();
      const label = `The database at ${corpus.urlEnv}`;
      const caveats = [
        ...sampleCaveats(corpus, sample, plans, context),
        ...(await compareWithLiveServer(database, sample.server, label, context)),
      ];
      const live = { rows: totalLiveRows(sample), smallScopes: sample.smallScopes, ask };
      return { ...(await seedFromSample(database, sample, plans, share, context)), caveats, live };
    },
  };
}

/** Whether a sample has every row and column that `plans` ask for, so that it can be reused. */
function coversPlans(sample: LiveSample, plans: readonly TableSampling[]): boolean {
  const { table, vector } = at(plans, 0);
  const searched = at(sample.tables, 0);
  if (searched.table.sqlName !== table.sqlName || searched.vector?.name !== vector?.name) return false;
  return plans.every(({ table, copied, needed, joinPaths }) => {
    const sampled = findSampledTable(sample, table);
    if (!sampled || (sampled.joinPaths && !isDeepStrictEqual(sampled.joinPaths, joinPaths))) return false;
    const readable = copied.filter(({ name }) => sampled.types.has(name));
    return [...needed, ...readable].every(({ name }) => sampled.rows.copied.includes(name));
  });
}

/** Statistics lag behind the table, so only a count this far below their estimate shows that rows are hidden. */
const STATISTICS_TOLERANCE = 0.1;
/** Table sizes that differ by less than this factor are taken to get the same plans. */
const SAME_SIZE_FACTOR = 2;

/** Describes the rows and columns of the live database that the sample lacks. */
function sampleCaveats(
  corpus: DatabaseCorpus,
  sample: LiveSample,
  plans: readonly TableSampling[],
  context: CorpusContext,
): string[] {
  const caveats = sizeCaveats(sample, context);
  for (const { table } of plans) {
    const sampled = findSampledTable(sample, table) as SampledTable;
    const { role, isFiltered, types, denied } = sampled;
    if (isFiltered) {
      caveats.push(
        `Row-level security on ${table.sqlName} applies to ${role}, and may hide rows. Hidden rows are not in the ${corpus.name} sample. To sample them too, ${bypassRlsHelp(sampled)}.`,
      );
    }
    const missing = table.columns.filter(({ name, generated }) => !generated && !types.has(name));
    for (const [lead, columns] of [
      [`${role} may not read`, missing.filter(({ name }) => denied.includes(name))],
      ['The live database lacks', missing.filter(({ name }) => !denied.includes(name))],
    ] as const) {
      const names = list(columns.map(({ name }) => `${table.name}.${name}`));
      if (names) {
        caveats.push(
          `${lead} ${names}, so the ${corpus.name} sample has made-up values there, which may differ in size from the real ones.`,
        );
      }
    }
  }
  return caveats;
}

/** Warns if the config has verdicts be about a much smaller table than the live one. */
function sizeCaveats(sample: LiveSample, { project: { productionRows }, query }: CorpusContext): string[] {
  const rows = totalLiveRows(sample);
  if (productionRows === undefined || rows <= SAME_SIZE_FACTOR * productionRows) return [];
  return [
    `The verdicts are about ${count(productionRows, 'row')}, and the live ${query.table.name} has ${formatInteger(rows)}. Remove productionRows from the config to judge at that size.`,
  ];
}

/** The size of the live table. A policy may hide a few of its rows from the count, but not from the statistics. */
function totalLiveRows({ tables, liveRows }: LiveSample): number {
  const { isFiltered, estimate } = at(tables, 0);
  return isFiltered ? Math.max(liveRows, Math.round(estimate ?? 0)) : liveRows;
}

/**
 * @throws AdvisorError if a policy hides rows of the searched table. Other scopes' rows are what starves a search,
 * so the sample needs them.
 */
function checkNothingHidden(
  corpus: DatabaseCorpus,
  { tables, liveRows }: LiveSample,
  project: Project,
): void {
  const searched = at(tables, 0);
  const { table, isFiltered, estimate, role } = searched;
  if (!isFiltered || estimate === null || liveRows >= (1 - STATISTICS_TOLERANCE) * estimate) return;
  throw project.configError(
    ['corpora', corpus.name],
    `row-level security hides rows of ${table.sqlName} from ${role}, who sees ${formatInteger(liveRows)} of about ${formatInteger(estimate)}, so a sample would lack the other tenants' rows that make a search return too few`,
    bypassRlsHelp(searched),
  );
}
