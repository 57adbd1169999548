// Judges every candidate, chooses the one to recommend, and puts together the report of evaluate or suggest.
import { randomBytes } from 'node:crypto';
import {
  at,
  count,
  formatInteger,
  groupBy,
  isGeneratedCorpus,
  list,
  minBy,
  roundFigures,
  SELF_CHECKS,
  unique,
  withoutPasswords,
  type CandidateReport,
  type CorpusReport,
  type Provenance,
  type Report,
  type Starvation,
} from '../../core/index.js';
import { summariseScales, type PreparedProject, type Scale } from '../../corpus/index.js';
import type { Project } from '../../project/index.js';
import { restorePlaceholders } from '../../sql/index.js';
import type { SizeSweep } from '../growth/size-sweep.js';
import { lacksVectorIndex, type StatementReview } from '../review/review.js';
import type { Measurements } from '../runner/candidates.js';
import type { MeasuredCandidate } from '../runner/results.js';
import type { QueryTrial } from '../runner/trial.js';
import { findUncommittedMigrations, schemaFindings, toFinding } from './findings.js';
import { judge, type Judgement } from './judge.js';
import { RANKING_RULE, recommend } from './recommend.js';
import { summariseCandidate } from './summarise-candidate.js';
import { unusedShareCaveats } from './traffic.js';

export async function judgeAndReport(
  { project, schema, queries }: PreparedProject,
  measurements: Measurements,
  provenance: Provenance,
  timings: Report['timings'],
  sizeSweep?: SizeSweep,
): Promise<Report> {
  const { bars, allow, traffic } = project;
  const judged = measurements.candidates.map((measured) => {
    const lowTrials = [
      ...(measured.lowTrials ?? []),
      ...(sizeSweep?.largestTrials.get(measured.candidate) ?? []),
    ];
    return { measured, judgement: judge({ ...measured, lowTrials }, project) };
  });
  const baseline = at(judged, 0);
  const reviews = baseline.measured.trials.flatMap((trial) => trial.queries);
  const ofSchema = schemaFindings(
    { schema, reviews, newFiles: await findUncommittedMigrations(project) },
    project,
  );
  const summaries = judged.map(({ measured, judgement }) =>
    summariseCandidate(measured, judgement, { traffic, baseline }),
  );
  const scales = reviews.flatMap(({ scale }) => scale ?? []);
  const { recommendation, candidates } = rankCandidates(
    summaries,
    judged.map(({ judgement }) => judgement),
    describeStepToSettle(reviews, project),
    project,
  );
  const chosen =
    judged.find(({ measured }) => measured.candidate.name === recommendation.candidate) ?? baseline;
  const corpora = measurements.corpora.map((corpus) => withScopesProbed(corpus, chosen.measured));
  const createdAt = new Date().toISOString();

  return roundFigures<Report>({
    version: 1,
    kind: 'evaluate',
    // An id starts with the time, so that ids sort in the order of their runs.
    id: makeReportId(createdAt),
    createdAt,
    recommendation,
    ...summariseScales(scales),
    candidates,
    findings: [
      ...ofSchema.map((draft) => toFinding(draft, baseline.measured.candidate)),
      ...judged.flatMap(({ judgement }) => judgement.findings),
    ],
    queries: queries.map(({ name, source, placeholders }) => ({
      name,
      file: source.file,
      sql: withoutPasswords(restorePlaceholders(source.text, placeholders).trim()),
      truth: corpora.some(({ query, truth }) => query === name && truth === 'exact-plan')
        ? 'exact-plan'
        : 'ranked',
    })),
    starvation: worstStarvations(baseline.measured),
    corpora,
    bars,
    allow,
    rule: RANKING_RULE,
    caveats: [
      ...project.caveats,
      ...schema.caveats,
      ...queries.flatMap((query) => query.caveats),
      ...unique(reviews.filter(lacksVectorIndex).map(exactBaselineCaveat)),
      ...unique(measurements.caveats),
      ...freshIndexCaveats(measurements),
      ...unusedShareCaveats(baseline.judgement.slices, traffic),
      ...(sizeSweep?.caveats ?? []),
    ],
    limits: describeLimits(corpora, scales, provenance),
    selfChecks: Object.entries(SELF_CHECKS).map(([name, description]) => ({ name, description })),
    timings,
    provenance: { ...provenance, resumed: measurements.resumed, cached: measurements.cached },
  });
}

/** The two lists are in the same order. */
function rankCandidates(
  summaries: readonly CandidateReport[],
  judgements: readonly Judgement[],
  stepToSettle: string,
  project: Project,
): Pick<Report, 'recommendation' | 'candidates'> {
  const { bars } = project;
  // Latency is taken to grow as work does.
  const contenders = summaries.map((each, index) => ({
    ...each,
    atSize: at(judgements, index).atSize,
    p50Ms: each.p50Ms && (each.p50Ms * (each.atSize?.work ?? 0)) / (each.work || 1),
  }));
  const { recommendation, reasons } = recommend(contenders, bars);
  const candidates = summaries.map((each) => ({ ...each, reason: reasons.get(each.name) ?? each.reason }));

  const upgraded = contenders.map((each, index) => ({ ...each, ...at(judgements, index).afterUpgrade }));
  const afterUpgrade = recommend(upgraded, bars).recommendation;
  const { name, pgvector } = upgraded.find((each) => each.name === afterUpgrade.candidate) ?? {};
  const { candidate, closest, cheaper } = recommendation;
  const isInDoubt = summaries.some(
    (each) => each.verdict === 'unproven' && [candidate, closest, cheaper].includes(each.name),
  );
  return {
    candidates,
    recommendation: {
      ...recommendation,
      toSettle: isInDoubt ? stepToSettle : undefined,
      upgrade: name && pgvector ? { candidate: name, pgvector } : undefined,
    },
  };
}

