import { isDeepStrictEqual } from 'node:util';
import { AdvisorError, at, minBy, range, unique, type Profile } from '../../core/index.js';
import type { PreparedProject } from '../../corpus/index.js';
import { Runner, type BuildTask } from '../../measure/index.js';
import { standInIndexes, type Query, type Scope } from '../../postgres/index.js';
import { hasIndex } from '../../sql/index.js';
import type { Effort } from '../run.js';
import { sliceStatus, type SliceComparison } from './contrast.js';
import { BaseBuilder } from './counterpart.js';
import { nextCheckpoint } from './noise.js';
import { measurePairs, type ComparedCorpus, type ProbeSelection, type SlicePair } from './pairs.js';
import { followedFromStart, scopesWithChangedIndex, type Screening } from './scopes.js';
import type { Side } from './side.js';

export interface ComparisonPlan extends Effort {
  readonly head: Side;
  readonly base: Side | undefined;
  /** The names of the queries to measure. */
  readonly queries: readonly string[];
  readonly contrast: (pairs: readonly SlicePair[]) => SliceComparison[];
  /** Whether a query is known to fail, so that no more builds need be spent on it. */
  readonly isLost: (query: string, contrasts: readonly SliceComparison[]) => boolean;
  /** Of one query's screenings on one corpus, the scopes to follow up. */
  readonly suspects: (query: string, screenings: readonly Screening[]) => Scope[];
  readonly profile: Profile;
  readonly progress: (message: string) => void;
  readonly notice?: (message: string) => void;
}

/** What has been measured on one corpus. */
interface Progress {
  readonly ground: ComparedCorpus;
  readonly pairs: SlicePair[];
  readonly screenings: Screening[];
  /** For each query, the scopes that get slices of their own. */
  readonly followed: Map<string, readonly Scope[]>;
  builds: number;
}

/** The builds that a suspect scope gets before it is first judged. */
const FOLLOW_UP_BUILDS = 3;

/**
 * Measures both sides on every corpus. It then goes on building wherever a single scope seems to have fallen,
 * or a difference is within the noise.
 */
export async function measureBothSides(
  contest: ComparisonPlan,
): Promise<{ contrasts: SliceComparison[]; grounds: ComparedCorpus[] }> {
  const { head, base, builds, contrast, isLost } = contest;
  const { runner, grounds } = await groundsOf(contest);
  const all = grounds.map((ground): Progress => {
    const followed = ground.compared.map(
      (query) => [query, followedFromStart(scopesWithChangedIndex(query, head, base))] as const,
    );
    return { ground, pairs: [], screenings: [], followed: new Map(followed), builds };
  });
  const largestFirst = all.toSorted((a, b) => b.ground.corpus.size - a.ground.corpus.size);

  const run = async (tasks: readonly BuildTask[], open: readonly SliceComparison[] = []) => {
    const results = await runner.run(tasks, async (build, { corpus, number }) => {
      const on = at(
        all,
        grounds.findIndex((ground) => ground.corpus === corpus),
      );
      const focus: ProbeSelection = {
        screens: number <= builds,
        followed: (query) => on.followed.get(query) ?? [],
        isExhaustive: (query, slice) => open.some((each) => hangsOnBar(each, query, slice)),
      };
      return { on, ...(await measurePairs(on.ground, build, focus, contest)) };
    });
    for (const { on, pairs, screenings } of results) {
      on.pairs.push(...pairs);
      on.screenings.push(...screenings);
    }
  };
  const runFirstBuilds = (some: readonly Progress[]) =>
    run(runner.plan(some.map(({ ground }) => ground.corpus)));
  const runMore = async (on: Progress, count: number, open: readonly SliceComparison[]) => {
    const [{ corpus }, purpose] = [on.ground, 'to tell a regression from noise'];
    await run(
      range(count).map((index) => ({ corpus, number: on.builds + index + 1, purpose })),
      open,
    );
    on.builds += count;
  };

  await runFirstBuilds(largestFirst);
  // Where the base turned out not to work, the head's scopes have not been judged by the bars yet.
  const alone = largestFirst.filter(
    ({ ground, pairs }) => ground.failure && pairs.some(({ head }) => head.workload.scopeProbes),
  );
  for (const { pairs } of alone) pairs.splice(0);
  await runFirstBuilds(alone);

  const unsuspected = new Set(all);
  for (;;) {
    const contrasts = contrast(all.flatMap(({ pairs }) => pairs));
    const isUndecided = (query: string) => !isLost(query, contrasts);
    const openIn = ({ ground }: Progress) =>
      contrasts
        .filter((each) => each.corpus === ground.corpus.name && ground.queries.includes(each.query))
        .filter(
          (each) => !ground.failure && sliceStatus(each) === 'open' && nextCheckpoint(each.pairs.length),
        )
        .filter(({ query }) => isUndecided(query));

    // Suspects are taken once for each corpus, so that no scope is picked from the builds that then judge it.
    const next = largestFirst.findLast((each) => unsuspected.has(each));
    if (next) {
      unsuspected.delete(next);
      if (followSuspects(next, next.ground.compared.filter(isUndecided), contest)) {
        await runMore(next, FOLLOW_UP_BUILDS, openIn(next));
      }
      continue;
    }

    const open = largestFirst.filter((each) => openIn(each).length > 0);
    if (open.length === 0) return { contrasts, grounds };
    // One proven fall is enough. So the likeliest goes first, and of those that are as likely, the smallest corpus.
    const on = minBy(
      open.toReversed(),
      (each) => -Math.max(...openScores(openIn(each)).map(({ promise }) => promise)),
    );
    const wanted = openIn(on).map(({ pairs }) => (nextCheckpoint(pairs.length) ?? Infinity) - pairs.length);
    await runMore(on, Math.min(...wanted), openIn(on));
  }
}

