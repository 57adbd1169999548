// The top of the page: what to do and what it changes, for a reader who has never heard of HNSW.
import {
  at,
  capitalised,
  count,
  formatBytes,
  formatDuration,
  formatInteger,
  isGeneratedCorpus,
  list,
  meetsBar,
  unique,
  type CandidateReport,
  type Report,
} from '../../core/index.js';
import {
  formatFigure,
  recommendationHeadline,
  recommendationNotes,
  recommendedSql,
  type ScoreName,
} from '../figures.js';
import { afterEvaluation, type NextStep } from '../summary/next.js';
import { barPercent, isOnAdversarialCorpus, scorePercent, withSymbol } from './charts.js';
import { bullets, code, html, note, paragraph, type HtmlContent, type Markup } from './markup.js';

export function decisionSection(report: Report, warnings: readonly string[]): Markup {
  const { id, recommendation, candidates } = report;
  const caveats = unique([...warnings, ...report.caveats]);
  const baseline = at(candidates, 0);
  // The baseline is compared with the winner or, if nothing passes, with the candidate that came closest.
  const rival = candidates
    .slice(1)
    .find(({ name }) => name === (recommendation.candidate ?? recommendation.closest));
  const winner = recommendation.candidate === null ? undefined : rival;
  const sql = recommendedSql(report);
  return html`<header id="decision">
    ${note(`advisor report ${id}`)}
    <h1>${recommendationHeadline(report)}</h1>
    <p class="lead">${describeToday(baseline, report)} ${winner && describeAfterChange(winner, report)}</p>
    ${beforeAndAfter(rival ? [baseline, rival] : [baseline], report)} ${note(describeCorpora(report))}
    ${paragraph(`${winner ? 'Why this one' : 'Why'}: ${recommendation.reason}.`)}
    ${recommendationNotes(report).map(paragraph)} ${sql && [html`<h3>The change</h3>`, code(sql)]}
    ${nextStep(afterEvaluation(report, {}))}
    ${
      caveats.length > 0 &&
      html`<aside>
        <h3>Bear in mind</h3>
        ${bullets(caveats)}
      </aside>`
    }
  </header>`;
}

function describeCorpora({ corpora }: Report): string {
  const described = corpora.map(({ name, kind, rows }) => {
    const origin = kind === 'adversarial' ? ', placed to defeat the index' : '';
    return `${name} (${count(rows, isGeneratedCorpus({ kind }) ? 'generated row' : 'row')}${origin})`;
  });
  return `Measured on a throwaway copy of the schema, and not on production, with ${list(unique(described))}.`;
}

interface ComparisonRow {
  readonly title: string;
  readonly detail: string;
  readonly cell: (candidate: CandidateReport) => HtmlContent;
}

