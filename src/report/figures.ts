// The figures, tables and phrases of an evaluation that the terminal, Markdown and HTML all show.
import {
  BASELINE,
  count,
  describeScore,
  formatBytes,
  formatDuration,
  formatInteger,
  formatPercent,
  formatScore,
  minBy,
  qualityRank,
  unique,
  type AtSize,
  type CandidateReport,
  type Evidence,
  type PlanReport,
  type PriceReport,
  type Report,
  type ScoreRange,
  type SliceBuild,
  type SliceReport,
} from '../core/index.js';
import { oneLine, type TextTable } from './document.js';

export const SCORE_NAMES = ['recall', 'fill'] as const;
export type ScoreName = (typeof SCORE_NAMES)[number];

export const SCORES_KEY =
  'recall: the share of the nearest rows that came back. fill: the share of the rows asked for that came back.';

export const WORK_KEY = 'work: the cost of one search, in about microseconds.';

export const CANDIDATE_TABLE_KEY = `${SCORES_KEY} Both are of the worst kind of search in the worst build. on index: the fill if Postgres uses the vector index. ${WORK_KEY}`;

export const SLICE_KEY =
  'A slice is one kind of search on one set of rows. In a "crowded scope", nearer rows of other tenants hide the right ones. A "near" query is like the tenant\'s own rows, and a "far" one is not.';

export const PRICE_TABLE_KEY =
  "On the rows that were measured. insert: the pages that writing a row touches, against today's. planning and locks: for one query. safe up to: how many tenants can have an index of their own.";

const SLICE_HEADER = [
  'slice',
  'builds passed',
  'rows',
  'recall',
  'fill',
  'precision',
  'leaks',
  'plan',
  'index forced',
  'fallback',
  'buffers',
  'p50',
  'p95',
  'work',
];

export const AT_SIZE_TABLE_KEY =
  'A verdict goes by the low end of each range, and the least work (the cost of one search) wins. holds up to: the largest table at which it still passes.';

export const EVIDENCE_NAMES: Record<Evidence, string> = {
  generated: 'generated rows',
  script: "your script's rows",
  file: "your file's rows",
  sample: 'a sample of your database',
  production: 'your database',
};

export function recommendationHeadline({
  kind,
  candidates,
  recommendation: { candidate, proven },
}: Report): string {
  if (candidate === null) {
    if (kind === 'suggest') return 'No fix was found';
    return candidates.length > 1
      ? 'No candidate passes'
      : 'No fix was tried, since there are no candidate files';
  }
  return `Recommended${proven === false ? ', but unproven' : ''}: ${candidate === BASELINE ? 'no change' : candidate}`;
}

/** The sentences that follow the reason for a recommendation: how far it holds, and what else would be worth having. */
export function recommendationNotes(report: Report): string[] {
  const winner = report.candidates.find(({ name }) => name === report.recommendation.candidate);
  return [...(winner ? describeAtSize(winner, report) : []), ...recommendationOptions(report)];
}

/** Says what stands in the recommendation's way, what would be better, and how to settle what is unproven. */
export function recommendationOptions(report: Report, { isBrief = false } = {}): string[] {
  const { candidate, cheaper, toSettle, upgrade, alternative } = report.recommendation;
  const find = (name: string | null | undefined) => report.candidates.find((each) => each.name === name);
  const winner = find(candidate);
  const rival = find(cheaper);
  const share = (rival?.atSize?.work ?? 0) / (winner?.atSize?.work ?? 1);
  return [
    winner?.unwritable === undefined
      ? []
      : `It has to be applied by hand. advisor generate cannot write it, since ${winner.unwritable}.`,
    describeRoomierFix(winner, report) ?? [],
    rival
      ? `${rival.name} would give Postgres ${share.toFixed(2)} times the load, but it is unproven${isBrief ? describeSafeSize(rival) : `: ${rival.reason}`}.`
      : [],
    toSettle ? `To settle that, ${toSettle}.` : [],
    upgrade
      ? `An upgrade to pgvector ${upgrade.pgvector} would be the better fix: ${upgrade.candidate} would then be recommended.`
      : [],
    alternative
      ? `The alternative is ${alternative.candidate}, which passes at ${alternative.workRatio.toFixed(2)} times the load, but has to be applied by hand. advisor generate cannot write it, since ${alternative.unwritable}.`
      : [],
  ].flat();
}

