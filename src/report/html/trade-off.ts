// The section that charts each candidate's recall against its work, and the placing of that chart's labels.
import * as Plot from '@observablehq/plot';
import { formatInteger, meetsBar, minBy, range, sum, type Report } from '../../core/index.js';
import {
  AT_SIZE_TABLE_KEY,
  atSizeTable,
  CANDIDATE_TABLE_KEY,
  candidateTable,
  describeBars,
  PRICE_TABLE_KEY,
  priceTable,
} from '../figures.js';
import {
  BAR_LINE,
  barPercent,
  chartedCandidates,
  dotMarks,
  LABEL_HALO,
  legend,
  logAxis,
  responsiveChart,
  SCORE_AXIS,
  scorePercent,
  shortenName,
  withSymbol,
  type ChartPoint,
  type Dot,
} from './charts.js';
import { folded, html, note, paragraph, section, table, type Markup } from './markup.js';

const HEIGHT = 360;
const MARGINS = { marginTop: 56, marginRight: 12, marginBottom: 42, marginLeft: 44 };
const INSET = 14;

const LEGEND = {
  pass: 'passes',
  unproven: 'passes here, and may not at the size judged',
  flaky: 'passes in some builds only',
  fail: 'fails',
  ineligible: 'passes, but the config rules it out',
  forced: 'once Postgres takes the index',
};

export function tradeOffSection(report: Report): Markup {
  const { candidates, rule } = report;
  const points = candidatePoints(report);
  const reasons = candidates.map(
    ({ name, verdict, reason }) =>
      html`<dt>${name} ${withSymbol(verdict)}</dt>
        <dd>${reason}</dd>`,
  );
  const styles = points.flatMap(({ style, flipped }) => (flipped ? [style, flipped.style] : [style]));
  return section(
    'trade-off',
    'What each candidate finds, and what it costs',
    paragraph(
      'Higher finds more of the right rows, and further left costs less. The baseline is the project as it stands. One that fails above the line falls short in another way, such as in rows returned.',
    ),
    points.length > 0 &&
      responsiveChart(`Recall against cost. The table below has the figures.`, (width) =>
        tradeOffChart(points, report, width),
      ),
    legend(
      Object.fromEntries(Object.entries(LEGEND).filter(([style]) => styles.some((each) => each === style))),
    ),
    html`<dl>${reasons}</dl>`,
    candidates.some(({ atSize }) => atSize) && [table(atSizeTable(report)), note(AT_SIZE_TABLE_KEY)],
    folded(
      'The figures, and how the winner is chosen',
      table(candidateTable(report, { hasReasons: false })),
      note(`${CANDIDATE_TABLE_KEY} Bars: ${describeBars(report)}.`),
      paragraph(rule),
      candidates.some(({ price }) => price) && [table(priceTable(candidates)), note(PRICE_TABLE_KEY)],
    ),
  );
}

/** `flipped` is a second dot, for a candidate whose recall misses the bar only with the vector index forced. */
type CandidatePoint = Dot & { readonly name: string; readonly flipped?: Dot };

function candidatePoints({ candidates, bars }: Report): CandidatePoint[] {
  return candidates.flatMap(({ name, verdict, work, recall, recallIfFlipped }): CandidatePoint | [] => {
    if (work === null || recall === null) return [];
    const dot = {
      x: Math.max(1, work),
      y: recall,
      style: verdict,
      title: `${name}: ${verdict}, recall ${scorePercent(recall)}, work ${formatInteger(work)}`,
    };
    const falls =
      verdict !== 'pass' &&
      recallIfFlipped !== null &&
      meetsBar(recall, bars.recall) &&
      !meetsBar(recallIfFlipped, bars.recall);
    if (!falls) return { ...dot, name };
    const title = `${name}, with the index forced: recall ${scorePercent(recallIfFlipped)}`;
    return { ...dot, name, flipped: { x: dot.x, y: recallIfFlipped, style: 'forced', title } };
  });
}

