// Finds the statements and classes of Python.
import { groupBy } from '../../../core/index.js';
import type { Program } from '../../../project/index.js';
import type { Edit, Span } from '../../../sql/index.js';
import { indentAt, removeItems } from './layout.js';
import { codeOf, contains, listAround, listAt, trimmed, type Call, type List } from './syntax.js';

/** A logical line, without its indentation or a comment at its end. */
export interface Statement extends Span {
  readonly depth: number;
}

export interface PythonClass extends Span {
  readonly name: string;
  readonly depth: number;
  readonly bases: List | undefined;
  /** The statements that are directly in the class. */
  readonly body: readonly Statement[];
}

export function findStatements(program: Program): Statement[] {
  const { code } = program;
  const statements: Statement[] = [];
  let open = 0;
  let from = 0;
  for (const { 0: token, index } of `${code}\n`.matchAll(/\\\r?\n|[()[\]{}\n]/g)) {
    open += Number('([{'.includes(token)) - Number(')]}'.includes(token));
    if (token !== '\n' || open !== 0) continue;
    const span = trimmed(code, { start: from, end: index });
    if (span.start < span.end) statements.push({ ...span, depth: indentAt(program, span.start).length });
    from = index + 1;
  }
  return statements;
}

export function findClasses(program: Program): PythonClass[] {
  const statements = findStatements(program);
  return statements.flatMap((header, index) => {
    const [opening, name = ''] = /^class\s+([^\s(:[]+)\s*/.exec(codeOf(program, header)) ?? [];
    if (!opening) return [];
    const next = statements.findIndex(({ depth }, each) => each > index && depth <= header.depth);
    const inner = statements.slice(index + 1, next < 0 ? undefined : next);
    return {
      ...header,
      end: inner.at(-1)?.end ?? header.end,
      name,
      bases: listAt(program, header.start + opening.length),
      body: inner.filter(({ depth }) => depth === inner[0]?.depth),
    };
  });
}

/** The value that a class gives to one of its attributes. */
export function attributeValue(program: Program, { body }: PythonClass, name: string): Span | undefined {
  const assignment = new RegExp(String.raw`^${name}\s*(?::[^=]+)?=\s*`);
  return body.flatMap((statement) => {
    const prefix = assignment.exec(codeOf(program, statement))?.[0];
    return prefix ? { start: statement.start + prefix.length, end: statement.end } : [];
  })[0];
}

/** Removes those of the calls that are whole items of a list, of a tuple, or of the given arguments. */
export function removeListedCalls(program: Program, calls: readonly Call[], args?: List): Edit[] {
  const listed = calls.flatMap((call) => {
    const list = listAround(program, call.start);
    const item = list?.items.find((each) => contains(call, each));
    if (!list || !item) return [];
    const before = program.code.slice(0, list.start).trimEnd();
    const isLiteral = !/[\w)\]]$/.test(before) || /\breturn$/.test(before);
    const isTuple = isLiteral && program.code[list.start] === '(';
    // Parentheses without a comma only group an expression.
    if (isTuple && list.items[0]?.comma === undefined) return [];
    return isLiteral || list.start === args?.start ? { list, item, isTuple } : [];
  });
  return groupBy(listed, ({ list }) => list.start).flatMap((group) =>
    removeItems(
      program,
      group[0].list,
      group.map(({ item }) => item),
      group[0].isTuple,
    ),
  );
}
