import { uniqueBy } from '../collections.js';
import type { Workload } from '../corpus/slices.js';
import type { Query, Scope } from '../query/query.js';
import { enter, type Input } from '../query/session.js';
import type { IndexUse } from '../report/report.js';
import { isDeclared, isVectorIndex, type Index } from '../sandbox/catalog.js';
import { prove, readConjuncts, type Parameters, type Proof, type Reach } from '../sql/proof.js';
import { filterOf } from '../sql/search.js';
import type { Source } from '../sql/source.js';
import { constant } from '../sql/term.js';
import { explainGenericHere, explainHere, FORCE_INDEX, type Plan } from './plan.js';
import type { Subject } from './subject.js';

export interface IndexReview extends IndexUse, Pick<Proof, 'otherScope' | 'redundant'> {
  /** Whether it is a vector index on the column that the statement searches. */
  readonly searchesColumn: boolean;

  /** The position among the candidate's DDL of the statement that made it. */
  readonly addedBy: number | undefined;
}

/**
 * For each index that matters to a statement, proves whether the statement implies its predicate,
 * and asks the planner whether it can use the index. Where they differ, the planner is believed.
 */
export async function reviewIndexes(
  subject: Subject,
  workload: Workload,
  added: ReadonlyMap<number, number>,
): Promise<IndexReview[]> {
  const { catalog, query, table, search } = subject;
  const samples = uniqueBy(
    workload.slices.flatMap(({ probes }) => probes.slice(0, 1)),
    ({ scope }) => JSON.stringify(scope),
  );
  const reviews = [];

  for (const index of catalog.indexes.filter((each) => isDeclared(each) && !each.enforcesConstraint)) {
    const onTable = index.table === table.oid;
    const searchesColumn = onTable && isVectorIndex(index) && index.columns.includes(query.column.name);
    if (!added.has(index.oid) && !searchesColumn && !(onTable && index.predicate)) continue;

    const provable = search && index.predicate && search.column.use.table === table && onTable;
    const proof = provable
      ? prove(filterOf(search), readConjuncts(index.predicate, search.column.use), parametersOf(query))
      : undefined;
    const inputs = samples.map(({ vector, scope }) => ({
      vector,
      scope: { ...scope, ...scopeNeededBy(proof, query) },
    }));
    reviews.push({
      query: query.name,
      index: index.name,
      definition: index.definition,
      predicate: index.predicate,
      implied: proof?.implied ?? null,
      missing: proof?.missing ?? [],
      planner: await plannerReach(subject, index, inputs),
      searchesColumn,
      otherScope: proof?.otherScope ?? false,
      redundant: proof?.redundant ?? false,
      addedBy: added.get(index.oid),
    });
  }
  return reviews;
}

type Answer = 'used' | 'unusable' | 'unknown';
type Explain = (subject: Subject, source: Source, input: Input) => Promise<Plan>;

async function plannerReach(subject: Subject, index: Index, inputs: readonly Input[]): Promise<Reach | null> {
  // One partition's own index may serve a scope that is not among the inputs.
  let isKnown = !index.onPartition;
  for (const source of [subject.statement, subject.fallback ?? []].flat()) {
    for (const input of inputs) {
      const ask = (explain: Explain) =>
        askPlanner(subject, index, input, () => explain(subject, source, input));
      const answer = await ask(explainHere);
      if (answer === 'unknown') isKnown = false;
      if (answer !== 'used') continue;
      return !index.predicate || (await ask(explainGenericHere)) === 'used' ? 'always' : 'custom-plan';
    }
  }
  return isKnown ? 'never' : null;
}

/**
 * Takes away every other way to run the statement, in a transaction that is rolled back, until the
 * plan has the index or no rival. The answer is unknown if a constraint's index, which cannot go, stays ahead.
 */
function askPlanner(
  { database, catalog, session }: Subject,
  index: Index,
  { scope }: Input,
  plan: () => Promise<Plan>,
): Promise<Answer> {
  const setup = enter(
    session,
    scope,
    isVectorIndex(index) ? FORCE_INDEX : { enable_seqscan: 'off', jit: 'off' },
  );
  return database.tentatively(async () => {
    for (;;) {
      const used = (await plan()).indexes.filter(({ table }) => table === index.table);
      if (used.some(({ root }) => root === index.oid)) return 'used';
      const rivals = used.filter((each) => isVectorIndex(each) || !isVectorIndex(index));
      const droppable = catalog.indexes.filter(
        ({ oid, enforcesConstraint }) => !enforcesConstraint && rivals.some(({ root }) => root === oid),
      );
      if (droppable.length === 0) return rivals.length === 0 ? 'unusable' : 'unknown';
      await database.query(
        `SET LOCAL ROLE NONE; DROP INDEX ${droppable.map(({ sqlName }) => sqlName).join(', ')}; ${setup}`,
      );
    }
  }, setup);
}

function parametersOf({ parameters }: Query): Parameters {
  const numbered = parameters.map((parameter, index) => ({ ...parameter, number: index + 1 }));
  return {
    fixed: new Map(
      numbered.flatMap((each) =>
        each.kind === 'value' ? [[each.number, constant(each.value, each.type)] as const] : [],
      ),
    ),
    free: new Map(
      numbered.flatMap((each) => (each.kind === 'scope' ? [[each.number, each.type] as const] : [])),
    ),
  };
}

/** The scope that a proof needed, which may be one that no probe has. */
function scopeNeededBy(proof: Proof | undefined, { parameters }: Query): Scope {
  return Object.fromEntries(
    [...(proof?.bindings ?? [])].flatMap(([number, { value }]) => {
      const parameter = parameters[number - 1];
      return parameter?.kind === 'scope' ? [[parameter.scope.sql, value]] : [];
    }),
  );
}