/** If the winner may not survive a doubling of the table, this names the cheapest passing fix that would. */
function describeRoomierFix(
  winner: CandidateReport | undefined,
  { candidates, judgedRows = 0 }: Report,
): string | undefined {
  const hasRoom = ({ holdsUpTo }: AtSize) => holdsUpTo === null || holdsUpTo >= 2 * judgedRows;
  if (!winner?.atSize || hasRoom(winner.atSize)) return undefined;
  const roomy = candidates.flatMap(({ name, verdict, unwritable, atSize }) =>
    verdict === 'pass' && unwritable === undefined && atSize && hasRoom(atSize) ? { name, ...atSize } : [],
  );
  if (roomy.length === 0) return undefined;
  const { name, holdsUpTo, work } = minBy(roomy, (each) => each.work);
  const size = holdsUpTo === null ? 'at any size' : `up to about ${count(holdsUpTo, 'row')}`;
  return `${name} holds ${size}, at ${(work / winner.atSize.work).toFixed(1)} times the load.`;
}

function describeSafeSize({ atSize }: CandidateReport): string {
  return atSize?.holdsUpTo ? ` past about ${count(atSize.holdsUpTo, 'row')}` : ', and may lose rows';
}

/** Whether the recommendation is a change that `advisor generate` can write. */
export function canBeGenerated({ candidates, recommendation: { candidate, changes } }: Report): boolean {
  const { unwritable } = candidates.find(({ name }) => name === candidate) ?? {};
  // A report of the first release has no `unwritable`, so there only partitioning can be told.
  return changes.length > 0 && unwritable === undefined && !changes.includes('partition');
}

/** The same as `describeExpectation`, for a place that does not say elsewhere which rows were measured. */
export function describeAtSize(candidate: CandidateReport, report: Report): string[] {
  const { evidence } = report;
  const text = evidence && describeExpectation(candidate, report, `, going by ${EVIDENCE_NAMES[evidence]}`);
  return text ? [text] : [];
}

/** Says what to expect of a candidate in production, and to what size. A report of the first release does not know. */
export function describeExpectation(
  { atSize }: CandidateReport,
  { judgedRows, bars }: Report,
  source = '',
): string | undefined {
  if (!atSize || judgedRows === undefined) return undefined;
  const { recall, fill, holdsUpTo } = atSize;
  const atLeast = (score: ScoreName, { low, high }: ScoreRange) =>
    `${low > 0 && formatScore(low) !== formatScore(high) ? 'at least ' : low === 0 && high > 0 ? 'as few as ' : ''}${describeScore(score, low, bars.k)}`;
  const expected = `At ${count(judgedRows, 'row')}${source}, expect a search to get ${atLeast('fill', fill)}, including ${atLeast('recall', recall)}.`;
  if (holdsUpTo === null) return `${expected} That holds at any size.`;
  return holdsUpTo > 0
    ? `${expected} Once the table passes about ${count(holdsUpTo, 'row')}, results may fall short.`
    : expected;
}

/** The table has a row for each candidate that was measured. Its first title says what the figures are about. */
export function atSizeTable({ candidates, judgedRows = 0 }: Report): TextTable {
  const row = (name: string, { recall, fill, work, holdsUpTo }: AtSize) => [
    name,
    formatRange(recall),
    formatRange(fill),
    formatInteger(work),
    holdsUpTo === null ? 'any size' : formatFigure(holdsUpTo || null, (rows) => `~${count(rows, 'row')}`),
  ];
  return {
    header: [`at ${count(judgedRows, 'row')}`, 'recall', 'fill', 'work', 'holds up to'],
    rows: candidates.flatMap(({ name, atSize }) => (atSize ? [row(name, atSize)] : [])),
  };
}

function formatRange({ low, high }: ScoreRange): string {
  return unique([low, high].map(formatScore)).join(' to ');
}

