// What the terminal's renderers share.
import kleur from 'kleur';
import wrapAnsi from 'wrap-ansi';
import { formatPosition, type Finding } from '../core/index.js';
import { flow, tabulate, type Alignment } from './columns.js';
import { findingAdvice, oneLine } from './figures.js';

export interface TextOptions {
  readonly width: number;
  /** Where prose is to be narrower than tables. */
  readonly proseWidth?: number;
  readonly colour: boolean;
}

const SEVERITIES = { error: 'red', warning: 'yellow', note: 'dim' } as const;

export type TerminalStyle = 'bold' | 'dim' | 'red' | 'green' | 'yellow';

export class Terminal {
  constructor(private readonly options: TextOptions) {}

  /** Each line is painted by itself, so that one which grep or head picks out does not colour what follows. */
  paint(style: TerminalStyle, text: string): string {
    // kleur goes by stdout, and the text may be bound elsewhere.
    const { enabled } = kleur;
    kleur.enabled = this.options.colour;
    const painted = text.replace(/.+/g, (line) => kleur[style](line));
    kleur.enabled = enabled;
    return painted;
  }

  paragraph(text: string, indent = ''): string {
    const width = this.options.proseWidth ?? this.options.width;
    return wrapAnsi(oneLine(text), width - indent.length).replace(/^/gm, indent);
  }

  /** A paragraph in one style. */
  styled(style: TerminalStyle, text: string): string {
    return this.paint(style, this.paragraph(text));
  }

  /** A paragraph of a list: all but its first line are indented. */
  item(text: string): string {
    return this.paragraph(text, '  ').trimStart();
  }

  /** `owner` is the candidate or query that it is about. */
  finding({ severity, rule, message, help, waived, ...position }: Finding, owner: string | null): string {
    const heading = [
      this.paint(SEVERITIES[severity], severity),
      this.paint('bold', oneLine(rule)),
      oneLine(formatPosition(position)),
      owner ? this.paint('dim', `(${oneLine(owner)})`) : '',
    ];
    return [
      flow(heading.filter(Boolean), this.options.width),
      this.paragraph(message, '  '),
      this.paragraph(findingAdvice({ help, waived }), '  '),
    ].join('\n');
  }

  caveat(text: string): string {
    return `${this.paint('yellow', 'caveat')}\n${this.paragraph(text, '  ')}`;
  }

  table(header: readonly string[], rows: readonly string[][], alignments: readonly Alignment[]): string {
    const titles = header.map((title) => this.paint('bold', title));
    return tabulate([titles, ...rows], alignments, this.options.width);
  }

  /** Never wrapped, since it is there to be copied. */
  code(text: string): string {
    return printable(text).replace(/^(?=.)/gm, '    ');
  }
}

/** Keeps lines and tabs, and no other character that a terminal would take for a command. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, ' ');
}
