// Observable Plot, drawn to SVG as the report is written, so that the page needs no script.
import { createRequire } from 'node:module';
import * as Plot from '@observablehq/plot';
import { oneLine } from '../figures.js';
import { html, Markup, type HtmlContent } from './markup.js';

// Its own types name another module.
const { createDocument } = createRequire(import.meta.url)('@mixmark-io/domino') as {
  createDocument: () => never;
};

interface Drawing {
  readonly outerHTML: string;
  setAttribute(name: string, value: string): void;
}

const PANEL_PIXELS = 300;
const [WIDE_PIXELS, NARROW_PIXELS] = [800, 330];

/** The axis of a recall or a fill. */
export const SCORE_AXIS = { domain: [0, 1], ticks: [0, 0.25, 0.5, 0.75, 1], tickFormat: '%', grid: true };

/** `label` is what a screen reader says for it. */
export function svg(label: string, options: Plot.PlotOptions): Markup {
  const drawing = Plot.plot({
    ...options,
    document: createDocument(),
  }) as Drawing;
  drawing.setAttribute('font-size', '12');
  drawing.setAttribute('role', 'img');
  drawing.setAttribute('aria-label', oneLine(label));
  return new Markup(drawing.outerHTML);
}

/** Drawn twice, since a wide chart that is shrunk to fit a phone cannot be read. */
export function responsiveChart(label: string, draw: (width: number) => Plot.PlotOptions): Markup {
  const at = (width: number) => svg(label, { width, ...draw(width) });
  return html`<figure class="wide">${at(WIDE_PIXELS)}</figure>
    <figure class="narrow">${at(NARROW_PIXELS)}</figure>`;
}

/** One of several small charts, which flow into as many columns as fit. */
export function chartPanel(title: HtmlContent, label: string, options: Plot.PlotOptions): Markup {
  return html`<figure>
    <figcaption>${title}</figcaption>
    ${svg(label, { width: PANEL_PIXELS, ...options })}
  </figure>`;
}

/** A logarithmic axis with some room around the values, and ticks that are round and few. */
export function logAxis(label: string, values: readonly number[], mostTicks: number) {
  const [low, high] = [Math.max(1, Math.min(...values)) / 1.4, Math.max(1, ...values) * 1.4];
  const decades = Array.from({ length: 16 }, (_, power) => 10 ** power);
  const choices = [[1, 1.5, 2, 3, 5, 7], [1, 2, 5], [1, 3], [1]].map((steps) =>
    decades
      .flatMap((decade) => steps.map((step) => step * decade))
      .filter((tick) => tick >= low && tick <= high),
  );
  const plain = choices.at(-1) ?? [];
  const ticks =
    choices.find(({ length }) => length <= mostTicks) ??
    plain.filter((_, index) => index % Math.ceil(plain.length / mostTicks) === 0);
  return { type: 'log' as const, label, domain: [low, high], ticks, tickFormat: '~s', grid: true };
}

/** A name that is short enough for a chart. Its end often tells it from its like, so the middle goes. */
export function shortenName(name: string, most = 32): string {
  const letters = Array.from(oneLine(name));
  const half = Math.floor((most - 1) / 2);
  return letters.length <= most
    ? letters.join('')
    : `${letters.slice(0, half).join('')}…${letters.slice(-half).join('')}`;
}
