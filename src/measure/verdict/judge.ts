// Decides the verdict on one candidate, without regard to the others.
import {
  count,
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
import { classifyChanges, type Project } from '../../project/index.js';
import { errorAt } from '../../sql/index.js';
import type { StatementReview } from '../review/review.js';
import type { FindingDraft, Miss } from '../rules/rule.js';
import type { MeasuredCandidate } from '../runner/candidates.js';
import { unusedIndexError } from '../runner/trial.js';
import {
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
}

export function judge(measured: MeasuredCandidate, criteria: JudgingCriteria): Judgement {
  const { candidate, trials } = measured;
  const reviews = trials.flatMap(({ queries }) => queries);
  const changes = classifyChanges(candidate, reviews.some(addsPerScopeIndexes) ? ['per-scope-index'] : []);
  const invalid = findInvalidity(measured);
  const slices = invalid ? [] : judgeSlices(trials, criteria);
  const ofSlices = sliceFindings(slices, criteria);
  const ofStatements = statementFindings(reviews, criteria);
  const conclude = (verdict: Verdict, reason: string, first: readonly FindingDraft[] = []): Judgement => {
    const findings = [...first, ...ofSlices, ...ofStatements].map((draft) => toFinding(draft, candidate));
    return { verdict, reason, changes, findings, slices };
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

  const disallowed = changes.filter((change) => !criteria.allow.includes(change));
  if (disallowed.length > 0) return conclude('ineligible', `allow rules out ${list(disallowed)}`);
  const excess = describeCapExcess(measured, criteria);
  return excess ? conclude('ineligible', excess) : conclude('pass', '');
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
  { caps, productionRows }: { caps: Project['caps']; productionRows?: number },
): string | undefined {
  if (candidate.ddl.length === 0 || trials.length === 0) return undefined;
  const indexes = Math.max(...trials.map(({ indexCount }) => indexCount));
  if (caps.indexes !== undefined && indexes > caps.indexes) {
    return `it leaves ${count(indexes, 'index', 'indexes')}, and the cap is ${formatInteger(caps.indexes)}`;
  }

  // Bytes are scaled up from the largest table, where each index's fixed overhead distorts the result least.
  const { rows, indexBytes } = minBy(trials, (trial) => -trial.rows);
  const bytes = (indexBytes * (productionRows ?? rows)) / rows;
  if (caps.indexBytes === undefined || bytes <= caps.indexBytes) return undefined;
  const size =
    productionRows && productionRows !== rows
      ? `are projected to take ${formatBytes(bytes)} at ${count(productionRows, 'row')}`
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
  const cause = `for-each found no scope of ${formatInteger(neverRun.forEach?.minRows ?? 1)} rows or more in any corpus`;
  return errorAt(neverRun.source, 0, cause, 'lower min-rows, or use a larger corpus');
}

/** Per-scope indexes are recognised in the catalog, because a DO block can create them as well as a for-each. */
function addsPerScopeIndexes({ indexes }: StatementReview): boolean {
  return (
    indexes.filter((each) => each.addedBy !== undefined && each.searchesColumn && each.predicate).length > 1
  );
}
