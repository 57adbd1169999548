// The starting point of the search: measures the baseline, picks the statements to fix, and applies lint's fixes to them.
import { at, lacksFeature, newestFeatureIn, unique, uniqueBy } from '../../core/index.js';
import { tableGrowth, type PreparedProject } from '../../corpus/index.js';
import {
  baselineStands,
  countScopeRows,
  isError,
  judge,
  statementFindings,
  usableIndexes,
  type BuildSnapshots,
  type Judgement,
  type MeasureCandidate,
  type MeasuredCandidate,
  type ScopeSize,
  type StatementReview,
} from '../../measure/index.js';
import type { Query, Schema } from '../../postgres/index.js';
import { baseline } from '../../project/index.js';
import {
  findSearch,
  findSearches,
  identifier,
  tableFinder,
  type Index,
  type Search,
} from '../../sql/index.js';
import { fullProbeBudget, screeningBudget } from './attempt.js';
import type { DesignSpace } from './design.js';
import { findIndexableFilters, type IndexableFilters } from './filters.js';
import { parseIfAllowed, replacementParts } from './proposal.js';

export interface BaselineDiagnosis {
  readonly space: DesignSpace;
  readonly baseline: Judgement;
  /** Whether the baseline stands. A change is then worth suggesting only if it halves the work. */
  readonly isHealthy: boolean;
  readonly scopes: readonly ScopeSize[];
}

/** A statement that the search tries to fix, with the facts that writing a design for it needs. */
export interface SearchTarget extends IndexableFilters {
  readonly query: Query;
  /** The statement's vector search, with lint's fixes applied. */
  readonly search: Search;
  /** Its further searches. */
  readonly others: readonly Search[];
  /** Whether the statement's shortlist is too short to fill its result. */
  readonly needsLongerShortlist: boolean;
  /** The cause of each lint finding that was fixed. */
  readonly lintFixes: readonly string[];
  /** The vector indexes that the statement can use whatever the scope. */
  readonly indexes: readonly Index[];
  /** Whether a statement that is not a target uses one of `indexes` too, so that they must not be dropped. */
  readonly sharesIndexes: boolean;
  /** Whether some scopes already have indexes of their own. */
  readonly isTiered: boolean;
  /** The settings in force, including the server's defaults. A setting that production's pgvector lacks is absent. */
  readonly settings: ReadonlyMap<string, string>;
  /** Whether production's pgvector has `halfvec` and `binary_quantize`. */
  readonly canQuantize: boolean;
  /** The schema and a dot to put before pgvector's names, or nothing if that schema is on the search path. */
  readonly prefix: string;
  /** Parses an edited form of the statement, and finds its vector search. */
  readonly parse: (sql: string) => Search | undefined;
}

/** The most lint fixes that are applied to one statement. One fix can reveal the need for another. */
const MAX_LINT_FIXES = 4;