/** The winner's file, followed by each fallback statement that the winner adds. Empty if the winner has no file. */
export function recommendedSql({ candidates, recommendation }: Report): string {
  const [baseline] = candidates;
  const winner = candidates.find(({ name }) => name === recommendation.candidate);
  if (!winner?.sql) return '';
  const fallbacks = winner.fallbacks
    .filter(({ sql }) => !baseline?.fallbacks.some((each) => each.sql === sql))
    .map(({ query, sql }) => `-- When ${oneLine(query)} returns fewer rows than its LIMIT, run:\n${sql};`);
  return [winner.sql.trim(), ...fallbacks].join('\n\n');
}

export function describeBars({ bars: { k, recall, fill, p95Ms } }: Report): string {
  return `recall@${k} >= ${recall}, fill >= ${fill}${p95Ms === undefined ? '' : `, p95 <= ${p95Ms} ms`}`;
}

export function candidateTable({ candidates }: Report, { hasReasons }: { hasReasons: boolean }): TextTable {
  const titles = ['candidate', 'verdict', 'recall', 'fill', 'on index', 'p95', 'work', 'indexes', 'build'];
  return {
    header: hasReasons ? [...titles, 'why'] : titles,
    rows: candidates.map((each) => [
      each.name,
      each.verdict,
      formatFigure(each.recall, formatScore),
      formatFigure(each.fill, formatScore),
      formatFigure(each.fillIfFlipped, formatScore),
      formatFigure(each.p95Ms, formatDuration),
      formatFigure(each.work, formatInteger),
      formatFigure(each.indexBytes, formatBytes),
      formatFigure(each.buildMs || null, formatDuration),
      ...(hasReasons ? [each.reason] : []),
    ]),
  };
}

/** The table has a row for each of the candidates whose price was measured. */
export function priceTable(candidates: readonly CandidateReport[], firstTitle = 'candidate'): TextTable {
  const row = (name: string, price: PriceReport) => [
    name,
    formatInteger(price.indexes),
    formatFigure(price.insertCost, (cost) => `${cost.toFixed(2)}x`),
    `${price.planningMs.toFixed(2)} ms`,
    formatInteger(price.locks),
    formatFigure(price.safeScopes?.scopes, (most) => `~${count(most, 'scope')}`),
  ];
  return {
    header: [firstTitle, 'index count', 'insert', 'planning', 'locks', 'safe up to'],
    rows: candidates.flatMap(({ name, price }) => (price ? [row(name, price)] : [])),
  };
}

export function sliceTable(slices: readonly SliceReport[]): TextTable {
  return { header: SLICE_HEADER, rows: slices.map(sliceRow) };
}

/** The figures are those of the worst build, except latency and work. Brackets hold the change from the baseline. */
function sliceRow(slice: SliceReport): string[] {
  const { builds, plans, change } = slice;
  const { chosen } = minBy(builds, (build) => qualityRank(build.chosen));
  const { forced } = minBy(builds, (build) => build.forced?.fill ?? 1);
  const withChange = (text: string, difference: number | undefined, format: (value: number) => string) =>
    difference === undefined
      ? text
      : `${text} (${difference < 0 ? '-' : '+'}${format(Math.abs(difference))})`;
  const rows = (value: number) => String(Number(value.toFixed(1)));

  return [
    sliceTitle(slice),
    `${builds.filter(({ misses }) => misses.length === 0).length} of ${builds.length}`,
    `${rows(chosen.rows)} of ${rows(chosen.trueRows)}`,
    withChange(formatScore(slice.recall), change?.recall, (value) => value.toFixed(2)),
    withChange(formatScore(slice.fill), change?.fill, (value) => value.toFixed(2)),
    formatScore(chosen.precision),
    formatInteger(Math.max(...builds.map((build) => build.chosen.leaks))),
    planKinds(plans.filter(({ kind }) => kind === 'chosen')).join(', '),
    forced
      ? `fill ${formatScore(forced.fill)}, recall ${formatScore(forced.recall)}, at ${forced.costRatio.toFixed(1)} times the cost`
      : '-',
    chosen.fallbacksFired > 0
      ? `${chosen.fallbacksFired} of ${chosen.probes}; first pass ${rows(chosen.firstPassRows)} rows`
      : '-',
    formatInteger(chosen.buffers),
    formatDuration((builds.find(({ timed }) => timed)?.chosen ?? chosen).p50Ms),
    withChange(formatDuration(slice.p95Ms), change?.p95Ms, formatDuration),
    withChange(formatInteger(slice.work), change?.work, formatInteger),
  ];
}

