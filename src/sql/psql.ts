import type { Node } from 'libpg-query';
import { parseScript } from './parse.js';
import { errorAt, textOf, type Source, type Span } from './source.js';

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

/** A comment, a quoted thing, a word, or any one other character. */
const LEXEME =
  /--.*|\/\*|e'(?:[^'\\]+|\\[^]|'')*'?|'[^']*'?|"[^"]*"?|\$(?:[\p{L}_][\p{L}\d_]*)?\$|[\p{L}\d_][\p{L}\d_$]*|\S/giu;

/** Reads a file as psql does: SQL, with meta-commands and the rows of COPY in between. */
export function readPsql(file: Source): PsqlScript {
  const { commands, blocks } = findNonSql(file);
  const gexecs = commands.filter((span) => GEXEC.test(textOf(file, span)));
  let [text, done] = ['', 0];
  for (const span of [...commands, ...blocks].sort((a, b) => a.start - b.start)) {
    text +=
      file.text.slice(done, span.start) + (gexecs.includes(span) ? ';' : '').padEnd(span.end - span.start);
    done = span.end;
  }
  text += file.text.slice(done);

  // Lines are counted only for an error, as a dump can have many thousands of statements.
  const part = ({ start, end }: Span): Source => ({
    file: file.file,
    text: text.slice(start, end),
    trace: (offset) => ({ source: file, offset: start + offset }),
  });
  const connects = checkCommands(
    file,
    commands.filter((span) => !gexecs.includes(span)),
  );
  const parsed = parseScript(part({ start: 0, end: text.length })).statements;
  const yielding = gexecs.map(({ start }) => parsed.findLast(({ end }) => end <= start));
  const statements = parsed.map((statement) => {
    const block =
      'CopyStmt' in statement.node ? blocks.find(({ copy }) => copy === statement.start) : undefined;
    const rows = block && textOf(file, block).replace(/\\\.$/, '');
    return { source: part(statement), node: statement.node, rows, yields: yielding.includes(statement) };
  });
  return { statements, connects };
}

/** Postgres's own scanner cannot be asked, since a row of data may hold a lone quote. */
function findNonSql({ text }: Source) {
  const commands: Span[] = [];
  const blocks: (Span & { copy: number })[] = [];
  const lexemes = new RegExp(LEXEME);
  const next = (what: string, from: number) => {
    const found = text.indexOf(what, from);
    return found < 0 ? text.length : found;
  };

  let statementStart: number | undefined;
  for (let match = lexemes.exec(text); match; match = lexemes.exec(text)) {
    const { 0: lexeme, index } = match;
    if (lexeme === '/*') lexemes.lastIndex = endOfComment(text, index);
    else if (lexeme === '\\') {
      lexemes.lastIndex = next('\n', index);
      commands.push({ start: index, end: lexemes.lastIndex });
      if (GEXEC.test(text.slice(index, lexemes.lastIndex))) statementStart = undefined;
    } else if (lexeme === ';') {
      const copy = statementStart ?? index;
      statementStart = undefined;
      if (!COPY_FROM_STDIN.test(text.slice(copy, index))) continue;
      const lineEnd = next('\n', index);
      lexemes.lastIndex = Math.min(next('\n\\.', lineEnd) + 3, text.length);
      blocks.push({ copy, start: Math.min(lineEnd + 1, text.length), end: lexemes.lastIndex });
    } else if (!lexeme.startsWith('--')) {
      statementStart ??= index;
      if (/^\$.*\$$/.test(lexeme)) lexemes.lastIndex = next(lexeme, lexemes.lastIndex) + lexeme.length;
    }
  }
  return { commands, blocks };
}

/** Block comments nest. */
function endOfComment(text: string, start: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = start;
  let depth = 0;
  for (const { 0: mark, index } of text.matchAll(marks)) {
    depth += mark === '/*' ? 1 : -1;
    if (depth === 0) return index + mark.length;
  }
  return text.length;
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
