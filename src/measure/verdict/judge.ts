// Decides the verdict on one candidate, without regard to the others.
import {
  count,
  findIndexMethod,
  formatBytes,
  formatInteger,
  groupBy,
  list,
  minBy,
  type AdvisorError,
  type Change,
  type Finding,
  type Verdict,
} from '../../core/index.js';
import { tableGrowth } from '../../corpus/index.js';
import { classifyChanges, findMissingFeature, type Project } from '../../project/index.js';
import { errorAt } from '../../sql/index.js';
import { usableIndexes, type StatementReview } from '../review/review.js';
import type { FindingDraft, Miss } from '../rules/rule.js';
import { recallHelp } from '../rules/slice/low-recall.js';
import type { MeasuredCandidate } from '../runner/results.js';
import { unusedIndexError, type Trial } from '../runner/trial.js';
import { judgeAtSize, RULE_FOR_SCORE, type SizeDoubt, type SizeJudgement } from './at-size.js';
import {
  costFindings,
  isError,
  judgeSlices,
  sliceFindings,
  statementFindings,
  toFinding,
  type JudgedSlice,
  type JudgingCriteria,
} from './findings.js';

export interface Judgement {
  readonly verdict: Verdict;
  /** Why the candidate did not pass. It is empty for a pass, whose reason depends on the other candidates. */
  readonly reason: string;
  readonly changes: readonly Change[];
  readonly findings: readonly Finding[];
  /** An invalid candidate has none, because what was measured is not what it meant to change. */
  readonly slices: readonly JudgedSlice[];
  /** It is absent for an invalid candidate. */
  readonly atSize: SizeJudgement | undefined;
  /** Set if nothing rules the candidate out but that production's pgvector is too old: the verdict after an upgrade. */
  readonly afterUpgrade?: { readonly verdict: Verdict; readonly pgvector: string };
}

export function judge(measured: MeasuredCandidate, criteria: JudgingCriteria): Judgement {
  const { candidate, trials } = measured;
  const reviews = trials.flatMap(({ queries }) => queries);
  const changes = classifyChanges(candidate, reviews.some(addsPerScopeIndexes) ? ['per-scope-index'] : []);
  const invalid = findInvalidity(measured);
  const slices = invalid ? [] : judgeSlices(trials, criteria);
  const ofSlices = sliceFindings(slices, criteria);
  const ofStatements = statementFindings(reviews, criteria);
  const atSize = slices.length > 0 ? judgeAtSize(measured, slices, criteria) : undefined;
  const conclude = (verdict: Verdict, reason: string, first: readonly FindingDraft[] = []): Judgement => {
    const findings = [...first, ...ofSlices, ...ofStatements, ...costFindings(slices, criteria)].map(
      (draft) => toFinding(draft, candidate),
    );
    return { verdict, reason, changes, findings, slices, atSize };
  };

  if (invalid) {
    const { message, help, position } = invalid;
    const rule = 'invalid-candidate';
    return conclude('invalid', message, [
      { rule, severity: 'error', query: null, cause: message, message, help, position },
    ]);
  }

  // A leak, a miss in every build of a corpus, or an error in the statement fails. Any other miss is flaky.
  const sliceError = ofSlices.find(isError);
  const statementError = ofStatements.find(isError);
  if (sliceError && (sliceError.rule === 'scope-leak' || missesInEveryBuild(slices))) {
    return conclude('fail', sliceError.cause);
  }
  if (statementError) return conclude('fail', statementError.cause);
  if (sliceError) return conclude('flaky', `in some builds, ${sliceError.cause}`);

  const doubts = atSize?.doubts ?? [];
  const certain = doubts.find(({ isCertain }) => isCertain);
  if (certain) return conclude('fail', certain.cause, [sizeFinding(certain, reviews)]);

  const disallowed = changes.filter((change) => !criteria.allow.includes(change));
  if (disallowed.length > 0) return conclude('ineligible', `allow rules out ${list(disallowed)}`);
  const excess = describeCapExcess(measured, criteria);
  if (excess) return conclude('ineligible', excess);

  const verdict = doubts.length > 0 ? 'unproven' : 'pass';
  const { pgvector = '' } = criteria.productionVersions;
  const missing = findMissingFeature(candidate, criteria.productionVersions.pgvector);
  if (!missing) return conclude(verdict, doubts[0]?.cause ?? '');
  const reason = `${missing.feature} needs pgvector ${missing.pgvector}, and production has ${pgvector}`;
  return { ...conclude('ineligible', reason), afterUpgrade: { verdict, pgvector: missing.pgvector } };
}

