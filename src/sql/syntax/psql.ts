// Reads a file as psql does: SQL statements, with meta-commands and the rows of COPY between them.
import type { Node } from 'libpg-query';
import { LIMITS } from '../../core/index.js';
import { parseScript } from './parse.js';
import { checkTokenCount, RoughScanner } from './rough-scan.js';
import { applyEdits, errorAt, firstSpanFrom, sliceSource, textOf, type Source, type Span } from './source.js';

export interface PsqlStatement {
  readonly source: Source;
  readonly node: Node;
  /** The rows that follow a COPY ... FROM stdin. */
  readonly rows?: string;
  /** True if the statement ends with \gexec, so that each value it returns is a statement to run. */
  readonly yields: boolean;
}

interface PsqlScript {
  readonly statements: readonly PsqlStatement[];
  /** True if the script has a \connect, which means that it expects to create its own database. */
  readonly connects: boolean;
}

/** These meta-commands only change what psql prints or permits, so they can be skipped. */
const HARMLESS = /^\\(restrict|unrestrict|q?echo|warn|set|unset|pset|timing|encoding|[atx])(\s|$)/;
const GEXEC = /^\\gexec[\s;]*$/;
const CONNECT = /^\\c(?:onnect)?(?:\s+-reuse-previous=\w+)?(?:\s+(.*))?$/;
const MAINTENANCE_DATABASE = /^(template1|postgres|-|)$/;
const COPY_FROM_STDIN = /^COPY\s[^]*\sFROM\s+stdin\b/i;

export function readPsql(file: Source): PsqlScript {
  const { sql, commands, gexecs, copyRows } = separateSql(file);
  const connects = checkMetaCommands(file, commands);
  const parsed = parseScript(sql).statements;
  const yielding = new Set(gexecs.map(({ start }) => parsed[firstSpanFrom(parsed, start) - 1]));
  const statements = parsed.map((statement) => {
    const { node, start } = statement;
    const rowSpan = 'CopyStmt' in node ? copyRows.get(start) : undefined;
    const rows = rowSpan && textOf(file, rowSpan).replace(/\\\.$/, '');
    return { source: sliceSource(sql, statement), node, rows, yields: yielding.has(statement) };
  });
  return { statements, connects };
}

/** Throws if a script is too long to parse. This takes a fraction of the time that parsing would. */
export function checkScriptLength(file: Source): void {
  const limit = LIMITS.scriptTokens;
  if (file.text.length > limit.most) checkTokenCount(separateSql(file).sql, 'the SQL', limit);
}

/**
 * Finds the meta-commands and COPY rows in a file. `sql` is the file with spaces in their place, so its
 * offsets are the file's. `copyRows` is keyed by the offset of each COPY statement.
 */
function separateSql(file: Source) {
  const { text } = file;
  const commands: Span[] = [];
  const gexecs: Span[] = [];
  const copyRows = new Map<number, Span>();
  const scanner = new RoughScanner(text);

  let statementStart: number | undefined;
  for (let token; (token = scanner.next());) {
    const { start } = token;
    if (text[start] === '\\') {
      const command = { start, end: scanner.skipTo(scanner.find('\n', start)) };
      const isGexec = GEXEC.test(textOf(file, command));
      (isGexec ? gexecs : commands).push(command);
      if (isGexec) statementStart = undefined;
    } else if (text[start] === ';') {
      const copyStart = statementStart ?? start;
      statementStart = undefined;
      if (!COPY_FROM_STDIN.test(text.slice(copyStart, start))) continue;
      const lineEnd = scanner.find('\n', start);
      const end = scanner.skipTo(scanner.find('\n\\.', lineEnd) + 3);
      copyRows.set(copyStart, { start: Math.min(lineEnd + 1, end), end });
    } else statementStart ??= start;
  }

  const blank = (span: Span, first = '') => ({ ...span, text: first.padEnd(span.end - span.start) });
  const blanks = [...commands, ...copyRows.values()].map((span) => blank(span));
  const sql: Source = {
    file: file.file,
    text: applyEdits(text, [...blanks, ...gexecs.map((span) => blank(span, ';'))]),
    trace: (offset) => ({ source: file, offset }),
  };
  return { sql, commands, gexecs, copyRows };
}

/** Throws on a meta-command that only psql can run. Returns whether any of them is a \connect. */
function checkMetaCommands(file: Source, commands: readonly Span[]): boolean {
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
