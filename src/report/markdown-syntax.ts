import { oneLine } from './figures.js';

const SYNTAX = /[\\`*[\]<>|~&$]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|^[#+-]|(?<=^\d+)[.)](?= )/gu;
/** On a code host, `@name` summons someone and `#12` links an issue. A backslash stops neither. */
const REFERENCE = /(?<![\p{L}\p{N}])@(?=\w)|#(?=\d)/gu;

/** Any text, so that it stays text in a paragraph, a heading or a table's cell. */
export function escapeMarkdown(text: string): string {
  return oneLine(text).replace(SYNTAX, '\\$&').replace(REFERENCE, '$&&#8203;');
}

export function codeSpan(text: string): string {
  const fence = '`'.repeat(longestFenceIn(text) + 1);
  const padding = fence.length > 1 ? ' ' : '';
  return fence + padding + oneLine(text) + padding + fence;
}

export function markdownTable(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]) => `| ${cells.join(' | ')} |`;
  const cell = (text: string) => (/^[-+][\d.,]*$/.test(text) ? text : escapeMarkdown(text));
  return [line(header), line(header.map(() => '---')), ...rows.map((row) => line(row.map(cell)))].join('\n');
}

export function codeBlock(language: string, code: string): string {
  const fence = '`'.repeat(Math.max(2, longestFenceIn(code)) + 1);
  return `${fence}${language}\n${code}\n${fence}`;
}

export function markdownList(items: readonly string[]): string {
  return items.map((item) => `- ${escapeMarkdown(item)}`).join('\n');
}

/** `title` must be our own words. */
export function markdownDetails(title: string, body: string): string {
  return `<details><summary>${title}</summary>\n\n${body}\n\n</details>`;
}

function longestFenceIn(text: string): number {
  return (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 0);
}
