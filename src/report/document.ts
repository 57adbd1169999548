// The description of a result, from which both the terminal's text and Markdown are printed. Each kind of report has
// a summary in summary/, and may have details in describe/. All text in it is plain, and the printers escape it.
import type { Finding } from '../core/index.js';

/**
 * `--verbose` gets the short form of a report's details, and Markdown the long form. A description marks what only
 * one form shows as `isLong && block` or `!isLong && block`.
 */
export interface DocumentForm {
  readonly isLong: boolean;
}

export interface ReportDocument {
  /** The summary. Markdown opens with it, and the terminal ends with it, next to the user's prompt. */
  readonly conclusion?: DocumentContent;
  readonly body: DocumentContent;
}

/** Blocks, nested in arrays to any depth. `false` and `undefined` print nothing, and so does an empty block. */
export type DocumentContent = DocumentBlock | false | undefined | readonly DocumentContent[];

export type DocumentBlock =
  | ReturnType<(typeof TEXT_BLOCKS)[keyof typeof TEXT_BLOCKS]>
  | { readonly type: 'details'; readonly title: string; readonly content: DocumentContent }
  | { readonly type: 'group' | 'overflow'; readonly content: DocumentContent };

/** Makes the blocks that hold no other blocks. */
const TEXT_BLOCKS = {
  heading: (level: 1 | 2, text: string, style?: TerminalStyle) =>
    ({ type: 'heading', level, text, style }) as const,
  paragraph: (text: string, look?: ParagraphLook) => ({ type: 'paragraph', text, ...look }) as ParagraphBlock,
  /** A remark about the command line, which Markdown leaves out. */
  hint: (text: string) => ({ type: 'paragraph', text, style: 'dim', isHint: true }) as ParagraphBlock,
  list: (items: readonly string[], look?: ListLook) => ({ type: 'list', items, ...look }) as const,
  caveats: (items: readonly string[]) => ({ type: 'caveats', items }) as const,
  code: (language: string, text: string) => ({ type: 'code', language, text }) as const,
  table: (table: StyledTable) => ({ type: 'table', ...table }) as const,
  /** With `isExpanded`, Markdown gives each finding paragraphs of its own, in place of one list item. */
  findings: (findings: readonly LabelledFinding[], { isExpanded = false } = {}) =>
    ({ type: 'findings', findings, isExpanded }) as const,
};

/** Makes each kind of block. */
export const doc = {
  ...TEXT_BLOCKS,
  /** Content that Markdown folds away under a title. The title is not escaped, so it must be our own words. */
  details: (title: string, content: DocumentContent): DocumentBlock => ({ type: 'details', title, content }),
  /** Blocks that the terminal prints with no blank line between them. */
  group: (...content: DocumentContent[]): DocumentBlock => ({ type: 'group', content }),
  /** Text that the user must copy or act on. A summary keeps it whole, even if it runs over the screen. */
  overflow: (...content: DocumentContent[]): DocumentBlock => ({ type: 'overflow', content }),
};

interface ParagraphBlock extends ParagraphLook {
  readonly type: 'paragraph';
  readonly text: string;
  readonly isHint?: boolean;
}

/** How the terminal sets a list's items. */
interface ListLook {
  readonly isIndented?: boolean;
  readonly isBulleted?: boolean;
}

interface ParagraphLook {
  readonly style?: TerminalStyle;
  /** Whether the terminal indents the paragraph. */
  readonly isIndented?: boolean;
  /** Whether Markdown sets the paragraph in small print. */
  readonly isSmall?: boolean;
}

/** Colour and weight in the terminal. Markdown ignores them. */
export type TerminalStyle = 'bold' | 'dim' | 'red' | 'green' | 'yellow';

export interface TextTable {
  readonly header: readonly string[];
  readonly rows: readonly (readonly string[])[];
}

export interface StyledTable extends TextTable {
  /** The terminal aligns this column and all later ones to the right. */
  readonly firstFigureColumn?: number;
  /** A column whose cells the terminal colours, and the style for each value. */
  readonly highlight?: {
    readonly column: number;
    readonly styles: Readonly<Partial<Record<string, TerminalStyle>>>;
  };
}

export interface LabelledFinding extends Finding {
  /** What the finding is about, which the terminal shows in brackets. Default: the name of its query. */
  readonly label?: string;
}

export function flattenBlocks(content: DocumentContent): DocumentBlock[] {
  if (!content) return [];
  return 'type' in content ? [content] : content.flatMap(flattenBlocks);
}

/** Replaces line breaks and other control characters with a space, so that a user's text cannot break a layout. */
export function oneLine(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}]+/gu, ' ');
}

/** What to do about a finding, or the reason for which it was waived. */
export function findingAdvice({ help, waived }: Finding): string {
  return waived === undefined ? `help: ${help}` : `waived: ${waived}`;
}
