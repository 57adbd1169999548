// What the page's charts share: drawing, axes, the symbols for verdicts, and the choice of candidates to show.
// Observable Plot draws each chart to SVG when the report is written, so the page needs no script.
import { createRequire } from 'node:module';
import * as Plot from '@observablehq/plot';
import {
  count,
  hundredths,
  range,
  type CandidateReport,
  type Report,
  type Verdict,
} from '../../core/index.js';
import { oneLine } from '../document.js';
import { html, Markup, note, type HtmlContent } from './markup.js';

// domino is loaded with require, because its type declarations are for a module of another name.
const { createDocument } = createRequire(import.meta.url)('@mixmark-io/domino') as {
  createDocument: () => never;
};

interface SvgElement {
  readonly outerHTML: string;
  setAttribute(name: string, value: string): void;
}

const PANEL_PIXELS = 300;
const WIDE_PIXELS = 800;
const NARROW_PIXELS = 330;

/** The axis of a recall or a fill. */
export const SCORE_AXIS = { domain: [0, 1], ticks: [0, 0.25, 0.5, 0.75, 1], tickFormat: '%', grid: true };

/** `label` is what a screen reader says in place of the chart. */
function drawSvg(label: string, options: Plot.PlotOptions): Markup {
  const drawing = Plot.plot({ ...options, document: createDocument() }) as SvgElement;
  drawing.setAttribute('font-size', '12');
  drawing.setAttribute('role', 'img');
  drawing.setAttribute('aria-label', oneLine(label));
  return new Markup(drawing.outerHTML);
}

/** Draws a chart both wide and narrow, and the stylesheet shows one. A wide chart shrunk to fit a phone is unreadable. */
export function responsiveChart(label: string, draw: (width: number) => Plot.PlotOptions): Markup {
  const atWidth = (width: number) => drawSvg(label, { width, ...draw(width) });
  return html`<figure class="wide">${atWidth(WIDE_PIXELS)}</figure>
    <figure class="narrow">${atWidth(NARROW_PIXELS)}</figure>`;
}

/** One of several small charts, which flow into as many columns as fit. */
export function chartPanel(title: HtmlContent, label: string, options: Plot.PlotOptions): Markup {
  return html`<figure>
    <figcaption>${title}</figcaption>
    ${drawSvg(label, { width: PANEL_PIXELS, ...options })}
  </figure>`;
}

/** A logarithmic axis with some room around one coordinate of the points, and ticks that are round and few. */
export function logAxis(label: string, points: readonly ChartPoint[], axis: 'x' | 'y', maxTicks: number) {
  const values = points.map((point) => point[axis]);
  const low = Math.max(1, Math.min(...values)) / 1.4;
  const high = Math.max(1, ...values) * 1.4;
  const decades = range(16).map((power) => 10 ** power);
  const choices = [[1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]].map((steps) =>
    decades
      .flatMap((decade) => steps.map((step) => step * decade))
      .filter((tick) => tick >= low && tick <= high),
  );
  const powersOfTen = choices.at(-1) ?? [];
  const ticks =
    choices.find(({ length }) => length <= maxTicks) ??
    powersOfTen.filter((_, index) => index % Math.ceil(powersOfTen.length / maxTicks) === 0);
  return { type: 'log' as const, label, domain: [low, high], ticks, tickFormat: '~s', grid: true };
}

/** Shortens a name for a chart by cutting out its middle, because similar names often differ only at the end. */
export function shortenName(name: string, maxLength = 32): string {
  const letters = Array.from(oneLine(name));
  const half = Math.floor((maxLength - 1) / 2);
  return letters.length <= maxLength
    ? letters.join('')
    : `${letters.slice(0, half).join('')}…${letters.slice(-half).join('')}`;
}

