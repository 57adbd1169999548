// The tables that Markdown and HTML both show.
import {
  count,
  formatBytes,
  formatDuration,
  integer,
  minBy,
  percent,
  qualityRank,
  score,
  type PlanReport,
  type Report,
  type SliceReport,
} from '../core/index.js';
import { CANDIDATE_COLUMNS, formatFigure, planKinds, PRICE_COLUMNS } from './figures.js';

export interface TextTable {
  readonly header: readonly string[];
  readonly rows: readonly (readonly string[])[];
}

export function candidateTable({ candidates }: Report): TextTable {
  return {
    header: ['candidate', 'verdict', ...CANDIDATE_COLUMNS.map(({ title }) => title), 'why'],
    rows: candidates.map((each) => [
      each.name,
      each.verdict,
      ...CANDIDATE_COLUMNS.map(({ of }) => of(each)),
      each.reason,
    ]),
  };
}

export function priceTable({ candidates }: Report): TextTable {
  return {
    header: ['candidate', ...PRICE_COLUMNS.map(({ title }) => title)],
    rows: candidates
      .filter(({ price }) => price)
      .map((each) => [each.name, ...PRICE_COLUMNS.map(({ of }) => of(each))]),
  };
}

export function sliceTable(slices: readonly SliceReport[]): TextTable {
  return { header: SLICE_HEADER, rows: slices.map(sliceRow) };
}

export function corpusTable({ corpora }: Report): TextTable {
  return {
    header: ['corpus', 'kind', 'query', 'rows', 'dimensions', 'scopes', 'probed', 'build', 'dead tuples'],
    rows: corpora.map((each) => [
      each.name,
      each.kind,
      each.query,
      ...[each.rows, each.dimensions, each.scopes, each.scopesProbed].map(integer),
      each.build ?? '-',
      formatFigure(each.churn, percent),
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

/** The worst build's figures, but for latency. Those in brackets are the change from the baseline. */
function sliceRow(slice: SliceReport): string[] {
  const { builds, plans, change } = slice;
  const { chosen } = minBy(builds, (build) => qualityRank(build.chosen));
  const { forced } = minBy(builds, (build) => build.forced?.fill ?? 1);
  const against = (text: string, difference: number | undefined, format: (value: number) => string) =>
    difference === undefined
      ? text
      : `${text} (${difference < 0 ? '-' : '+'}${format(Math.abs(difference))})`;
  const rows = (value: number) => String(Number(value.toFixed(1)));

  return [
    sliceTitle(slice),
    `${builds.filter(({ misses }) => misses.length === 0).length} of ${builds.length}`,
    `${rows(chosen.rows)} of ${rows(chosen.trueRows)}`,
    against(score(slice.recall), change?.recall, (value) => value.toFixed(2)),
    against(score(slice.fill), change?.fill, (value) => value.toFixed(2)),
    score(chosen.precision),
    integer(Math.max(...builds.map((build) => build.chosen.leaks))),
    planKinds(plans.filter(({ kind }) => kind === 'chosen')).join(', '),
    forced
      ? `fill ${score(forced.fill)}, recall ${score(forced.recall)}, at ${forced.costRatio.toFixed(1)} times the cost`
      : '-',
    chosen.fallbacksFired > 0
      ? `${chosen.fallbacksFired} of ${chosen.probes}; first pass ${rows(chosen.firstPassRows)} rows`
      : '-',
    integer(chosen.buffers),
    formatDuration((builds.find(({ timed }) => timed)?.chosen ?? chosen).p50Ms),
    against(formatDuration(slice.p95Ms), change?.p95Ms, formatDuration),
    against(integer(slice.work), change?.work, integer),
  ];
}