function beforeAndAfter(sides: readonly CandidateReport[], report: Report): Markup {
  const after = (name: string) =>
    report.recommendation.candidate === null ? html`Closest<small>${name}</small>` : 'After';
  const cssClass = (index: number) => (index === 0 ? 'before' : 'after');
  const heads = sides.map(
    ({ name }, index) => html`<th class="${cssClass(index)}">${index === 0 ? 'Today' : after(name)}</th>`,
  );
  const rows = comparisonRows(sides, report).map(
    ({ title, detail, cell }) =>
      html`<tr>
        <th>${title}<small>${detail}</small></th>
        ${sides.map((side, index) => html`<td class="${cssClass(index)}">${cell(side)}</td>`)}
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

function comparisonRows(sides: readonly CandidateReport[], report: Report): ComparisonRow[] {
  const { bars } = report;
  const scored = (value: number | null, bar: number) =>
    value === null ? '-' : withSymbol(meetsBar(value, bar) ? 'pass' : 'fail', scorePercent(value));
  const scores = (['fill', 'recall'] as const).flatMap((score): ComparisonRow[] => {
    const title = score === 'fill' ? 'Rows returned' : `${capitalised(nearestRows(bars.k))} found`;
    const flipped = `${score}IfFlipped` as const;
    const willMiss = sides.some(
      (side) =>
        isFlipAtIssue(side, report) &&
        meetsBar(side[score] ?? 0, bars[score]) &&
        !meetsBar(side[flipped] ?? 1, bars[score]),
    );
    const detail = `${score}, worst case; must reach ${barPercent(bars[score])}`;
    const later = { title: '… once Postgres takes the index', detail: 'measured by forcing it' };
    return [
      { title, detail, cell: (side) => scored(side[score], bars[score]) },
      ...(willMiss
        ? [{ ...later, cell: (side: CandidateReport) => scored(side[flipped], bars[score]) }]
        : []),
    ];
  });
  return [
    ...scores,
    { title: 'Time for a slow search', ...latencyRow(bars.p95Ms) },
    {
      title: 'Cost of a search',
      detail: 'work: pages read and distances computed; less is better',
      cell: ({ work }) => formatFigure(work, formatInteger),
    },
    {
      title: 'Size of the indexes',
      detail: 'on the rows measured',
      cell: ({ indexBytes }) => formatFigure(indexBytes, formatBytes),
    },
  ];
}

/** A candidate may score badly on a vector index that the planner is far from choosing, which does not count against it. */
function isFlipAtIssue({ name, verdict }: CandidateReport, { findings }: Report): boolean {
  const isLatent = findings.some(({ rule, candidate }) => rule === 'latent-starvation' && candidate === name);
  return isLatent || verdict === 'fail' || verdict === 'flaky';
}

/** The latency bar applies to each slice of each build, so with a bar the row shows the worst of those. */
function latencyRow(bar: number | undefined): Omit<ComparisonRow, 'title'> {
  if (bar === undefined) {
    return { detail: 'p95 latency', cell: ({ p95Ms }) => formatFigure(p95Ms, formatDuration) };
  }
  return {
    detail: `p95 latency, worst case; must stay within ${bar} ms`,
    cell: ({ slices }) => {
      const worst = Math.max(0, ...slices.flatMap(({ builds }) => builds.map(({ chosen }) => chosen.p95Ms)));
      return withSymbol(worst <= bar ? 'pass' : 'fail', formatDuration(worst));
    },
  };
}

export function nextStep({ purpose, command }: NextStep): HtmlContent {
  return paragraph(html`Next, ${purpose}: <code>${command}</code>`);
}

/** The page's opening sentence, on how searches do today. It avoids advisor's own terms, such as slice and fill. */
function describeToday(baseline: CandidateReport, report: Report): string {
  const { name, verdict, reason, slices } = baseline;
  const { bars, findings } = report;
  if (findings.some(({ rule, candidate }) => rule === 'scope-leak' && candidate === name)) {
    return 'Today, a search returns rows that its own filter should keep out.';
  }
  const missed = (scores: Record<ScoreName, number | null>) =>
    (['fill', 'recall'] as const).find((score) => !meetsBar(scores[score] ?? 1, bars[score]));
  const describeShortfall = (score: ScoreName, value: number | null) => {
    const amount = value === 0 ? 'none' : `on average only ${formatFigure(value, scorePercent)}`;
    return score === 'fill'
      ? `returns ${amount} of the rows that it should`
      : `finds ${amount} of ${nearestRows(bars.k)}`;
  };
  const flipped = { fill: baseline.fillIfFlipped, recall: baseline.recallIfFlipped };
  const now = missed(baseline);
  const later = isFlipAtIssue(baseline, report) ? missed(flipped) : undefined;
  const meetsBars = verdict === 'pass' || verdict === 'unproven';
  const waived = meetsBars ? ' The config waives that.' : '';

  if (now) {
    const problem = `${describeShortfall(now, baseline[now])}, and Postgres reports no error.`;
    const lifelike = Math.min(
      ...slices.filter((each) => !isOnAdversarialCorpus(each, report)).map((each) => each[now]),
    );
    if (lifelike <= (baseline[now] ?? 0)) return `Today, the worst kind of search ${problem}${waived}`;
    const usual =
      lifelike < Infinity
        ? ` On lifelike rows, the worst kind gets ${scorePercent(lifelike)} on average.`
        : '';
    return `Today, on rows placed to defeat the index, a search ${problem}${usual}${waived}`;
  }
  if (later) {
    return `Searches work today only because Postgres avoids the vector index. If it takes the index, as it may when the table grows, the worst kind ${describeShortfall(later, flipped[later])}.${waived}`;
  }
  return meetsBars
    ? 'Today, every kind of search that was measured returns enough of the right rows.'
    : `Today, searches do not pass: ${reason}.`;
}

function describeAfterChange({ fill, recall }: CandidateReport, { bars }: Report): string {
  return `With this change, even the worst case that was measured returns ${formatFigure(fill, scorePercent)} of its rows, and finds ${formatFigure(recall, scorePercent)} of ${nearestRows(bars.k)}.`;
}

function nearestRows(k: number): string {
  return k === 1 ? 'the nearest rows' : `the ${formatInteger(k)} nearest rows`;
}
