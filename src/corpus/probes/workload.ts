// Makes a workload: the slices of probes, with true answers, on which one query is measured in one corpus.
import {
  AdvisorError,
  at,
  count,
  groupBy,
  list,
  SelfCheckError,
  sum,
  unique,
  uniqueBy,
  type OddVectors,
} from '../../core/index.js';
import {
  describeExactPlan,
  liveValues,
  takesVector,
  type Query,
  type Scope,
  type Session,
} from '../../postgres/index.js';
import type { Traffic } from '../../project/index.js';
import { errorAt, findDistanceBounds } from '../../sql/index.js';
import type { LiveTableAccess } from '../live/access.js';
import type { SeedData } from '../load.js';
import type { Random } from '../random.js';
import type { Scale } from '../scale.js';
import { openTruthSource, type Eligibility, type Probe } from '../truth/source.js';
import { entriesOf } from '../vectors/points.js';
import {
  countScopes,
  draftSlices,
  draftUnlikeSlices,
  ProbeMaker,
  PROBES_PER_ROUND,
  redraftSlices,
  scopeMatches,
  type SliceDraft,
} from './drafts.js';
import { describeSlice } from './describe-slice.js';
import { draftRealQuerySlices } from './real-queries.js';
import { ScopeProbes } from './scope-probes.js';
import { readPlacement, readStoredRows, type StoredRow, type StoredRows } from './stored-rows.js';

/** Probes of one kind, for one statement on one corpus. */
export interface Slice extends Pick<SliceDraft, 'name' | 'group'> {
  readonly probes: readonly Probe[];
  /** True for an extra slice that probes one scope, such as one tenant. The other slices pool scopes of similar size. */
  readonly isSingledOut?: boolean;
  /** Whether to run every probe, even when fewer would decide the score. */
  readonly isExhaustive?: boolean;
}

/** What one query is measured on in one corpus. */
export interface Workload {
  readonly query: Query;
  readonly slices: readonly Slice[];
  /** Queries that are unlike the rows. The application may never send such, so they only lower the low end of a range. */
  readonly unlikeSlices: readonly Slice[];
  readonly rows: number;
  /** It is absent if the corpus does not stand for production. */
  readonly scale: Scale | undefined;
  readonly live: LiveTableAccess | undefined;
  /** If a filter reads the query vector, as a similarity floor does, this counts a scope's rows on both sides of that floor. */
  readonly countBesideFloor: ((scope: Scope) => number) | undefined;
  readonly oddVectors: OddVectors;
  /** For a table without a key, the `readPlacement` checksum from when the true answers were computed. */
  readonly placement: string | undefined;
  readonly dimensions: number;
  /** The cost of computing one distance, as the width of a dense vector that costs the same. */
  readonly costDimensions: number;
  readonly scopes: { readonly total: number; readonly probed: number };
  /** Makes probes for single scopes. It is absent if there is one scope, or if the corpus brings its own probes. */
  readonly scopeProbes: ScopeProbes | undefined;
  /** The labels of the scopes whose value does not change which rows are eligible. */
  readonly idleScopes: readonly string[];
  /** Sentences that say what this corpus leaves untested. */
  readonly caveats: readonly string[];
}

export interface WorkloadContext {
  readonly corpus: string;
  readonly query: Query;
  readonly k: number;
  readonly vectorSchema: string;
  readonly random: Random;
  readonly traffic?: Traffic;
  readonly scale?: Scale;
  /** Another statement's workload on equivalent rows. If it is given, its probes are used instead of new ones. */
  readonly like?: Workload;
}

type SeededProbes = Pick<SeedData, 'slices' | 'queries' | 'caveats' | 'live'>;

/** The statement may return the whole table for every scope, as when a policy is bypassed. */
export class UnscopedError extends AdvisorError {
  constructor(readonly query: Query) {
    const refusal = errorAt(
      query.source,
      0,
      `the statement's filters let every row through, whatever the value of ${list(query.scopes.map(({ label }) => label))}`,
      query.innerSetup.role === query.setup.role
        ? "if a policy does the filtering, give the query the application's role"
        : 'the view or function runs as its owner, to whom no policy applies: give it security_invoker, or SECURITY INVOKER',
    );
    super(refusal.message, refusal);
  }
}

/** Reads a seeded table, drafts its probes, and gets their true answers. */
export async function createWorkload(
  session: Session,
  context: WorkloadContext,
  seed?: SeededProbes,
): Promise<Workload> {
  const stored = await readStoredRows(session, context.query, context.vectorSchema);
  liveValues()?.noteScopes(context.corpus, stored.rows);
  let workload: Workload | undefined;
  try {
    return (workload = await assembleWorkload(stored, session, context, seed));
  } finally {
    // The rows stay open if probes of single scopes may be drawn from them later.
    if (!workload?.scopeProbes) stored.close();
  }
}

