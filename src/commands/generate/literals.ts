// Writes text as a string literal of JavaScript or Python, so that no part of it can run as code.

export type Quote = '"' | "'";

/** Characters that an editor may change or hide, or that end a line in one of the two languages. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Cs}\p{Bidi_Control}\ufeff]/gu;
const SHORT_ESCAPES: Partial<Record<string, string>> = {
  '\\': '\\\\',
  '\n': '\\n',
  '\r': '\\r',
  '\t': '\\t',
};

/** A literal in backticks, which keeps the text's line feeds as they are. */
export function jsTemplate(text: string): string {
  const lines = text.replace(/[\\`]|\$(?=\{)/g, '\\$&').split('\n');
  return `\`${lines.map(escapeUnprintable).join('\n')}\``;
}

/** A literal on one line, in double quotes. */
export function pythonString(text: string): string {
  return quotedString(text, '"');
}

/** A literal on one line, which JavaScript and Python read alike. */
export function quotedString(text: string, quote: Quote): string {
  return quote + escapeUnprintable(text.replaceAll('\\', '\\\\').replaceAll(quote, `\\${quote}`)) + quote;
}

/** A backslash escape, which JavaScript, Python and the E'' strings of Postgres read alike. */
export function escapeCharacter(character: string): string {
  return SHORT_ESCAPES[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

function escapeUnprintable(text: string): string {
  return text.replace(UNPRINTABLE, escapeCharacter);
}