function tradeOffChart(points: readonly CandidatePoint[], report: Report, width: number): Plot.PlotOptions {
  const { bars, recommendation } = report;
  const left = MARGINS.marginLeft;
  const right = width - MARGINS.marginRight;
  const top = MARGINS.marginTop;
  const bottom = HEIGHT - MARGINS.marginBottom;
  const xAxis = {
    ...logAxis('cost of a search (log scale)', points, 'x', Math.floor(width / 60)),
    range: [left, right],
  };
  const yAxis = { ...SCORE_AXIS, label: `recall@${bars.k}, worst case`, range: [bottom - INSET, top] };
  const x = pixelScale(Plot.scale({ x: xAxis }));
  const y = pixelScale(Plot.scale({ y: yAxis }));

  const barLabel = { x: right - 32, y: y.to(bars.recall) + 11, width: 64, height: 14 };
  const named = chartedCandidates(report).map(({ name }) => name);
  const isWinner = ({ name }: { name: string }) => name === recommendation.candidate;
  const labelled = placeLabels(
    points
      .filter(({ name }) => named.includes(name))
      .toSorted((a, b) => Number(isWinner(b)) - Number(isWinner(a)))
      .map(({ name, ...dot }) => ({ name, text: shortenName(name), x: x.to(dot.x), y: y.to(dot.y) })),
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
      Plot.text([`must reach ${barPercent(bars.recall)}`], {
        ...LABEL_HALO,
        y: () => y.from(barLabel.y),
        frameAnchor: 'right',
      }),
      Plot.link(falling, {
        x: 'x',
        y1: 'y',
        y2: ({ flipped }: CandidatePoint) => flipped?.y,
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

/** Converts a value to pixels, and back from pixels. */
function pixelScale(scale: Plot.Scale) {
  return {
    to: (value: number) => scale.apply(value) as number,
    from: (pixels: number) => scale.invert?.(pixels) as number,
  };
}

/** A rectangle in pixels, positioned by its centre. */
interface Box extends ChartPoint {
  readonly width: number;
  readonly height: number;
}

const DOT_SIZE = 14;
const LINE_HEIGHT = 14;
/** This is wider than most letters in a 12-pixel font, because the reader's font is not known. */
const LETTER_WIDTH = 7;
/** A line that passes behind a label counts far less than an overlap with another label or a dot. */
const CROSSING_WEIGHT = 0.001;
/** How far below or above its point a label may stand, joined to it by a line. Earlier offsets are preferred. */
const VERTICAL_OFFSETS = [-24, 24, ...range(12).map((step) => 46 + 18 * step), -42, -60, -78];

/** Gives each point's label a place where it covers nothing or, failing that, the place where it covers least. */
export function placeLabels<T extends ChartPoint & { readonly text: string }>(
  points: readonly T[],
  frame: Box,
  obstacles: readonly Box[],
): (T & { label: Box })[] {
  const dots = points.map(({ x, y }) => ({ x, y, width: DOT_SIZE, height: DOT_SIZE }));
  const labels: Box[] = [];
  const lines: Box[] = [];
  return points.map((point) => {
    const covered = (label: Box) =>
      sum([...obstacles, ...dots, ...labels].map((box) => overlap(label, box))) +
      CROSSING_WEIGHT *
        sum([
          ...lines.map((line) => overlap(label, line)),
          ...labels.map((box) => overlap(leaderLine(label, point), box)),
        ]);
    const label = minBy(possiblePlaces(point, LETTER_WIDTH * point.text.length, frame), covered);
    labels.push(label);
    lines.push(leaderLine(label, point));
    return { ...point, label };
  });
}

function possiblePlaces(point: ChartPoint, width: number, frame: Box): Box[] {
  const beside = (width + DOT_SIZE) / 2 + 1;
  const flush = width / 2 - LETTER_WIDTH;
  const slack = (frame.width - width) / 2;
  const place = (dx: number, dy: number) => ({
    x: Math.min(frame.x + slack, Math.max(frame.x - slack, point.x + dx)),
    y: point.y + dy,
    width,
    height: LINE_HEIGHT,
  });
  return [
    place(beside, 0),
    place(-beside, 0),
    ...VERTICAL_OFFSETS.flatMap((dy) => [0, -flush, flush].map((dx) => place(dx, dy))),
  ].filter(({ y }) => Math.abs(y - frame.y) <= (frame.height - LINE_HEIGHT) / 2);
}

/** The area of the vertical line that joins a label to its point. */
function leaderLine(label: Box, { x, y }: ChartPoint): Box {
  const length = Math.abs(label.y - y) - (DOT_SIZE + LINE_HEIGHT) / 2;
  return { x, y: (label.y + y) / 2, width: length > 0 ? 4 : 0, height: Math.max(0, length) };
}

function overlap(a: Box, b: Box): number {
  const across = Math.min(a.width, b.width, (a.width + b.width) / 2 - Math.abs(a.x - b.x));
  const down = Math.min(a.height, b.height, (a.height + b.height) / 2 - Math.abs(a.y - b.y));
  return Math.max(0, across) * Math.max(0, down);
}
