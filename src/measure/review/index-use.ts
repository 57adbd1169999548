// Finds out which indexes a statement can use, both by proof and by asking the planner.
import { AdvisorError, type IndexUse } from '../../core/index.js';
import {
  setupSql,
  type BoundQuery,
  type InlinedStatement,
  type Scope,
  type StatementInput,
} from '../../postgres/index.js';
import {
  columnsIn,
  constant,
  explainProof,
  findVectorScan,
  isDeclared,
  isVectorIndex,
  markedSql,
  printTerm,
  provePredicate,
  readConjuncts,
  replaceRelation,
  restorePlaceholders,
  syntheticSource,
  tableFilter,
  tableStep,
  whereConjuncts,
  type Conjunct,
  type Index,
  type Proof,
  type ProofParameters,
  type Search,
} from '../../sql/index.js';
import {
  AUTO_EXPLAIN,
  explainInTransaction,
  FORCE_INDEX,
  loadAutoExplain,
  type QueryPlan,
} from '../probe/explain.js';
import { isInSandbox, type Subject } from '../probe/subject.js';
import { catchProjectError } from '../runner/build.js';

export interface IndexReview extends Index, IndexUse, Pick<Proof, 'otherScope' | 'redundant'> {
  /** Whether it is a vector index on the column that the statement searches. */
  readonly searchesColumn: boolean;
  /** Whether the plan that uses the index sorts its rows again. */
  readonly resorted: boolean;
  /** The scope that the index serves, if it is a partial vector index for a single scope. */
  readonly ownScope: Scope | undefined;
  /** The position of the candidate's DDL statement that created the index, if the candidate did. */
  readonly addedBy: number | undefined;
}

/** A scope that the planner is asked about may have no partition. With pruning on, its plan would then read no table at all. */
export const NO_PARTITION_PRUNING = { enable_partition_pruning: 'off', constraint_exclusion: 'off' };

/**
 * Reviews the vector indexes on the searched column, the table's partial indexes, and those that the candidate added.
 * `implied` says whether the statement is proved to imply an index's predicate, and `planner` whether Postgres can use
 * the index. Where they differ, the rules believe the planner.
 */
export async function reviewIndexes(
  subject: Subject<BoundQuery>,
  samples: readonly StatementInput[],
  added: ReadonlyMap<number, number>,
): Promise<IndexReview[]> {
  const { catalog, query, table } = subject;
  const search = subject.statement.whole;
  const columns = searchedColumns(subject);
  const reviews = [];
  // The statement's conditions are read once, when a predicate first needs them. There may be 2,000 partial indexes.
  let given: Conjunct[] | undefined;

  for (const index of catalog.indexes.filter((each) => isDeclared(each) && !each.enforcesConstraint)) {
    const { oid, predicate } = index;
    const onTable = index.table === table.oid;
    const searchesColumn =
      onTable && isVectorIndex(index) && index.columns.some((each) => columns.includes(each));
    if (!added.has(oid) && !searchesColumn && !(onTable && predicate)) continue;

    const provable = search && predicate && search.column.use.table === table && onTable;
    const wanted = provable ? readConjuncts(predicate, search.column.use) : [];
    const proof = provable
      ? provePredicate(tableFilter(search), wanted, proofParameters(query), catalog.majorVersion)
      : undefined;
    const needed = scopeNeededBy(proof, query);
    const inputs = samples.map(({ vector, scope }) => ({ vector, scope: { ...scope, ...needed } }));
    const servesOneScope =
      searchesColumn && proof?.implied === 'custom-plan' && Object.keys(needed).length > 0;
    reviews.push({
      ...index,
      query: query.name,
      index: index.name,
      implied: proof?.implied ?? null,
      missing: proof?.missing ?? [],
      proof: search && proof ? explainProof((given ??= writtenConditions(search, query)), wanted, proof) : [],
      ...(await askPlanner(subject, index, inputs)),
      searchesColumn,
      otherScope: proof?.otherScope ?? false,
      redundant: proof?.redundant ?? false,
      ownScope: servesOneScope ? needed : undefined,
      addedBy: added.get(oid),
    });
  }
  return reviews;
}

/** Returns the columns that the scan sorts by. A statement may draw a shortlist by one column and then rank it by another. */
export function searchedColumns({ query, statement }: Subject<BoundQuery>): string[] {
  const distance = statement.whole && findVectorScan(statement.whole).distance;
  return distance ? columnsIn(distance.stored).map(({ column }) => column.name) : [query.column.name];
}

/** Asks whether the statement or its fallback can use an index for any input, and if so, whether a generic plan can too. */
async function askPlanner(
  subject: Subject<BoundQuery>,
  index: Index,
  inputs: readonly StatementInput[],
): Promise<Pick<IndexReview, 'planner' | 'resorted'>> {
  let isKnown = true;
  for (const statement of [subject.statement, subject.fallback ?? []].flat()) {
    for (const input of inputs) {
      const custom = await forceIndex(subject, statement, index, input, false);
      if (custom === 'unknown') isKnown = false;
      if (typeof custom === 'string') continue;
      const always =
        !index.predicate || typeof (await forceIndex(subject, statement, index, input, true)) === 'object';
      return { planner: always ? 'always' : 'custom-plan', resorted: custom.resorted };
    }
  }
  return { planner: isKnown ? 'never' : null, resorted: false };
}

