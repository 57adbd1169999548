// What the formats that write code have in common. Each direction is a list of statements, which a small function in
// the same file sends in order. The DDL stands in the list itself, and the guards are constants at the end of the file.
import { freeName, joinSections } from '../../../core/index.js';
import { tokensOf } from '../../../sql/index.js';
import { indented } from '../sql-text.js';
import { allSteps, commentBlock, commentLines, type MigrationStep } from '../steps/step.js';
import type { MigrationDraft } from './formats.js';

export interface Language {
  /** What starts a line comment. */
  readonly comment: string;
  /** One level of indentation, in units of two spaces. */
  readonly indent: number;
  /** Quotes text as a string literal, which may span lines. */
  quote(text: string): string;
  constant(name: string, value: string): string;
}

/** A query that starts with this comment returns statements, which the migration must then run. */
export const RUN_EACH_ROW = '/* Run each row. */';

const WIDTH = 100;

/** Prints the parts of a migration in one language. */
export class CodePrinter {
  /** The guards, by their SQL. One that both directions use is written once. */
  private readonly guards = new Map<string, MigrationStep & { readonly name: string }>();

  constructor(
    private readonly draft: MigrationDraft,
    private readonly language: Language,
  ) {
    for (const step of allSteps(draft.up)) this.addGuard(step, '');
    for (const step of allSteps(draft.down)) this.addGuard(step, '_FOR_DOWN');
  }

  /** The opening comment. */
  get header(): string {
    const { header, declarations } = this.draft;
    const { comment } = this.language;
    return [commentBlock(comment, header), ...commentLines(comment, declarations)].join('\n');
  }

  /** The notes, as a comment at the given depth. */
  notes(depth = 0): string {
    return this.indent(commentBlock(this.language.comment, this.draft.notes), depth);
  }

  /** The guards' constants, at the given depth. */
  constants(depth = 0): string {
    const { language } = this;
    const printed = [...this.guards.values()].map((step) => {
      const why = step.why === undefined ? [] : [commentBlock(language.comment, [step.why])];
      const sql = sqlToSend(step);
      const text = sql.includes('\n') && mayIndent(step) ? `\n${this.indent(sql, 1)}\n` : sql;
      const constant = language.constant(step.name, language.quote(text));
      const comments = why.map((each) => this.indent(each, depth));
      return [...comments, mayIndent(step) ? this.indent(constant, depth) : constant].join('\n');
    });
    return joinSections(printed).trimEnd();
  }

  /** A list of statements, to be put on a line at the given depth. */
  list(steps: readonly MigrationStep[], depth: number): string {
    const { comment } = this.language;
    const margin = this.indent('.', depth + 1).slice(0, -1);
    const lines: string[] = [];
    let isAfterGuard = false;
    for (const step of steps) {
      const guard = this.guards.get(step.sql)?.name;
      const joined = `${lines.at(-1) ?? ''} ${guard ?? ''},`;
      if (guard === undefined) {
        const why = step.why === undefined ? [] : [commentBlock(comment, [step.why])];
        const comments = [...why, ...commentLines(comment, step.declaration ?? [])];
        const value = `${this.language.quote(sqlToSend(step))},`;
        lines.push(...comments.map((each) => this.indent(each, depth + 1)));
        lines.push(mayIndent(step) ? this.indent(value, depth + 1) : margin + value);
      } else if (isAfterGuard && joined.length <= WIDTH) lines[lines.length - 1] = joined;
      else lines.push(`${margin}${guard},`);
      isAfterGuard = guard !== undefined;
    }
    return lines.length > 0 ? `[\n${lines.join('\n')}\n${this.indent(']', depth)}` : '[]';
  }

  private addGuard(step: MigrationStep, suffix: string): void {
    if (step.name === undefined || this.guards.has(step.sql)) return;
    const isTaken = (name: string) => [...this.guards.values()].some((each) => each.name === name);
    const name = isTaken(step.name) ? freeName(step.name + suffix, isTaken) : step.name;
    this.guards.set(step.sql, { ...step, name });
  }

  private indent(text: string, depth: number): string {
    return indented(text, depth * this.language.indent);
  }
}

/** Indenting would change a function's body, or a quoted name that has a line break in it. */
function mayIndent({ sql, verbatim }: MigrationStep): boolean {
  return !verbatim && !tokensOf(sql).some(({ text }) => text.startsWith('"') && text.includes('\n'));
}

function sqlToSend({ sql, kind }: MigrationStep): string {
  return kind === 'yields' ? `${RUN_EACH_ROW}\n${sql}` : sql;
}

/** Joins the words of a file's name as a class name, as in AdvisorTiered500. */
export function className(words: readonly string[]): string {
  return words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join('');
}
