import type { Node } from 'libpg-query';
import { LIMITS } from '../core/index.js';
import { checkTokenCount, RoughScanner } from './lexemes.js';
import { parseScript } from './parse.js';
import { applyEdits, errorAt, firstSpanFrom, sliceSource, textOf, type Source, type Span } from './source.js';

export interface PsqlStatement {
  readonly source: Source;
  readonly node: Node;
  /** The rows that follow a COPY ... FROM stdin. */
  readonly rows?: string;
  /** It ends with \gexec: each value that it returns is a statement to run. */
  readonly yields: boolean;
}

export interface PsqlScript {
  readonly statements: readonly PsqlStatement[];
  /** Whether it has a \connect, and so expects to make its own database. */
  readonly connects: boolean;
}

/** Meta-commands that change only what psql prints or permits. */
const HARMLESS = /^\\(restrict|unrestrict|q?echo|warn|set|unset|pset|timing|encoding|[atx])(\s|$)/;
const GEXEC = /^\\gexec[\s;]*$/;
const CONNECT = /^\\c(?:onnect)?(?:\s+-reuse-previous=\w+)?(?:\s+(.*))?$/;
const MAINTENANCE_DATABASE = /^(template1|postgres|-|)$/;
const COPY_FROM_STDIN = /^COPY\s[^]*\sFROM\s+stdin\b/i;

/** Reads a file as psql does: SQL, with meta-commands and the rows of COPY in between. */
export function readPsql(file: Source): PsqlScript {
  const { sql, commands, gexecs, blocks } = divide(file);
  const connects = checkCommands(file, commands);
  const parsed = parseScript(sql).statements;
  const yielding = new Set(gexecs.map(({ start }) => parsed[firstSpanFrom(parsed, start) - 1]));
  const statements = parsed.map((statement) => {
    const block = 'CopyStmt' in statement.node ? blocks.get(statement.start) : undefined;
    const rows = block && textOf(file, block).replace(/\\\.$/, '');
    return {
      source: sliceSource(sql, statement),
      node: statement.node,
      rows,
      yields: yielding.has(statement),
    };
  });
  return { statements, connects };
}

/** Refuses a script that is too long to parse, in a fraction of the time that parsing takes. */
export function checkScriptLength(file: Source): void {
  const limit = LIMITS.scriptTokens;
  if (file.text.length > limit.most) checkTokenCount(divide(file).sql, 'the SQL', limit);
}

/** In `sql`, all else is blank, and so every offset holds. `blocks` has the rows of each COPY, by its start. */
function divide(file: Source) {
  const { text } = file;
  const [commands, gexecs]: [Span[], Span[]] = [[], []];
  const blocks = new Map<number, Span>();
  const lexemes = new RoughScanner(text);

  let statementStart: number | undefined;
  for (let lexeme; (lexeme = lexemes.next());) {
    const { start } = lexeme;
    if (text[start] === '\\') {
      const command = { start, end: lexemes.skipTo(lexemes.find('\n', start)) };
      const isGexec = GEXEC.test(textOf(file, command));
      (isGexec ? gexecs : commands).push(command);
      if (isGexec) statementStart = undefined;
    } else if (text[start] === ';') {
      const copy = statementStart ?? start;
      statementStart = undefined;
      if (!COPY_FROM_STDIN.test(text.slice(copy, start))) continue;
      const lineEnd = lexemes.find('\n', start);
      const end = lexemes.skipTo(lexemes.find('\n\\.', lineEnd) + 3);
      blocks.set(copy, { start: Math.min(lineEnd + 1, end), end });
    } else statementStart ??= start;
  }

  const blank = (span: Span, first = '') => ({ ...span, text: first.padEnd(span.end - span.start) });
  const blanks = [...commands, ...blocks.values()].map((span) => blank(span));
  const sql: Source = {
    file: file.file,
    text: applyEdits(text, [...blanks, ...gexecs.map((span) => blank(span, ';'))]),
    trace: (offset) => ({ source: file, offset }),
  };
  return { sql, commands, gexecs, blocks };
}

function checkCommands(file: Source, commands: readonly Span[]): boolean {
  const databases = new Set<string>();
  for (const span of commands) {
    const command = textOf(file, span).trim();
    const connect = CONNECT.exec(command);
    if (connect) databases.add((connect[1] ?? '').replace(/["';]|dbname=/g, '').split(' ')[0] ?? '');
    else if (!HARMLESS.test(command)) {
      const help =
        'write it as plain SQL, list included files under schema.before, or run psql as schema.command';
      throw errorAt(file, span.start, 'this meta-command needs psql itself', help);
    }
    if ([...databases].filter((name) => !MAINTENANCE_DATABASE.test(name)).length > 1) {
      throw errorAt(file, span.start, 'the file goes on to a second database', 'dump just one, with pg_dump');
    }
  }
  return databases.size > 0;
}