/** How each verdict is marked in text (`sign`) and in a chart (`symbol`). Each has its own shape as well as a colour. */
const MARK_STYLES = {
  pass: { sign: '●', tone: 'good', symbol: 'circle', isFilled: true },
  unproven: { sign: '◆', tone: 'doubt', symbol: 'diamond', isFilled: true },
  flaky: { sign: '▲', tone: 'doubt', symbol: 'triangle', isFilled: true },
  fail: { sign: '✕', tone: 'bad', symbol: 'times', isFilled: false },
  ineligible: { sign: '○', tone: 'soft', symbol: 'circle', isFilled: false },
  invalid: { sign: '□', tone: 'soft', symbol: 'square', isFilled: false },
  forced: { sign: '◇', tone: 'bad', symbol: 'diamond2', isFilled: false },
} as const;

/** `forced` marks a score that was measured with the vector index forced, or a projected limit. */
type MarkStyle = Verdict | 'forced';

export function withSymbol(style: MarkStyle, text: HtmlContent = style): Markup {
  const { sign, tone } = MARK_STYLES[style];
  return html`<span class="mark ${tone}">${sign}${text ? ' ' : ''}${text}</span>`;
}

export function legend(entries: Partial<Record<MarkStyle, string>>): Markup {
  const items = Object.entries(entries).map(
    ([style, meaning]) => html`<span>${withSymbol(style as MarkStyle, '')} ${meaning}</span>`,
  );
  return html`<p class="note key">${items}</p>`;
}

export interface ChartPoint {
  readonly x: number;
  readonly y: number;
}

export interface Dot extends ChartPoint {
  readonly style: MarkStyle;
  /** The tooltip. */
  readonly title: string;
}

export function dotMarks(all: readonly Dot[], radius: number): Plot.Markish[] {
  return Object.entries(MARK_STYLES).flatMap(([style, { tone, symbol, isFilled }]) => {
    const matching = all.filter((dot) => dot.style === style);
    const paint = isFilled
      ? { fill: `var(--${tone})`, stroke: 'var(--page)', strokeWidth: 0.5 }
      : { stroke: `var(--${tone})`, strokeWidth: 1.75 };
    return matching.length > 0
      ? Plot.dot(matching, { x: 'x', y: 'y', title: 'title', r: radius, symbol, ...paint })
      : [];
  });
}

/** The style of the line that marks a bar. */
export const BAR_LINE = { stroke: 'var(--ink)', strokeDasharray: '5 4', strokeWidth: 1.25 };

/** An outline in the page's colour, which keeps a label readable where it crosses a line. */
export const LABEL_HALO = { fill: 'var(--ink)', stroke: 'var(--page)', strokeWidth: 4 };

const MAX_CHARTED = 12;

/** The measured candidates. If there are too many for a chart, it keeps the baseline, the winner and the best of the others. */
export function chartedCandidates({ candidates, recommendation }: Report): CandidateReport[] {
  const measured = candidates.filter(({ slices }) => slices.length > 0);
  const leading = [candidates[0]?.name, recommendation.candidate, recommendation.closest];
  const rank = ({ name, verdict }: CandidateReport) =>
    leading.includes(name) ? 0 : verdict === 'pass' ? 1 : 2;
  const cost = (each: CandidateReport) => (rank(each) === 1 ? (each.work ?? 0) : -(each.recall ?? 0));
  const best = measured.toSorted((a, b) => rank(a) - rank(b) || cost(a) - cost(b)).slice(0, MAX_CHARTED);
  return measured.filter((each) => best.includes(each));
}

/** Tells the reader if `chartedCandidates` left any out. */
export function omittedNote(report: Report): HtmlContent {
  const { length } = report.candidates.filter(({ slices }) => slices.length > 0);
  const text = `These are the best ${MAX_CHARTED} of ${count(length, 'candidate')}. The figures of all are under "Check every number".`;
  return length > MAX_CHARTED && note(text);
}

export function isOnAdversarialCorpus({ corpus }: { readonly corpus: string }, { corpora }: Report): boolean {
  return corpora.some(({ name, kind }) => name === corpus && kind === 'adversarial');
}

/** A score as a whole percentage, rounded down. */
export function scorePercent(value: number): string {
  return `${hundredths(value)}%`;
}

/** A bar as a percentage, with all of its digits. */
export function barPercent(bar: number): string {
  return `${Number((100 * bar).toPrecision(10))}%`;
}
