import { minBy, unique } from '../collections.js';
import { formatPosition } from '../errors.js';
import { quality } from '../measure/score.js';
import { count, integer, score } from '../words.js';
import {
  CANDIDATE_COLUMNS,
  COLUMN_KEY,
  describeBars,
  duration,
  figure,
  headline,
  percent,
  PRICE_COLUMNS,
  PRICE_KEY,
  recommendedSql,
  size,
} from './figures.js';
import { bullets, codeBlock, escape, folded, table } from './markdown-syntax.js';
import type { CandidateReport, Finding, IndexUse, Report, SliceReport } from './report.js';

/** `more` goes after the summary, and before the detail. */
export function renderMarkdown(report: Report, more: readonly string[] = []): string {
  const sql = recommendedSql(report);
  const sections = [
    `# ${escape(headline(report))}`,
    `Why: ${escape(report.recommendation.reason)}.`,
    sql && codeBlock('sql', sql),
    '## Candidates',
    table(
      ['candidate', 'verdict', ...CANDIDATE_COLUMNS.map(({ title }) => title), 'why'],
      report.candidates.map((each) => [
        each.name,
        each.verdict,
        ...CANDIDATE_COLUMNS.map(({ of }) => of(each)),
        each.reason,
      ]),
    ),
    escape(`${COLUMN_KEY} Bars: ${describeBars(report)}.`),
    report.rule,
    ...priceSections(report.candidates.filter(({ price }) => price)),
    ...more,
    '## What this run cannot show',
    bullets([...report.caveats, ...report.limits]),
    ...report.candidates.flatMap((candidate) =>
      candidateSections(
        candidate,
        report.findings.filter((each) => each.candidate === candidate.name),
      ),
    ),
    '## Self-checks',
    'Every figure above has passed these.',
    bullets(report.selfChecks.map(({ description }) => description)),
    ...provenanceSections(report),
  ];
  return `${sections.filter((section) => section).join('\n\n')}\n`;
}

function priceSections(priced: readonly CandidateReport[]): string[] {
  const rows = priced.map((each) => [each.name, ...PRICE_COLUMNS.map(({ of }) => of(each))]);
  const header = ['candidate', ...PRICE_COLUMNS.map(({ title }) => title)];
  return rows.length > 0 ? ['## The price', table(header, rows), escape(PRICE_KEY)] : [];
}

function candidateSections(
  { name, verdict, sql, slices, indexes }: CandidateReport,
  findings: readonly Finding[],
): string[] {
  const partial = indexes.filter(({ predicate }) => predicate);
  const plans = slices.flatMap((slice) =>
    slice.plans.map(
      ({ kind, scope, buffers, text }) =>
        `-- ${titleOf(slice)}: ${kind} plan${scope && ` for ${scope}`}, ${count(buffers, 'buffer')}\n${text}`,
    ),
  );
  return [
    `## ${escape(name)}: ${verdict}`,
    sql ? codeBlock('sql', sql.trim()) : '',
    findings.map(findingItem).join('\n'),
    slices.length > 0 ? table(SLICE_HEADER, slices.map(sliceRow)) : '',
    partial.length > 0
      ? table(
          ['partial index', 'predicate', 'query', 'implied', 'planner can use it', 'missing'],
          partial.map(indexRow),
        )
      : '',
    plans.length > 0 ? folded('Plans', codeBlock('text', plans.join('\n\n'))) : '',
  ];
}

export function findingItem({ severity, rule, message, help, waived, ...position }: Finding): string {
  const place = position.file ? ` (${escape(formatPosition(position))})` : '';
  const advice = waived === undefined ? `Help: ${help}` : `Waived: ${waived}`;
  return `- **${severity} ${rule}**${place}: ${escape(message.replace(/\.?$/, '.'))} ${escape(advice)}`;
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
  const { chosen } = minBy(builds, (build) => quality(build.chosen));
  const { forced } = minBy(builds, (build) => build.forced?.fill ?? 1);
  const against = (text: string, difference: number | undefined, format: (value: number) => string) =>
    difference === undefined
      ? text
      : `${text} (${difference < 0 ? '-' : '+'}${format(Math.abs(difference))})`;
  const kinds = plans
    .filter(({ kind }) => kind === 'chosen')
    .map(({ vectorIndexes }) => (vectorIndexes.length > 0 ? 'index' : 'exact'));
  const rows = (value: number) => String(Number(value.toFixed(1)));

  return [
    titleOf(slice),
    `${builds.filter(({ misses }) => misses.length === 0).length} of ${builds.length}`,
    `${rows(chosen.rows)} of ${rows(chosen.trueRows)}`,
    against(score(slice.recall), change?.recall, (value) => value.toFixed(2)),
    against(score(slice.fill), change?.fill, (value) => value.toFixed(2)),
    score(chosen.precision),
    integer(Math.max(...builds.map((build) => build.chosen.leaks))),
    unique(kinds).join(', '),
    forced
      ? `fill ${score(forced.fill)}, recall ${score(forced.recall)}, at ${forced.costRatio.toFixed(1)} times the cost`
      : '-',
    chosen.fallbacksFired > 0
      ? `${chosen.fallbacksFired} of ${chosen.probes}; first pass ${rows(chosen.firstPassRows)} rows`
      : '-',
    integer(chosen.buffers),
    duration((builds.find(({ timed }) => timed)?.chosen ?? chosen).p50Ms),
    against(duration(slice.p95Ms), change?.p95Ms, duration),
    against(integer(slice.work), change?.work, integer),
  ];
}

function indexRow({ index, predicate, query, implied, planner, missing }: IndexUse): string[] {
  return [index, predicate ?? '', query, implied ?? '-', planner ?? 'unknown', missing.join(' AND ') || '-'];
}

function titleOf({ query, corpus, name }: SliceReport): string {
  return `${query} / ${corpus} / ${name}`;
}

function provenanceSections({ id, createdAt, corpora, timings, provenance }: Report): string[] {
  const { profile = 'standard', servers = 1, resumed = 0 } = provenance;
  const { engine, versions, seed, builds, jobs, git, hardware, plannerSettings, inputs } = provenance;
  return [
    '## Provenance',
    bullets([
      `Run ${id}, at ${createdAt}, in ${duration(timings.wallMs)}`,
      `advisor ${versions.advisor}, Node ${versions.node}, Postgres ${versions.postgres} (${engine}), pgvector ${versions.pgvector}`,
      `Profile ${profile}, seed ${seed}, ${count(builds, 'build')}, ${count(jobs, 'job')}${servers > 1 ? ` on each of ${servers} servers` : ''}`,
      ...(resumed > 0
        ? [`${count(resumed, 'build')} taken over from an earlier run with the same inputs`]
        : []),
      git
        ? `Commit ${git.commit}${git.dirty ? ', with uncommitted changes' : ''}`
        : 'Not in a git repository',
      `${hardware.cpu}, ${count(hardware.cores, 'core')}, ${size(hardware.memoryBytes)}, ${hardware.platform}`,
    ]),
    table(
      ['corpus', 'kind', 'query', 'rows', 'dimensions', 'scopes', 'probed', 'build', 'dead tuples'],
      corpora.map((each) => [
        each.name,
        each.kind,
        each.query,
        ...[each.rows, each.dimensions, each.scopes, each.scopesProbed].map(integer),
        each.build ?? '-',
        figure(each.churn, percent),
      ]),
    ),
    folded('Planner settings', table(['setting', 'value'], Object.entries(plannerSettings))),
    folded('Inputs', table(['file', 'SHA-256'], Object.entries(inputs))),
  ];
}
