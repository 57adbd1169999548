// Fits the summary of a report on one screen, by describing it with less and less room until it is short enough.
import { sum } from '../core/index.js';
import { flattenBlocks, type DocumentContent } from './document.js';
import { printMarkdown } from './markdown.js';
import { shorten } from './shorten.js';
import { Terminal } from './terminal.js';

/** How much a summary may show. It counts whatever it leaves out. */
export interface Room {
  /** Entries in a list that only adds detail, such as of tenants or of the candidates that lost. */
  readonly items: number;
  /** Findings that are shown with their message. */
  readonly findings: number;
  /** Errors that are shown with their message, even past `findings`. */
  readonly errors: number;
  /** Lines of SQL that can also be read in a file. */
  readonly codeLines: number;
  readonly caveats: number;
  /** Whether the output has everything else too, so that the summary does not point to `--verbose`. */
  readonly isVerbose?: boolean;
}

export type Summary = (room: Room) => DocumentContent;

const COLUMNS = 80;
const CODE_INDENT = 4;
/** A command may add a line or two on stderr, which bring these to 24 and 30. */
const USUAL_LINES = 23;
const MOST_LINES = 28;
/** Text that may run over the screen is counted as no more than this many lines. */
const OVERFLOW_LINES = 6;

const AMPLE: Room = { items: 8, findings: 6, errors: 3, codeLines: 14, caveats: 10 };

/** Detail gives way first, then further errors, then the SQL of the fix. Caveats give way last, because they may put the verdict in doubt. */
const LESS_DETAIL: readonly Room[] = [
  AMPLE,
  { ...AMPLE, items: 5, findings: 3 },
  { ...AMPLE, items: 3, findings: 2 },
  { ...AMPLE, items: 3, findings: 1 },
  { ...AMPLE, items: 0, findings: 1 },
];
const FEWER_ERRORS = [2, 1].flatMap((errors) => LESS_DETAIL.slice(-2).map((room) => ({ ...room, errors })));
const LEAST_DETAIL: Room = { ...AMPLE, items: 0, findings: 1, errors: 1, codeLines: 0 };
const FEWER_CAVEATS = [6, 5, 4, 3, 2, 1].map((caveats) => ({ ...LEAST_DETAIL, caveats }));
/** As a last resort, each text is cut to one of these lengths. */
const TEXT_LENGTHS = [300, 220, 150, 70];

/** The room of a summary that stands beside the details, which hold the findings and the tables. */
export const BESIDE_DETAILS: Room = { ...AMPLE, codeLines: Infinity, caveats: Infinity, isVerbose: true };

/** The room of a summary that has to show everything, because its report has no other details. */
export const UNLIMITED: Room = { ...BESIDE_DETAILS, items: Infinity, findings: Infinity };

/** The screen is always taken to have 80 columns, so that every terminal and pipe is told the same things. */
export function fitOnScreen(summary: Summary): DocumentContent {
  const attempts = [
    ...LESS_DETAIL.map((room) => ({ lines: USUAL_LINES, describe: () => summary(room) })),
    ...[...LESS_DETAIL.slice(-2), ...FEWER_ERRORS, LEAST_DETAIL, ...FEWER_CAVEATS].map((room) => ({
      lines: MOST_LINES,
      describe: () => summary(room),
    })),
    ...TEXT_LENGTHS.map((text) => ({
      lines: MOST_LINES,
      describe: () => shorten(summary({ ...LEAST_DETAIL, caveats: 1 }), { text, sparesOverflow: true }),
    })),
  ];
  let content: DocumentContent;
  for (const { lines, describe } of attempts) {
    content = describe();
    if (countLines(content) <= lines) break;
  }
  return content;
}

/** How many lines of the screen a block of code takes, once the terminal has wrapped its long lines. */
export function heightOfCode(code: string): number {
  return sum(code.split('\n').map(({ length }) => Math.ceil((length + CODE_INDENT) / COLUMNS)));
}

function countLines(content: DocumentContent): number {
  const blocks = flattenBlocks(content);
  const bounded = blocks.filter(({ type }) => type !== 'overflow');
  const lines = linesIn(bounded);
  return bounded.length === blocks.length ? lines : Math.min(linesIn(blocks), lines + OVERFLOW_LINES);
}

function linesIn(body: DocumentContent): number {
  // Wrapping is slow, so it is skipped for text that is several screens long.
  if (printMarkdown({ body }).length > 4 * COLUMNS * MOST_LINES) return Infinity;
  const text = new Terminal({ width: COLUMNS, colour: false }).print({ body }).trimEnd();
  return sum(text.split('\n').map(({ length }) => Math.max(1, Math.ceil(length / COLUMNS))));
}
