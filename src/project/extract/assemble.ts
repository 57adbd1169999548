// Turns a program's string into the SQL that it sends, or refuses where only running it would tell.
import { LIMITS, overLimit } from '../../core/index.js';
import {
  editSource,
  errorAt,
  sliceSource,
  textOf,
  type Source,
  type Span,
  type StatementTemplate,
} from '../../sql/index.js';
import { HOW_TO_SETTLE, standIn, withInterpolations, type Interpolation } from './interpolations.js';
import type { Hole, Program } from './lex.js';
import { assignedVariable } from './names.js';
import { functionEnd } from './outline.js';
import { codeAround, programStrings, type JoinedString } from './strings.js';

/** Something done to a string, as the code before it or after it shows. */
interface Treatment {
  readonly before?: RegExp;
  readonly after?: RegExp;
}

/** `slot` matches an escape, or a slot and its name. */
const FORMATS: readonly (Treatment & { slot: RegExp })[] = [
  {
    before: /(?:\bformat!|\b[sS]tring\.Format|\b(?:From|Execute)SqlRaw|\bSqlQueryRaw<.*>)\(\s*$/,
    after: /^[\s)]*\.format(?:_map)?\(/,
    slot: /\{\{|\}\}|\{([\w.]*)(?:[!:][^{}]*)?\}/g,
  },
  {
    before: /(?:\b[sS]printf|\bString\.format|(?<![.\w])format)\(\s*$/,
    after: /^[\s)]*(?:%[^=]|\.formatted\()/,
    slot: /%%|%(?:[(<[](\w+)[)>\]]|(\d+)\$)?[.\d]*[a-z]/g,
  },
];

const EXTENDED: Treatment = {
  before:
    /(?:[+.]=|<<|\b(?:[aA]ppend(?:Line)?|WriteString|push(?:_str)?|concat!?|\w*Builder(?:::new)?|[jJ]oin)\(\s*(?:\0+,|\[)?)\s*$/,
  after:
    /^\s*(?:[+.]=|<<(?![~<-])|,\s*\0+[\s,\0]*\]\s*\.join)|^[\s)]*(?:\+|\.\s+[$\0]|\.(?:[rR]eplace(?:All)?|g?sub!?|concat|push_str|append)\()/,
};

/** A variable that is given such a call holds the rows, not the SQL. */
const RUNS_IT = /\.(?:exec|fetch|query|select|find)\w*\(\s*$/i;
const CLAUSE = /\b(?:WHERE|AND|ORDER BY|LIMIT|FROM)\b/;

export function assembleStatement(program: Program, string: JoinedString): StatementTemplate {
  const holes = string.parts.flatMap((part) => ('body' in part ? part.holes : part));
  const extra = holes[LIMITS.interpolations.most];
  if (extra) {
    throw errorAt(
      program.source,
      extra.start,
      ...overLimit('the statement has more than', LIMITS.interpolations),
    );
  }

  const uses = [string, ...laterUses(program, string)];
  const useWith = ({ before, after }: Treatment) =>
    uses.find(
      (use) => before?.test(codeAround(program, use).before) || after?.test(codeAround(program, use).after),
    );
  const extended = useWith(EXTENDED) ?? embedding(program, string);
  if (extended) {
    throw errorAt(
      program.source,
      extended.start,
      'the code builds this statement in steps, so its text is not all there',
      HOW_TO_SETTLE,
    );
  }

  const interpolations: Interpolation[] = [];
  const bound = program.language.binds?.test(codeAround(program, string).before) ?? false;
  let source = join(program, string, (hole) => {
    const constant = constantOf(program, hole.expression);
    // A driver would quote a string that it binds, and a number reads the same either way.
    if (typeof constant === 'string' || (constant && !bound)) return constant;
    const label = textOf(program.source, hole);
    return standIn(interpolations, {
      label,
      expression: hole.expression,
      bound,
      isFragment: isFragment(program, hole),
    });
  });

  const format = FORMATS.find(useWith);
  if (format) {
    const edits = [...source.text.matchAll(format.slot)].map(({ 0: label, 1: name, 2: position, index }) => {
      const given = (name ?? position) || String(interpolations.length + 1);
      const expression = given.replace(/^\d/, 'arg$&');
      const text = /^(.)\1$/.test(label) ? label.charAt(0) : standIn(interpolations, { label, expression });
      return { start: index, end: index + label.length, text };
    });
    source = editSource(source, edits);
  }
  return withInterpolations(source, interpolations);
}

function join({ source }: Program, string: JoinedString, fill: (hole: Hole) => string | Source): Source {
  const edited = (span: Span, edits: readonly (Span & { text: string | Source })[]) =>
    editSource(
      sliceSource(source, span),
      edits.map(({ start, end, text }) => ({ start: start - span.start, end: end - span.start, text })),
    );
  const filled = (hole: Hole) => ({ ...hole, text: fill(hole) });
  const pieces = string.parts.map((part) =>
    'body' in part
      ? edited(part.body, [...part.escapes, ...part.holes.map(filled)])
      : edited(part, [filled(part)]),
  );
  const nothing = sliceSource(source, { start: string.start, end: string.start });
  return editSource(
    nothing,
    pieces.map((text) => ({ start: 0, end: 0, text })),
  );
}

/** Where the string's variable appears again, as far as its function goes. */
function laterUses(program: Program, string: JoinedString): Span[] {
  const name = assignedVariable(program, string);
  if (!name || RUNS_IT.test(codeAround(program, string).before)) return [];
  const end = functionEnd(program, string.start);
  const word = new RegExp(String.raw`\$?\b${name.replaceAll('$', '\\$')}\b`, 'g');
  return [...program.code.slice(string.end, end).matchAll(word)].map(({ 0: text, index }) => ({
    start: string.end + index,
    end: string.end + index + text.length,
  }));
}

/** Where another string of SQL takes this one in, through its variable. */
function embedding(program: Program, string: JoinedString): Span | undefined {
  const name = assignedVariable(program, string);
  const end = functionEnd(program, string.start) ?? Infinity;
  return program.literals
    .filter(
      ({ start, body }) => start >= string.end && start < end && CLAUSE.test(textOf(program.source, body)),
    )
    .flatMap(({ holes }) => holes)
    .find(({ expression }) => expression.replace(/^\$/, '') === name);
}

/** The value of a name in capitals that the file assigns once, to a number or a plain string. */
function constantOf(program: Program, expression: string): string | Source | undefined {
  const name = /^(?:self::)?([A-Z][A-Z\d_]{1,200})$/.exec(expression)?.[1];
  if (!name) return undefined;
  const assignment = new RegExp(
    String.raw`\b${name}\s*(?::[^=\n]+)?(\+?)=(?!=)\s*(?:(\d+(?:\.\d+)?|\0+);?[ \t]*$)?`,
    'gm',
  );
  const [only, second] = program.code.matchAll(assignment);
  if (!only?.[2] || only[1] || second) return undefined;
  if (/\d/.test(only[2])) return only[2];
  const value = programStrings(program).find(({ start }) => start > only.index);
  const isPlain = value?.parts.every((part) => 'body' in part && part.holes.length === 0);
  return value && isPlain ? join(program, value, () => '') : undefined;
}

/** Whether an interpolation is a piece of SQL made by the driver's own tag or helpers, here or in its variable. */
function isFragment({ source }: Program, { expression }: Hole): boolean {
  const fragment =
    /\w`|(?:^|[^.\w])(?:sql|tx|db)\(|\.(?:raw|unsafe|identifier|fragment|empty|ref|table)\b|\b(?:sql|Prisma)\.join\b/;
  const assigned = /^\w{1,200}$/.test(expression)
    ? new RegExp(String.raw`\b${expression}\s*=[^=>][^;\n]*(?:\n\s*[?:].*)*`).exec(source.text)
    : null;
  return (
    fragment.test(expression) ||
    (assigned !== null && !/\bawait\b/.test(assigned[0]) && fragment.test(assigned[0]))
  );
}
