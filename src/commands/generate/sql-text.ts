// SQL that reads well in a file, and means the same after any runner, editor or checkout has handled it.
import { applyEdits, printName, tokensOf } from '../../sql/index.js';

const NEEDS_ESCAPE = /[\\\p{Cc}\p{Zl}\p{Zp}]/gu;
const SHORT_ESCAPES: Partial<Record<string, string>> = {
  '\\': '\\\\',
  '\n': '\\n',
  '\r': '\\r',
  '\t': '\\t',
};

/** A literal on one line, so that no indent, line end or runner's marker can get into the value. */
export function oneLineLiteral(value: string): string {
  const escaped = value.replace(
    NEEDS_ESCAPE,
    (character) => SHORT_ESCAPES[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  return `${escaped === value ? '' : 'E'}'${escaped.replaceAll("'", "''")}'`;
}

/** The same SQL, with each of its literals on one line. */
export function withOneLineLiterals(sql: string): string {
  const edits = tokensOf(sql)
    .filter((token) => token.text.startsWith("'"))
    .map((token) => ({ ...token, text: oneLineLiteral(token.text.slice(1, -1).replaceAll("''", "'")) }));
  return applyEdits(sql, edits);
}

/** SQL as a value, in whichever quotes leave it as it is. */
export function inlineSql(sql: string): string {
  return /['\\]/.test(sql) ? dollarQuoted(sql, 'sql') : `'${sql}'`;
}

export function doBlock(body: string, variables: readonly string[] = []): string {
  const declarations =
    variables.length > 0 ? `DECLARE\n${indented(variables.map((each) => `${each};`).join('\n'))}\n` : '';
  return `DO ${dollarQuoted(`\n${declarations}BEGIN\n${indented(body)}\nEND `, '')}`;
}

export function qualifiedIndexName({
  schema,
  name,
}: {
  readonly schema: string;
  readonly name: string;
}): string {
  return `${printName(schema)}.${printName(name)}`;
}

export function indented(lines: string, depth = 1): string {
  return lines.replace(/^(?=.)/gm, '  '.repeat(depth));
}

function dollarQuoted(body: string, name: string): string {
  for (let attempt = 0; ; attempt++) {
    const tag = `$${name}${attempt === 0 ? '' : `_${attempt}`}$`;
    if ((body + tag).indexOf(tag) === body.length) return tag + body + tag;
  }
}