export function corpusTable({ corpora }: Report): TextTable {
  return {
    header: ['corpus', 'kind', 'query', 'rows', 'dimensions', 'scopes', 'probed', 'build', 'dead tuples'],
    rows: corpora.map((each) => [
      each.name,
      each.kind,
      each.query,
      ...[each.rows, each.dimensions, each.scopes, each.scopesProbed].map(formatInteger),
      each.build ?? '-',
      formatFigure(each.churn, formatPercent),
    ]),
  };
}

export function provenanceLines({ id, createdAt, timings, provenance }: Report): string[] {
  const { profile = 'standard', servers = 1, resumed = 0 } = provenance;
  const { engine, versions, seed, builds, jobs, git, hardware } = provenance;
  return [
    `Run ${id}, at ${createdAt}, in ${formatDuration(timings.wallMs)}`,
    `advisor ${versions.advisor}, Node ${versions.node}, Postgres ${versions.postgres} (${engine}), pgvector ${versions.pgvector}`,
    `Profile ${profile}, seed ${seed}, ${count(builds, 'build')}, ${count(jobs, 'job')}${servers > 1 ? ` on each of ${servers} servers` : ''}`,
    ...(resumed > 0
      ? [`${count(resumed, 'build')} taken over from an earlier run with the same inputs`]
      : []),
    git ? `Commit ${git.commit}${git.dirty ? ', with uncommitted changes' : ''}` : 'Not in a git repository',
    `${hardware.cpu}, ${count(hardware.cores, 'core')}, ${formatBytes(hardware.memoryBytes)}, ${hardware.platform}`,
  ];
}

export function sliceTitle({ query, corpus, name }: Pick<SliceReport, 'query' | 'corpus' | 'name'>): string {
  return `${query} / ${corpus} / ${name}`;
}

export function planTitle(slice: SliceReport, { kind, scope, buffers }: PlanReport): string {
  return `${sliceTitle(slice)}: ${kind} plan${scope && ` for ${scope}`}, ${count(buffers, 'buffer')}`;
}

/** Which kinds of plan occur: `index` scans a vector index, and `exact` does not. */
export function planKinds(plans: readonly PlanReport[]): string[] {
  return unique(plans.map(({ vectorIndexes }) => (vectorIndexes.length > 0 ? 'index' : 'exact')));
}

/** Whether a slice met the bars in all builds, in some or in none. */
export function sliceStanding({ builds }: SliceReport): 'pass' | 'flaky' | 'fail' {
  const passed = builds.filter(({ misses }) => misses.length === 0).length;
  return passed === builds.length ? 'pass' : passed === 0 ? 'fail' : 'flaky';
}

/** The lowest score with the vector index forced, among the builds that broke `latent-starvation`. Infinity if none did. */
export function lowestFailingForcedScore(builds: readonly SliceBuild[], name: ScoreName): number {
  const failing = builds.filter(({ misses }) => misses.some(({ rule }) => rule === 'latent-starvation'));
  return Math.min(...failing.map(({ forced }) => forced?.[name] ?? Infinity));
}

/** A build's score. If the planner is close to choosing the vector index, it is the lower of the chosen and forced scores. */
export function scoreIfFlipped({ chosen, forced }: SliceBuild, name: ScoreName): number {
  return forced && forced.nearProbes > 0 ? Math.min(chosen[name], forced[name]) : chosen[name];
}

/** Formats a figure, or gives a dash for one that was not measured. */
export function formatFigure(value: number | null | undefined, format: (value: number) => string): string {
  return value === null || value === undefined ? '-' : format(value);
}
