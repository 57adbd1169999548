import { groupBy, minBy, unique, uniqueBy } from '../collections.js';
import type { AdvisorError } from '../errors.js';
import type { Measured } from '../measure/schedule.js';
import type { SliceResult } from '../measure/slice.js';
import { unusedIndexError, type QueryTrial } from '../measure/trial.js';
import type { Bars } from '../project/config.js';
import { INDEX_RULES, SLICE_RULES } from '../rules/index.js';
import type { IndexFinding, Miss } from '../rules/rule.js';
import { errorAt } from '../sql/source.js';
import { count, integer } from '../words.js';

/** One slice in one build, with the bars that it missed. */
export interface Cell {
  readonly corpus: string;
  readonly build: number;
  readonly trial: QueryTrial;
  readonly result: SliceResult;
  readonly misses: readonly Miss[];
}

export function cellsOf({ trials }: Measured, bars: Bars): Cell[] {
  return trials.flatMap(({ corpus, build, queries }) =>
    queries.flatMap((trial) =>
      trial.slices.map((result) => ({
        corpus,
        build,
        trial,
        result,
        misses: SLICE_RULES.flatMap((rule) => rule(result, bars) ?? []),
      })),
    ),
  );
}

/** One finding for each statement and rule, told from the slice where it is worst. */
export function sliceFindings(cells: readonly Cell[], bars: Bars): IndexFinding[] {
  const misses = SLICE_RULES.flatMap((rule) =>
    cells.flatMap((cell) => {
      const miss = rule(cell.result, bars);
      return miss ? { ...cell, miss } : [];
    }),
  );
  return groupBy(misses, ({ trial, miss }) => `${miss.rule} ${trial.query}`).map((group) => {
    const worst = minBy(group, ({ miss }) => miss.score);
    const { rule, cause, message, help } = worst.miss;
    const inSlice = (each: Cell) => sliceId(each) === sliceId(worst);
    const builds = `${group.filter(inSlice).length} of ${count(cells.filter(inSlice).length, 'build')}`;
    const others = unique(group.map(sliceId)).length - 1;
    const where = `Seen on "${worst.result.name}" of ${worst.corpus} in ${builds}${others > 0 ? `, and on ${count(others, 'more slice')}` : ''}.`;
    return {
      rule,
      severity: 'error',
      query: worst.trial.query,
      cause,
      message: `${message} ${where}`,
      help,
      ...worst.trial.position,
    };
  });
}

export function sliceId({ trial, corpus, result }: Cell): string {
  return JSON.stringify([trial.query, corpus, result.name]);
}

/** Index rules look at one set of indexes at a time. A for-each makes another set on each corpus. */
export function indexFindings({ trials }: Measured): IndexFinding[] {
  const all = trials.flatMap(({ queries }) => queries);
  const findings = INDEX_RULES.flatMap((rule) => all.flatMap((trial) => rule(trial, all)));
  return uniqueBy(findings, ({ rule, query, help }) => JSON.stringify([rule, query, help]));
}

/** Why a candidate is invalid: it did not apply, or it did not take effect. */
export function invalidity({ candidate, trials, problem }: Measured): AdvisorError | undefined {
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
      `for-each found no scope of ${integer(idle.forEach?.minRows ?? 1)} rows or more in any corpus`,
      help,
    )
  );
}
