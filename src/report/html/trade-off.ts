// Recall against cost, for every candidate.
import * as Plot from '@observablehq/plot';
import { integer, meetsBar, type Report } from '../../core/index.js';
import { CANDIDATE_TABLE_KEY, describeBars, PRICE_TABLE_KEY } from '../figures.js';
import { candidateTable, priceTable } from '../tables.js';
import { placeLabels } from './labels.js';
import { BAR_LINE, dotMarks, LABEL_HALO, legend, withSymbol, type Dot } from './marks.js';
import { folded, grid, html, note, paragraph, section, table, type Markup } from './markup.js';
import { logAxis, responsiveChart, SCORE_AXIS, shortenName } from './plot.js';
import { barPercent, chartedCandidates, scorePercent } from './shown.js';

const HEIGHT = 360;
const MARGINS = { marginTop: 56, marginRight: 12, marginBottom: 42, marginLeft: 44 };
const INSET = 14;

const MEANINGS = {
  pass: 'passes',
  flaky: 'passes in some builds only',
  fail: 'fails',
  ineligible: 'passes, but the config rules it out',
  forced: 'once Postgres takes the index',
};

export function tradeOffSection(report: Report): Markup {
  const { candidates, rule } = report;
  const points = pointsOf(report);
  const { header, rows } = candidateTable(report);
  const reasons = candidates.map(
    ({ name, verdict, reason }) =>
      html`<dt>${name} ${withSymbol(verdict)}</dt>
        <dd>${reason}</dd>`,
  );
  const looks = points.flatMap(({ look, flipped }) => (flipped ? [look, flipped.look] : [look]));
  return section(
    'trade-off',
    'What each candidate finds, and what it costs',
    paragraph(
      'Higher finds more of the right rows, and further left does less work. The baseline is the project as it stands. One that fails above the line misses another bar, such as that for rows returned.',
    ),
    points.length > 0 &&
      responsiveChart(`Recall against work. The table below has the figures.`, (width) =>
        chart(points, report, width),
      ),
    legend(
      Object.fromEntries(Object.entries(MEANINGS).filter(([look]) => looks.some((each) => each === look))),
    ),
    html`<dl>${reasons}</dl>`,
    folded(
      'The figures, and how the winner is chosen',
      table(
        header.slice(0, -1),
        rows.map((row) => row.slice(0, -1)),
      ),
      note(`${CANDIDATE_TABLE_KEY} Bars: ${describeBars(report)}.`),
      paragraph(rule),
      candidates.some(({ price }) => price) && [grid(priceTable(report)), note(PRICE_TABLE_KEY)],
    ),
  );
}

type Point = Dot & { readonly name: string; readonly flipped: Dot | undefined };

function pointsOf({ candidates, bars }: Report): Point[] {
  return candidates.flatMap(({ name, verdict, work, recall, recallIfFlipped }) => {
    if (work === null || recall === null) return [];
    const dot = {
      x: Math.max(1, work),
      y: recall,
      look: verdict,
      title: `${name}: ${verdict}, recall ${scorePercent(recall)}, work ${integer(work)}`,
    };
    const falls =
      recallIfFlipped !== null && meetsBar(recall, bars.recall) && !meetsBar(recallIfFlipped, bars.recall);
    const flipped: Dot | undefined = falls
      ? {
          x: dot.x,
          y: recallIfFlipped,
          look: 'forced',
          title: `${name}, with the index forced: recall ${scorePercent(recallIfFlipped)}`,
        }
      : undefined;
    return { ...dot, name, flipped };
  });
}

function chart(points: readonly Point[], report: Report, width: number): Plot.PlotOptions {
  const { bars, recommendation } = report;
  const { marginTop, marginRight, marginBottom, marginLeft } = MARGINS;
  const [left, right, bottom] = [marginLeft, width - marginRight, HEIGHT - marginBottom];
  const xAxis = {
    ...logAxis(
      'work for a search (log scale)',
      points.map(({ x }) => x),
      Math.floor(width / 60),
    ),
    range: [left, right],
  };
  const yAxis = { ...SCORE_AXIS, label: `recall@${bars.k}, worst case`, range: [bottom - INSET, marginTop] };
  const [x, y] = [pixelsOf(Plot.scale({ x: xAxis })), pixelsOf(Plot.scale({ y: yAxis }))];

  const barLabel = { x: right - 32, y: y.to(bars.recall) + 11, width: 64, height: 14 };
  const named = chartedCandidates(report).map(({ name }) => name);
  const isWinner = ({ name }: { name: string }) => name === recommendation.candidate;
  const labelled = placeLabels(
    points
      .filter(({ name }) => named.includes(name))
      .toSorted((a, b) => Number(isWinner(b)) - Number(isWinner(a)))
      .map((point) => ({
        name: point.name,
        text: shortenName(point.name),
        x: x.to(point.x),
        y: y.to(point.y),
      })),
    { x: (left + right) / 2, y: (18 + bottom) / 2, width: right - left, height: bottom - 18 },
    [barLabel, { x: width / 2, y: y.to(bars.recall), width, height: 2 }],
  );
  type Labelled = (typeof labelled)[number];
  const text = {
    ...LABEL_HALO,
    text: 'text',
    x: ({ label }: Labelled) => x.from(label.x),
    y: ({ label }: Labelled) => y.from(label.y),
  };
  const falling = points.filter(({ flipped }) => flipped);
  return {
    ...MARGINS,
    height: HEIGHT,
    x: xAxis,
    y: yAxis,
    marks: [
      Plot.ruleY([bars.recall], BAR_LINE),
      Plot.text([`bar: ${barPercent(bars.recall)}`], {
        ...LABEL_HALO,
        y: () => y.from(barLabel.y),
        frameAnchor: 'right',
      }),
      Plot.link(falling, {
        x: 'x',
        y1: 'y',
        y2: ({ flipped }: Point) => flipped?.y,
        stroke: 'var(--bad)',
        strokeDasharray: '2 3',
      }),
      Plot.ruleX(
        labelled.filter((each) => each.label.y !== each.y),
        {
          x: (each: Labelled) => x.from(each.x),
          y1: (each: Labelled) => y.from(each.y),
          y2: ({ label, y: own }: Labelled) => y.from(label.y + 7 * Math.sign(own - label.y)),
          stroke: 'var(--soft)',
        },
      ),
      Plot.text(
        labelled.filter((each) => !isWinner(each)),
        text,
      ),
      Plot.text(labelled.filter(isWinner), { ...text, fill: 'var(--good)', fontWeight: 700 }),
      dotMarks([...points, ...falling.flatMap(({ flipped }) => flipped ?? [])], 5.5),
    ],
  };
}

function pixelsOf(scale: Plot.Scale) {
  return {
    to: (value: number) => scale.apply(value) as number,
    from: (pixels: number) => scale.invert?.(pixels) as number,
  };
}
