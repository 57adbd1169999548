// Prints a document as GitHub-flavoured Markdown, escaping every text so that none of it acts as markup.
import { capitalised, formatPosition, type Finding } from '../core/index.js';
import {
  findingAdvice,
  flattenBlocks,
  oneLine,
  type DocumentBlock,
  type DocumentContent,
  type ReportDocument,
  type TextTable,
} from './document.js';
import { shorten, type Cuts } from './shorten.js';

/** GitHub allows 65,536 characters in a comment. This leaves room for the marker by which the action finds its comment again. */
export const MAX_COMMENT_LENGTH = 64_000;

/** These are tried in order until a document fits in a comment. */
const COMMENT_CUTS: readonly Cuts[] = [
  { items: 400, text: 4000, code: 30_000 },
  { items: 100, text: 2000, code: 10_000 },
  { items: 25, text: 1000, code: 4000 },
  { items: 5, text: 300, code: 1000 },
];
/** What is left of a summary when nothing else fits, however much escaping adds. */
const LAST_CUTS: Cuts = { items: 1, text: 100, code: 200 };

const SYNTAX = /[\\`*[\]<>|~&$]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|^[#+-]|(?<=^\d+)[.)](?= )/gu;
/** On GitHub, `@name` notifies a user and `#12` links an issue. A backslash stops neither, but a zero-width space does. */
const REFERENCE = /(?<![\p{L}\p{N}])@(?=\w)|#(?=\d)/gu;
/** A table cell such as `-` or `+0.25`, whose sign cannot start a list there and needs no escape. */
const SIGNED_NUMBER = /^[-+][\d.,]*$/;

export function printMarkdown({ conclusion, body }: ReportDocument): string {
  return `${printContent([conclusion, body])}\n`;
}

/** Prints a document so that it fits in a comment on a pull request. The details are cut before the summary is. */
export function printComment(document: ReportDocument): string {
  const { conclusion, body } = document;
  const attempts = [
    () => document,
    ...COMMENT_CUTS.map((cuts) => () => ({ conclusion, body: shorten(body, cuts) })),
    ...COMMENT_CUTS.map((cuts) => () => ({
      conclusion: shorten(conclusion, cuts),
      body: shorten(body, cuts),
    })),
  ];
  for (const attempt of attempts) {
    const text = printMarkdown(attempt());
    if (text.length <= MAX_COMMENT_LENGTH) return text;
  }
  return printMarkdown({ body: shorten(conclusion, LAST_CUTS) });
}

/** Escapes text for a paragraph, a heading or a table cell. Leading spaces could hide a marker, or start a code block. */
export function escapeMarkdown(text: string): string {
  return oneLine(text).trimStart().replace(SYNTAX, '\\$&').replace(REFERENCE, '$&&#8203;');
}

export function codeBlock(language: string, code: string): string {
  const fence = '`'.repeat(Math.max(2, longestBacktickRun(code)) + 1);
  return `${fence}${language}\n${code}\n${fence}`;
}

function printContent(content: DocumentContent): string {
  return flattenBlocks(content).map(printBlock).filter(Boolean).join('\n\n');
}

function printBlock(block: DocumentBlock): string {
  switch (block.type) {
    case 'heading':
      return `${'#'.repeat(block.level)} ${escapeMarkdown(block.text)}`;
    case 'paragraph':
      if (block.isHint || block.text === '') return '';
      return block.isSmall ? `<sub>${escapeMarkdown(block.text)}</sub>` : escapeMarkdown(block.text);
    case 'list':
      return block.items.map((item) => `- ${escapeMarkdown(item)}`).join('\n');
    case 'caveats':
      return block.items.map((item) => `- **Caveat:** ${escapeMarkdown(item)}`).join('\n');
    case 'code':
      return block.text && codeBlock(block.language, block.text);
    case 'table':
      return printTable(block);
    case 'findings':
      return block.isExpanded
        ? block.findings.map(findingParagraphs).join('\n\n')
        : block.findings.map(findingItem).join('\n');
    case 'details': {
      const content = printContent(block.content);
      return content && `<details><summary>${block.title}</summary>\n\n${content}\n\n</details>`;
    }
    case 'group':
    case 'overflow':
      return printContent(block.content);
  }
}

function printTable({ header, rows }: TextTable): string {
  if (rows.length === 0) return '';
  const cell = (text: string) => (SIGNED_NUMBER.test(text) ? text : escapeMarkdown(text));
  const lines = [header.map(cell), header.map(() => '---'), ...rows.map((row) => row.map(cell))];
  return lines.map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function findingItem(finding: Finding): string {
  const place = finding.file ? ` (${escapeMarkdown(formatPosition(finding))})` : '';
  const message = escapeMarkdown(finding.message.replace(/\.?$/, '.'));
  return `- ${findingTitle(finding)}${place}: ${message} ${printAdvice(finding)}`;
}

function findingParagraphs(finding: Finding): string {
  const place = finding.file ? ` in ${codeSpan(formatPosition(finding))}` : '';
  return [findingTitle(finding) + place, escapeMarkdown(finding.message), printAdvice(finding)].join('\n\n');
}

function findingTitle({ severity, rule }: Finding): string {
  return `**${severity} ${escapeMarkdown(rule)}**`;
}

function printAdvice(finding: Finding): string {
  return escapeMarkdown(capitalised(findingAdvice(finding)));
}

function codeSpan(text: string): string {
  const fence = '`'.repeat(longestBacktickRun(text) + 1);
  const padding = fence.length > 1 ? ' ' : '';
  return fence + padding + oneLine(text) + padding + fence;
}

function longestBacktickRun(text: string): number {
  return (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 0);
}
