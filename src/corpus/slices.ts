import { at, unique } from '../collections.js';
import type { Traffic } from '../project/production-config.js';
import type { Query } from '../query/query.js';
import { bind, enter, type Input } from '../query/session.js';
import { blame } from '../sandbox/blame.js';
import type { Database } from '../sandbox/database.js';
import { SelfCheckError } from '../self-check.js';
import { errorAt } from '../sql/source.js';
import { count } from '../words.js';
import { checkDistances, checkStandIn } from './check-truth.js';
import { eligibilityOf, type Eligibility } from './eligible.js';
import { checkScopeFilters, findIdleScopes } from './idle-scopes.js';
import type { Seed } from './load.js';
import { draftsLike } from './probes-like.js';
import { entriesOf, type Point } from './points.js';
import { draftSlices, PROBES_PER_ROUND, type ProbeDraft, type SliceDraft } from './probes.js';
import type { Random } from './random.js';
import { spaceOf } from './space.js';
import { placementOf, readStoredRows, type StoredRow } from './stored-rows.js';
import { truthOf, type Truth } from './truth.js';

export interface Probe extends Input {
  /** What the statement makes of the vector before it takes distances. */
  readonly asked: Point;
  readonly truth: Truth;
  /** The vector as a point, and the row that it was made from. */
  readonly origin: { readonly point: Point; readonly own: StoredRow | undefined };
}

export interface Slice extends Pick<SliceDraft, 'name' | 'group'> {
  readonly probes: readonly Probe[];
}

/** What one query is measured on in one corpus. */
export interface Workload {
  readonly query: Query;
  readonly slices: readonly Slice[];
  readonly rows: number;
  /** For a table without a key, where its rows lay when the truth was worked out. */
  readonly placement: string | undefined;
  readonly dimensions: number;
  /** What one distance costs, as the width of a dense vector that costs the same. */
  readonly floats: number;
  readonly scopes: { readonly total: number; readonly probed: number };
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

/** Gives a seeded table its probes, and each probe its true answer. */
export async function workloadOf(
  database: Database,
  context: Context,
  seed?: Pick<Seed, 'slices' | 'caveats'>,
): Promise<Workload> {
  const { corpus, query, vectorSchema, like } = context;
  const stored = await readStoredRows(database, query, vectorSchema);
  const eligibility = eligibilityOf(database, query, stored);
  const drafts = like
    ? draftsLike(like, query, stored)
    : (seed?.slices ?? (await draftSlices(context, stored, eligibility)));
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
  const caveats = [...(seed?.caveats ?? [])];
  for (const { name, group, probes: drafted } of drafts) {
    const probes: Probe[] = [];
    for (const draft of drafted) probes.push(...(await probeFrom(database, draft, eligibility, context)));
    const [first] = probes;
    if (first) {
      await checkDistances(database, query, stored, first);
      await checkStandIn(database, query, first);
    }

    const title = `"${name}" of the ${corpus} corpus`;
    if (probes.length === 0 && !mayBeEmpty) throw nothingToFind(title);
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
    total: unique(stored.map(({ scope }) => scope)).length,
    probed: unique(probes.map(({ scope }) => JSON.stringify(scope))).length,
  };
  if (scopes.probed > 1 && !like) checkScopeFilters(query, stored, probes);
  return {
    query,
    slices,
    rows: stored.length,
    placement: await placementOf(database, query),
    dimensions: at(at(drafts, 0).probes, 0).vector.length,
    floats: entriesOf(at(probes, 0).asked).length / (query.metric.type.endsWith('bit') ? 32 : 1),
    scopes,
    idleScopes: await findIdleScopes(query, eligibility, probes),
    caveats,
  };
}

/**
 * A probe with its truth, or none if it has nothing to find. Where the row that it was made from is
 * the whole answer, as with LIMIT 1, it moves away from that row until another is.
 */
async function probeFrom(
  database: Database,
  { vector: near, scope, own }: ProbeDraft,
  eligibility: Eligibility,
  { query, k, vectorSchema }: Context,
): Promise<Probe[]> {
  for (const stretch of [1, 2, 3, 5]) {
    const vector = own && stretch > 1 ? own.stretched(stretch) : near;
    const input = { vector: spaceOf(query.column.type).text(vector), scope };
    const asked = query.metric.plain.query ? vector : await askedFor(database, query, input, vectorSchema);
    const truth = truthOf(await eligibility.list(input), {
      ...query,
      ...query.metric,
      vector: asked,
      k,
      own: own?.row.key,
    });
    if (truth.rows === 0) break;
    const hasRivals = eligibility.variesWithVector || truth.eligible.size > 1;
    const isTooEasy =
      own !== undefined && hasRivals && truth.nearest.size === 1 && truth.nearest.has(own.row.key);
    if (isTooEasy) continue;
    const eligible = (await eligibility.listWithoutGap?.(input)) ?? truth.eligible;
    const origin = { point: vector, own: own?.row };
    return [{ ...input, asked, truth: { ...truth, eligible }, origin }];
  }
  return [];
}

/** Postgres rounds, normalises or quantises the query vector as the statement does. */
async function askedFor(
  database: Database,
  query: Query,
  input: Input,
  vectorSchema: string,
): Promise<Point> {
  const space = spaceOf(query.metric.type);
  const text = `SELECT ${space.outputSql(query.metric.querySql, vectorSchema)}`;
  const help = 'pass the query vector itself as a parameter';
  const { rows } = await database
    .tentatively(
      () => database.queryText({ text, ...bind(query, input) }),
      enter({ settings: query.innerSession.settings }, input.scope),
    )
    .catch(blame(query.source, help, null));
  const output = rows[0]?.[0];
  if (!output) throw errorAt(query.source, 0, 'the query vector comes out as NULL', help);
  return space.fromOutput(output);
}