/** Reports a bar that is met on what was measured, and that may be missed at the size judged. */
export function sizeFinding(
  { query, score, cause, mayRunOut }: SizeDoubt,
  reviews: readonly StatementReview[],
): FindingDraft {
  const review = reviews.find((each) => each.query === query);
  const method = review && usableIndexes(review)[0]?.method;
  const limits = Object.keys(findIndexMethod(method)?.iteration.limits ?? {});
  const widen =
    score === 'fill' ? 'give the filter an index of its own, or add an exact fallback' : recallHelp(method);
  return {
    rule: RULE_FOR_SCORE[score],
    severity: 'error',
    query,
    cause,
    message: `It passes on the rows that were measured. But ${cause}.`,
    help: mayRunOut ? `raise ${list(limits)}, or give the filter an index of its own` : widen,
    position: review?.position,
  };
}

/** Whether some statement misses a bar in every build of some corpus. Builds of different corpora are unrelated. */
export function missesInEveryBuild(
  slices: readonly JudgedSlice[],
  counts: (miss: Miss) => boolean = () => true,
): boolean {
  return groupBy(slices, ({ corpus, trial }) => JSON.stringify([corpus, trial.query])).some((corpus) =>
    groupBy(corpus, ({ build }) => build).every((build) => build.some(({ misses }) => misses.some(counts))),
  );
}

/** Says how a candidate exceeds a cap on indexes, if it does. A candidate without DDL adds no index, so it never does. */
export function describeCapExcess(
  { candidate, trials }: Pick<MeasuredCandidate, 'candidate' | 'trials'>,
  { caps }: Pick<Project, 'caps'>,
  isAtSize = true,
): string | undefined {
  if (candidate.ddl.length === 0 || trials.length === 0) return undefined;
  const indexes = Math.max(...trials.map(({ indexCount }) => indexCount));
  if (caps.indexes !== undefined && indexes > caps.indexes) {
    return `it leaves ${count(indexes, 'index', 'indexes')}, and the cap is ${formatInteger(caps.indexes)}`;
  }

  const growthIn = ({ queries }: Trial) => (isAtSize ? tableGrowth(queries).growth : 1);
  const largest = minBy(trials, (trial) => -trial.rows * growthIn(trial));
  const bytes = largest.indexBytes * growthIn(largest);
  if (caps.indexBytes === undefined || bytes <= caps.indexBytes) return undefined;
  const size =
    growthIn(largest) > 1
      ? `are projected to take ${formatBytes(bytes)} at ${count(largest.rows * growthIn(largest), 'row')}`
      : `take ${formatBytes(bytes)}`;
  return `its indexes ${size}, and the cap is ${formatBytes(caps.indexBytes)}`;
}

/** A candidate is invalid if it could not be applied, adds an index that nothing uses, or has a for-each that never ran. */
function findInvalidity({ candidate, trials, problem }: MeasuredCandidate): AdvisorError | undefined {
  const reviews = trials.flatMap(({ queries }) => queries.flatMap(({ indexes }) => indexes));
  const error = problem ?? unusedIndexError(candidate, reviews);
  if (error) return error;
  const neverRun = candidate.ddl.find((_, position) =>
    trials.every(({ ddlRuns }) => ddlRuns[position] === 0),
  );
  if (!neverRun) return undefined;
  const cause = `for-each found no scope of ${formatInteger(neverRun.forEach?.minRows ?? 1)} rows or more in any set of rows, at production's size`;
  return errorAt(neverRun.source, 0, cause, 'lower min-rows, or use a larger corpus');
}

/** Per-scope indexes are recognised in the catalog, because a DO block can create them as well as a for-each. */
function addsPerScopeIndexes({ indexes }: StatementReview): boolean {
  return (
    indexes.filter((each) => each.addedBy !== undefined && each.searchesColumn && each.predicate).length > 1
  );
}
