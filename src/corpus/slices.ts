import { at, unique } from '../collections.js';
import type { Query } from '../query/query.js';
import { enter, type Input } from '../query/session.js';
import { blame } from '../sandbox/blame.js';
import type { Database } from '../sandbox/database.js';
import { SelfCheckError } from '../self-check.js';
import { identifier } from '../sql/quote.js';
import { eligibilityOf } from './eligible.js';
import { draftSlices, type SliceDraft } from './probes.js';
import type { Random } from './random.js';
import { keyOf, readStoredRows, type StoredRow } from './stored-rows.js';
import { truthOf, type Truth } from './truth.js';
import { DISTANCES, float32Error, vectorText, type Vector } from './vectors.js';

export interface Probe extends Input {
  readonly truth: Truth;
}

export interface Slice {
  readonly name: string;
  readonly probes: readonly Probe[];
}

/** What one query is measured on in one corpus. */
export interface Workload {
  readonly query: Query;
  readonly slices: readonly Slice[];
  readonly rows: number;
  readonly dimensions: number;
  readonly scopes: { readonly total: number; readonly probed: number };
  /** Slices in which the similarity floor left nothing to find. */
  readonly unscored: readonly string[];
}

interface Context {
  readonly corpus: string;
  readonly query: Query;
  readonly k: number;
  readonly vectorSchema: string;
  readonly random: Random;
}

const DISTANCES_CHECKED = 32;

/** Gives a seeded table its probes, and each probe its true answer. */
export async function workloadOf(
  database: Database,
  context: Context,
  given?: readonly SliceDraft[],
): Promise<Workload> {
  const { corpus, query, k, vectorSchema, random } = context;
  const stored = await readStoredRows(database, query, vectorSchema);
  const eligibility = eligibilityOf(database, query, stored);
  const drafts = given ?? (await draftSlices(stored, eligibility, random));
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
  if (drafts.length === 0) throw nothingToFind(`the ${corpus} corpus`);

  const slices: Slice[] = [];
  const unscored: string[] = [];
  for (const { name, probes: drafted, mayBeEmpty } of drafts) {
    await checkDistances(database, query, stored, at(drafted, 0));
    const probes: Probe[] = [];
    for (const { vector, scope, own } of drafted) {
      const input = { vector: vectorText(vector), scope };
      const truth = truthOf(await eligibility.list(input), { ...query, vector, k, own });
      if (truth.rows > 0) probes.push({ ...input, truth });
    }
    if (probes.length > 0) slices.push({ name, probes });
    else if (mayBeEmpty) unscored.push(name);
    else throw nothingToFind(`"${name}" of the ${corpus} corpus`);
  }

  const probed = unique(
    slices.flatMap(({ probes }) => probes.map(({ scope }) => JSON.stringify(scope))),
  ).length;
  const scopes = { total: unique(stored.map(({ scope }) => scope)).length, probed };
  return {
    query,
    slices,
    rows: stored.length,
    dimensions: at(at(drafts, 0).probes, 0).vector.length,
    scopes,
    unscored,
  };
}

/** The truth is only true if the statement's operator computes what the tool does. */
async function checkDistances(
  database: Database,
  query: Query,
  stored: readonly StoredRow[],
  probe: SliceDraft['probes'][number],
) {
  const { table, column, key, operator } = query;
  const name = identifier(column.name);
  const text = `SELECT ${name} ${operatorSql(query)} $1::${column.sqlType}, ${key.map((part) => identifier(part.column)).join(', ')}
    FROM ${table.sqlName} WHERE ${name} IS NOT NULL LIMIT ${DISTANCES_CHECKED}`;
  const { rows } = await database
    .tentatively(
      () => database.queryText({ text, values: [vectorText(probe.vector)] }),
      enter({ settings: query.session.settings }, probe.scope),
    )
    .catch(blame(query.source, 'give the corpus vectors of one width', null));

  for (const [theirs, ...parts] of rows) {
    const vector: Vector | null | undefined = stored.find((row) => row.key === keyOf(parts))?.vector;
    const ours = vector ? DISTANCES[operator](probe.vector, vector) : NaN;
    const agree = Number.isNaN(ours)
      ? theirs === 'NaN'
      : Math.abs(Number(theirs) - ours) <= 10 * float32Error(operator, probe.vector, vector ?? probe.vector);
    if (agree) continue;
    const found = `Postgres gives ${theirs ?? 'NULL'} for ${operator} where advisor computes ${ours}`;
    throw new SelfCheckError(
      'distances',
      found,
      `check that ${operator} is pgvector's own operator on this search path`,
      query.source.file,
    );
  }
}

/** The operator as the statement spells it, schema and all. */
function operatorSql({ search, operator }: Query): string {
  const { tokens } = search.script;
  const index = tokens.findIndex(({ text }) => text === operator);
  return tokens[index - 1]?.text === '.' ? `OPERATOR(${at(tokens, index - 2).text}.${operator})` : operator;
}
