// Finds the database functions that search by distance, from the text of the files that create them.
import { escapeRegExp } from '../../core/index.js';
import { DISTANCE_PATTERN, withoutComments, type Source } from '../../sql/index.js';

export interface SqlFunction {
  readonly name: string;
  readonly source: Source;
  readonly offset: number;
  readonly body: string;
}

const FUNCTION_DDL =
  /\b(CREATE\s+(?:OR\s+REPLACE\s+)?|DROP\s+)FUNCTION\s+(?:IF\s+EXISTS\s+)?(?:[\w"]+\.)?"?(\w+)/gi;
/** A body ends at its closing dollar quote, at the END of BEGIN ATOMIC, or else with its statement. */
const BODY = /[^;$]*?(?:(\$\w*\$)[^]*?\1|\bBEGIN\s+ATOMIC\b[^]*?;\s*END\b|;|$)/iy;

/** The last definition of each function, given the files in the order in which they are applied. */
export function functionsIn(sources: readonly Source[], applied: ReadonlySet<string>): SqlFunction[] {
  const functions = new Map<string, SqlFunction>();
  for (const source of sources) {
    const text = withoutComments(source.text);
    const own = new Set<string>();
    for (const { 0: head, 1: verb = '', 2: name = '', index } of text.matchAll(FUNCTION_DDL)) {
      const key = name.toLowerCase();
      if (/^DROP/i.test(verb)) {
        // A file that drops what it has just created has its down migration below its up migration.
        if (applied.has(source.file) && !own.has(key)) functions.delete(key);
        continue;
      }
      BODY.lastIndex = index + head.length;
      functions.set(key, { name, source, offset: index, body: BODY.exec(text)?.[0] ?? '' });
      own.add(key);
    }
  }
  return [...functions.values()];
}

export function isSearchFunction({ body }: SqlFunction): boolean {
  return DISTANCE_PATTERN.test(body) && /\bORDER\s+BY\b/i.test(body);
}

/** The functions that some statements call, directly or through one another. */
export function calledBy(statements: readonly string[], functions: readonly SqlFunction[]): Set<SqlFunction> {
  const called = new Set<SqlFunction>();
  const texts = statements.map(withoutComments);
  for (const text of texts) {
    for (const each of functions) {
      if (called.has(each) || !callPattern(each.name).test(text)) continue;
      called.add(each);
      texts.push(each.body);
    }
  }
  return called;
}

export function callPattern(name: string): RegExp {
  return new RegExp(String.raw`(?<!\w)${escapeRegExp(name)}"?\s*\(`, 'i');
}
