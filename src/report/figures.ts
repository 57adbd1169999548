// How each figure is written, in the terminal and in Markdown alike.
import {
  BASELINE,
  count,
  formatBytes,
  formatDuration,
  integer,
  score,
  unique,
  type CandidateReport,
  type Finding,
  type PlanReport,
  type Report,
} from '../core/index.js';

const UNMEASURED = '-';

export interface CandidateColumn {
  readonly title: string;
  readonly of: (candidate: CandidateReport) => string;
}

export const CANDIDATE_COLUMNS: readonly CandidateColumn[] = [
  { title: 'recall', of: ({ recall }) => formatFigure(recall, score) },
  { title: 'fill', of: ({ fill }) => formatFigure(fill, score) },
  { title: 'if flipped', of: ({ fillIfFlipped }) => formatFigure(fillIfFlipped, score) },
  { title: 'p95', of: ({ p95Ms }) => formatFigure(p95Ms, formatDuration) },
  { title: 'work', of: ({ work }) => formatFigure(work, integer) },
  { title: 'indexes', of: ({ indexBytes }) => formatFigure(indexBytes, formatBytes) },
  { title: 'build', of: ({ buildMs }) => formatFigure(buildMs || null, formatDuration) },
];

export const PRICE_COLUMNS: readonly CandidateColumn[] = [
  { title: 'index count', of: ({ price }) => formatFigure(price?.indexes, integer) },
  { title: 'insert', of: ({ price }) => formatFigure(price?.insertCost, (cost) => `${cost.toFixed(2)}x`) },
  { title: 'planning', of: ({ price }) => formatFigure(price?.planningMs, (ms) => `${ms.toFixed(2)} ms`) },
  { title: 'locks', of: ({ price }) => formatFigure(price?.locks, integer) },
  {
    title: 'safe up to',
    of: ({ price }) => formatFigure(price?.safeScopes?.scopes, (most) => `~${count(most, 'scope')}`),
  },
];

export const PRICE_TABLE_KEY =
  "At the size of the corpus. insert: the buffers that a written row touches, against the baseline's. planning and locks: for one query. safe up to: projected, for an index for each scope.";

export const CANDIDATE_TABLE_KEY =
  'recall and fill: worst slice of the worst build. if flipped: fill with the vector index forced, wherever Postgres is near to taking it.';

export function recommendationHeadline({ recommendation: { candidate } }: Report): string {
  if (candidate === null) return 'Nothing passes';
  return candidate === BASELINE ? 'Recommended: no change' : `Recommended: ${candidate}`;
}

export function describeBars({ bars: { k, recall, fill, p95Ms } }: Report): string {
  return `recall@${k} >= ${recall}, fill >= ${fill}${p95Ms === undefined ? '' : `, p95 <= ${p95Ms} ms`}`;
}

/** The winner's file, followed by any fallback statement that its directive stands for. */
export function recommendedSql({ candidates, recommendation }: Report): string | undefined {
  const [baseline] = candidates;
  const winner = candidates.find(({ name }) => name === recommendation.candidate);
  if (!winner?.sql) return undefined;
  const added = winner.fallbacks.filter(({ sql }) => !baseline?.fallbacks.some((each) => each.sql === sql));
  return [
    winner.sql.trim(),
    ...added.map(
      ({ query, sql }) => `-- When ${oneLine(query)} returns fewer rows than its LIMIT, run:\n${sql};`,
    ),
  ].join('\n\n');
}

/** What to do about a finding, or why nothing need be. */
export function findingAdvice({ help, waived }: Pick<Finding, 'help' | 'waived'>): string {
  return waived === undefined ? `help: ${help}` : `waived: ${waived}`;
}

export function planKinds(plans: readonly PlanReport[]): string[] {
  return unique(plans.map(({ vectorIndexes }) => (vectorIndexes.length > 0 ? 'index' : 'exact')));
}

export function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}]+/gu, ' ');
}

export function formatFigure(value: number | null | undefined, format: (value: number) => string): string {
  return value === null || value === undefined ? UNMEASURED : format(value);
}
