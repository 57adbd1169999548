// Prints a document for a terminal. Widths are in terminal columns: a colour code takes none, and a Chinese character two.
import kleur from 'kleur';
import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import { formatPosition, joinSections } from '../core/index.js';
import {
  doc,
  findingAdvice,
  flattenBlocks,
  oneLine,
  type DocumentBlock,
  type DocumentContent,
  type LabelledFinding,
  type ReportDocument,
  type StyledTable,
  type TerminalStyle,
} from './document.js';

export interface TextOptions {
  readonly width: number;
  /** The width at which paragraphs wrap, if they are to be narrower than tables. */
  readonly proseWidth?: number;
  readonly colour: boolean;
}

type Alignment = 'left' | 'right';

const SEVERITY_STYLES = { error: 'red', warning: 'yellow', note: 'dim' } as const;
const GAP = '  ';

export class Terminal {
  constructor(private readonly options: TextOptions) {}

  print({ body, conclusion }: ReportDocument): string {
    return joinSections(flattenBlocks([body, conclusion]).map((block) => this.block(block)));
  }

  /** Styles each line separately, so that a line which grep or head picks out does not colour the output after it. */
  paint(style: TerminalStyle | undefined, text: string): string {
    if (style === undefined) return text;
    // kleur enables colour according to stdout, but this text may be going to stderr or to a file.
    const { enabled } = kleur;
    kleur.enabled = this.options.colour;
    const painted = text.replace(/.+/g, (line) => kleur[style](line));
    kleur.enabled = enabled;
    return painted;
  }

  private block(block: DocumentBlock): string {
    switch (block.type) {
      case 'heading':
        return this.paint(block.style ?? 'bold', this.paragraph(block.text));
      case 'paragraph':
        return this.paint(block.style, this.paragraph(block.text, block.isIndented ? GAP : ''));
      case 'list': {
        const lead = block.isBulleted ? '- ' : block.isIndented ? GAP : '';
        const indent = block.isIndented ? GAP + GAP : GAP;
        return block.items.map((item) => lead + this.paragraph(item, indent).trimStart()).join('\n');
      }
      case 'caveats':
        return block.items
          .map((item) => this.wrap(`${this.paint('yellow', 'Caveat:')} ${oneLine(item)}`, GAP).trimStart())
          .join('\n');
      case 'code':
        return this.code(block.text);
      case 'table':
        return this.table(block);
      case 'findings':
        return block.findings.map((finding) => this.finding(finding)).join('\n\n');
      case 'details':
        return this.group([doc.heading(2, block.title), block.content]);
      case 'group':
        return this.group(block.content);
      case 'overflow':
        return this.print({ body: block.content }).slice(0, -1);
    }
  }

  private group(content: DocumentContent): string {
    const blocks = flattenBlocks(content);
    const texts = blocks.map((block, index) => {
      // Two tables in a row still need a blank line between them.
      const isSecondTable = block.type === 'table' && blocks[index - 1]?.type === 'table';
      return (isSecondTable ? '\n' : '') + this.block(block);
    });
    return texts.filter(Boolean).join('\n');
  }

  private paragraph(text: string, indent = ''): string {
    return this.wrap(oneLine(text), indent);
  }

  private wrap(escaped: string, indent: string): string {
    const width = this.options.proseWidth ?? this.options.width;
    return escaped && wrapAnsi(escaped, width - indent.length).replace(/^/gm, indent);
  }

  /** Code is never wrapped, because users copy it. */
  private code(text: string): string {
    return printable(text).replace(/^(?=.)/gm, '    ');
  }

  private finding(finding: LabelledFinding): string {
    const { severity, rule, message, query, label = query } = finding;
    const heading = [
      this.paint(SEVERITY_STYLES[severity], severity),
      this.paint('bold', oneLine(rule)),
      oneLine(formatPosition(finding)),
      label ? this.paint('dim', `(${oneLine(label)})`) : '',
    ];
    return [
      wrapBetweenParts(heading.filter(Boolean), this.options.width),
      this.paragraph(message, GAP),
      this.paragraph(findingAdvice(finding), GAP),
    ].join('\n');
  }

  private table({ header, rows, firstFigureColumn = Infinity, highlight }: StyledTable): string {
    if (rows.length === 0) return '';
    const titles = header.map((title) => this.paint('bold', oneLine(title)));
    const cell = (text: string, column: number) =>
      this.paint(column === highlight?.column ? highlight.styles[text] : undefined, oneLine(text));
    const alignments = header.map((_, column) => (column < firstFigureColumn ? 'left' : 'right'));
    return tabulate([titles, ...rows.map((row) => row.map(cell))], alignments, this.options.width);
  }
}

/** Replaces each control character, except newline and tab, with a space, so that text cannot command the terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, ' ');
}

/** The longest start of the text that fits in the width. */
export function clipToWidth(text: string, width: number): string {
  let clipped = '';
  for (const character of text) {
    if (stringWidth(clipped + character) > width) break;
    clipped += character;
  }
  return clipped;
}

/**
 * Lays out a table whose first row is its header. A table that is too wide is split into several, each
 * with the first column. If the first column leaves too little room for that, each row becomes a list.
 */
export function tabulate(
  rows: readonly (readonly string[])[],
  alignments: readonly Alignment[],
  width: number,
): string {
  const cellsIn = (column: number) => rows.map((row) => row[column] ?? '');
  const [names = [], ...figures] = alignments.map((align, column) => padColumn(cellsIn(column), align));
  const draw = (columns: readonly string[][]) =>
    names.map((name, row) => [name, ...columns.map((cells) => cells[row])].join(GAP).trimEnd());
  const fits = (columns: readonly string[][]) => draw(columns).every((line) => stringWidth(line) <= width);

  if (fits(figures)) return draw(figures).join('\n');
  const parts = splitToFit(figures, fits);
  const isReadable = stringWidth(names[0] ?? '') <= width * 0.6 && parts.every(fits);
  return isReadable ? parts.map((part) => draw(part).join('\n')).join('\n\n') : rowsAsLists(rows, width);
}

function rowsAsLists([header = [], ...rows]: readonly (readonly string[])[], width: number): string {
  const item = ([name = '', ...cells]: readonly string[]) => {
    const labelled = cells.flatMap((cell, column) =>
      cell ? [header[column + 1], cell].filter(Boolean).join(': ') : [],
    );
    return `${wrapAnsi(name, width)}\n${GAP}${wrapBetweenParts(labelled, width)}`;
  };
  return [wrapAnsi(header[0] ?? '', width), ...rows.map(item)].join('\n');
}

function padColumn(cells: readonly string[], alignment: Alignment): string[] {
  const widest = Math.max(...cells.map(stringWidth));
  return cells.map((cell) => {
    const padding = ' '.repeat(widest - stringWidth(cell));
    return alignment === 'left' ? cell + padding : padding + cell;
  });
}

/** Puts as many parts on a line as fit, and indents later lines. No part is broken, so a path stays clickable. */
function wrapBetweenParts(parts: readonly string[], width: number): string {
  return splitToFit(parts, (line) => stringWidth(['', ...line].join(GAP)) <= width)
    .map((line) => line.join(GAP))
    .join(`\n${GAP}`);
}

/** Splits a list into consecutive runs, each as long as `fits` allows. An item that is too large gets a run to itself. */
function splitToFit<T>(items: readonly T[], fits: (run: readonly T[]) => boolean): T[][] {
  const runs: T[][] = [];
  for (const item of items) {
    const last = runs.at(-1);
    if (last && fits([...last, item])) last.push(item);
    else runs.push([item]);
  }
  return runs;
}
