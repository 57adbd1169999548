// The section on why the baseline returns too few rows, in words and as a picture of the nearest rows.
import * as Plot from '@observablehq/plot';
import {
  capitalised,
  count,
  formatInteger,
  groupBy,
  range,
  type Report,
  type Starvation,
} from '../../core/index.js';
import { isOnAdversarialCorpus, LABEL_HALO, responsiveChart } from './charts.js';
import { folded, html, note, paragraph, section, type HtmlContent } from './markup.js';

const FILTER_EXPLANATION =
  "A vector index does not know about the statement's filter. It hands over the nearest rows that it holds, and stops. Only then does the filter throw away those that are out of scope, such as another tenant's. Rows in scope that lie beyond the stop are never seen.";

const EXPLANATIONS: Record<Starvation['kind'], string> = {
  filter: FILTER_EXPLANATION,
  budget: FILTER_EXPLANATION,
  'scan-too-short':
    'A vector index hands over a set number of the nearest rows, and stops. Here that is fewer than the statement asks for.',
  'dead-rows':
    'A vector index hands over a set number of the nearest rows, and stops. Until the table is vacuumed, deleted rows count towards that number.',
  'strict-order':
    'A vector index finds rows only roughly in order. Told to keep a strict order, it drops those that it finds late.',
  unreachable:
    'A vector index finds rows by following links between neighbours. Here no chain of links leads to enough of the rows in scope.',
};

export function starvationSection(report: Report): HtmlContent {
  const { starvation = [] } = report;
  if (starvation.length === 0) return undefined;
  // Starvation under today's plan comes before that under a forced one. Within each, adversarial corpora come last.
  const weight = (each: Starvation) => 2 * Number(each.forced) + Number(isOnAdversarialCorpus(each, report));
  const sorted = starvation.toSorted((a, b) => weight(a) - weight(b));
  const byQuery = groupBy(sorted, ({ query }) => query);
  return section(
    'starvation',
    'Why rows go missing',
    byQuery.map(([first, ...others]) => [
      byQuery.length > 1 && html`<h3>${first.query}</h3>`,
      explainStarvation(first),
      others.map((each) => folded(`On ${each.corpus}`, explainStarvation(each))),
    ]),
  );
}

function explainStarvation(starvation: Starvation): HtmlContent {
  const { corpus, slice, scope, indexes, forced, kind, cause, rows, trueRows } = starvation;
  const outcome = `${forced ? 'With the index forced, a' : 'A'} search${scope && ` for ${scope}`} returned ${formatInteger(rows)} of ${count(trueRows, 'row')}: ${cause}.`;
  const through =
    indexes.length === 1
      ? indexes.join()
      : `the scans of ${count(indexes.length, 'index', 'indexes')}, added up`;
  const source = `From "${slice}" of ${corpus}, through ${through}.`;
  return [
    paragraph(EXPLANATIONS[kind]),
    html`<p><strong>${outcome}</strong></p>`,
    // Deleted rows cannot be drawn, because no query shows where they lie in the index.
    kind === 'dead-rows' ? note(source) : nearestRowsPicture(starvation, outcome, source),
  ];
}

function nearestRowsPicture(
  { scannedRows, places, offset, rows, trueRows }: Starvation,
  label: string,
  source: string,
): HtmlContent {
  const grid = makeDotGrid(scannedRows, places);
  const { rowsPerDot, total } = grid;
  const beyond = places.filter((place) => place > total * rowsPerDot);
  const before = places.filter((place) => place <= scannedRows).length;
  const remarks = [
    `Each dot is ${rowsPerDot === 1 ? 'a row' : `${count(rowsPerDot, 'row')}, filled if one of them is in scope`}. They read like text, from the nearest.`,
    offset > 0 && `OFFSET skips the first ${formatInteger(offset)} in scope.`,
    Math.min(trueRows, Math.max(0, before - offset)) !== rows &&
      `The dots are in true order, with ${formatInteger(before)} in scope before the stop. The index is approximate, and handed over other rows in the place of some.`,
    beyond.length > 0 &&
      `${capitalised(count(beyond.length, 'row'))} in scope ${beyond.length === 1 ? 'lies' : 'lie'} past the picture, as far out as row ${formatInteger(beyond.at(-1) ?? 0)}.`,
    source,
  ];
  return [
    responsiveChart(label, (width) => dotGridChart(grid, width)),
    html`<p class="note key">
      <span><span class="good">●</span> in scope</span><span>○ out of scope</span>
    </p>`,
    note(remarks.filter(Boolean).join(' ')),
  ];
}

const MAX_DOTS = 1200;
const DOT_PIXELS = 11;
/** The gap between the rows that the scan reached and the later ones, in lines of dots. */
const GAP_LINES = 2.6;

/** The nearest rows as a grid of dots, in order of distance. */
interface DotGrid {
  readonly scannedRows: number;
  readonly rowsPerDot: number;
  /** The number of dots. */
  readonly total: number;
  /** The number of dots that the scan reached. */
  readonly reached: number;
  /** The positions of the dots that stand for a row in scope. */
  readonly inScope: ReadonlySet<number>;
}

function makeDotGrid(scannedRows: number, places: readonly number[]): DotGrid {
  // The scan takes at most half of the dots, so that the place where it stopped is in the picture.
  const rowsPerDot = Math.max(1, 10 ** Math.ceil(Math.log10((2 * scannedRows) / MAX_DOTS)));
  const reached = Math.ceil(scannedRows / rowsPerDot);
  const total = Math.min(MAX_DOTS, Math.max(reached, Math.ceil((places.at(-1) ?? 0) / rowsPerDot)));
  const inScope = new Set(places.map((place) => Math.floor((place - 1) / rowsPerDot)));
  return { scannedRows, rowsPerDot, total, reached, inScope };
}

/** Draws the dots, with a line where the scan stopped. */
function dotGridChart({ total, reached, inScope, scannedRows }: DotGrid, width: number): Plot.PlotOptions {
  const columns = 10 * Math.floor(width / DOT_PIXELS / 10);
  const scanLines = Math.ceil(reached / columns);
  const stop = scanLines + GAP_LINES / 2;
  const all = range(total).map((dot) => {
    const place = dot < reached ? dot : dot - reached;
    const top = dot < reached ? 0 : scanLines + GAP_LINES;
    return { dot, x: (place % columns) + 0.5, y: top + Math.floor(place / columns) + 0.5 };
  });
  const lines = scanLines + GAP_LINES + Math.ceil((total - reached) / columns);
  const inside = all.filter(({ dot }) => inScope.has(dot));
  const outside = all.filter(({ dot }) => !inScope.has(dot));
  return {
    height: (lines * width) / columns,
    margin: 0,
    x: { domain: [0, columns], axis: null },
    y: { domain: [lines, 0], axis: null },
    marks: [
      Plot.rect([0], { x1: 0, x2: columns, y1: -0.3, y2: stop, fill: 'var(--panel)' }),
      Plot.dot(outside, { x: 'x', y: 'y', r: 3, stroke: 'var(--faint)', strokeWidth: 1 }),
      Plot.dot(inside, { x: 'x', y: 'y', r: 4.75, fill: 'var(--good)' }),
      Plot.ruleY([stop], { stroke: 'var(--bad)', strokeWidth: 2 }),
      Plot.text([`The scan stopped here, after ${count(scannedRows, 'row')}`], {
        ...LABEL_HALO,
        strokeWidth: 10,
        x: () => columns / 2,
        y: () => stop,
        fill: 'var(--bad)',
        fontWeight: 700,
        fontSize: 13,
      }),
    ],
  };
}
