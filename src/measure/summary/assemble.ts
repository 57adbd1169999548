import { randomBytes } from 'node:crypto';
import {
  at,
  count,
  groupBy,
  minBy,
  roundFigures,
  SELF_CHECKS,
  withoutPasswords,
  type CandidateReport,
  type CorpusReport,
  type Growth,
  type Provenance,
  type Report,
  type Starvation,
} from '../../core/index.js';
import type { PreparedProject } from '../../corpus/index.js';
import type { Project } from '../../project/index.js';
import { restorePlaceholders } from '../../sql/index.js';
import type { SizeSweep } from '../growth/ladder.js';
import { rankAtSize } from '../growth/rank.js';
import type { MeasuredCandidate, Measurements } from '../runner/candidates.js';
import { findUncommittedMigrations, schemaFindings, toFinding } from '../verdict/findings.js';
import { judge } from '../verdict/judge.js';
import { RANKING_RULE, recommend } from '../verdict/recommend.js';
import { unusedShareCaveats } from '../verdict/traffic.js';
import { summariseCandidate } from './candidate.js';
import { caveatsOf, limitsOf } from './limits.js';

export async function assembleReport(
  { project, schema, queries }: PreparedProject,
  measurements: Measurements,
  provenance: Provenance,
  timings: Report['timings'],
  ladder?: SizeSweep,
): Promise<Report> {
  const { bars, allow, traffic } = project;
  const judged = measurements.candidates.map((measured) => ({
    measured,
    judgement: judge(measured, project),
  }));
  const baseline = at(judged, 0);
  const standing = baseline.measured;
  const reviews = standing.trials.flatMap((trial) => trial.queries);
  const ofSchema = schemaFindings(
    { schema, reviews, newFiles: await findUncommittedMigrations(project) },
    project,
  );
  const candidates = judged.map(({ measured, judgement }) =>
    summariseCandidate(measured, judgement, { traffic, baseline }),
  );
  const { recommendation, rule, ...decision } = decide(candidates, project, ladder?.growth);
  const chosen = measurements.candidates.find(({ candidate }) => candidate.name === recommendation.candidate);
  const corpora = measurements.corpora.map((corpus) => withScopesProbed(corpus, chosen ?? standing));
  const createdAt = new Date().toISOString();

  return roundFigures<Report>({
    version: 1,
    kind: 'evaluate',
    // Ids sort by time.
    id: `${createdAt.slice(0, 19).replace(/[-:]/g, '').replace('T', '-')}-${randomBytes(2).toString('hex')}`,
    createdAt,
    recommendation,
    candidates: decision.candidates,
    findings: [
      ...ofSchema.map((fault) => toFinding(fault, standing.candidate)),
      ...judged.flatMap(({ judgement }) => judgement.findings),
    ],
    queries: queries.map(({ name, source, placeholders }) => ({
      name,
      file: source.file,
      sql: withoutPasswords(restorePlaceholders(source.text, placeholders).trim()),
    })),
    starvation: starvationOf(standing),
    corpora,
    bars,
    allow,
    rule,
    caveats: [
      ...project.caveats,
      ...schema.caveats,
      ...caveatsOf(measurements, queries),
      ...unusedShareCaveats(baseline.judgement.cells, traffic),
      ...(ladder?.caveats ?? []),
      ...decision.caveats,
    ],
    limits: limitsOf(corpora, provenance),
    selfChecks: Object.entries(SELF_CHECKS).map(([name, description]) => ({ name, description })),
    timings,
    provenance: { ...provenance, resumed: measurements.resumed },
  });
}

/** Ranks the candidates for production's size where their growth reaches it, and otherwise for the corpora's. */
function decide(
  measured: readonly CandidateReport[],
  project: Project,
  growth: readonly Growth[] | undefined,
) {
  const { recommendation, reasons } = recommend(measured, project.bars);
  const candidates = measured.map((each) => ({ ...each, reason: reasons.get(each.name) ?? each.reason }));
  const forCorpora = { recommendation, candidates, rule: RANKING_RULE, caveats: [] };
  const { productionRows } = project;
  if (productionRows === undefined || (growth && recommendation.candidate === null)) return forCorpora;

  const size = count(productionRows, 'row');
  const ranking = growth && rankAtSize(productionRows, forCorpora, growth, project);
  if (!ranking) {
    const caveat = `This ranking is for the size of the corpora. At ${size}, another candidate may be the better one.`;
    return { ...forCorpora, caveats: [caveat] };
  }
  const rule = `${RANKING_RULE} Work is taken at ${size}, and a candidate that is to miss a bar by that size is passed over.`;
  return { ...ranking, rule, caveats: [] };
}

/** Probing stops early for a candidate that has failed, so the count is that of one candidate. */
function withScopesProbed(corpus: CorpusReport, { trials }: MeasuredCandidate): CorpusReport {
  const counts = trials
    .filter((trial) => trial.corpus === corpus.name)
    .flatMap(({ queries }) => queries.filter(({ query }) => query === corpus.query))
    .map(({ scopesProbed }) => scopesProbed);
  return { ...corpus, scopesProbed: Math.max(0, ...counts) };
}

/** Of the worst build. */
function starvationOf({ trials }: MeasuredCandidate): Starvation[] {
  const all = trials.flatMap(({ corpus, queries }) =>
    queries.flatMap(({ query, starvation }) => (starvation ? { query, corpus, ...starvation } : [])),
  );
  return groupBy(all, ({ query, corpus }) => JSON.stringify([query, corpus])).map((builds) =>
    minBy(builds, ({ forced, rows, trueRows }) => 2 * Number(forced) + rows / trueRows),
  );
}