/** Returns whether there is a suspect that was not followed already. */
function followSuspects(
  { ground, screenings, followed }: Progress,
  queries: readonly string[],
  { suspects }: ComparisonPlan,
): boolean {
  const additions = queries.flatMap((query) => {
    const known = followed.get(query) ?? [];
    const own = screenings.filter(
      (each) => each.query === query && !known.some((scope) => isDeepStrictEqual(scope, each.scope)),
    );
    const more = suspects(query, own);
    followed.set(query, [...known, ...more]);
    return more;
  });
  return additions.length > 0 && !ground.failure;
}

function openScores(contrasts: readonly SliceComparison[]) {
  return contrasts.flatMap(({ scores }) => scores.filter(({ standing }) => standing === 'open'));
}

/** A fall that could cross a bar may be a few rows in a hundred probes, which one round of them cannot show. */
function hangsOnBar(contrast: SliceComparison, query: string, slice: string): boolean {
  return (
    contrast.query === query &&
    contrast.pairs[0].head.result.slice.name === slice &&
    openScores([contrast]).some(({ isNearBar }) => isNearBar)
  );
}

async function groundsOf(contest: ComparisonPlan): Promise<{ runner: Runner; grounds: ComparedCorpus[] }> {
  const { head, base, queries: names, seed, builds, profile } = contest;
  for (const name of names) {
    const query = head.prepared.get(name);
    if (query instanceof AdvisorError) throw query;
  }
  const isReady = (query: Query | AdvisorError | undefined): query is Query =>
    !!query && !(query instanceof AdvisorError);
  const prepared: PreparedProject = {
    project: head.project,
    schema: head.schema,
    empty: head.empty,
    queries: [...head.prepared.values()].filter(isReady),
    seed,
    leadingPredicates: new Map(names.map((name) => [name, leadingPredicates(name, head, base)])),
  };

  const runner = await Runner.open([prepared], contest);
  const sides = base && base.schema !== head.schema ? 2 : 1;
  await runner.announce({ builds: sides * builds });
  const grounds = runner.corpora.flatMap((corpus): ComparedCorpus[] => {
    const queries = corpus.queries.map(({ name }) => name).filter((name) => names.includes(name));
    const ready = queries.map((name) => base?.prepared.get(name)).filter(isReady);
    const counterpart =
      base && ready.length > 0 ? new BaseBuilder(corpus, prepared, base, ready, profile) : undefined;
    return queries.length > 0
      ? [{ corpus, queries, compared: ready.map(({ name }) => name), counterpart }]
      : [];
  });
  return { runner, grounds };
}

/** Both sides get the same scopes, and those whose own index changes are the largest, so that they surely have rows. */
function leadingPredicates(name: string, head: Side, base: Side | undefined): string[] {
  const [before = [], after = []] = [base, head].map((side) => {
    const table = side?.queries.find((query) => query.name === name)?.table.oid;
    return side?.schema.catalog.indexes.filter(
      (index) => index.table === table && !standInIndexes(side.schema).some(({ oid }) => oid === index.root),
    );
  });
  const changed = [
    ...before.filter((index) => !hasIndex(after, index)),
    ...after.filter((index) => base && !hasIndex(before, index)),
  ];
  return unique([...changed, ...after].flatMap(({ predicate }) => predicate ?? []));
}
