// Reads the blocks, branches and loops in the body of a SQL or PL/pgSQL function.
import { splitList } from '../clauses.js';
import { tokenize } from '../parse.js';
import type { Source } from '../source.js';
import { Cursor, is, nameOf } from './cursor.js';
import type { Instruction } from './instruction.js';
import { readDeclaration, readRows, readSettings, readSimple, sourceOf } from './statements.js';

/** A condition that only running the function could decide. */
const UNDECIDED: Source = { file: '', text: 'FOUND' };

export function readBody(source: Source, language: string): Instruction[] {
  const reader = new Reader(source);
  return language === 'sql' ? reader.sqlBody() : reader.block();
}

class Reader {
  private readonly cursor: Cursor;

  constructor(private readonly source: Source) {
    this.cursor = new Cursor(tokenize(source).tokens);
  }

  /** The last statement gives the result. */
  sqlBody(): Instruction[] {
    const { cursor, source } = this;
    if (cursor.take('begin')) cursor.take('atomic');
    const statements = [];
    while (!cursor.isAt('end')) statements.push(cursor.throughSemicolon());
    const last = statements.pop() ?? [];
    const result: Instruction = is(last[0], 'return')
      ? { kind: 'return', value: sourceOf(source, last.slice(1)) }
      : { kind: 'query', query: readRows(source, last) };
    return [...statements.flatMap((tokens) => readSettings(source, tokens)), result];
  }

  /** Exception handlers are passed over: a statement that fails is reported when it is run. */
  block(): Instruction[] {
    const { cursor, source } = this;
    const instructions: Instruction[] = [];
    cursor.until('declare', 'begin');
    while (!cursor.take('begin') && !cursor.isAt()) {
      if (!cursor.take('declare')) instructions.push(readDeclaration(source, cursor.throughSemicolon()));
    }
    instructions.push(...this.instructions());
    cursor.take('exception');
    this.branches('when');
    cursor.throughSemicolon();
    return instructions;
  }

  private instructions(): Instruction[] {
    const instructions = [];
    while (!this.cursor.isAt('end', 'elsif', 'elseif', 'else', 'when', 'exception')) {
      instructions.push(...this.instruction());
    }
    return instructions;
  }

  private instruction(): Instruction[] {
    const { cursor, source } = this;
    // A <<label>>.
    if (cursor.isAt('<<')) cursor.skip(3);
    if (cursor.isAt('declare', 'begin')) return this.block();
    if (cursor.isAt('if', 'case')) {
      const subject = cursor.take('case') && cursor.until('when').length > 0;
      const branches = this.branches('if', 'elsif', 'elseif', 'when');
      cursor.throughSemicolon();
      // `CASE x WHEN` lists values and not conditions, and so is never decided.
      return [
        {
          kind: 'if',
          branches: subject ? branches.map(({ body }) => ({ condition: UNDECIDED, body })) : branches,
        },
      ];
    }
    if (!cursor.isAt('for', 'foreach', 'while', 'loop')) return readSimple(source, cursor.throughSemicolon());

    const targets = cursor.take('for') ? splitList(cursor.until('in')).map(([name]) => nameOf(name)) : [];
    const header = cursor.until('loop').slice(1);
    cursor.take('loop');
    const body = this.instructions();
    cursor.throughSemicolon();
    const readsRows =
      targets.length > 0 && ['select', 'with', '(', 'execute'].some((word) => is(header[0], word));
    return [{ kind: 'loop', targets, query: readsRows ? readRows(source, header) : undefined, body }];
  }

  private branches(...openers: string[]) {
    const { cursor, source } = this;
    const branches = [];
    while (openers.some((word) => cursor.take(word))) {
      const condition = sourceOf(source, cursor.until('then'));
      cursor.take('then');
      branches.push({ condition, body: this.instructions() });
    }
    return cursor.take('else') ? [...branches, { body: this.instructions() }] : branches;
  }
}
