// Writes the literals and PL/pgSQL of a migration. The text must be readable, and must keep its meaning when it
// is indented, split by a migration tool, or has its line ends changed by an editor or by git.
import { applyEdits, printName, tokensOf } from '../../sql/index.js';
import { escapeCharacter } from './literals.js';
import type { IndexSet, SingleIndex } from './plan/plan.js';

/** Drizzle splits a file wherever it finds `--> statement-breakpoint`, even inside a literal. */
const NEEDS_ESCAPE = /[\\\p{Cc}\p{Zl}\p{Zp}]|(?<=--)>/gu;

/** A string literal on one line, so that indenting cannot change its value and no part of it can pass for a tool's marker. */
export function oneLineLiteral(value: string): string {
  const escaped = value.replace(NEEDS_ESCAPE, escapeCharacter);
  return `${escaped === value ? '' : 'E'}'${escaped.replaceAll("'", "''")}'`;
}

/** The same SQL, with each of its literals on one line. */
export function withOneLineLiterals(sql: string): string {
  const edits = tokensOf(sql)
    .filter((token) => token.text.startsWith("'"))
    .map((token) => ({ ...token, text: oneLineLiteral(token.text.slice(1, -1).replaceAll("''", "'")) }));
  return applyEdits(sql, edits);
}

/** Quotes SQL as a string value. It uses dollar quotes if single quotes would need escapes. */
export function inlineSql(sql: string): string {
  return /['\\]/.test(sql) ? dollarQuoted(sql, 'sql') : `'${sql}'`;
}

export function doBlock(body: string, variables: readonly string[] = []): string {
  const declarations =
    variables.length > 0 ? `DECLARE\n${indented(variables.map((each) => `${each};`).join('\n'))}\n` : '';
  return `DO ${dollarQuoted(`\n${declarations}BEGIN\n${indented(body)}\nEND `, '')}`;
}

export function qualifiedName({ schema, name }: Pick<SingleIndex, 'schema' | 'name'>): string {
  return `${printName(schema)}.${printName(name)}`;
}

/** Splits the name of a table or an index, as Postgres prints it with its schema, and unquotes the parts. */
export function splitQualifiedName(sqlName: string): { schema: string; name: string } {
  const [schema = '', name = ''] = [...sqlName.matchAll(/"((?:[^"]|"")+)"|[^."]+/g)].map(
    ([word, quoted]) => quoted?.replaceAll('""', '"') ?? word,
  );
  return { schema, name };
}

/** An index's qualified name as a string value, as to_regclass takes it. */
export function indexLiteral(index: IndexSet): string {
  return oneLineLiteral(qualifiedName(index));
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

interface RaisedError {
  /** Each % in the message is replaced by one of `values`, which are SQL expressions. */
  readonly message: string;
  readonly values?: readonly string[];
  readonly hint: string;
}

/** PL/pgSQL that stops the migration with an error if the condition holds. */
export function refuseIf(condition: string, { message, values = [], hint }: RaisedError): string {
  return `IF ${condition} THEN
  RAISE EXCEPTION ${[oneLineLiteral(message), ...values].join(', ')}
    USING HINT = ${oneLineLiteral(hint)};
END IF;`;
}

/** A PL/pgSQL block that runs statements and then rolls them back, which also releases their locks. */
export function rolledBackBlock(why: string, statements: string): string {
  return `BEGIN -- ${why}
${indented(statements)}
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN NULL;
END;`;
}

export function forEachRow(variable: string, query: string, body: string): string {
  return `FOR ${variable} IN\n${indented(query)}\nLOOP\n${indented(body)}\nEND LOOP;`;
}
