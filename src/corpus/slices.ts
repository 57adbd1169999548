import { at, count, SelfCheckError, unique, type OddVectors } from '../core/index.js';
import { liveValues, type Database, type Query } from '../postgres/index.js';
import type { Traffic } from '../project/index.js';
import { answerProbes, type Probe } from './answer-probes.js';
import { countOddVectors } from './census.js';
import { checkDistances, checkStandIn } from './check-truth.js';
import { eligibilityOf } from './eligible.js';
import { checkScopeFilters, findIdleScopes } from './idle-scopes.js';
import type { SeedData } from './load.js';
import { entriesOf } from './points.js';
import { redraftSlices } from './probes-like.js';
import { countScopes, draftSlices, ProbeMaker, PROBES_PER_ROUND, type SliceDraft } from './probes.js';
import type { Random } from './random.js';
import { draftRealQuerySlices } from './real-queries.js';
import { ScopeProbes } from './scope-probes.js';
import { readPlacement, readStoredRows, type StoredRows } from './stored-rows.js';

export interface Slice extends Pick<SliceDraft, 'name' | 'group'> {
  readonly probes: readonly Probe[];
  /** Whether it singles out one scope, beside the slices of that scope's size class. */
  readonly isSingledOut?: boolean;
  /** Whether to run every probe, even when fewer would settle its score. */
  readonly isExhaustive?: boolean;
}

/** What one query is measured on in one corpus. */
export interface Workload {
  readonly query: Query;
  readonly slices: readonly Slice[];
  readonly rows: number;
  readonly oddVectors: OddVectors;
  /** For a table without a key, where its rows lay when the truth was worked out. */
  readonly placement: string | undefined;
  readonly dimensions: number;
  /** What one distance costs, as the width of a dense vector that costs the same. */
  readonly floats: number;
  readonly scopes: { readonly total: number; readonly probed: number };
  /** Probes for any one scope. Absent where there is only one, or the corpus is built around its queries. */
  readonly scopeProbes: ScopeProbes | undefined;
  /** The labels of the scopes whose value makes no difference to the rows that are eligible. */
  readonly idleScopes: readonly string[];
  /** What this corpus leaves untested. */
  readonly caveats: readonly string[];
}

interface Context {
  readonly corpus: string;
  readonly query: Query;
  readonly k: number;
  readonly vectorSchema: string;
  readonly random: Random;
  readonly traffic?: Traffic;
  /** Another statement's workload on like rows, whose probes are to be asked again. */
  readonly like?: Workload;
}

type Given = Pick<SeedData, 'slices' | 'queries' | 'caveats'>;

/** Gives a seeded table its probes, and each probe its true answer. */
export async function createWorkload(database: Database, context: Context, seed?: Given): Promise<Workload> {
  const stored = await readStoredRows(database, context.query, context.vectorSchema);
  liveValues()?.noteScopes(context.corpus, stored.rows);
  let workload: Workload | undefined;
  try {
    return (workload = await workloadFrom(stored, database, context, seed));
  } finally {
    // Probes of single scopes are made later, from the same rows.
    if (!workload?.scopeProbes) stored.close();
  }
}

async function workloadFrom(
  stored: StoredRows,
  database: Database,
  context: Context,
  seed: Given | undefined,
): Promise<Workload> {
  const { corpus, query, like } = context;
  const eligibility = eligibilityOf(database, query, stored);
  const maker = new ProbeMaker(query, stored);
  const drawn = like
    ? redraftSlices(like, query, stored)
    : (seed?.slices ?? (await draftSlices(context, { stored, maker, eligibility })));
  const real = draftRealQuerySlices(seed?.queries ?? [], drawn, stored, context);
  const drafts = [...drawn, ...real.slices];
  const answered = await answerProbes(
    drafts.flatMap(({ probes }) => probes),
    { ...context, database, stored, eligibility },
  );
  const nothingToFind = (where: string) => {
    const help =
      "check that the corpus has rows with vectors that meet the statement's filters, and that its role may see them";
    return new SelfCheckError(
      'true-answers',
      `${query.name} has no row to find in ${where}`,
      help,
      query.source.file,
    );
  };
  // Under a similarity floor or past an OFFSET, some of the slices that are drawn rightly have nothing to find.
  const mayBeEmpty = like ?? (!seed?.slices && (eligibility.variesWithVector || query.offset > 0));

  const slices: Slice[] = [];
  const caveats = [...(seed?.caveats ?? []), ...real.caveats];
  for (const draft of drafts) {
    const { name, group, probes: drafted } = draft;
    const probes = drafted.flatMap((each) => answered.get(each) ?? []);
    const [first] = probes;
    if (first) {
      await checkDistances(database, query, stored, first);
      await checkStandIn(database, query, first);
    }

    const title = `"${name}" of the ${corpus} corpus`;
    if (probes.length === 0 && !mayBeEmpty && drawn.includes(draft)) throw nothingToFind(title);
    if (probes.length >= Math.min(PROBES_PER_ROUND, drafted.length)) slices.push({ name, group, probes });
    else {
      caveats.push(
        `${title} was not scored: ${query.name} had a row to find for only ${probes.length} of ${count(drafted.length, 'probe')}.`,
      );
    }
  }
  if (slices.length === 0) throw nothingToFind(`most probes of the ${corpus} corpus`);

  const probes = slices.flatMap((slice) => slice.probes);
  const scopes = {
    total: unique(stored.rows.map(({ scope }) => scope)).length,
    probed: countScopes(probes.map(({ scope }) => scope)),
  };
  if (scopes.probed > 1 && !like) checkScopeFilters(query, stored.rows, probes);
  const hasScopes = like ? like.scopeProbes !== undefined : !seed?.slices && maker.groups.length > 1;
  const realQueries = seed?.queries ?? like?.scopeProbes?.realQueries ?? [];
  const { k, vectorSchema, random } = context;
  return {
    query,
    slices,
    rows: stored.rows.length,
    oddVectors: countOddVectors(stored.rows),
    placement: await readPlacement(database, query),
    dimensions: at(at(drafts, 0).probes, 0).vector.length,
    floats: entriesOf(at(probes, 0).asked).length / (query.metric.type.endsWith('bit') ? 32 : 1),
    scopes,
    scopeProbes: hasScopes
      ? new ScopeProbes({ query, k, vectorSchema, stored }, maker, realQueries, random.fork('scopes'))
      : undefined,
    idleScopes: await findIdleScopes(query, eligibility, probes),
    caveats,
  };
}
