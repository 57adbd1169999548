import { oneLine } from './figures.js';

/** Any text, so that it stays text in a paragraph, a heading or a table's cell. */
export function escape(text: string): string {
  return oneLine(text)
    .replace(
      /[\\`*[\]<>|~&$]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|^[#+-]|(?<=^\d+)[.)](?= )/gu,
      '\\$&',
      // On a code host, an @name would summon someone.
    )
    .replace(/(?<![\p{L}\p{N}])@(?=\w)/gu, '@&#8203;');
}

export function table(header: readonly string[], rows: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]) => `| ${cells.join(' | ')} |`;
  const cell = (text: string) => (/^[-+][\d.,]*$/.test(text) ? text : escape(text));
  return [line(header), line(header.map(() => '---')), ...rows.map((row) => line(row.map(cell)))].join('\n');
}

export function codeBlock(language: string, code: string): string {
  const longest = Math.max(2, ...(code.match(/`+/g) ?? []).map((run) => run.length));
  const fence = '`'.repeat(longest + 1);
  return `${fence}${language}\n${code}\n${fence}`;
}

export function bullets(items: readonly string[]): string {
  return items.map((item) => `- ${escape(item)}`).join('\n');
}

/** `title` must be our own words. */
export function folded(title: string, body: string): string {
  return `<details><summary>${title}</summary>\n\n${body}\n\n</details>`;
}
