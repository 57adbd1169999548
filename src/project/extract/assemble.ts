// Turns a string in a program into the SQL that the program sends, or refuses if only running it would tell.
import { LIMITS, overLimit } from '../../core/index.js';
import { editSource, errorAt, sliceSource, textOf, type Source, type Span } from '../../sql/index.js';
import {
  standIn,
  withInterpolations,
  WRITE_AS_ONE_STRING,
  type AssembledStatement,
  type HoleTexts,
  type Interpolation,
} from './interpolations.js';
import { codeAround, programStrings, type Hole, type JoinedString, type Program } from './lex.js';
import { assignedVariable } from './names.js';
import { functionEnd } from './outline.js';

/** An operation on a string, recognised by the code just before the string or just after it. */
interface StringOperation {
  readonly before?: RegExp;
  readonly after?: RegExp;
}

/** Formatting calls in the `{}` and `%s` styles. `slot` matches a doubled escape, or a slot and its name. */
const FORMATS: readonly (StringOperation & { slot: RegExp })[] = [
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

/** Operations that add to a string or edit it, such as `+=`, append, join and replace. */
const EXTENDS_STRING: StringOperation = {
  before:
    /(?:[+.]=|<<|\b(?:[aA]ppend(?:Line)?|WriteString|push(?:_str)?|concat!?|\w*Builder(?:::new)?|[jJ]oin)\(\s*(?:\0+,|\[)?)\s*$/,
  after:
    /^\s*(?:[+.]=|<<(?![~<-])|,\s*\0+[\s,\0]*\]\s*\.join)|^[\s)]*(?:\+|\.\s+[$\0]|\.(?:[rR]eplace(?:All)?|g?sub!?|concat|push_str|append)\()/,
};

/** Matches a call that runs the string. A variable that is assigned such a call holds rows, and not the SQL. */
const RUNS_STATEMENT = /\.(?:exec|fetch|query|select|find)\w*\(\s*$/i;
const CLAUSE = /\b(?:WHERE|AND|ORDER BY|LIMIT|FROM)\b/;

/** @throws AdvisorError if the code builds the statement in steps, or interpolates what may be SQL. */
export function assembleStatement(
  program: Program,
  string: JoinedString,
  texts: HoleTexts = {},
): AssembledStatement {
  const holes = string.parts.flatMap((part) => ('body' in part ? part.holes : part));
  const extra = holes[LIMITS.interpolations.most];
  if (extra) {
    const tooMany = overLimit('the statement has more than', LIMITS.interpolations);
    throw errorAt(program.source, extra.start, ...tooMany);
  }

  const uses = [string, ...laterUses(program, string)];
  const findUse = ({ before, after }: StringOperation) =>
    uses.find(
      (use) => before?.test(codeAround(program, use).before) || after?.test(codeAround(program, use).after),
    );
  const extended = findUse(EXTENDS_STRING) ?? findEmbeddingString(program, string);
  if (extended) {
    const cause = 'the code builds this statement in steps, so its text is not all there';
    throw errorAt(program.source, extended.start, cause, WRITE_AS_ONE_STRING);
  }

  const interpolations: Interpolation[] = [];
  const bound = program.language.binds?.test(codeAround(program, string).before) ?? false;
  let source = joinParts(program, string, (hole) => {
    const { expression } = hole;
    const constant = resolveConstant(program, expression);
    // A number is always inlined. A string constant is inlined only if the driver would not bind it as a value.
    if (typeof constant === 'string' || (constant && !bound)) return constant;
    const label = textOf(program.source, hole);
    return standIn(interpolations, { label, expression, bound, isFragment: isFragment(program, hole) });
  });

  const format = FORMATS.find(findUse);
  if (format) {
    const edits = [...source.text.matchAll(format.slot)].map(({ 0: label, 1: name, 2: position, index }) => {
      const given = (name ?? position) || String(interpolations.length + 1);
      const expression = given.replace(/^\d/, 'arg$&');
      const text = /^(.)\1$/.test(label) ? label.charAt(0) : standIn(interpolations, { label, expression });
      return { start: index, end: index + label.length, text };
    });
    source = editSource(source, edits);
  }
  return withInterpolations(source, interpolations, texts);
}

/** Concatenates a string's parts, with escapes decoded and each hole replaced by what `fill` returns. */
function joinParts({ source }: Program, string: JoinedString, fill: (hole: Hole) => string | Source): Source {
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

/** The later mentions of the variable that holds the string, up to the end of its function. */
function laterUses(program: Program, string: JoinedString): Span[] {
  const name = assignedVariable(program, string);
  if (!name || RUNS_STATEMENT.test(codeAround(program, string).before)) return [];
  const end = functionEnd(program, string.start);
  const word = new RegExp(String.raw`\$?\b${name.replaceAll('$', '\\$')}\b`, 'g');
  return [...program.code.slice(string.end, end).matchAll(word)].map(({ 0: text, index }) => ({
    start: string.end + index,
    end: string.end + index + text.length,
  }));
}

/** The place where a later string of SQL interpolates this string's variable, if there is one. */
function findEmbeddingString(program: Program, string: JoinedString): Span | undefined {
  const name = assignedVariable(program, string);
  const end = functionEnd(program, string.start) ?? Infinity;
  return program.literals
    .filter(
      ({ start, body }) => start >= string.end && start < end && CLAUSE.test(textOf(program.source, body)),
    )
    .flatMap(({ holes }) => holes)
    .find(({ expression }) => expression.replace(/^\$/, '') === name);
}

/** The value of an upper-case name that the file assigns once: a number's text, or a plain string's Source. */
export function resolveConstant(program: Program, expression: string): string | Source | undefined {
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
  return value && isPlain ? joinParts(program, value, () => '') : undefined;
}

/** Whether an interpolation, or the variable that it names, is SQL made with the driver's own tag or helpers. */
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
