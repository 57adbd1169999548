import {
  count,
  formatInteger,
  groupBy,
  minBy,
  unique,
  uniqueBy,
  type AdvisorError,
  type Finding,
} from '../../core/index.js';
import { findUncommitted, type Candidate, type Project } from '../../project/index.js';
import { errorAt } from '../../sql/index.js';
import type { StatementReview } from '../review.js';
import { SCHEMA_RULES, SLICE_RULES, STATEMENT_RULES } from '../rules/all.js';
import type { FindingDraft, Miss, SchemaFacts } from '../rules/rule.js';
import { applyWaiver, findWaiver } from '../rules/waivers.js';
import type { MeasuredCandidate } from '../runner/candidates.js';
import type { SliceResult } from '../slice.js';
import { unusedIndexError, type QueryTrial } from '../trial.js';

export type JudgingCriteria = Pick<Project, 'bars' | 'allow' | 'waivers' | 'caps' | 'productionRows'>;

/** One slice in one build, with the bars that it missed and that are not waived. */
export interface JudgedSlice {
  readonly corpus: string;
  readonly build: number;
  readonly trial: QueryTrial;
  readonly result: SliceResult;
  readonly misses: readonly Miss[];
}

export function judgeSlices({ trials }: MeasuredCandidate, standards: JudgingCriteria): JudgedSlice[] {
  return trials.flatMap(({ corpus, build, queries }) =>
    queries.flatMap((trial) =>
      trial.slices.map((result) => judgeSlice({ corpus, build, trial, result }, standards)),
    ),
  );
}

export function judgeSlice(
  measured: Omit<JudgedSlice, 'misses'>,
  { bars, waivers }: JudgingCriteria,
): JudgedSlice {
  const misses = SLICE_RULES.flatMap((rule) => rule(measured.result, bars) ?? []);
  return {
    ...measured,
    misses: misses.filter(({ rule }) => !findWaiver(waivers, rule, measured.trial.query)),
  };
}

/** One finding for each statement and rule, told from the slice where it is worst. */
export function sliceFindings(
  cells: readonly JudgedSlice[],
  { bars, waivers }: JudgingCriteria,
): FindingDraft[] {
  const misses = SLICE_RULES.flatMap((rule) =>
    cells.flatMap((cell) => {
      const miss = rule(cell.result, bars);
      return miss ? { ...cell, miss } : [];
    }),
  );
  return groupBy(misses, ({ trial, miss }) => `${miss.rule} ${trial.query}`).map((group) => {
    const worst = minBy(group, ({ miss }) => miss.score);
    const { rule, cause, message, help } = worst.miss;
    const inSlice = (each: JudgedSlice) => sliceId(each) === sliceId(worst);
    // A single scope has a slice only in the builds that convicted it.
    const inCorpus = cells.filter(
      ({ corpus, trial }) => corpus === worst.corpus && trial.query === worst.trial.query,
    );
    const built = unique(inCorpus.map(({ build }) => build)).length;
    const builds = `${group.filter(inSlice).length} of ${count(built, 'build')}`;
    const others = unique(group.map(sliceId)).length - 1;
    const where = `Seen on "${worst.result.name}" of ${worst.corpus} in ${builds}${others > 0 ? `, and on ${count(others, 'more slice')}` : ''}.`;
    const { query, position } = worst.trial;
    return applyWaiver(
      { rule, severity: 'error', query, cause, message: `${message} ${where}`, help, ...position },
      waivers,
    );
  });
}

export function sliceId({ trial, corpus, result }: JudgedSlice): string {
  return JSON.stringify([trial.query, corpus, result.name]);
}

/** A statement has a review for each build, and a for-each makes other indexes on each corpus. */
export function statementFindings(
  reviews: readonly StatementReview[],
  { waivers }: JudgingCriteria,
): FindingDraft[] {
  const faults = STATEMENT_RULES.flatMap((rule) => reviews.flatMap((review) => rule(review, reviews)));
  return uniqueBy(faults, ({ rule, query, help, fix }) =>
    JSON.stringify([rule, query, help, fix?.migration]),
  ).map((fault) => applyWaiver(fault, waivers));
}

export function schemaFindings(facts: SchemaFacts, { waivers }: JudgingCriteria): FindingDraft[] {
  return SCHEMA_RULES.flatMap((rule) => rule(facts)).map((fault) => applyWaiver(fault, waivers));
}

/** With nothing else to go by, a migration is new if the last commit does not have it. */
export function findUncommittedMigrations({ root, schema }: Project): Promise<Set<string>> {
  return findUncommitted(root, unique(schema.migrations?.list.map(({ file }) => file.file) ?? []));
}

export function toFinding(fault: FindingDraft, { name: candidate }: Pick<Candidate, 'name'>): Finding {
  const { rule, severity, query, message, help, fix, waived, file, line, column } = fault;
  return { rule, severity, candidate, query, message, help, fix, waived, file, line, column };
}

/** Why a candidate is invalid: it did not apply, or it did not take effect. */
export function invalidity({ candidate, trials, problem }: MeasuredCandidate): AdvisorError | undefined {
  const reviews = trials.flatMap(({ queries }) => queries.flatMap(({ indexes }) => indexes));
  const error = problem ?? unusedIndexError(candidate, reviews);
  if (error) return error;
  const idle = candidate.ddl.find((_, position) => trials.every(({ ddlRuns }) => ddlRuns[position] === 0));
  const help = 'lower min-rows, or use a larger corpus';
  return (
    idle &&
    errorAt(
      idle.source,
      0,
      `for-each found no scope of ${formatInteger(idle.forEach?.minRows ?? 1)} rows or more in any corpus`,
      help,
    )
  );
}
