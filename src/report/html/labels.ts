// Finds each point's label a place where it covers no other, in pixels.
import { minBy, range, sum } from '../../core/index.js';

export interface LabelPoint {
  readonly x: number;
  readonly y: number;
}

export interface Box extends LabelPoint {
  readonly width: number;
  readonly height: number;
}

const DOT_SIZE = 14;
const LINE_HEIGHT = 14;
/** Wider than most letters at 12 pixels, since the reader's font is not known. */
const LETTER_WIDTH = 7;
/** A line that passes behind a label does far less harm than another label on it. */
const CROSSING = 0.001;
/** How far above or below its point a label may stand, at the end of a line. The nearest first. */
const DROPS = [-24, 24, ...range(12).map((step) => 46 + 18 * step), -42, -60, -78];

/** The centre of each label. Where there is no free place, it is the least covered one. */
export function placeLabels<T extends LabelPoint & { readonly text: string }>(
  points: readonly T[],
  frame: Box,
  obstacles: readonly Box[],
): (T & { label: Box })[] {
  const dots = points.map(({ x, y }) => ({ x, y, width: DOT_SIZE, height: DOT_SIZE }));
  const [labels, lines]: [Box[], Box[]] = [[], []];
  return points.map((point) => {
    const covered = (label: Box) =>
      sum([...obstacles, ...dots, ...labels].map((box) => overlap(label, box))) +
      CROSSING *
        sum([
          ...lines.map((line) => overlap(label, line)),
          ...labels.map((box) => overlap(lineTo(label, point), box)),
        ]);
    const label = minBy(placesFor(point, LETTER_WIDTH * point.text.length, frame), covered);
    labels.push(label);
    lines.push(lineTo(label, point));
    return { ...point, label };
  });
}

function placesFor(point: LabelPoint, width: number, frame: Box): Box[] {
  const [beside, flush] = [(width + DOT_SIZE) / 2 + 1, width / 2 - LETTER_WIDTH];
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
    ...DROPS.flatMap((dy) => [0, -flush, flush].map((dx) => place(dx, dy))),
  ].filter(({ y }) => Math.abs(y - frame.y) <= (frame.height - LINE_HEIGHT) / 2);
}

function lineTo(label: Box, { x, y }: LabelPoint): Box {
  const length = Math.abs(label.y - y) - (DOT_SIZE + LINE_HEIGHT) / 2;
  return { x, y: (label.y + y) / 2, width: length > 0 ? 4 : 0, height: Math.max(0, length) };
}

function overlap(a: Box, b: Box): number {
  const across = Math.min(a.width, b.width, (a.width + b.width) / 2 - Math.abs(a.x - b.x));
  const down = Math.min(a.height, b.height, (a.height + b.height) / 2 - Math.abs(a.y - b.y));
  return Math.max(0, across) * Math.max(0, down);
}
