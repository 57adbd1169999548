// Reads those statements of a function that hold no others. `tokens` are one statement's, out of `source`.
import { METHOD_PATTERN } from '../../core/index.js';
import { splitList } from '../clauses.js';
import { spanOf, type Token } from '../parse.js';
import { literal } from '../quote.js';
import { editSource, sliceSource, type Source } from '../source.js';
import { is, nameOf } from './cursor.js';
import type { Instruction, RowQuery } from './instruction.js';

export function readSimple(source: Source, tokens: readonly Token[]): Instruction[] {
  const [first, second] = tokens;
  if (is(first, 'return')) {
    if (is(second, 'query')) return [{ kind: 'query', query: readRows(source, tokens.slice(2)) }];
    const value = tokens.slice(is(second, 'next') ? 2 : 1);
    return [
      {
        kind: is(second, 'next') ? 'next' : 'return',
        value: value.length > 0 ? sourceOf(source, value) : undefined,
      },
    ];
  }
  if (isAssign(second)) {
    return [{ kind: 'assign', name: nameOf(first), value: sourceOf(source, tokens.slice(2)) }];
  }
  return [...readSettings(source, tokens), ...readInto(source, tokens)];
}

/** `SELECT value INTO name FROM ...`. Any other INTO writes its names in a way that is not followed. */
function readInto(source: Source, tokens: readonly Token[]): Instruction[] {
  const into = tokens.findIndex((token) => is(token, 'into'));
  if (into < 0 || is(tokens[into - 1], 'insert')) return [];
  const start = into + (is(tokens[into + 1], 'strict') ? 2 : 1);
  let end = start + 1;
  while (tokens[end]?.text === ',') end += 2;
  const names = splitList(tokens.slice(start, end)).map(([name]) => nameOf(name));
  if (names.length > 1 || !(is(tokens[0], 'select') || is(tokens[0], 'with'))) {
    return names.map((name) => ({ kind: 'assign', name }));
  }

  const whole = sourceOf(source, tokens);
  const cut = spanOf(tokens.slice(into, end));
  const offset = tokens[0]?.start ?? 0;
  const value = editSource(whole, [{ start: cut.start - offset, end: cut.end - offset, text: '' }]);
  return names.map((name) => ({ kind: 'assign', name, value, isSelect: true }));
}

export function readSettings(source: Source, tokens: readonly Token[]): Instruction[] {
  if (is(tokens[0], 'set')) {
    const sign = tokens.findIndex((token) => isAssign(token) || is(token, 'to'));
    const name = tokens
      .slice(is(tokens[1], 'local') || is(tokens[1], 'session') ? 2 : 1, sign)
      .map(nameOf)
      .join('');
    const value = tokens
      .slice(sign + 1)
      .map(({ text }) => text.replace(/^'|'$/g, ''))
      .join('');
    return sign < 0 ? [] : [{ kind: 'set', name, value: { file: source.file, text: literal(value) } }];
  }
  const call = tokens.findIndex((token) => is(token, 'set_config'));
  const [[name] = [], value] = call < 0 ? [] : splitList(tokens.slice(call + 2));
  if (name?.text.startsWith("'") && value) {
    return [{ kind: 'set', name: name.text.slice(1, -1).toLowerCase(), value: sourceOf(source, value) }];
  }
  const mentioned = tokens.flatMap(
    ({ text }) => text.toLowerCase().match(new RegExp(String.raw`\b${METHOD_PATTERN}\.\w+`, 'g')) ?? [],
  );
  return is(tokens[0], 'execute') ? mentioned.map((name) => ({ kind: 'set', name })) : [];
}

/** `name [CONSTANT] type [NOT NULL] [:= value]` */
export function readDeclaration(source: Source, tokens: readonly Token[]): Instruction {
  const assign = tokens.findIndex((token) => isAssign(token) || is(token, 'default'));
  const words = tokens.slice(1, assign < 0 ? undefined : assign);
  const type = words.filter((token) => !['constant', 'not', 'null'].some((word) => is(token, word)));
  const isPlain =
    type.length > 0 &&
    !type.some((token) => ['%', 'record', 'alias', 'cursor'].some((word) => is(token, word)));
  return {
    kind: 'assign',
    name: nameOf(tokens[0]),
    type: isPlain ? sourceOf(source, type).text : undefined,
    value:
      assign >= 0
        ? sourceOf(source, tokens.slice(assign + 1))
        : isPlain
          ? { file: source.file, text: 'NULL' }
          : undefined,
  };
}

export function readRows(source: Source, tokens: readonly Token[]): RowQuery {
  if (!is(tokens[0], 'execute')) return { sql: sourceOf(source, tokens) };
  const using = tokens.findIndex((token) => is(token, 'using'));
  if (using < 0) return { sql: sourceOf(source, tokens.slice(1)), using: [] };
  return {
    sql: sourceOf(source, tokens.slice(1, using)),
    using: splitList(tokens.slice(using + 1)).map((each) => sourceOf(source, each)),
  };
}

export function sourceOf(source: Source, tokens: readonly Token[]): Source {
  return sliceSource(source, tokens.length > 0 ? spanOf(tokens) : { start: 0, end: 0 });
}

function isAssign(token: Token | undefined): boolean {
  return token?.text === ':=' || token?.text === '=';
}
