import type { Applicability, IndexUse } from '../core/index.js';
import {
  setupSql,
  type BoundQuery,
  type InlinedStatement,
  type Scope,
  type StatementInput,
} from '../postgres/index.js';
import {
  columnsIn,
  constant,
  explainProof,
  findVectorScan,
  isDeclared,
  isVectorIndex,
  printTerm,
  provePredicate,
  readConjuncts,
  replaceRelation,
  restorePlaceholders,
  tableFilter,
  tableStep,
  whereConjuncts,
  type Conjunct,
  type Index,
  type Proof,
  type ProofParameters,
  type Search,
} from '../sql/index.js';
import { explainInTransaction, FORCE_INDEX } from './explain.js';
import type { QueryPlan } from './plan.js';
import type { SandboxSubject, Subject } from './subject.js';

export interface IndexReview
  extends
    IndexUse,
    Pick<Proof, 'otherScope' | 'redundant'>,
    Pick<Index, 'oid' | 'method' | 'expression' | 'operator' | 'operatorClass' | 'valid' | 'partition'> {
  /** Whether it is a vector index on the column that the statement searches. */
  readonly searchesColumn: boolean;
  /** Whether the plan that uses it sorts its rows again. */
  readonly resorted: boolean;
  /** For an index that serves only one scope, the values that ask for it. */
  readonly ownScope: Scope | undefined;
  /** The position among the candidate's DDL of the statement that made it. */
  readonly addedBy: number | undefined;
}

/** The scopes that are asked about may have no partition. */
export const NO_PARTITION_PRUNING = { enable_partition_pruning: 'off', constraint_exclusion: 'off' };

/**
 * For each index that matters to a statement, proves whether the statement implies its predicate,
 * and asks the planner whether it can use the index. Where they differ, the planner is believed.
 */
export async function reviewIndexes(
  subject: SandboxSubject<BoundQuery>,
  samples: readonly StatementInput[],
  added: ReadonlyMap<number, number>,
): Promise<IndexReview[]> {
  const { catalog, query, table } = subject;
  const search = subject.statement.whole;
  const columns = searchedColumns(subject);
  const reviews = [];
  // Read when a predicate first needs them. There may be one for each of 2,000 scopes.
  let given: Conjunct[] | undefined;

  for (const index of catalog.indexes.filter((each) => isDeclared(each) && !each.enforcesConstraint)) {
    const { oid, name, method, definition, predicate, expression, operator, operatorClass, valid } = index;
    const onTable = index.table === table.oid;
    const searchesColumn =
      onTable && isVectorIndex(index) && index.columns.some((each) => columns.includes(each));
    if (!added.has(oid) && !searchesColumn && !(onTable && predicate)) continue;

    const provable = search && predicate && search.column.use.table === table && onTable;
    const wanted = provable ? readConjuncts(predicate, search.column.use) : [];
    const proof = provable
      ? provePredicate(tableFilter(search), wanted, parametersOf(query), catalog.majorVersion)
      : undefined;
    const needed = scopeNeededBy(proof, query);
    const inputs = samples.map(({ vector, scope }) => ({ vector, scope: { ...scope, ...needed } }));
    const servesOne = searchesColumn && proof?.implied === 'custom-plan' && Object.keys(needed).length > 0;
    reviews.push({
      query: query.name,
      index: name,
      ...{ oid, method, definition, predicate, expression, operator, operatorClass, valid },
      partition: index.partition,
      implied: proof?.implied ?? null,
      missing: proof?.missing ?? [],
      proof: search && proof ? explainProof((given ??= conditionsIn(search, query)), wanted, proof) : [],
      ...(await plannerReach(subject, index, inputs)),
      searchesColumn,
      otherScope: proof?.otherScope ?? false,
      redundant: proof?.redundant ?? false,
      ownScope: servesOne ? needed : undefined,
      addedBy: added.get(oid),
    });
  }
  return reviews;
}

/** A shortlist may be drawn by another column than the one that it is then ranked by. */
export function searchedColumns({ query, statement }: Subject<BoundQuery>): string[] {
  const distance = statement.whole && findVectorScan(statement.whole).distance;
  return distance ? columnsIn(distance.stored).map(({ column }) => column.name) : [query.column.name];
}

