// Finds each point's label a place where it covers no other, in pixels.
import { minBy } from '../../collections.js';

export interface Point {
  readonly x: number;
  readonly y: number;
}

export interface Box extends Point {
  readonly width: number;
  readonly height: number;
}

const DOT_SIZE = 14;
const LINE_HEIGHT = 14;
/** Wider than most letters at 12 pixels, since the reader's font is not known. */
const LETTER_WIDTH = 7;
/** In lines from the point, the nearest first. */
const LINES = [0, -1, 1, -2, 2, -3, 3, -4, 4, 5, 6, 7, 8, 9, 10];

/** The centre of each label. Where there is no free place, it is the least covered one. */
export function placeLabels<T extends Point & { readonly text: string }>(
  points: readonly T[],
  frame: Box,
  obstacles: readonly Box[],
): (T & { label: Box })[] {
  const taken = [...obstacles, ...points.map(({ x, y }) => ({ x, y, width: DOT_SIZE, height: DOT_SIZE }))];
  return points.map((point) => {
    const width = LETTER_WIDTH * point.text.length;
    const aside = (width + DOT_SIZE) / 2 + 1;
    const slack = (frame.width - width) / 2;
    const places = LINES.flatMap((line) =>
      (line === 0 ? [aside, -aside] : [0, aside, -aside]).map((dx) => ({
        x: Math.min(frame.x + slack, Math.max(frame.x - slack, point.x + dx)),
        y: point.y + line * (LINE_HEIGHT + 1),
        width,
        height: LINE_HEIGHT,
      })),
    ).filter(({ y }) => Math.abs(y - frame.y) <= (frame.height - LINE_HEIGHT) / 2);
    const label = minBy(places, (place) => taken.reduce((area, box) => area + overlap(place, box), 0));
    taken.push(label);
    return { ...point, label };
  });
}

function overlap(a: Box, b: Box): number {
  const across = (a.width + b.width) / 2 - Math.abs(a.x - b.x);
  const down = (a.height + b.height) / 2 - Math.abs(a.y - b.y);
  return Math.max(0, across) * Math.max(0, down);
}
