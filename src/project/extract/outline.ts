// Finds the functions and variables whose declarations enclose a place in a program.
// It goes by indentation, which works in every language without a parser.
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
  // These two match a method: by its modifiers, or by a signature that ends with an opening brace.
  /^\s*(?:public|private|protected|internal|static|async)\b[^=(]*?(\w+)\s*(?:<[^(]*>)?\(/,
  /^\s*(?:[\w<>[\],?]+\s+)*(?!(?:if|for|foreach|while|switch|catch|try|using)\b)(\w+)\s*\(.*\)[^()=]*\{\s*$/,
];
const VARIABLE = /(?:\b(?:const|let|var|val)\s+|\bexports\.)(\w+)/;
/** Only this many characters at the start of a line are searched for a declaration. */
const MAX_LINE_START = 300;

const outlines = new WeakMap<Program, Block[]>();

/** The declarations that enclose an offset, innermost first. */
export function declarationsAround(program: Program, offset: number): Declaration[] {
  const blocks = outlines.get(program) ?? findBlocks(program.code);
  outlines.set(program, blocks);

  const declarations: Declaration[] = [];
  for (let block = blocks[firstSpanFrom(blocks, offset) - 1]; block; block = block.parent) {
    const { start, line, end } = block;
    // On the offset's own line, only the code before the offset can enclose it.
    if (offset < start + line.length) {
      declarations.push(...parseDeclarations(line.slice(0, offset - start), end));
    } else declarations.push(...(block.declarations ??= parseDeclarations(line, end)));
  }
  return declarations;
}

/** Where the innermost function around an offset ends. */
export function functionEnd(program: Program, offset: number): number | undefined {
  return declarationsAround(program, offset).find(({ isFunction }) => isFunction)?.end;
}

function findBlocks(code: string): Block[] {
  const blocks: Block[] = [];
  for (const { 0: line, index } of code.matchAll(/[^\n]+/g)) {
    const indent = line.search(/\S/);
    if (indent < 0 || isContinuation(line.slice(indent))) continue;
    let parent = blocks.at(-1);
    for (; parent && parent.indent >= indent; parent = parent.parent) parent.end = index - 1;
    blocks.push({
      start: index + indent,
      line: line.slice(indent, indent + MAX_LINE_START),
      indent,
      parent,
      end: code.length,
    });
  }
  return blocks;
}

/** Whether a line only continues a signature or a string. Such a line neither opens nor ends a block. */
function isContinuation(line: string): boolean {
  return (
    `){${STRING_MASK}`.includes(at(line, 0)) || (/^\}\s*[:)]/.test(line) && /[{>]$/.test(line.trimEnd()))
  );
}

function parseDeclarations(line: string, end: number): Declaration[] {
  const variable = VARIABLE.exec(line)?.[1];
  const functionName = FUNCTIONS.map((pattern) => pattern.exec(line)?.[1]).find((name) => name !== undefined);
  return [
    ...(variable && variable !== functionName ? [{ name: variable, isFunction: false, end }] : []),
    ...(functionName ? [{ name: functionName, isFunction: true, end }] : []),
  ];
}
