// Prepares a migration, in SQL or in a program's language, for a search by pattern for the statements that it runs.
import { printName } from './print.js';
import type { Source } from './source.js';
import { withoutComments } from './tokens.js';

const STRING = String.raw`(?:'[^']*')+`;
/** A quoted string comes first, so that a `#` inside it starts no comment. `#{` and `#>` are no comments either. */
const PROGRAM_COMMENT = /('[^'\n]*'|"[^"\n]*")|(?:#(?![{>])|\/\/).*/g;
const PROSE = new RegExp(
  String.raw`\b(?:COMMENT\s+ON\s[^;]{1,300}?\sIS|RAISE(?:\s+\w+)?)\s+(?:E?${STRING}|(\$\w*\$)[^]*?\1)`,
  'gi',
);
const FORMAT = new RegExp(String.raw`\bformat\s*\(\s*(${STRING})((?:\s*,\s*'[^']*')+)\s*\)`, 'gi');

/** The text without comments and messages, and with each `format()` of constants filled in. */
export function runnableText({ file, text }: Source): string {
  const code = /\.p?sql$/i.test(file) ? text : text.replace(PROGRAM_COMMENT, '$1');
  return withoutComments(code.replace(PROSE, ' ')).replace(FORMAT, (_, template: string, rest: string) => {
    const values = [...rest.matchAll(/'([^']*)'/g)].map(([, value = '']) => value);
    return template.replace(/%[ILs]/g, (mark) => {
      const value = values.shift() ?? mark;
      return mark === '%I' ? printName(value) : mark === '%L' ? `''${value}''` : value;
    });
  });
}