async function plannerReach(
  subject: SandboxSubject<BoundQuery>,
  index: Index,
  inputs: readonly StatementInput[],
): Promise<{ planner: Applicability | null; resorted: boolean }> {
  let isKnown = true;
  for (const statement of [subject.statement, subject.fallback ?? []].flat()) {
    for (const input of inputs) {
      const ask = (generic: boolean) => askPlanner(subject, { statement, index, input, generic });
      const answer = await ask(false);
      if (answer === 'unknown') isKnown = false;
      if (typeof answer === 'string') continue;
      const always = !index.predicate || typeof (await ask(true)) === 'object';
      return { planner: always ? 'always' : 'custom-plan', resorted: answer.resorted };
    }
  }
  return { planner: isKnown ? 'never' : null, resorted: false };
}

/**
 * Takes away every other way to run the statement, in a transaction that is rolled back, until the
 * plan has the index or no rival. The answer is unknown if a constraint's index, which cannot go, stays
 * ahead, or if the planner sees that no row can match and so does not look at the table.
 */
function askPlanner(
  subject: SandboxSubject<BoundQuery>,
  {
    statement,
    index,
    input,
    generic,
  }: { statement: InlinedStatement; index: Index; input: StatementInput; generic: boolean },
): Promise<QueryPlan | 'unusable' | 'unknown'> {
  const { database, catalog } = subject;
  const forcing = isVectorIndex(index) ? FORCE_INDEX : { enable_seqscan: 'off', jit: 'off' };
  const { whole, channel, innerSetup } = statement;
  // One partition's own index may serve a scope that is not among them, so that partition is asked by itself.
  const isOwn = whole && index.partition !== null && index.table === subject.table.oid;
  const source = isOwn
    ? replaceRelation(whole.script, whole.column.use.node, index.partition)
    : ((isVectorIndex(index) && channel ? channel.search : whole)?.script.source ?? statement.source);
  const setup = setupSql(isOwn ? { settings: innerSetup.settings } : innerSetup, input.scope, {
    ...forcing,
    ...NO_PARTITION_PRUNING,
  });
  return database.inRolledBackTransaction(async () => {
    for (;;) {
      const plan = await explainInTransaction(subject, source, input, { generic });
      const used = plan.indexes.filter(({ table }) => table === index.table);
      if (used.some(({ root }) => root === index.oid)) return plan;
      const rivals = used.filter((each) => isVectorIndex(each) || !isVectorIndex(index));
      const droppable = catalog.indexes.filter(
        ({ oid, enforcesConstraint }) => !enforcesConstraint && rivals.some(({ root }) => root === oid),
      );
      if (droppable.length === 0) return rivals.length === 0 && plan.readsTable ? 'unusable' : 'unknown';
      await database.query(`SET LOCAL ROLE NONE; ${database.dropIndexesSql(droppable)} ${setup}`);
    }
  }, setup);
}

/** The parts of `tableFilter`, as the application writes them. */
function conditionsIn(search: Search, query: BoundQuery): Conjunct[] {
  const step = tableStep(search);
  const ofJoins = step.level.joinConditions
    .map((node) => step.level.term(node))
    .flatMap((term) => (term.kind === 'and' ? term.operands : term))
    .map((term) => ({ text: printTerm(term) ?? 'the condition of a join', term }));
  return [...whereConjuncts(search, step), ...ofJoins].map(({ text, term }) => ({
    text: restorePlaceholders(text, query.placeholders),
    term,
  }));
}

function parametersOf({ parameters }: BoundQuery): ProofParameters {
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
function scopeNeededBy(proof: Proof | undefined, { parameters }: BoundQuery): Scope {
  return Object.fromEntries(
    [...(proof?.bindings ?? [])].flatMap(([number, { value }]) => {
      const parameter = parameters[number - 1];
      return parameter?.kind === 'scope' ? [[parameter.scope.sql, value]] : [];
    }),
  );
}
