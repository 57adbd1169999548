// Where the search starts: which statements fail, and what lint can mend in them.
import { statementFaults } from '../advise/findings.js';
import { judge, type Judgement } from '../advise/judge.js';
import { unique } from '../collections.js';
import type { Bench } from '../measure/bench.js';
import type { Lab, ScopeSize } from '../measure/lab.js';
import type { Review } from '../measure/review.js';
import type { Measured } from '../measure/schedule.js';
import { baseline } from '../project/candidate.js';
import { closeLook, glance } from './attempt.js';
import { candidateFrom } from './proposal.js';
import type { Space } from './space.js';
import { replacement } from './statement.js';
import { targetsOf } from './target.js';

export interface Diagnosis {
  readonly space: Space;
  readonly baseline: Judgement;
  /** Whether the baseline passes, so that only half of its work would be worth a change. */
  readonly isHealthy: boolean;
  readonly scopes: readonly ScopeSize[];
}

/** One fix can uncover another. */
const MAX_REPAIRS = 4;

export async function diagnose(lab: Lab): Promise<Diagnosis> {
  const { groundwork } = lab;
  const { project, queries, schema } = groundwork;
  const { judgement, targets } = await lab.withBench(async (bench) => {
    const measured = await bench.measure(baseline, { ...closeLook(project), bars: project.bars });
    const judgement = judge(measured, project);
    const failing = judgement.findings.flatMap(({ severity, query }) =>
      severity === 'error' ? (query ?? []) : [],
    );
    // Where all is well, any statement might still be made cheaper.
    const names = failing.length > 0 ? unique(failing) : queries.map(({ name }) => name);
    const { reviews, repairs } = await repair(lab, bench, names, reviewsIn(measured));
    return { judgement, targets: targetsOf(groundwork, reviews, repairs) };
  });

  const sizes = [];
  for (const { query, splitBy, isTiered } of targets) {
    // A for-each cannot name a column that has a quote in it.
    if (splitBy && !isTiered && !/['"\p{Cc},]/u.test(splitBy.name)) {
      sizes.push(await lab.scopeSizes(query, splitBy));
    }
  }
  const scopes = sizes.flat();
  const rows = Math.max(...lab.workloads.map((workload) => workload.rows));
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
  { groundwork: { project, queries } }: Lab,
  bench: Bench,
  names: readonly string[],
  before: readonly Review[],
) {
  const repairs = new Map(names.map((name) => [name, [] as string[]]));
  let reviews = before;
  for (const query of queries.filter(({ name }) => names.includes(name))) {
    const isOwn = (review: Review) => review.query === query.name;
    const causes = repairs.get(query.name) ?? [];
    while (causes.length < MAX_REPAIRS) {
      // With this, lint also mends a search inside a function, by writing the function out.
      const editable = reviews.map((review) => ({ ...review, restate: (sql: string) => sql }));
      const fault = statementFaults(editable, project).find(
        (each) => each.query === query.name && each.severity !== 'note' && each.fix?.statement,
      );
      const sql = fault?.fix?.statement;
      const candidate = sql && candidateFrom('lint-fixes', replacement(query, sql, ''), project);
      const after = candidate
        ? reviewsIn(await bench.measure(candidate, { ...glance(project), probes: 1 })).filter(isOwn)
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

function reviewsIn({ trials }: Measured): Review[] {
  return trials.flatMap(({ queries }) => queries);
}
