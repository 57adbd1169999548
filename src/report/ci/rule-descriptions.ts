// Describes each rule in general terms, for a reader who meets it in a code scanning alert.

export interface RuleDescription {
  /** The title of an alert. */
  readonly title: string;
  /** What goes wrong, and why. GitHub allows 1,000 characters. */
  readonly description: string;
  /** What to do about it. */
  readonly help: string;
  /** Set if the rule can be judged only by running the query on test rows. */
  readonly needsRows?: true;
}

const FULL_SORT =
  'Postgres gives no warning, and computes the distance to every matching row instead, which gets slower as the table grows.';
const RUN_SUGGEST =
  'Run `advisor suggest` to find a setting, index or rewrite that fixes it, and `advisor generate` to write the migration.';

/** The most serious rule comes first: leaks, then wrong results, blocked writes, lost indexes and the rest. */
export const RULE_DESCRIPTIONS: Readonly<Record<string, RuleDescription>> = {
  'scope-leak': {
    title: 'A search returns rows that its filter should exclude',
    description:
      "A test search returned a row that the query's filters rule out, such as a row of another tenant.",
    help: 'Apply the same filters, role and settings in the statement, in each of its branches and in its fallback. This rule cannot be waived.',
    needsRows: true,
  },
  'scope-removed': {
    title: 'A search no longer filters by tenant',
    description:
      "The filter that kept tenants apart is gone, an OR gets around it, or its = has become a pattern or a range. The search may return another tenant's rows.",
    help: 'Restore the filter. If the search is meant to span tenants, waive this rule in advisor.yaml and give the reason.',
  },
  'filter-widened': {
    title: 'A rewritten search may return rows that the original excludes',
    description:
      'advisor could not prove that a candidate or a fallback keeps every condition of the original statement.',
    help: 'Repeat every condition of the original statement in the rewrite. This rule cannot be waived.',
  },
  'fallback-widened': {
    title: 'A fallback drops a condition of the main search',
    description:
      'The application runs its fallback when the main search returns too few rows. That fallback lacks one of the conditions, so it can return rows that the main search excludes.',
    help: 'Add the missing condition to the fallback. If it is meant to search more widely, waive this rule in advisor.yaml.',
  },
  'filter-narrowed': {
    title: 'A rewritten search may miss rows that the original returns',
    description:
      'A candidate or a fallback adds a condition that does not follow from the original statement.',
    help: 'Remove the extra condition. If it is always true of your data, waive this rule in advisor.yaml.',
  },
  starvation: {
    title: 'A filtered search returns too few rows',
    description:
      'A vector index finds a limited number of near rows, and Postgres applies the filter afterwards. If most of those rows belong to other tenants, the search returns fewer rows than its LIMIT although enough rows match.',
    help: RUN_SUGGEST,
    needsRows: true,
  },
  'filter-after-limit': {
    title: 'A filter runs after the LIMIT',
    description:
      'The statement takes the nearest rows first and filters them afterwards, so it can return too few rows even with an exact search.',
    help: 'Move the filter into the SELECT that has the ORDER BY and the LIMIT.',
  },
  'limit-exceeds-ef-search': {
    title: 'The LIMIT is higher than one index scan can return',
    description:
      'An HNSW scan that does not iterate returns at most hnsw.ef_search rows. The LIMIT plus the OFFSET is more than that, so the result is always short.',
    help: 'Raise hnsw.ef_search, or turn on hnsw.iterative_scan, which needs pgvector 0.8.',
  },
  'low-recall': {
    title: 'A search misses the nearest rows',
    description:
      'The search returns enough rows, but too few of them are among the nearest ones that an exact search finds.',
    help: RUN_SUGGEST,
    needsRows: true,
  },
  'quality-fell': {
    title: 'A search gives worse results than before this change',
    description:
      'The search returns fewer rows, or fewer of the nearest rows, than it does on the base branch. It still meets its thresholds, but the drop is too large to come from random differences between index builds.',
    help: 'Undo the edit that the alert names. If the drop is a price that you accept, waive this rule in advisor.yaml.',
    needsRows: true,
  },
  'latent-starvation': {
    title: 'A search will return wrong results once Postgres uses the vector index',
    description:
      "The results are correct today, because Postgres sorts the matching rows exactly. The vector index costs nearly the same in the planner's estimate, and with that index the search returns too few rows or misses the nearest ones.",
    help: RUN_SUGGEST,
    needsRows: true,
  },
  'blocking-index-build': {
    title: 'A migration blocks writes while it builds an index',
    description:
      'CREATE INDEX without CONCURRENTLY blocks every write to the table until the build ends, as does a change that rewrites the table. A vector index on a large table can take hours to build.',
    help: 'Use CREATE INDEX CONCURRENTLY, in a migration that runs outside a transaction.',
  },
  'index-dropped': {
    title: 'A search has lost its vector index',
    description: `The vector index that the search was meant to use has been dropped, or was never created. ${FULL_SORT}`,
    help: 'Keep the index, or create it again. If you want an exact search, sort by the distance + 0.',
  },
  'invalid-index': {
    title: 'An index is INVALID',
    description:
      'A CREATE INDEX CONCURRENTLY that fails leaves an INVALID index behind. Postgres does not use it for searches, and IF NOT EXISTS does not build it again.',
    help: 'Rebuild the index with REINDEX INDEX CONCURRENTLY, or drop it and create it again.',
  },
  'order-not-indexable': {
    title: 'The ORDER BY keeps a search from using its vector index',
    description: `A vector index serves only a sort whose first key is the distance operator itself, in ascending order. ${FULL_SORT}`,
    help: 'Sort by the distance alone, as in ORDER BY embedding <=> $1, and compute any score in an outer SELECT.',
  },
  'operator-class-mismatch': {
    title: 'The vector index is built for another distance operator',
    description: `A vector index serves only the operator of its operator class, such as <=> for vector_cosine_ops. ${FULL_SORT}`,
    help: "Use the index's operator in the statement, or build an index with the operator class of the statement's operator.",
  },
  'index-expression-mismatch': {
    title: 'The vector index is on another expression or column',
    description: `The statement sorts by an expression that the index does not hold, as when only the index casts the column to halfvec. ${FULL_SORT}`,
    help: "Write the index's expression in the ORDER BY, or build an index on the expression that the statement uses.",
  },
  'predicate-not-restated': {
    title: "A search does not repeat its partial index's condition",
    description: `Postgres uses a partial index only if the statement's WHERE clause implies that of the index. ${FULL_SORT}`,
    help: "Add the index's condition to the statement's WHERE clause.",
  },
  'volatile-query-vector': {
    title: 'The query vector comes from a volatile function',
    description: `A volatile function may give another value for each row, so an index scan cannot search for its result. ${FULL_SORT}`,
    help: 'Pass the vector as a parameter, compute it in a scalar subquery, or declare the function STABLE.',
  },
  'index-missing': {
    title: 'A large search has no vector index',
    description:
      'The searched column has no valid vector index, and at least one search has to sort 50,000 rows or more.',
    help: RUN_SUGGEST,
  },
  'unbounded-distance-sort': {
    title: 'A sort by distance reads every row',
    description:
      'The sort has no LIMIT, or a window function such as count(*) OVER () reads every row before the LIMIT applies. Postgres either computes every distance, or uses the vector index and silently returns only the rows of one scan.',
    help: 'Add a LIMIT to the sort, and count the rows in a separate statement.',
  },
  'relaxed-order-unsorted': {
    title: 'A search can return its rows out of order',
    description:
      'With iterative_scan set to relaxed_order, the index returns rows only roughly by distance, and this statement relies on their order.',
    help: 'Put the search in a MATERIALIZED CTE and sort its rows again by distance + 0, or use strict_order.',
  },
  'ivfflat-built-empty': {
    title: 'An IVFFlat index is built on an empty table',
    description:
      'IVFFlat groups vectors into lists by the rows that exist when it is built. With no rows the lists are arbitrary, so searches miss more of the nearest rows.',
    help: 'Build the index after the rows are loaded, or use HNSW, which needs no rows to start with.',
  },
  'ivfflat-too-few-lists': {
    title: 'An IVFFlat index has too few lists for its rows',
    description:
      'pgvector advises at least four times as many lists for the rows that the index now holds, so each search reads more rows than it needs to.',
    help: 'Build the index again with more lists, and raise ivfflat.probes to match.',
  },
  unproven: {
    title: "A search may miss its thresholds at production's size",
    description:
      "The search meets its thresholds on the test rows. Production's table is larger, and the estimate for that size includes values below a threshold.",
    help: 'Measure on more rows, or on a sample of real vectors, to settle it.',
    needsRows: true,
  },
  'slow-query': {
    title: 'A search is slower than its limit',
    description: "The search's 95th percentile time is over bars.p95Ms in advisor.yaml.",
    help: 'Run `advisor suggest` to look for a cheaper index or setting, or raise bars.p95Ms.',
    needsRows: true,
  },
  'index-not-chosen': {
    title: 'Postgres sorts exactly where the vector index would be faster',
    description:
      'The planner expects far fewer rows to match the filter than really do, so it sorts them all. The vector index would meet the thresholds at half the cost or less.',
    help: "Improve the planner's estimate, for example with CREATE STATISTICS on the filtered columns.",
    needsRows: true,
  },
  'threshold-inside-scan': {
    title: 'A distance threshold makes an index scan read too many rows',
    description:
      'An iterative scan keeps looking for rows within the threshold after it has passed the last one, until it reaches its limit.',
    help: 'Take the nearest rows in a MATERIALIZED CTE, and apply the threshold outside it.',
    needsRows: true,
  },
  'predicate-needs-custom-plan': {
    title: 'A prepared statement can lose its partial index',
    description:
      "The statement matches a partial index only when the planner sees the parameters' values. After five runs of a prepared statement, Postgres may switch to a generic plan, which does not see them.",
    help: 'Set plan_cache_mode to force_custom_plan for this search, or write the value into the statement.',
  },
  'plan-changed': {
    title: 'Postgres chooses another plan for a search',
    description:
      'In every build of the test rows, this change makes Postgres run the search with another plan than it does on the base branch.',
    help: "Compare the two plans in the check's summary, and confirm that you meant the change.",
    needsRows: true,
  },
  'tier-outgrown': {
    title: 'A tenant has grown large enough for its own index',
    description: 'Large tenants have a partial vector index each. This tenant is now as large, and has none.',
    help: 'Run `advisor generate --url URL` to write a migration that adds the missing indexes.',
  },
  'tier-vacated': {
    title: 'A tenant no longer needs its own index',
    description:
      'A partial vector index serves a tenant that has gone, has shrunk, or is no longer among the largest.',
    help: 'Run `advisor generate --url URL` to write a migration that brings the indexes up to date.',
  },
  'index-unused': {
    title: 'A vector index is not used',
    description:
      'The server has not scanned this index since its statistics were reset, and none of the audited statements can use it. It still slows down every write.',
    help: 'Check that no replica or occasional job uses the index, and then drop it.',
  },
  'invalid-candidate': {
    title: 'A candidate fix could not be applied',
    description: "The candidate's SQL or settings failed, or had no effect, so it was not measured.",
    help: 'Correct the candidate file at the line that the finding names. This rule cannot be waived.',
  },
  'migration-edited': {
    title: 'An existing migration was changed',
    description:
      'A migration that is already on the base branch was edited, renamed or deleted. A database that has run it will not run it again, so production may differ from what was measured.',
    help: 'Restore the migration, and make the change in a new one.',
  },
  'bar-loosened': {
    title: 'This change makes the check easier to pass',
    description: 'A threshold under bars is lowered or removed, k is changed, or productionRows is lowered.',
    help: 'Confirm in review that the new value is meant. This rule cannot be waived.',
  },
  'waiver-added': {
    title: 'This change waives a rule',
    description: 'advisor.yaml has a new waiver, so findings of that rule no longer fail the check.',
    help: "Confirm in review that the waiver's reason holds. This rule cannot be waived.",
  },
  'coverage-reduced': {
    title: 'This change makes the check cover less',
    description:
      'A query or a set of test rows is removed, replaced or made smaller, or a query no longer runs under its role or as a prepared statement.',
    help: 'Confirm in review that the application no longer needs what was taken out. This rule cannot be waived.',
  },
  'capture-stale': {
    title: 'The captured searches are out of date',
    description:
      'The committed files that `advisor capture` wrote differ from what the application sends now.',
    help: 'Run `advisor capture` again, and commit the files that it changes.',
  },
  'schema-differs': {
    title: 'The captured command uses other vector indexes than the migrations build',
    description:
      "The schema that the captured command created differs from the project's, so what is measured on it may not hold in production.",
    help: "Have the command run the real migrations. If its schema is production's, waive this rule in advisor.yaml.",
  },
};
