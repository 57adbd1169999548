// Puts an audit's measurements together as its report.
import {
  BASELINE,
  count,
  meetsBar,
  methodOfSetting,
  qualityRank,
  roundFigures,
  sum,
  type AuditedScope,
  type AuditedServer,
  type AuditedStatement,
  type AuditReport,
  type AuditVerdict,
  type Finding,
} from '../../core/index.js';
import { totalRows } from '../../corpus/index.js';
import {
  findCause,
  findWaiver,
  isExact,
  makeReportId,
  ruleForCause,
  usableIndexes,
  type IndexUsage,
} from '../../measure/index.js';
import type { Bars, Project } from '../../project/index.js';
import type { Catalog } from '../../sql/index.js';
import { compareWithBaseline, type Baseline } from './compare.js';
import { collectFindings } from './findings.js';
import { judgeScope, type AuditMeasurements, type SurveyedSearch } from './measure.js';
import type { ScopeIndexReview } from './scope-indexes.js';
import { recommendFix, recommendNothing, toAuditedCandidate } from './tuning/recommend.js';
import { concerns } from '../observed/assumptions.js';
import { LOG_HELP, type ApplicationSearch } from '../observed/find.js';
import { returnsWholeLimit } from '../observed/limits.js';
import { isExperiment } from '../observed/merge.js';
import type { UnmeasuredSearch } from './statements/open-all.js';
import type { AuditSite } from './statements/open.js';

export interface AuditResults extends AuditMeasurements {
  readonly server: AuditedServer;
  readonly unmeasured: readonly UnmeasuredSearch[];
  /** How often each vector index had been scanned before the audit, by OID. */
  readonly scans: ReadonlyMap<number, number>;
  readonly scopeIndexes: ScopeIndexReview;
  readonly caveats: readonly string[];
  readonly baseline: Baseline | undefined;
}

const ENOUGH_PROBES = 32;
const VERDICT_ORDER: readonly AuditVerdict[] = ['fail', 'unproven', 'pass'];

export function assembleAuditReport(site: AuditSite, results: AuditResults): AuditReport {
  const { pacer, project, schema } = site;
  const { searches, server, baseline, tuner, interruption } = results;
  const scopes = listScopes(searches);
  const statements = listStatements(results);
  const indexes = listIndexes(schema.catalog, results);
  const comparison = baseline && compareWithBaseline(unwaived(scopes, project), baseline);
  const isFailing = comparison
    ? comparison.worse.length > 0
    : unwaived(scopes, project).some(({ verdict }) => verdict === 'fail');
  const needed = statements.filter(
    ({ name }) => !results.unmeasured.some((each) => each.name === name && each.hasNoRows),
  );
  const isComplete =
    scopes.length > 0 && !interruption && isEachJudged(needed, scopes, project.bars, baseline);
  const isAlone = searches.every(
    (each) => tuner?.panel.searches.includes(each) || each.survey.scopes.every(isExact),
  );
  const fix = tuner && recommendFix(tuner, schema, isAlone && results.unmeasured.length === 0);
  const createdAt = new Date().toISOString();
  const findings = collectFindings(site, results, indexes, fix?.candidate ?? null);
  return roundFigures<AuditReport>({
    version: 1,
    kind: 'audit',
    id: makeReportId(createdAt),
    createdAt,
    outcome: isFailing ? 'unhealthy' : isComplete ? 'healthy' : 'incomplete',
    evidence: 'production',
    judgedRows: Math.max(0, ...searches.map(({ opened }) => totalRows(opened.prober.search.census.scopes))),
    server,
    bars: project.bars,
    statements,
    scopes,
    candidates: tuner?.fixes.map(toAuditedCandidate) ?? [],
    recommendation: fix ?? recommendNoChange(searches, scopes, isComplete, findings),
    indexes: indexes.map(({ name, tableName, method, bytes, valid, scans }) => {
      return { index: name, table: tableName, method, bytes, valid, scans };
    }),
    findings,
    caveats: [
      ...(interruption ? [`The audit ended early: ${interruption.message}.`] : []),
      ...results.caveats,
    ],
    comparison,
    timings: {
      budgetMs: pacer.budgetMs,
      wallMs: Math.round(pacer.spent * pacer.budgetMs),
      postgresMs: Math.round(pacer.session.postgresMs),
    },
  });
}

/** Lists the scopes that have a row to find, with the worst first. */
export function listScopes(searches: readonly SurveyedSearch[]): AuditedScope[] {
  const scopes = searches.flatMap((search) => {
    const { query } = search.opened.subject;
    return search.survey.scopes
      .filter(({ tally }) => !tally.isEmpty)
      .map((each): AuditedScope => {
        const verdict = judgeScope(search, each);
        return {
          query: query.name,
          scope: Object.fromEntries(
            query.scopes.map(({ sql, label }) => [label, each.scope.scope[sql] ?? null]),
          ),
          rows: each.scope.rows,
          plan: each.plan ? (isExact(each) ? 'exact' : 'index') : null,
          ...each.tally.summarise(),
          verdict,
          cause: verdict === 'fail' ? findCause(each, search.survey) : undefined,
        };
      });
  });
  const rank = ({ fill, recall }: AuditedScope) => qualityRank({ fill: fill ?? 1, recall: recall ?? 1 });
  const order = ({ verdict }: AuditedScope) => VERDICT_ORDER.indexOf(verdict);
  return scopes.sort((a, b) => order(a) - order(b) || rank(a) - rank(b) || b.rows - a.rows);
}

/** Leaves out the failures that the config waives. */
export function unwaived(scopes: readonly AuditedScope[], { waivers }: Project): AuditedScope[] {
  return scopes.filter(({ cause, query }) => !cause || !findWaiver(waivers, ruleForCause(cause), query));
}