/** Says how to get better evidence than the weakest that the run had. */
function describeStepToSettle(trials: readonly QueryTrial[], { productionRows }: Project): string {
  const scales = trials.flatMap(({ scale }) => scale ?? []);
  const { evidence, judgedRows = 0 } = summariseScales(scales);
  const ownRows = 'corpora: { live: { kind: database, urlEnv: REPLICA_URL } }';
  if (evidence === 'generated') {
    return `measure on your own rows: put ${ownRows} in the config, and run advisor evaluate again`;
  }
  if (trials.some(({ unlikeRecords }) => unlikeRecords.length > 0)) {
    return "give a corpus of kind file the application's real queries, since under inner product recall depends on them, and run advisor evaluate again";
  }
  const runFull = 'run advisor evaluate --profile full';
  if (scales.every(({ growth }) => growth === 1)) return runFull;
  if (evidence === 'sample') {
    return productionRows ? runFull : `put productionRows: ${judgedRows} in the config, and ${runFull}`;
  }
  return `give the ${evidence ?? ''} more rows, up to ${formatInteger(judgedRows)}, and run advisor evaluate again`;
}

/** Sets a corpus's count of probed scopes to that of the given candidate. Counts differ, because probing stops once a candidate has failed. */
function withScopesProbed(corpus: CorpusReport, { trials }: MeasuredCandidate): CorpusReport {
  const counts = trials
    .filter((trial) => trial.corpus === corpus.name)
    .flatMap(({ queries }) => queries.filter(({ query }) => query === corpus.query))
    .map(({ scopesProbed }) => scopesProbed);
  return { ...corpus, scopesProbed: Math.max(0, ...counts) };
}

/** Returns the trace from the worst build, for each query and corpus that starves. */
function worstStarvations({ trials }: MeasuredCandidate): Starvation[] {
  const all = trials.flatMap(({ corpus, queries }) =>
    queries.flatMap(({ query, starvation }) => (starvation ? { query, corpus, ...starvation } : [])),
  );
  return groupBy(all, ({ query, corpus }) => JSON.stringify([query, corpus])).map((builds) =>
    minBy(builds, ({ forced, rows, trueRows }) => 2 * Number(forced) + rows / trueRows),
  );
}

function exactBaselineCaveat({ query, indexes }: StatementReview): string {
  const names = indexes.filter(({ searchesColumn }) => searchesColumn).map(({ index }) => index);
  const lack = names.length > 0 ? `cannot use ${list(names)}` : 'has no vector index';
  return `${query} ${lack}, so today it was measured as an exact search, which slows as the table grows.`;
}

/** Warns if a candidate's freshly built index is compared with a baseline index that grew row by row or has dead tuples. */
function freshIndexCaveats({ candidates, corpora }: Measurements): string[] {
  const isAged = corpora.some(
    ({ kind, build, churn }) => kind !== 'sql' && (build === 'incremental' || churn),
  );
  const addsVectorIndex = ({ indexes }: StatementReview) =>
    indexes.some(({ addedBy, searchesColumn }) => addedBy !== undefined && searchesColumn);
  const names = candidates
    .filter(({ trials }) => trials.some(({ queries }) => queries.some(addsVectorIndex)))
    .map(({ candidate }) => candidate.name);
  if (!isAged || names.length === 0) return [];
  return [
    `The vector indexes of ${list(names)} are new: built in bulk, with no dead tuples. The baseline's are not, so a gain may be only that of a rebuild, and may not last.`,
  ];
}

/** Says what the run cannot show. Unlike caveats, these are not printed in the terminal. */
function describeLimits(
  corpora: readonly CorpusReport[],
  scales: readonly Scale[],
  { engine, builds, versions, production }: Provenance,
): string[] {
  const sizes = unique(corpora.map(({ rows }) => rows)).sort((a, b) => a - b);
  const projection = scales.some(({ growth }) => growth > 1)
    ? 'The ranges at the size judged are projected from those, with each scope keeping its share of the table.'
    : 'The size up to which a candidate holds is projected from those.';
  const limits = [`Only tables of ${list(sizes.map(formatInteger))} rows were tried. ${projection}`];
  if (production?.pgvector === undefined) {
    limits.push(
      `Production is taken to have pgvector ${versions.pgvector}. If it has another, give that as postgres.pgvector.`,
    );
  }
  const generated = unique(corpora.filter(isGeneratedCorpus).map(({ name }) => name));
  if (generated.length > 0) {
    limits.push(`The vectors and scope names of ${list(generated)} are generated, not real.`);
  }
  if (scales.some(({ difficulty }) => difficulty)) {
    limits.push(
      'The low end of recall is from generated vectors that are about as hard to search as word vectors.',
    );
  }
  for (const { query, name, scopes, scopesProbed } of corpora) {
    if (scopesProbed >= scopes) continue;
    limits.push(
      `${query} was probed in ${formatInteger(scopesProbed)} of the ${formatInteger(scopes)} scopes of ${name}.`,
    );
  }
  limits.push(
    `Builds are random. A candidate that fails one build in five still passes ${count(builds, 'build')} ${Math.round(100 * 0.8 ** builds)}% of the time.`,
  );
  if (engine === 'embedded') {
    limits.push('Times are those of Postgres in WebAssembly, which is slower than a server.');
  }
  return limits;
}

/** Makes a name for a run that sorts by its time. */
export function makeReportId(createdAt: string): string {
  return `${createdAt.slice(0, 19).replace(/[-:]/g, '').replace('T', '-')}-${randomBytes(2).toString('hex')}`;
}
