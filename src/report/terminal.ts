// What the terminal's renderers share.
import Table from 'cli-table3';
import kleur from 'kleur';
import wrapAnsi from 'wrap-ansi';
import { formatPosition } from '../errors.js';
import { oneLine } from './figures.js';
import type { Finding } from './report.js';

export interface TextOptions {
  readonly width: number;
  readonly colour: boolean;
}

export type Style = 'bold' | 'dim' | 'green' | 'yellow' | 'red';

const SEVERITIES = { error: 'red', warning: 'yellow', note: 'dim' } as const;
const BORDERS = [
  'top',
  'top-mid',
  'top-left',
  'top-right',
  'bottom',
  'bottom-mid',
  'bottom-left',
  'bottom-right',
  'left',
  'left-mid',
  'mid',
  'mid-mid',
  'right',
  'right-mid',
];

export class Terminal {
  constructor(private readonly options: TextOptions) {}

  paint(style: Style, text: string): string {
    return this.options.colour ? kleur[style](text) : text;
  }

  paragraph(text: string, indent = ''): string {
    return wrapAnsi(oneLine(text), this.options.width - indent.length).replace(/^/gm, indent);
  }

  /** `owner` is the candidate or query that it is about. */
  finding({ severity, rule, message, help, waived, ...position }: Finding, owner: string | null): string {
    const heading = [
      this.paint(SEVERITIES[severity], severity),
      this.paint('bold', rule),
      oneLine(formatPosition(position)),
      owner && this.paint('dim', `(${oneLine(owner)})`),
    ];
    const lines = [message, waived === undefined ? `help: ${help}` : `waived: ${waived}`];
    return [heading.filter(Boolean).join('  '), ...lines.map((line) => this.paragraph(line, '  '))].join(
      '\n',
    );
  }

  caveat(text: string): string {
    return `${this.paint('yellow', 'caveat')}\n${this.paragraph(text, '  ')}`;
  }

  table(header: readonly string[], rows: readonly string[][], colAligns: ('left' | 'right')[]): string {
    const grid = new Table({
      head: header.map((title) => this.paint('bold', title)),
      colAligns,
      chars: { ...Object.fromEntries(BORDERS.map((name) => [name, ''])), middle: '  ' },
      style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
    });
    grid.push(...rows);
    return grid.toString().replace(/ +$/gm, '');
  }

  code(text: string): string {
    return text.replace(/[^\P{Cc}\n\t]/gu, ' ').replace(/^(?=.)/gm, '    ');
  }
}
