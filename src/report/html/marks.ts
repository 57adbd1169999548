// How a verdict looks, in words and in a chart. Each has a shape as well as a colour.
import * as Plot from '@observablehq/plot';
import type { Verdict } from '../../core/index.js';
import { html, type HtmlContent, type Markup } from './markup.js';

const LOOKS = {
  pass: { sign: '●', tone: 'good', symbol: 'circle', isFilled: true },
  flaky: { sign: '▲', tone: 'doubt', symbol: 'triangle', isFilled: true },
  fail: { sign: '✕', tone: 'bad', symbol: 'times', isFilled: false },
  ineligible: { sign: '○', tone: 'soft', symbol: 'circle', isFilled: false },
  invalid: { sign: '□', tone: 'soft', symbol: 'square', isFilled: false },
  forced: { sign: '◇', tone: 'bad', symbol: 'diamond2', isFilled: false },
} as const;

export type MarkStyle = Verdict | 'forced';

export function withSymbol(look: MarkStyle, text: HtmlContent = look): Markup {
  const { sign, tone } = LOOKS[look];
  return html`<span class="mark ${tone}">${sign}${text ? ' ' : ''}${text}</span>`;
}

export function legend(entries: Partial<Record<MarkStyle, string>>): Markup {
  const items = Object.entries(entries).map(
    ([look, meaning]) => html`<span>${withSymbol(look as MarkStyle, '')} ${meaning}</span>`,
  );
  return html`<p class="note key">${items}</p>`;
}

export interface Dot {
  readonly x: number;
  readonly y: number;
  readonly look: MarkStyle;
  /** Shown under the pointer. */
  readonly title: string;
}

export function dotMarks(all: readonly Dot[], radius: number): Plot.Markish[] {
  return Object.entries(LOOKS).flatMap(([look, { tone, symbol, isFilled }]) => {
    const own = all.filter((dot) => dot.look === look);
    const paint = isFilled
      ? { fill: `var(--${tone})`, stroke: 'var(--page)', strokeWidth: 0.5 }
      : { stroke: `var(--${tone})`, strokeWidth: 1.75 };
    return own.length > 0
      ? Plot.dot(own, { x: 'x', y: 'y', title: 'title', r: radius, symbol, ...paint })
      : [];
  });
}

/** The look of the line that marks a bar. */
export const BAR_LINE = { stroke: 'var(--ink)', strokeDasharray: '5 4', strokeWidth: 1.25 };

/** Keeps a label readable where it crosses a line. */
export const LABEL_HALO = { fill: 'var(--ink)', stroke: 'var(--page)', strokeWidth: 4 };