async function assembleWorkload(
  stored: StoredRows,
  session: Session,
  context: WorkloadContext,
  seed: SeededProbes | undefined,
): Promise<Workload> {
  const { corpus, query, k, vectorSchema, random, like } = context;
  const table = { corpus, query, k, vectorSchema, stored };
  const truthSource = openTruthSource(session, table);
  const { eligibility } = truthSource;
  const maker = new ProbeMaker(query, stored);
  const drawn = like
    ? redraftSlices(like, query, stored)
    : (seed?.slices ?? (await draftSlices(context, stored, maker, truthSource)));
  const real = draftRealQuerySlices(seed?.queries ?? [], drawn, stored, context);
  const drafts = [...drawn, ...real.slices];
  const answered = await truthSource.answer(drafts.flatMap(({ probes }) => probes));
  const nothingToFind = (where: string) => {
    const cause = `${query.name} has no row to find in ${where}`;
    const help =
      "check that some test rows have a vector and meet the statement's filters, and that its role may see them";
    return new SelfCheckError('true-answers', cause, help, query.source.file);
  };
  // With a similarity floor, an OFFSET or filters that are not known, a drawn slice may rightly have no row to find.
  const mayBeEmpty = like ?? (!seed?.slices && (eligibility?.variesWithVector !== false || query.offset > 0));

  const slices: Slice[] = [];
  const caveats = [...(seed?.caveats ?? []), ...real.caveats];
  for (const draft of drafts) {
    const { name, group, probes: drafted } = draft;
    const probes = drafted.flatMap((each) => answered.get(each) ?? []);
    const [first] = probes;
    if (first) await truthSource.selfCheck(first);

    const title = `the ${corpus} test rows for ${describeSlice(name)}`;
    if (probes.length === 0 && !mayBeEmpty && drawn.includes(draft)) throw nothingToFind(title);
    if (probes.length >= Math.min(PROBES_PER_ROUND, drafted.length)) {
      slices.push({ name, group, probes: unique(probes) });
    } else {
      caveats.push(
        `${query.name} was not scored on ${title}: only ${probes.length} of ${count(drafted.length, 'test search', 'test searches')} had a row to find.`,
      );
    }
  }
  if (slices.length === 0) throw nothingToFind(`most searches of the ${corpus} test rows`);

  const probes = slices.flatMap((slice) => slice.probes);
  const scopes = {
    total: unique(stored.rows.map(({ scope }) => scope)).length,
    probed: countScopes(probes.map(({ scope }) => scope)),
  };
  if (scopes.probed > 1 && !like && eligibility) checkScopeFilters(query, stored.rows, probes);
  if (!query.exactPlanReason && probes.some(({ truth }) => truth.exact)) {
    caveats.push(describeExactPlan(query.name, `a join repeats some of the test rows`));
  }
  if (query.exactPlanReason && !probes.some(({ truth }) => truth.exact)) {
    caveats.push(
      `The final result of ${query.name} was empty on some test rows, so there only its vector search was scored.`,
    );
  }
  const hasScopeProbes = like ? like.scopeProbes !== undefined : !seed?.slices && maker.groups.length > 1;
  const realQueries = seed?.queries ?? like?.scopeProbes?.realQueries ?? [];
  const scale = context.scale ?? like?.scale;
  const triesUnlike =
    scale && !seed?.slices && realQueries.length === 0 && query.operator === '<#>' && takesVector(query);
  const unlikeSlices = [];
  for (const { name, probes: drafted } of triesUnlike
    ? draftUnlikeSlices(drawn, maker, random.fork('unlike'))
    : []) {
    unlikeSlices.push({ name, probes: [...(await truthSource.answer(drafted)).values()] });
  }
  return {
    query,
    slices,
    unlikeSlices,
    rows: stored.rows.length,
    scale,
    live: seed?.live ?? like?.live,
    countBesideFloor:
      (eligibility?.variesWithVector ?? findDistanceBounds(query.search).thresholds.length > 0)
        ? scopeCounter(stored)
        : undefined,
    oddVectors: stored.countOddVectors(),
    placement: await readPlacement(session, query),
    dimensions: at(at(drafts, 0).probes, 0).vector.length,
    costDimensions:
      entriesOf(at(probes, 0).asked).length / ((query.metric ?? query.column).type.endsWith('bit') ? 32 : 1),
    scopes,
    scopeProbes: hasScopeProbes
      ? new ScopeProbes(table, maker, realQueries, random.fork('scopes'))
      : undefined,
    idleScopes: eligibility ? await findIdleScopes(query, eligibility, probes) : [],
    caveats,
  };
}

function scopeCounter({ rows }: StoredRows): (scope: Scope) => number {
  const sizes = groupBy(rows, ({ scope }) => scope).map((own) => ({ scope: own[0].scope, rows: own.length }));
  return (asked) => sum(sizes.map(({ scope, rows }) => (scopeMatches(scope, asked) ? rows : 0)));
}

/** Refuses a statement whose scopes filter out no row, because it would measure as perfectly healthy. */
function checkScopeFilters(query: Query, stored: readonly StoredRow[], probes: readonly Probe[]): void {
  const eligibleSets = unique(probes.map(({ truth }) => truth.eligible));
  const filters = eligibleSets.some((eligible) =>
    stored.some(({ key, vector }) => vector !== 'null' && !eligible.has(key)),
  );
  if (!filters) throw new UnscopedError(query);
}

/** Finds the scopes for which two different values make exactly the same rows eligible, and returns their labels. */
async function findIdleScopes(
  { scopes }: Query,
  eligibility: Eligibility,
  probes: readonly Probe[],
): Promise<string[]> {
  const distinct = uniqueBy(probes, ({ scope }) => JSON.stringify(scope));
  const idle = [];
  for (const { sql, label } of scopes) {
    const withValue = distinct.filter(({ scope }) => scope[sql] !== null);
    const otherwiseAlike = groupBy(withValue, ({ scope }) => JSON.stringify({ ...scope, [sql]: null }));
    const [one, other] = otherwiseAlike.find(({ length }) => length > 1) ?? [];
    if (!one || !other) continue;
    const own = await eligibility.list(one);
    const others = await eligibility.list({ ...one, scope: other.scope });
    if (own.equals(others)) idle.push(label);
  }
  return idle;
}
