// Why the baseline starved: the nearest rows as dots, and how far along them the scan got.
import * as Plot from '@observablehq/plot';
import { groupBy, range } from '../../collections.js';
import { capitalised, count, integer } from '../../words.js';
import type { Report, Starvation } from '../report.js';
import { HALO } from './marks.js';
import { folded, html, note, paragraph, section, type Content } from './markup.js';
import { atBothWidths } from './plot.js';

const MOST_DOTS = 1200;
const DOT_PIXELS = 11;
/** Between the rows that the scan reached and the rest, in lines of dots. */
const GAP_LINES = 2.6;

const EXPLANATION =
  "A vector index does not know about the statement's filter. It hands over the nearest rows of the whole table, and stops. Only then does the filter throw away those that are out of scope, such as another tenant's. Rows in scope that lie beyond the stop are never seen.";

export function starvationSection({ starvation = [], corpora }: Report): Content {
  const isContrived = ({ corpus }: Starvation) =>
    corpora.some(({ name, kind }) => name === corpus && kind === 'adversarial');
  // What happens today goes before what will, and lifelike rows before those that were placed to starve.
  const weight = (each: Starvation) => 2 * Number(each.forced) + Number(isContrived(each));
  const byQuery = groupBy(
    starvation.toSorted((a, b) => weight(a) - weight(b)),
    ({ query }) => query,
  );
  return (
    starvation.length > 0 &&
    section(
      'starvation',
      'Why rows go missing',
      paragraph(EXPLANATION),
      byQuery.map(([first, ...others]) => [
        byQuery.length > 1 && html`<h3>${first.query}</h3>`,
        picture(first),
        others.map((each) => folded(`The same on ${each.corpus}`, picture(each))),
      ]),
    )
  );
}

function picture(starvation: Starvation): Content {
  const { corpus, slice, scope, index, forced, cause, scannedRows, rows, trueRows, places } = starvation;
  // The scan takes at most half of the dots, so that its stop is in the picture.
  const rowsPerDot = Math.max(1, 10 ** Math.ceil(Math.log10((2 * scannedRows) / MOST_DOTS)));
  const last = places.at(-1) ?? 0;
  const reached = Math.ceil(scannedRows / rowsPerDot);
  const total = Math.min(MOST_DOTS, Math.max(reached, Math.ceil(last / rowsPerDot)));
  const inScope = new Set(places.map((place) => Math.floor((place - 1) / rowsPerDot)));
  const beyond = places.filter((place) => place > total * rowsPerDot).length;

  const outcome = `${forced ? 'With the index forced, a' : 'A'} search${scope && ` for ${scope}`} returned ${integer(rows)} of ${count(trueRows, 'row')}: ${cause}.`;
  const remarks = [
    rowsPerDot === 1
      ? 'Each dot is a row'
      : `Each dot is ${count(rowsPerDot, 'row')}, and is filled if one of them is in scope`,
    'they read like text, from the nearest',
  ].join(', and ');
  const rest =
    beyond > 0
      ? ` ${capitalised(count(beyond, 'row'))} in scope ${beyond === 1 ? 'lies' : 'lie'} past the picture, as far out as row ${integer(last)}.`
      : '';
  return [
    html`<p><strong>${outcome}</strong></p>`,
    atBothWidths(outcome, (width) => dotsOf({ width, total, reached, inScope, scannedRows })),
    html`<p class="note key">
      <span><span class="good">●</span> in scope</span><span>○ out of scope</span>
    </p>`,
    note(
      `${remarks}.${rest} From "${slice}" of ${corpus}, through ${index}. The index is approximate, so what it handed over need not be exactly the nearest rows.`,
    ),
  ];
}

interface Layout {
  readonly width: number;
  /** In dots. */
  readonly total: number;
  readonly reached: number;
  readonly inScope: ReadonlySet<number>;
  readonly scannedRows: number;
}

function dotsOf({ width, total, reached, inScope, scannedRows }: Layout): Plot.PlotOptions {
  const columns = 10 * Math.floor(width / DOT_PIXELS / 10);
  const scanLines = Math.ceil(reached / columns);
  const stop = scanLines + GAP_LINES / 2;
  const all = range(total).map((dot) => {
    const [place, top] = dot < reached ? [dot, 0] : [dot - reached, scanLines + GAP_LINES];
    return { dot, x: (place % columns) + 0.5, y: top + Math.floor(place / columns) + 0.5 };
  });
  const lines = scanLines + GAP_LINES + Math.ceil((total - reached) / columns);
  const position = { x: 'x', y: 'y' };
  return {
    height: (lines * width) / columns,
    margin: 0,
    x: { domain: [0, columns], axis: null },
    y: { domain: [lines, 0], axis: null },
    marks: [
      Plot.rect([0], { x1: 0, x2: columns, y1: -0.3, y2: stop, fill: 'var(--panel)' }),
      Plot.dot(
        all.filter(({ dot }) => !inScope.has(dot)),
        { ...position, r: 3, stroke: 'var(--faint)', strokeWidth: 1 },
      ),
      Plot.dot(
        all.filter(({ dot }) => inScope.has(dot)),
        { ...position, r: 4.75, fill: 'var(--good)' },
      ),
      Plot.ruleY([stop], { stroke: 'var(--bad)', strokeWidth: 2 }),
      Plot.text([`The scan stopped here, after ${count(scannedRows, 'row')}`], {
        ...{ ...HALO, strokeWidth: 10 },
        x: () => columns / 2,
        y: () => stop,
        fill: 'var(--bad)',
        fontWeight: 700,
        fontSize: 13,
      }),
    ],
  };
}
