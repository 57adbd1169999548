// Finds the objects that a piece of SQL may refer to by name. The text need not parse: it may be a function's body in
// any language, or build its statements from strings. So this finds too many rather than too few.
import type { SchemaObject } from './object.js';

const COMMENT = String.raw`--[^\n]*|/\*[^]*?\*/`;
const STRING = String.raw`[eE]'(?:[^'\\]|\\[^]|'')*'|'[^']*(?:''[^']*)*'`;
const QUOTED_NAME = String.raw`"[^"]*(?:""[^"]*)*"`;
const WORD = String.raw`[A-Za-z_\u0080-\uffff][\w\u0080-\uffff]*(?:\$\w+(?![\w$]))*`;
const OPERATOR = String.raw`(?:(?!--|/\*)[-+*/<>=~!@#%^&|${'`'}?])+`;
/** A whole list of numbers is one token, since a seed script may hold millions of them. */
const NUMBERS = String.raw`\d[\d.]*(?:, ?-?\d[\d.]*)*`;
const TOKEN = `(?<name>${QUOTED_NAME}|${WORD})|(?<operator>${OPERATOR})|${NUMBERS}|\\S`;

const CODE_TOKEN = new RegExp(`(?<comment>${COMMENT})|(?<string>${STRING})|${TOKEN}`, 'g');
/** Inside a string, what looks like a comment or another string may be neither. */
const STRING_TOKEN = new RegExp(TOKEN, 'g');

const ROUTINE_KEYWORD = /^(function|procedure|routine)$/;

interface Mention {
  readonly word: string;
  readonly qualifier?: string;
}

export class NameIndex {
  private readonly byWord = new Map<string, SchemaObject[]>();
  private readonly schemas = new Set<string>();

  constructor(objects: Iterable<SchemaObject>) {
    for (const object of objects) {
      if (object.schema !== undefined) this.schemas.add(object.schema);
      for (const word of object.words ?? []) addTo(this.byWord, word, object);
    }
  }

  /** A name without a schema matches in every schema, since the search path is not known. Overloads all match. */
  findMentioned(text: string): SchemaObject[] {
    const found = new Set<SchemaObject>();
    for (const { word, qualifier } of listMentions(text, CODE_TOKEN)) {
      const isQualified = qualifier !== undefined && this.schemas.has(qualifier);
      for (const object of this.byWord.get(word) ?? []) {
        if (!isQualified || (object.schema ?? qualifier) === qualifier) found.add(object);
      }
    }
    return [...found];
  }

  findRole(name: string): SchemaObject[] {
    return (this.byWord.get(name) ?? []).filter(({ kind }) => kind === 'role');
  }
}

/** Returns the contents of the string constants in some SQL. */
export function listStrings(sql: string): string[] {
  return [...sql.matchAll(CODE_TOKEN)].flatMap(({ groups }) =>
    groups?.string ? unquote(groups.string) : [],
  );
}

export function addTo<T>(lists: Map<string, T[]>, key: string, item: T): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

function* listMentions(text: string, pattern: RegExp): Generator<Mention> {
  let last: Mention | undefined;
  let qualifier: string | undefined;
  let namesRoutine = false;
  for (const { 0: token, groups = {} } of text.matchAll(pattern)) {
    if (groups.comment) continue;
    const before = last;
    last = undefined;
    if (groups.name) {
      const isQuoted = token.startsWith('"');
      last = {
        word: isQuoted ? unquote(token) : token.replace(/[A-Z]+/g, (each) => each.toLowerCase()),
        qualifier,
      };
      yield last;
      // A statement such as ALTER FUNCTION may leave out the arguments.
      if (qualifier === undefined) namesRoutine = ROUTINE_KEYWORD.test(before?.word ?? '');
      if (namesRoutine) yield { ...last, word: `${last.word}(` };
      // A stray quote in a string or in another language makes ordinary words look like one quoted name.
      if (isQuoted && /\W/.test(last.word)) yield* listMentions(last.word.replaceAll('"', ' '), STRING_TOKEN);
    } else if (groups.string) {
      // The whole string may be a name that is given to format('%I').
      const contents = unquote(token);
      yield { word: contents };
      yield* listMentions(contents, STRING_TOKEN);
    } else if (groups.operator) {
      // Postgres reads `<-1` as `<` and a sign, and `!=` as `<>`.
      for (const word of [token, token.replace(/(?<=.)[-+]+$/, ''), token.replace('!=', '<>')]) {
        yield { word };
      }
    } else if (token === '(' && before) {
      yield { ...before, word: `${before.word}(` };
    }
    qualifier = token === '.' ? before?.word : undefined;
  }
}

function unquote(token: string): string {
  const quote = token.slice(-1);
  return token.slice(token.indexOf(quote) + 1, -1).replaceAll(quote + quote, quote);
}