/**
 * Drops competing indexes, in a transaction that is rolled back, until the plan uses `index` or has no competitor left.
 * The answer is unknown if the planner prefers an index that cannot be dropped, as on a live database, or if it sees that no
 * row can match and so does not read the table.
 */
async function forceIndex(
  subject: Subject<BoundQuery>,
  statement: InlinedStatement,
  index: Index,
  input: StatementInput,
  generic: boolean,
): Promise<QueryPlan | 'unusable' | 'unknown'> {
  const { database, catalog } = subject;
  const forcing = isVectorIndex(index) ? FORCE_INDEX : { enable_seqscan: 'off', jit: 'off' };
  const { whole, channel, others, unfollowed, innerSetup } = statement;
  const ofSearch =
    isVectorIndex(index) && index.table === subject.table.oid && others.length === 0
      ? channel?.search
      : undefined;
  // An index on a single partition may serve none of the sampled scopes, so the search is pointed at that partition.
  const isOnPartition = whole && index.partition !== null && index.table === subject.table.oid;
  const source = isOnPartition
    ? replaceRelation(whole.script, whole.column.use.node, index.partition)
    : ((ofSearch ?? whole)?.script.source ?? statement.source);
  const planned = isInSandbox(subject) ? source : syntheticSource(source, 0, markedSql(source.text));
  const session = isOnPartition ? { settings: innerSetup.settings } : innerSetup;
  // The plan inside a function that could not be inlined shows only when the function runs.
  const analyze = unfollowed !== undefined;
  if (analyze && !isInSandbox(subject)) return 'unknown';
  if (analyze) await loadAutoExplain(subject);
  const inFunction = analyze
    ? { ...AUTO_EXPLAIN, plan_cache_mode: generic ? 'force_generic_plan' : 'force_custom_plan' }
    : {};
  const setup = setupSql(session, input.scope, { ...forcing, ...NO_PARTITION_PRUNING, ...inFunction });
  const planning = database.inRolledBackTransaction<QueryPlan | 'unusable' | 'unknown'>(async () => {
    for (;;) {
      const plan = await explainInTransaction(subject, planned, input, { generic, analyze });
      const used = plan.indexes.filter(({ table }) => table === index.table);
      if (used.some(({ root }) => root === index.oid)) return plan;
      const competitors = used.filter((each) => isVectorIndex(each) || !isVectorIndex(index));
      const droppable = catalog.indexes.filter(
        ({ oid, enforcesConstraint }) => !enforcesConstraint && competitors.some(({ root }) => root === oid),
      );
      if (droppable.length === 0) return competitors.length === 0 && plan.readsTable ? 'unusable' : 'unknown';
      if (!isInSandbox(subject)) return 'unknown';
      await database.query(`SET LOCAL ROLE NONE; ${subject.database.dropIndexesSql(droppable)} ${setup}`);
    }
  }, setup);
  // A function may refuse a made-up input.
  return analyze
    ? planning.catch(catchProjectError).then((found) => (found instanceof AdvisorError ? 'unknown' : found))
    : planning;
}

/** Returns the WHERE and join conditions on the searched table, with the application's own placeholders. */
function writtenConditions(search: Search, query: BoundQuery): Conjunct[] {
  const step = tableStep(search);
  const joinConditions = step.level.joinConditions
    .map((node) => step.level.term(node))
    .flatMap((term) => (term.kind === 'and' ? term.operands : term))
    .map((term) => ({ text: printTerm(term) ?? 'the condition of a join', term }));
  return [...whereConjuncts(search, step), ...joinConditions].map(({ text, term }) => ({
    text: restorePlaceholders(text, query.placeholders),
    term,
  }));
}

/** A proof takes a value from the config as fixed, and may choose any value for a scope. */
function proofParameters({ parameters }: BoundQuery): ProofParameters {
  const fixed = new Map<number, ReturnType<typeof constant>>();
  const free = new Map<number, string>();
  for (const [index, parameter] of parameters.entries()) {
    if (parameter.kind === 'value') fixed.set(index + 1, constant(parameter.value, parameter.type));
    if (parameter.kind === 'scope') free.set(index + 1, parameter.type);
  }
  return { fixed, free };
}

/** Returns the scope values that a proof had to assume. They may be those of a scope that no probe has. */
function scopeNeededBy(proof: Proof | undefined, { parameters }: BoundQuery): Scope {
  return Object.fromEntries(
    [...(proof?.bindings ?? [])].flatMap(([number, { value }]) => {
      const parameter = parameters[number - 1];
      return parameter?.kind === 'scope' ? [[parameter.scope.sql, value]] : [];
    }),
  );
}
