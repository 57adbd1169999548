// A program's strings as it computes them: literals, with whatever is joined to them.
import { at } from '../../core/index.js';
import type { Span } from '../../sql/index.js';
import { matchAt, STRING_MASK, type Hole, type Literal, type Program } from './lex.js';

export interface JoinedString extends Span {
  /** An expression that is joined to a literal is a hole between its neighbours. */
  readonly parts: readonly (Literal | Hole)[];
}

/** Enough code on either side of a string to see what is done with it. */
const CONTEXT = 200;

const known = new WeakMap<Program, JoinedString[]>();

export function programStrings(program: Program): JoinedString[] {
  const strings = known.get(program) ?? joinLiterals(program);
  known.set(program, strings);
  return strings;
}

function joinLiterals(program: Program): JoinedString[] {
  const brackets = new Brackets(program.code);
  const byStart = new Map(program.literals.map((literal) => [literal.start, literal]));
  const strings: JoinedString[] = [];
  for (const literal of program.literals) {
    if (literal.start < (strings.at(-1)?.end ?? 0)) continue;
    const parts = [...operandBefore(program, literal), literal];
    for (let next; (next = partAfter(program, parts, byStart, brackets));) parts.push(next);
    strings.push({ start: at(parts, 0).start, end: at(parts, parts.length - 1).end, parts });
  }
  return strings;
}

export function codeAround({ code }: Program, { start, end }: Span): { before: string; after: string } {
  return { before: code.slice(Math.max(0, start - CONTEXT), start), after: code.slice(end, end + CONTEXT) };
}

/** The text of its literals as they are written, for telling what kind of string it is. */
export function roughText({ source }: Program, { parts }: JoinedString): string {
  return parts
    .map((part) => ('body' in part ? source.text.slice(part.body.start, part.body.end) : ' '))
    .join('')
    .replace(/\\[nt\n]/g, '\n');
}

function operandBefore(program: Program, literal: Literal): Hole[] {
  const { before } = codeAround(program, literal);
  const rest = before.trimEnd();
  if (!rest.endsWith(program.language.plus ?? '+')) return [];
  const operand = /[\w$.:>+-]*[\w)\]]\s*$/.exec(rest.slice(0, -1))?.[0] ?? '';
  const start = literal.start - before.length + rest.length - 1 - operand.length;
  // With more before it, the operand is not all that is joined on.
  const isWhole = !program.code
    .slice(0, start)
    .trimEnd()
    .endsWith(program.language.plus ?? '+');
  return [
    { start, end: start + operand.trimEnd().length, expression: (isWhole ? '' : '... ') + operand.trim() },
  ];
}

function partAfter(
  program: Program,
  parts: readonly Span[],
  literals: ReadonlyMap<number, Literal>,
  brackets: Brackets,
): Literal | Hole | undefined {
  const { code, language, source } = program;
  const [first, last] = [at(parts, 0), at(parts, parts.length - 1)];
  const next = skipSpace(code, last.end);
  if (code[next] === STRING_MASK) {
    const sameLine = !/(?<!\\)\n/.test(code.slice(last.end, next));
    return language.joinsAdjacent && (sameLine || brackets.areOpenAt(first.start))
      ? literals.get(next)
      : undefined;
  }
  if (code[next] !== (language.plus ?? '+')) return undefined;

  const start = skipSpace(code, next + 1);
  const end = operandEnd(code, start, language.plus === '.' ? /[\w$&]+|->|::/y : /[\w$&@.]+|::/y);
  return (
    literals.get(start) ??
    (end > start ? { start, end, expression: source.text.slice(start, end) } : undefined)
  );
}

function skipSpace(code: string, from: number): number {
  let offset = from;
  // An unbounded run over megabytes of blanked comment can overflow the stack of V8's regular expressions.
  for (let space; (space = matchAt(/\s{1,1000}|\\\n/y, code, offset));) offset += space.length;
  return offset;
}

/** Past a name, with its members, calls and subscripts. */
function operandEnd(code: string, start: number, word: RegExp): number {
  let [offset, open] = [start, 0];
  while (offset < code.length) {
    const character = code.charAt(offset);
    const step = '(['.includes(character) || open > 0 ? character : matchAt(word, code, offset);
    if (!step) break;
    open += Number('(['.includes(character)) - Number(')]'.includes(character));
    offset += step.length;
  }
  return offset;
}

/** Counts the open brackets in one pass, and so must be asked in order. */
class Brackets {
  private offset = 0;
  private open = 0;

  constructor(private readonly code: string) {}

  areOpenAt(offset: number): boolean {
    for (; this.offset < offset; this.offset++) {
      const character = this.code.charAt(this.offset);
      if ('([{'.includes(character)) this.open++;
      else if (')]}'.includes(character) && this.open > 0) this.open--;
    }
    return this.open > 0;
  }
}
