// The nearest rows as dots, with a line where the scan stopped.
import * as Plot from '@observablehq/plot';
import { count, range } from '../../core/index.js';
import { LABEL_HALO } from './marks.js';

const MOST_DOTS = 1200;
const DOT_PIXELS = 11;
/** Between the rows that the scan reached and the rest, in lines of dots. */
const GAP_LINES = 2.6;

interface Layout {
  readonly scannedRows: number;
  readonly rowsPerDot: number;
  /** In dots. */
  readonly total: number;
  readonly reached: number;
  readonly inScope: ReadonlySet<number>;
}

export function layOut(scannedRows: number, places: readonly number[]): Layout {
  // The scan takes at most half of the dots, so that its stop is in the picture.
  const rowsPerDot = Math.max(1, 10 ** Math.ceil(Math.log10((2 * scannedRows) / MOST_DOTS)));
  const reached = Math.ceil(scannedRows / rowsPerDot);
  const total = Math.min(MOST_DOTS, Math.max(reached, Math.ceil((places.at(-1) ?? 0) / rowsPerDot)));
  const inScope = new Set(places.map((place) => Math.floor((place - 1) / rowsPerDot)));
  return { scannedRows, rowsPerDot, total, reached, inScope };
}

export function dotsOf({ total, reached, inScope, scannedRows }: Layout, width: number): Plot.PlotOptions {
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
        ...{ ...LABEL_HALO, strokeWidth: 10 },
        x: () => columns / 2,
        y: () => stop,
        fill: 'var(--bad)',
        fontWeight: 700,
        fontSize: 13,
      }),
    ],
  };
}
