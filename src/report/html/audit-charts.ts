// The charts of one audited statement: each scope's recall, and its fill, against its size.
import * as Plot from '@observablehq/plot';
import { count, formatInteger, uniqueBy, type AuditedScope, type AuditReport } from '../../core/index.js';
import { returnedRows, scopeName } from '../audit/scopes.js';
import type { ScoreName } from '../figures.js';
import {
  BAR_LINE,
  barPercent,
  chartPanel,
  dotMarks,
  legend,
  logAxis,
  SCORE_AXIS,
  scorePercent,
  shortenName,
  type ChartPoint,
} from './charts.js';
import { html, note, type HtmlContent } from './markup.js';

const PANEL = { width: 340, height: 250, marginTop: 12, marginRight: 10, marginLeft: 42, marginBottom: 38 };
const TITLES = { recall: 'Nearest rows found (recall)', fill: 'Rows returned (fill)' };
/** The statements share `MAX_DOTS` for each score, and each chart may have `MIN_DOTS` however many there are. */
const MAX_DOTS = 600;
const MIN_DOTS = 60;
/** The share of a thinned chart's dots that is kept for its worst scopes. */
const WORST_SHARE = 0.2;

interface ScopePoint extends ChartPoint {
  readonly scope: AuditedScope;
}

export function scopeCharts(scopes: readonly AuditedScope[], report: AuditReport): HtmlContent {
  const probed = scopes.filter(({ recall, fill }) => recall !== null && fill !== null);
  const unprobed = scopes.length - probed.length;
  const unprobedNote =
    unprobed > 0 &&
    `${count(unprobed, 'scope was not probed, and is', 'scopes were not probed, and are')} not drawn.`;
  if (probed.length === 0) return unprobedNote && note(unprobedNote);

  const limit = Math.max(MIN_DOTS, Math.floor((MAX_DOTS * scopes.length) / report.scopes.length));
  const panels = (['recall', 'fill'] as const).map((score) => ({
    score,
    points: thin(probed, score, limit),
  }));
  const drawn = panels.flatMap(({ points }) => points);
  const x = logAxis('rows in the scope', drawn, 'x', 6);
  const notes = [
    'Each mark is one scope. The dashed line is what it must reach to pass.',
    probed.some(({ plan }) => plan === 'exact') &&
      'A mark in a grey box is a scope that Postgres sorts exactly. The others go through the vector index.',
    probed.length > limit &&
      `Of the ${formatInteger(probed.length)} that were probed, the worst are drawn singly, and one mark stands for others that lie close together.`,
    unprobedNote,
  ];
  return [
    html`<div class="panels pair">
      ${panels.map(({ score, points }) =>
        chartPanel(
          `${TITLES[score]}: must reach ${barPercent(report.bars[score])}`,
          `The ${score} of each scope against its size`,
          {
            ...PANEL,
            x,
            y: { ...SCORE_AXIS, label: null, insetBottom: 8 },
            marks: [Plot.ruleY([report.bars[score]], BAR_LINE), scopeMarks(points)],
          },
        ),
      )}
    </div>`,
    legend({ pass: 'passes', unproven: 'unproven', fail: 'fails on recall, fill or both' }),
    note(notes.filter(Boolean).join(' ')),
  ];
}

function scopeMarks(points: readonly ScopePoint[]): Plot.Markish[] {
  const exact = points.filter(({ scope }) => scope.plan === 'exact');
  const dots = points.map(({ x, y, scope }) => ({ x, y, style: scope.verdict, title: tooltip(scope) }));
  return [
    exact.length > 0 &&
      Plot.dot(exact, { x: 'x', y: 'y', r: 6.5, symbol: 'square', fill: 'var(--faint)', className: 'exact' }),
    dotMarks(dots, 3),
  ].filter((mark) => mark !== false);
}

function tooltip(scope: AuditedScope): string {
  const { rows, plan, recall } = scope;
  return `${shortenName(scopeName(scope), 80)}: ${count(rows, 'row')}, ${plan ?? 'unknown'} plan, returns ${returnedRows(scope)}, recall ${scorePercent(recall ?? 0)}`;
}

/**
 * Picks at most `limit` scopes to draw. It keeps the worst ones. Of the rest, it keeps one of each verdict and plan in
 * each cell of a grid, which it makes coarser until few enough are left. An outlier has its own cell, so it stays.
 */
function thin(scopes: readonly AuditedScope[], score: ScoreName, limit: number): ScopePoint[] {
  const points = scopes
    .map((scope) => ({ x: Math.max(1, scope.rows), y: scope[score] ?? 0, scope }))
    .sort((a, b) => a.y - b.y);
  const worst = points.splice(0, Math.ceil(limit * WORST_SHARE));
  let rest = points;
  for (let cell = 0.005; worst.length + rest.length > limit; cell *= 1.25) {
    // The x axis is usually about four powers of ten wide, so this makes a cell roughly square.
    const cellOf = ({ x, y, scope }: ScopePoint) =>
      [Math.floor(Math.log10(x) / 4 / cell), Math.floor(y / cell), scope.verdict, scope.plan].join();
    rest = uniqueBy(rest, cellOf);
  }
  return [...worst, ...rest];
}
