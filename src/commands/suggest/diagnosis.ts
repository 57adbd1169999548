// Where the search starts: which statements fail, and what lint can mend in them.
import { unique } from '../../core/index.js';
import {
  countScopeRows,
  judge,
  statementFindings,
  type BuildSnapshots,
  type Judgement,
  type MeasureCandidate,
  type MeasuredCandidate,
  type ScopeSize,
  type StatementReview,
} from '../../measure/index.js';
import { baseline } from '../../project/index.js';
import { fullProbeBudget, screeningBudget } from './attempt.js';
import { candidateFromParts } from './proposal.js';
import type { DesignSpace } from './space.js';
import { replacementParts } from './statement.js';
import { targetsOf } from './target.js';

export interface BaselineDiagnosis {
  readonly space: DesignSpace;
  readonly baseline: Judgement;
  /** Whether the baseline passes, so that only half of its work would be worth a change. */
  readonly isHealthy: boolean;
  readonly scopes: readonly ScopeSize[];
}

/** One fix can uncover another. */
const MAX_REPAIRS = 4;

export async function diagnoseBaseline(snapshots: BuildSnapshots): Promise<BaselineDiagnosis> {
  const { prepared } = snapshots;
  const { project, queries, schema } = prepared;
  const { judgement, targets } = await snapshots.withCopies(async (measure) => {
    const measured = await measure(baseline, { ...fullProbeBudget(project), bars: project.bars });
    const judgement = judge(measured, project);
    const failing = judgement.findings.flatMap(({ severity, query }) =>
      severity === 'error' ? (query ?? []) : [],
    );
    // Where all is well, any statement might still be made cheaper.
    const names = failing.length > 0 ? unique(failing) : queries.map(({ name }) => name);
    const { reviews, repairs } = await repair(snapshots, measure, names, reviewsIn(measured));
    return { judgement, targets: targetsOf(prepared, reviews, repairs) };
  });

  const sizes = [];
  for (const { query, splitBy, isTiered } of targets) {
    // A for-each cannot name a column that has a quote in it.
    if (splitBy && !isTiered && !/['"\p{Cc},]/u.test(splitBy.name)) {
      for (const build of snapshots.builds) sizes.push(await countScopeRows(build, query, splitBy));
    }
  }
  const scopes = sizes.flat();
  const rows = Math.max(
    ...snapshots.builds.flatMap(({ facts }) => facts.workloads.map((workload) => workload.rows)),
  );
  const space = {
    project,
    catalog: schema.catalog,
    targets,
    bystanders: queries.filter((query) => !targets.some((target) => target.query === query)),
    rows,
    scopeSizes: scopes.map(({ rows }) => rows),
  };
  return { space, baseline: judgement, isHealthy: judgement.verdict === 'pass', scopes };
}

/** Applies lint's fixes to each statement in turn, and keeps those that leave its meaning as it was. */
async function repair(
  { prepared: { project, queries } }: BuildSnapshots,
  measure: MeasureCandidate,
  names: readonly string[],
  before: readonly StatementReview[],
) {
  const repairs = new Map(names.map((name) => [name, [] as string[]]));
  let reviews = before;
  for (const query of queries.filter(({ name }) => names.includes(name))) {
    const isOwn = (review: StatementReview) => review.query === query.name;
    const causes = repairs.get(query.name) ?? [];
    while (causes.length < MAX_REPAIRS) {
      // With this, lint also mends a search inside a function, by writing the function out.
      const editable = reviews.map((review) => ({ ...review, restate: (sql: string) => sql }));
      const fault = statementFindings(editable, project).find(
        (each) => each.query === query.name && each.severity !== 'note' && each.fix?.statement,
      );
      const sql = fault?.fix?.statement;
      const candidate = sql && candidateFromParts('lint-fixes', replacementParts(query, sql, ''), project);
      const after = candidate
        ? reviewsIn(await measure(candidate, { ...screeningBudget(project), probes: 1 })).filter(isOwn)
        : [];
      if (
        !fault ||
        after.length === 0 ||
        after.some(
          ({ search, filterChanges }) => !search || filterChanges.some(({ where }) => where === 'statement'),
        )
      ) {
        break;
      }
      causes.push(fault.cause);
      reviews = [...reviews.filter((review) => !isOwn(review)), ...after];
    }
  }
  return { reviews, repairs };
}

function reviewsIn({ trials }: MeasuredCandidate): StatementReview[] {
  return trials.flatMap(({ queries }) => queries);
}