export async function diagnoseBaseline(snapshots: BuildSnapshots): Promise<BaselineDiagnosis> {
  const { prepared } = snapshots;
  const { project, queries, schema } = prepared;
  const { judgement, targets } = await snapshots.withCopies(async (measure) => {
    const measured = await measure(baseline, { ...fullProbeBudget(project), bars: project.bars });
    const judgement = judge(measured, project);
    const failing = judgement.findings.filter(isError).flatMap(({ query }) => query ?? []);
    // If nothing fails, every statement is a target, since any of them might be made cheaper.
    const names = failing.length > 0 ? unique(failing) : queries.map(({ name }) => name);
    const { reviews, lintFixes } = await applyLintFixes(prepared, measure, names, reviewsIn(measured));
    return { judgement, targets: describeTargets(prepared, reviews, lintFixes, judgement) };
  });

  const sizes = [];
  for (const { query, splitBy, isTiered } of targets) {
    // A for-each directive cannot name a column that contains a quote, a comma or a control character.
    if (splitBy && !isTiered && !/['"\p{Cc},]/u.test(splitBy.name)) {
      for (const build of snapshots.builds) sizes.push(await countScopeRows(build, query, splitBy));
    }
  }
  const scopes = sizes.flat();
  const rows = Math.max(
    ...snapshots.builds.flatMap(({ facts }) =>
      facts.workloads.map(({ rows, scale }) => rows * (scale?.growth ?? 1)),
    ),
  );
  const space = {
    project,
    catalog: schema.catalog,
    scanDefaults: schema.scanDefaults,
    targets,
    otherQueries: queries.filter((query) => !targets.some((target) => target.query === query)),
    rows,
    isProjected: snapshots.builds.some(({ facts }) => tableGrowth(facts.workloads).growth > 1),
    scopeSizes: scopes.map(({ judgedRows }) => judgedRows),
  };
  return { space, baseline: judgement, isHealthy: baselineStands(judgement), scopes };
}

/** Applies lint's fixes to each statement in turn, and stops at the first one that would change which rows it asks for. */
async function applyLintFixes(
  { project, queries }: PreparedProject,
  measure: MeasureCandidate,
  names: readonly string[],
  before: readonly StatementReview[],
) {
  const lintFixes = new Map(names.map((name) => [name, [] as string[]]));
  let reviews = before;
  for (const query of queries.filter(({ name }) => names.includes(name))) {
    const isOwn = (review: StatementReview) => review.query === query.name;
    const causes = lintFixes.get(query.name) ?? [];
    while (causes.length < MAX_LINT_FIXES) {
      // With `restate` set, lint also fixes a search inside a function, by inlining that function.
      const editable = reviews.map((review) => ({ ...review, restate: (sql: string) => sql }));
      const finding = statementFindings(editable, project).find(
        (each) => each.query === query.name && each.severity !== 'note' && each.fix?.statement,
      );
      const sql = finding?.fix?.statement;
      const candidate =
        sql && parseIfAllowed({ name: 'lint-fixes', parts: replacementParts(query, sql, '') }, project);
      if (!candidate) break;
      const measured = await measure(candidate, { ...screeningBudget(project), probes: 1 });
      const after = reviewsIn(measured).filter(isOwn);
      const changesMeaning = after.some(
        ({ search, filterChanges }) => !search || filterChanges.some(({ where }) => where === 'statement'),
      );
      if (after.length === 0 || changesMeaning) break;
      causes.push(finding.cause);
      reviews = [...reviews.filter((review) => !isOwn(review)), ...after];
    }
  }
  return { reviews, lintFixes };
}

function reviewsIn({ trials }: MeasuredCandidate): StatementReview[] {
  return trials.flatMap(({ queries }) => queries);
}

/** `reviews` covers every statement. The keys of `lintFixes` are the statements that become targets. */
function describeTargets(
  { queries, schema }: PreparedProject,
  reviews: readonly StatementReview[],
  lintFixes: ReadonlyMap<string, readonly string[]>,
  { slices }: Judgement,
): SearchTarget[] {
  const usedElsewhere = reviews.filter(({ query }) => !lintFixes.has(query)).flatMap(usableIndexes);
  return queries
    .filter(({ name }) => lintFixes.has(name))
    .map((query) => {
      const own = reviews.filter((review) => review.query === query.name);
      const target = toSearchTarget(query, own, schema);
      return {
        ...target,
        needsLongerShortlist: slices.some(
          ({ trial, result }) =>
            trial.query === query.name &&
            result.probeResults.some(({ probe }) => probe.truth.exact?.outgrowsShortlist),
        ),
        lintFixes: lintFixes.get(query.name) ?? [],
        sharesIndexes: usedElsewhere.some(({ index }) => target.indexes.some(({ name }) => name === index)),
      };
    });
}

/** Describes a statement from its own reviews, as if it were the only one and needed no fix from lint. */
export function toSearchTarget(
  query: Query,
  reviews: readonly StatementReview[],
  { catalog, vectorSchema, scanDefaults }: Schema,
): SearchTarget {
  const { search = query.search, settings = scanDefaults } = at(reviews, 0);
  const usable = uniqueBy(reviews.flatMap(usableIndexes), ({ index }) => index);
  const isOwnScope = ({ ownScope, planner }: (typeof usable)[number]) =>
    ownScope ?? planner === 'custom-plan';
  const find = tableFinder(catalog, query.innerPath);
  const isVisible = query.searchPath.some((name) => [name, identifier(name)].includes(vectorSchema));
  return {
    ...findIndexableFilters(query, catalog.indexes),
    query,
    search,
    others: findSearches(search.script.source, find).slice(1),
    needsLongerShortlist: false,
    lintFixes: [],
    indexes: catalog.indexes.filter(({ name }) =>
      usable.some((each) => each.index === name && !isOwnScope(each)),
    ),
    sharesIndexes: false,
    isTiered: usable.some(isOwnScope),
    settings,
    canQuantize: !Object.values(query.pgvector).some((version) =>
      lacksFeature(version, newestFeatureIn('halfvec')),
    ),
    prefix: isVisible ? '' : `${vectorSchema}.`,
    parse: (text) => findSearch({ file: query.source.file, text }, find),
  };
}
