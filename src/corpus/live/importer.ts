import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import pLimit, { type LimitFunction } from 'p-limit';
import { at } from '../../core/index.js';
import type { DatabaseCorpus } from '../../project/index.js';
import { createSeedContext, type CorpusContext } from '../generate.js';
import type { Extent, Importer } from '../import.js';
import { Random } from '../random.js';
import { findVectorSource, findVectorWidth } from '../seed/vector-source.js';
import { checkNothingHidden, sampleCaveats } from './caveats.js';
import { corpusDatabaseAddress, withSampleSource } from './connection.js';
import { readSampleExtent } from './extent.js';
import { planSampling, type TableSampling } from './plan.js';
import { takeSample, type LiveSample } from './sample.js';
import { seedFromSample } from './seed.js';
import { compareWithLiveServer } from './server.js';

/** What one run has read of one corpus. */
interface Memory {
  /** The first that was asked for, so that every sample of a table picks the same rows. */
  readonly seed: number;
  readonly samples: LiveSample[];
  readonly extents: Map<string, Extent>;
  /** The live database gets one connection at a time. */
  readonly inTurn: LimitFunction;
}

const memories = new WeakMap<object, Memory>();

/** It connects only when its rows, or their extent, are first asked for. */
export function databaseImporter(corpus: DatabaseCorpus, context: CorpusContext): Importer {
  corpusDatabaseAddress(corpus, context);
  const seedContext = createSeedContext(corpus, corpus.rows, context);
  const plans = planSampling(corpus, context, seedContext);
  const source = findVectorSource(seedContext);
  const request = { plans, rows: corpus.rows, width: findVectorWidth(source, seedContext) };
  const memory = memories.get(corpus.identity) ?? {
    seed: context.seed,
    samples: [],
    extents: new Map<string, Extent>(),
    inTurn: pLimit(1),
  };
  memories.set(corpus.identity, memory);

  // A failure is kept too, or each build would try again.
  let own: Promise<LiveSample> | undefined;
  const sampled = () =>
    (own ??= memory.inTurn(async () => {
      const known = memory.samples.find((sample) => serves(sample, plans));
      if (known) return known;
      const random = new Random(memory.seed, `${corpus.name}/sample`);
      const sample = await withSampleSource(corpus, context, (live) => takeSample(live, request, random));
      checkNothingHidden(corpus, sample, context);
      memory.samples.push(sample);
      return sample;
    }));

  return {
    extent: () =>
      memory.inTurn(async () => {
        const id = `${context.query.table.sqlName}.${source.name}`;
        const extent =
          memory.extents.get(id) ??
          (await withSampleSource(corpus, context, (live) => readSampleExtent(live, request, source)));
        memory.extents.set(id, extent);
        return extent;
      }),
    async fingerprint() {
      const sample = await sampled();
      // The caveats rest on more than the rows.
      const beside = [sample.server, sampleCaveats(corpus, sample, plans, context)];
      const hash = createHash('sha256').update(JSON.stringify(beside));
      for (const { rows } of sample.tables) rows.addTo(hash);
      return hash.digest('hex');
    },
    async seed(database, share) {
      const sample = await sampled();
      const caveats = [
        ...sampleCaveats(corpus, sample, plans, context),
        ...(await compareWithLiveServer(
          database,
          sample.server,
          `The database at ${corpus.urlEnv}`,
          context,
        )),
      ];
      return { ...(await seedFromSample(database, sample, plans, share, seedContext)), caveats };
    },
  };
}

/** Whether a sample has every row and column that some plans ask for. */
function serves(sample: LiveSample, plans: readonly TableSampling[]): boolean {
  const { table, vector } = at(plans, 0);
  if (at(sample.tables, 0).sqlName !== table.sqlName || sample.vector !== vector?.name) return false;
  return plans.every(({ table, copied, needed, routes }) => {
    const sampled = sample.tables.find(({ sqlName }) => sqlName === table.sqlName);
    if (!sampled || (sampled.routes && !isDeepStrictEqual(sampled.routes, routes))) return false;
    const readable = copied.filter(({ name }) => sampled.access.types.has(name));
    return [...needed, ...readable].every(({ name }) => sampled.rows.copied.includes(name));
  });
}
