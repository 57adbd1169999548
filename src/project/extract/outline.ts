// The declarations around a place in a program. Indentation shows them in every language.
import { at } from '../../core/index.js';
import { firstSpanFrom } from '../../sql/index.js';
import { STRING_MASK, type Program } from './lex.js';

export interface Declaration {
  readonly name: string;
  readonly isFunction: boolean;
  readonly end: number;
}

/** A line of code, and the lines under it that are indented further. */
interface Block {
  readonly start: number;
  readonly line: string;
  readonly indent: number;
  readonly parent: Block | undefined;
  end: number;
  declarations?: Declaration[];
}

const FUNCTIONS = [
  /\b(?:defp?|fn|fun|function\*?|func(?:\s*\([^)]*\))?)\s+(?:self\.)?(\w+)/,
  /(\w+)\s*(?::[^=]+)?[=:]\s*(?:async\s*)?(?:function\b|\(.*=>|\w+\s*=>|\(\{?\s*$)/,
  // A method: modifiers and a type, or a line that opens a block.
  /^\s*(?:public|private|protected|internal|static|async)\b[^=(]*?(\w+)\s*(?:<[^(]*>)?\(/,
  /^\s*(?:[\w<>[\],?]+\s+)*(?!(?:if|for|foreach|while|switch|catch|try|using)\b)(\w+)\s*\(.*\)[^()=]*\{\s*$/,
];
const VARIABLE = /(?:\b(?:const|let|var|val)\s+|\bexports\.)(\w+)/;
/** A declaration is looked for in this much of a line. */
const HEAD = 300;

const outlines = new WeakMap<Program, Block[]>();

/** Innermost first. */
export function declarationsAround(program: Program, offset: number): Declaration[] {
  const blocks = outlines.get(program) ?? blocksOf(program.code);
  outlines.set(program, blocks);

  const declarations: Declaration[] = [];
  for (let block = blocks[firstSpanFrom(blocks, offset) - 1]; block; block = block.parent) {
    const { start, line, end } = block;
    // What follows on the same line is not around it.
    if (offset < start + line.length) declarations.push(...declaredIn(line.slice(0, offset - start), end));
    else declarations.push(...(block.declarations ??= declaredIn(line, end)));
  }
  return declarations;
}

/** Where the innermost function around an offset ends. */
export function functionEnd(program: Program, offset: number): number | undefined {
  return declarationsAround(program, offset).find(({ isFunction }) => isFunction)?.end;
}

function blocksOf(code: string): Block[] {
  const blocks: Block[] = [];
  for (const { 0: line, index } of code.matchAll(/[^\n]+/g)) {
    const indent = line.search(/\S/);
    if (indent < 0 || carriesOn(line.slice(indent))) continue;
    let parent = blocks.at(-1);
    for (; parent && parent.indent >= indent; parent = parent.parent) parent.end = index - 1;
    blocks.push({
      start: index + indent,
      line: line.slice(indent, indent + HEAD),
      indent,
      parent,
      end: code.length,
    });
  }
  return blocks;
}

/** A line that only carries a signature or a string on neither opens nor ends a block. */
function carriesOn(line: string): boolean {
  return (
    `){${STRING_MASK}`.includes(at(line, 0)) || (/^\}\s*[:)]/.test(line) && /[{>]$/.test(line.trimEnd()))
  );
}

function declaredIn(line: string, end: number): Declaration[] {
  const variable = VARIABLE.exec(line)?.[1];
  const called = FUNCTIONS.map((pattern) => pattern.exec(line)?.[1]).find((name) => name !== undefined);
  return [
    ...(variable && variable !== called ? [{ name: variable, isFunction: false, end }] : []),
    ...(called ? [{ name: called, isFunction: true, end }] : []),
  ];
}
