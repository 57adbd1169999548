import pLimit from 'p-limit';
import { at, minBy, range, unique } from '../collections.js';
import { corporaOf } from '../corpus/corpus.js';
import { forecast } from '../corpus/forecast.js';
import type { Groundwork } from '../corpus/groundwork.js';
import { AdvisorError } from '../errors.js';
import type { Profile } from '../project/profile.js';
import type { Query } from '../query/query.js';
import type { Effort } from '../run.js';
import { standIns } from '../sandbox/schema.js';
import { standingOfSlice, type Contrast } from './contrast.js';
import { Counterpart } from './counterpart.js';
import { nextLook } from './noise.js';
import { measurePairs, type Ground, type Pair } from './pairs.js';
import type { Side } from './side.js';

export interface Contest extends Effort {
  readonly head: Side;
  readonly base: Side | undefined;
  /** The names of the queries to measure. */
  readonly queries: readonly string[];
  readonly contrast: (pairs: readonly Pair[]) => Contrast[];
  /** Whether a query is known to fail, so that no more builds need be spent on it. */
  readonly isLost: (query: string, contrasts: readonly Contrast[]) => boolean;
  readonly profile: Profile;
  readonly progress: (message: string) => void;
  readonly notice?: (message: string) => void;
}

/** Measures both sides on every corpus, and then goes on building wherever a difference is within the noise. */
export async function measureBoth(contest: Contest): Promise<{ contrasts: Contrast[]; grounds: Ground[] }> {
  const { builds, jobs, contrast, isLost, progress } = contest;
  const grounds = await groundsOf(contest);
  const pairs = new Map(grounds.map((ground) => [ground, [] as Pair[]]));
  const done = new Map(grounds.map((ground) => [ground, builds]));
  const limit = pLimit(jobs);

  const run = async (tasks: readonly { ground: Ground; build: number }[]) => {
    const measured = tasks.map(({ ground, build }) =>
      limit(() => {
        const { name } = ground.corpus;
        const label =
          contest.queries.length > ground.queries.length ? `${name} (${at(ground.queries, 0)})` : name;
        progress(
          `${label}, build ${build}${build > builds ? ', to tell a fall from noise' : ` of ${builds}`}`,
        );
        return measurePairs(ground, build, contest);
      }),
    );
    const results = await Promise.all(measured).finally(() => limit.clearQueue());
    for (const [index, { ground }] of tasks.entries()) pairs.get(ground)?.push(...at(results, index));
  };

  // First builds go first, since the others wait for their seeding.
  const largestFirst = grounds.toSorted((a, b) => b.corpus.size - a.corpus.size);
  await run([
    ...largestFirst.map((ground) => ({ ground, build: 1 })),
    ...largestFirst.flatMap((ground) => range(builds - 1).map((index) => ({ ground, build: index + 2 }))),
  ]);

  for (;;) {
    const contrasts = contrast([...pairs.values()].flat());
    const openIn = (ground: Ground) =>
      contrasts
        .filter((each) => each.corpus === ground.corpus.name && ground.queries.includes(each.query))
        .filter((each) => standingOfSlice(each) === 'open' && !isLost(each.query, contrasts))
        .flatMap(({ scores }) => scores.filter(({ standing }) => standing === 'open'));
    const open = largestFirst.filter(
      (each) => !each.failure && nextLook(done.get(each) ?? 0) && openIn(each).length > 0,
    );
    if (open.length === 0) return { contrasts, grounds };
    // One proven fall is enough. So the likeliest goes first, and of those that are as likely, the smallest corpus.
    const ground = minBy(
      open.toReversed(),
      (each) => -Math.max(...openIn(each).map(({ promise }) => promise)),
    );
    const from = done.get(ground) ?? 0;
    const to = nextLook(from) ?? from;
    await run(range(to - from).map((index) => ({ ground, build: from + index + 1 })));
    done.set(ground, to);
  }
}

async function groundsOf(contest: Contest): Promise<Ground[]> {
  const { head, base, queries: names, seed, builds, jobs, profile } = contest;
  for (const name of names) {
    const query = head.prepared.get(name);
    if (query instanceof AdvisorError) throw query;
  }
  const isReady = (query: Query | AdvisorError | undefined): query is Query =>
    !!query && !(query instanceof AdvisorError);
  const groundwork: Groundwork = {
    project: head.project,
    schema: head.schema,
    empty: head.empty,
    queries: [...head.prepared.values()].filter(isReady),
    seed,
    leadingPredicates: new Map(names.map((name) => [name, leadingPredicates(name, head, base)])),
  };

  const corpora = await corporaOf(groundwork);
  const sides = base && base.schema !== head.schema ? 2 : 1;
  for (const line of await forecast(corpora, groundwork, { builds: sides * builds, jobs })) {
    contest.notice?.(line);
  }
  return corpora.flatMap((corpus): Ground[] => {
    const queries = corpus.queries.map(({ name }) => name).filter((name) => names.includes(name));
    const ready = queries.map((name) => base?.prepared.get(name)).filter(isReady);
    const counterpart =
      base && ready.length > 0 ? new Counterpart(corpus, groundwork, base, ready, profile) : undefined;
    return queries.length > 0
      ? [{ corpus, queries, compared: ready.map(({ name }) => name), counterpart }]
      : [];
  });
}

/** Both sides get the same scopes, and one that loses its own index is the largest, so that it is surely probed. */
function leadingPredicates(name: string, head: Side, base: Side | undefined): string[] {
  const [before = [], after = []] = [base, head].map((side) => {
    const table = side?.queries.find((query) => query.name === name)?.table.oid;
    return side?.schema.catalog.indexes
      .filter(
        (index) => index.table === table && !standIns(side.schema).some(({ oid }) => oid === index.root),
      )
      .flatMap(({ predicate }) => predicate ?? []);
  });
  return unique([...before.filter((predicate) => !after.includes(predicate)), ...after]);
}
