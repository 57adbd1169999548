// Runs the rules on what was reviewed and measured, and applies the project's waivers to their findings.
import { count, groupBy, minBy, unique, uniqueBy, type Finding } from '../../core/index.js';
import { findUncommitted, type Candidate, type Project } from '../../project/index.js';
import type { Shortfall } from '../probe/shortfall.js';
import type { SliceResult } from '../probe/slice.js';
import type { StatementReview } from '../review/review.js';
import { COST_RULES, SCHEMA_RULES, SLICE_RULES, STATEMENT_RULES } from '../rules/all.js';
import type { FindingDraft, Miss, SchemaFacts } from '../rules/rule.js';
import { applyWaiver, findWaiver } from '../rules/waivers.js';
import type { QueryTrial, Trial } from '../runner/trial.js';

/** The parts of the config that decide a verdict. */
export type JudgingCriteria = Pick<
  Project,
  'bars' | 'allow' | 'waivers' | 'caps' | 'traffic' | 'productionVersions'
>;

/** The result of one slice in one build. */
export interface SliceInBuild {
  readonly corpus: string;
  readonly build: number;
  readonly trial: QueryTrial;
  readonly result: SliceResult;
}

export interface JudgedSlice extends SliceInBuild {
  /** The bars that the slice missed, leaving out those of waived rules. */
  readonly misses: readonly Miss[];
}

export function judgeSlices(trials: readonly Trial[], criteria: JudgingCriteria): JudgedSlice[] {
  return trials.flatMap(({ corpus, build, queries }) =>
    queries.flatMap((trial) =>
      trial.slices.map((result) => judgeSlice({ corpus, build, trial, result }, criteria)),
    ),
  );
}

export function judgeSlice(slice: SliceInBuild, { bars, waivers }: JudgingCriteria): JudgedSlice {
  const misses = SLICE_RULES.flatMap((rule) => rule(slice.result, bars) ?? []);
  return { ...slice, misses: misses.filter(({ rule }) => !findWaiver(waivers, rule, slice.trial.query)) };
}

/** Returns a key that is the same for one slice in every build. */
export function sliceId({ trial, corpus, result }: SliceInBuild): string {
  return JSON.stringify([trial.query, corpus, result.name]);
}

/** Returns why the worst probes came back short, for each slice that misses a bar. */
export function shortfallKinds(slices: readonly JudgedSlice[]): Shortfall['kind'][] {
  return slices
    .filter(({ misses }) => misses.length > 0)
    .flatMap(({ result }) => [result.worst, result.worstIfFlipped])
    .flatMap((example) => example?.shortfall?.kind ?? []);
}

/** Returns one finding for each statement and slice rule that it breaks. The finding describes the worst slice. */
export function sliceFindings(
  slices: readonly JudgedSlice[],
  { bars, waivers }: JudgingCriteria,
): FindingDraft[] {
  // The rules are run again, because a slice's `misses` leave out the waived ones, which are reported as notes.
  const missed = SLICE_RULES.flatMap((rule) =>
    slices.flatMap((slice) => {
      const miss = rule(slice.result, bars);
      return miss ? { ...slice, miss } : [];
    }),
  );
  return groupBy(missed, ({ trial, miss }) => `${miss.rule} ${trial.query}`).map((group) => {
    const worst = minBy(group, ({ miss }) => miss.score);
    const { rule, cause, message, help } = worst.miss;
    const { query, position } = worst.trial;
    const missedBuilds = group.filter((each) => sliceId(each) === sliceId(worst)).length;
    // Builds are counted over the whole corpus, because a single scope has a slice only in the builds where it failed.
    const inCorpus = slices.filter(({ corpus, trial }) => corpus === worst.corpus && trial.query === query);
    const builds = `${missedBuilds} of ${count(unique(inCorpus.map(({ build }) => build)).length, 'build')}`;
    const others = unique(group.map(sliceId)).length - 1;
    const where = `Seen on "${worst.result.name}" of ${worst.corpus} in ${builds}${others > 0 ? `, and on ${count(others, 'more kind of search', 'more kinds of search')}` : ''}.`;
    return applyWaiver(
      { rule, severity: 'error', query, cause, message: `${message} ${where}`, help, position },
      waivers,
    );
  });
}

/** Returns the first finding of each cost rule for each statement. */
export function costFindings(slices: readonly SliceInBuild[], { waivers }: JudgingCriteria): FindingDraft[] {
  const findings = COST_RULES.flatMap((rule) =>
    slices.flatMap(({ result, trial }) => {
      const found = rule(result, trial);
      return found ? { ...found, query: trial.query, position: trial.position } : [];
    }),
  );
  return uniqueBy(findings, ({ rule, query }) => `${rule} ${query}`).map((finding) =>
    applyWaiver(finding, waivers),
  );
}

/**
 * Runs the statement rules. A statement is reviewed in every build, so repeated findings are dropped. They are not
 * compared by their message, which can name another of a for-each's indexes on each corpus.
 */
export function statementFindings(
  reviews: readonly StatementReview[],
  { waivers }: Pick<Project, 'waivers'>,
): FindingDraft[] {
  const findings = STATEMENT_RULES.flatMap((rule) =>
    reviews.flatMap((review) => {
      const { query, position } = review;
      const found = [rule(review, reviews)].flat();
      return found.map((each) => ({ ...each, query, position: each.position ?? position }));
    }),
  );
  const identity = ({ rule, query, help, fix }: FindingDraft) =>
    JSON.stringify([rule, query, help, fix?.migration]);
  return uniqueBy(findings, identity).map((finding) => applyWaiver(finding, waivers));
}

export function schemaFindings(facts: SchemaFacts, { waivers }: Pick<Project, 'waivers'>): FindingDraft[] {
  return SCHEMA_RULES.flatMap((rule) => rule(facts)).map((finding) => applyWaiver(finding, waivers));
}

/** Returns the migrations that the last commit does not have. They count as new when there is no base to compare with. */
export function findUncommittedMigrations({ root, schema }: Project): Promise<Set<string>> {
  return findUncommitted(root, unique(schema.migrations?.list.map(({ file }) => file.file) ?? []));
}

/** Turns a rule's draft into a report's finding about one candidate. */
export function toFinding(draft: FindingDraft, { name: candidate }: Pick<Candidate, 'name'>): Finding {
  const { rule, severity, query, message, help, fix, waived, position } = draft;
  const { file, line, column } = position ?? {};
  return { rule, severity, candidate, query, message, help, fix, waived, file, line, column };
}

export function isError({ severity }: Pick<Finding, 'severity'>): boolean {
  return severity === 'error';
}
