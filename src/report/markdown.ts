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

const SYNTAX = /[\\`*[\]<>|~&$]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|^[#+-]|(?<=^\d+)[.)](?= )/gu;
/** On GitHub, `@name` notifies a user and `#12` links an issue. A backslash stops neither, but a zero-width space does. */
const REFERENCE = /(?<![\p{L}\p{N}])@(?=\w)|#(?=\d)/gu;
/** A table cell such as `-` or `+0.25`, whose sign cannot start a list there and needs no escape. */
const SIGNED_NUMBER = /^[-+][\d.,]*$/;

export function printMarkdown({ conclusion, body }: ReportDocument): string {
  return `${printContent([conclusion, body])}\n`;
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
      return block.isSmall ? `<sub>${escapeMarkdown(block.text)}</sub>` : escapeMarkdown(block.text);
    case 'list':
    case 'caveats':
      return block.items.map((item) => `- ${escapeMarkdown(item)}`).join('\n');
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
