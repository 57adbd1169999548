// The top of the page: what to do and what it changes, for a reader who has never heard of HNSW.
import {
  at,
  capitalised,
  count,
  formatBytes,
  formatDuration,
  integer,
  isGeneratedCorpus,
  list,
  meetsBar,
  unique,
  type CandidateReport,
  type Report,
} from '../../core/index.js';
import { formatFigure, recommendationHeadline, recommendedSql } from '../figures.js';
import { afterwards, nearest, today } from './lead.js';
import { withSymbol } from './marks.js';
import { bullets, code, html, note, paragraph, type HtmlContent, type Markup } from './markup.js';
import { barPercent, scorePercent } from './shown.js';

export function decisionSection(report: Report, warnings: readonly string[]): Markup {
  const { id, recommendation, candidates } = report;
  const caveats = [...warnings, ...report.caveats];
  const baseline = at(candidates, 0);
  const rival = candidates
    .slice(1)
    .find(({ name }) => name === (recommendation.candidate ?? recommendation.closest));
  const winner = recommendation.candidate === null ? undefined : rival;
  const sql = recommendedSql(report);
  return html`<header id="decision">
    ${note(`advisor report ${id}`)}
    <h1>${recommendationHeadline(report)}</h1>
    <p class="lead">${today(baseline, report)} ${winner && afterwards(winner, report)}</p>
    ${beforeAndAfter(rival ? [baseline, rival] : [baseline], report)} ${note(measuredOn(report))}
    ${paragraph(`${winner ? 'Why this one' : 'Why'}: ${recommendation.reason}.`)}
    ${sql && [html`<h3>The change</h3>`, code(sql), nextStep(report)]}
    ${
      caveats.length > 0 &&
      html`<aside>
        <h3>Bear in mind</h3>
        ${bullets(caveats)}
      </aside>`
    }
  </header>`;
}

function measuredOn({ corpora }: Report): string {
  const each = corpora.map(({ name, kind, rows }) => {
    const origin = kind === 'adversarial' ? ', placed to defeat the index' : '';
    return `${name} (${count(rows, isGeneratedCorpus({ kind }) ? 'generated row' : 'row')}${origin})`;
  });
  return `Measured on a throwaway copy of the schema, and not on production, with ${list(unique(each))}.`;
}

interface Measure {
  readonly title: string;
  readonly detail: string;
  readonly of: (candidate: CandidateReport) => HtmlContent;
}

function beforeAndAfter(sides: readonly CandidateReport[], report: Report): Markup {
  const after = (name: string) =>
    report.recommendation.candidate === null ? html`Closest<small>${name}</small>` : 'After';
  const kind = (index: number) => (index === 0 ? 'before' : 'after');
  const heads = sides.map(
    ({ name }, index) => html`<th class="${kind(index)}">${index === 0 ? 'Today' : after(name)}</th>`,
  );
  const rows = measuresOf(sides, report).map(
    ({ title, detail, of }) =>
      html`<tr>
        <th>${title}<small>${detail}</small></th>
        ${sides.map((side, index) => html`<td class="${kind(index)}">${of(side)}</td>`)}
      </tr>`,
  );
  return html`<table class="decision">
    <thead>
      <tr>
        <th></th>
        ${heads}
      </tr>
    </thead>
    <tbody>
      ${rows}
    </tbody>
  </table>`;
}

function measuresOf(sides: readonly CandidateReport[], { bars }: Report): Measure[] {
  const scored = (value: number | null, bar: number) =>
    value === null ? '-' : withSymbol(meetsBar(value, bar) ? 'pass' : 'fail', scorePercent(value));
  const scores = (['fill', 'recall'] as const).flatMap((score): Measure[] => {
    const title = score === 'fill' ? 'Rows returned' : `${capitalised(nearest(bars.k))} found`;
    const flipped = `${score}IfFlipped` as const;
    const willMiss = sides.some(
      (side) => meetsBar(side[score] ?? 0, bars[score]) && !meetsBar(side[flipped] ?? 1, bars[score]),
    );
    const detail = `${score}, worst case; must reach ${barPercent(bars[score])}`;
    const later = { title: '… once Postgres takes the index', detail: 'measured by forcing it' };
    return [
      { title, detail, of: (side) => scored(side[score], bars[score]) },
      ...(willMiss ? [{ ...later, of: (side: CandidateReport) => scored(side[flipped], bars[score]) }] : []),
    ];
  });
  return [
    ...scores,
    { title: 'Time for a slow search', ...latency(bars.p95Ms) },
    {
      title: 'Work for a search',
      detail: 'pages read and distances computed; less is better',
      of: ({ work }) => formatFigure(work, integer),
    },
    {
      title: 'Size of the indexes',
      detail: 'on the rows measured',
      of: ({ indexBytes }) => formatFigure(indexBytes, formatBytes),
    },
  ];
}

/** A bar is held against each slice of each build, and not against all probes together. */
function latency(bar: number | undefined): Omit<Measure, 'title'> {
  if (bar === undefined)
    return { detail: 'p95 latency', of: ({ p95Ms }) => formatFigure(p95Ms, formatDuration) };
  return {
    detail: `p95 latency, worst case; must stay within ${bar} ms`,
    of: ({ slices }) => {
      const worst = Math.max(0, ...slices.flatMap(({ builds }) => builds.map(({ chosen }) => chosen.p95Ms)));
      return withSymbol(worst <= bar ? 'pass' : 'fail', formatDuration(worst));
    },
  };
}

function nextStep({ recommendation: { changes } }: Report): HtmlContent {
  return (
    !changes.includes('partition') &&
    note(
      html`<code>advisor generate</code> writes the production migration for it, and lists what the
        application has to change.`,
    )
  );
}