function listStatements({ searches, unmeasured }: AuditResults): AuditedStatement[] {
  const describe = ({ statement, source, calls }: ApplicationSearch) => ({
    sql: statement.text,
    source,
    calls,
  });
  const measured = searches.map((search): AuditedStatement => {
    const { found, subject, prober, assumptions } = search.opened;
    const { query, settings } = subject;
    const methods = search.survey.scopes.flatMap(
      ({ plan }) => plan?.vectorIndexes.map(({ method }) => method) ?? [],
    );
    const isInForce = ([name]: [string, string]) => methods.includes(methodOfSetting(name)?.name ?? '');
    const problem = findProblem(search);
    return {
      name: query.name,
      ...describe(found),
      assumptions: assumptions.notes,
      problem: problem && { message: problem.message, help: problem.help },
      table: query.table.name,
      truth: prober.truth,
      role: query.setup.role ?? query.access.connectedAs,
      settings: Object.fromEntries([...settings].filter(isInForce)),
    };
  });
  const others = unmeasured.map(({ name, found, problem }) => ({
    name,
    ...describe(found),
    assumptions: [],
    problem,
  }));
  return [...measured, ...others].sort((a, b) => (b.calls ?? Infinity) - (a.calls ?? Infinity) || 0);
}

function findProblem({ problem, survey, opened }: SurveyedSearch): AuditedStatement['problem'] {
  if (problem) return problem;
  if (survey.timeouts > 0) {
    return {
      message: `the search, or the exact search that checks it, took too long for ${count(survey.timeouts, 'tenant')}`,
      help: 'raise --timeout',
    };
  }
  const probed = survey.scopes.filter(({ tally }) => tally.cost.searches > 0);
  if (probed.length > 0 && probed.every(({ tally }) => tally.probes === 0)) {
    return {
      message: 'with the values that it was given, it finds no row for any tenant that was tested',
      help: LOG_HELP,
    };
  }
  return opened.assumptions.doubts.find(
    (doubt) =>
      doubt.covers === 'unlisted' ||
      survey.scopes.some((each) => {
        // A scope that is left unproven can still let the audit be healthy.
        const verdict = survey.verdictOf(each) === 'fail' ? 'fail' : 'pass';
        return concerns(doubt, verdict, isExact(each));
      }),
  );
}

/**
 * A scope that meets the bars on enough probes may be left unproven. Against a baseline, a large database need not be
 * covered whole, but at least half as many scopes must be judged as were then.
 */
function isEachJudged(
  statements: readonly AuditedStatement[],
  scopes: readonly AuditedScope[],
  bars: Bars,
  baseline: Baseline | undefined,
): boolean {
  const calls = sum(statements.map((each) => each.calls ?? 0));
  const hadProblem = (name: string) =>
    baseline?.report.statements.some((each) => each.name === name && each.problem);
  const hasGap = statements.some(
    ({ name, problem, calls: own }) => problem && !isExperiment(own, calls) && !hadProblem(name),
  );
  const isOpen = ({ verdict, probes, recall, fill }: AuditedScope) =>
    verdict === 'unproven' &&
    !(probes >= ENOUGH_PROBES && meetsBar(recall ?? 0, bars.recall) && meetsBar(fill ?? 0, bars.fill));
  const countJudged = (some: readonly AuditedScope[]) => some.filter((each) => !isOpen(each)).length;
  const needed = baseline ? Math.max(1, countJudged(baseline.report.scopes) / 2) : Infinity;
  return !hasGap && countJudged(scopes) >= Math.min(scopes.length, needed);
}

function listIndexes({ indexes, tables }: Catalog, { searches, scans }: AuditResults): IndexUsage[] {
  const usable = new Set(
    searches.flatMap(({ opened }) => usableIndexes(opened.review)).map(({ oid }) => oid),
  );
  for (const { plan } of searches.flatMap(({ survey }) => survey.scopes)) {
    for (const { oid } of plan?.vectorIndexes ?? []) usable.add(oid);
  }
  return indexes
    .filter(({ oid, isVector }) => isVector && scans.has(oid))
    .map((index) => ({
      ...index,
      scans: scans.get(index.oid) ?? 0,
      tableName: tables.find(({ oid }) => oid === index.table)?.name ?? '',
      isUsable: usable.has(index.oid) || usable.has(index.root),
    }));
}

function recommendNoChange(
  searches: readonly SurveyedSearch[],
  scopes: readonly AuditedScope[],
  isComplete: boolean,
  findings: readonly Finding[],
) {
  if (scopes.some(({ verdict }) => verdict === 'fail')) {
    return recommendNothing(null, 'the audit did not look for a fix');
  }
  if (!isComplete) {
    return recommendNothing(null, 'nothing is recommended, because the audit could not measure everything');
  }
  if (scopes.some(({ verdict, probes }) => verdict === 'unproven' && probes === 0)) {
    return recommendNothing(null, 'nothing is worse among the tenants that the audit had time to test');
  }
  const isProven = scopes.every(({ verdict }) => verdict === 'pass');
  const needsIndex = findings.some(
    ({ rule, waived }) => !waived && ['index-missing', 'latent-starvation'].includes(rule),
  );
  const assumed = searches.find(
    ({ opened: { found, assumptions }, survey }) =>
      assumptions.isLimitGuessed && !returnsWholeLimit(found) && !survey.scopes.every(isExact),
  )?.survey.subject.query;
  const condition = assumed ? `, if the LIMIT of ${assumed.name} is at most ${assumed.limit}` : '';
  return {
    ...recommendNothing(BASELINE, `no change is needed today${condition}`, isProven),
    ...(needsIndex && {
      index: { reason: 'to keep it right as the table grows, advisor suggest can find indexes' },
    }),
  };
}
