// Decides what becomes of each interpolation in a statement. It gets the text that the config gives for it, or becomes
// a parameter if only a value can stand in its place. Any other might be SQL, and is refused.
import { AdvisorError, at, freeName, unique, uniqueBy } from '../../core/index.js';
import {
  editSource,
  errorAt,
  expectsValueAfter,
  tokenize,
  type Source,
  type StatementTemplate,
  type Token,
} from '../../sql/index.js';

/** A query's `interpolate` key: the text to put into each hole, by the hole's name. */
export type HoleTexts = Readonly<Record<string, string>>;

export interface AssembledStatement extends StatementTemplate {
  /** The keys of `interpolate` whose text was put into the statement. */
  readonly filled?: readonly string[];
}

/** A hole that stands for the name of a table or a schema, or for a part of one. */
export interface NameHole {
  readonly key: string;
  readonly kind: 'table' | 'schema';
  /** The parts of the name that are written around the hole, as `_chunks` is in `{prefix}_chunks`. */
  readonly prefix: string;
  readonly suffix: string;
}

/** The refusal of a statement that lacks only names, which `interpolate` can give. */
export class MissingNamesError extends AdvisorError {
  constructor(
    located: AdvisorError,
    readonly holes: readonly NameHole[],
  ) {
    super(located.message, located);
  }
}

export interface Interpolation {
  /** The interpolation as the program writes it, such as `${tenant}`. */
  readonly label: string;
  readonly expression: string;
  /** Whether the driver sends it as a parameter. Otherwise the program pastes it in as text. */
  readonly bound?: boolean;
  /** Whether it is a piece of SQL that the driver's own helpers made. */
  readonly isFragment?: boolean;
}

export const WRITE_AS_ONE_STRING =
  'keep the whole statement in one string and pass values as parameters, or record the SQL that is sent with advisor capture';

const STAND_IN = /advisor_hole_(\d+)_/g;
const COMPARISON = /^(?:[<>]=?|=|<>|!=|<[-=#+~%]>|<%%>|@>|<@|&&|=>|:=)$/;
const BEFORE_A_PLAIN_VALUE = ['LIMIT', 'OFFSET', 'FIRST', 'NEXT', 'LIKE', 'ILIKE', 'BETWEEN', 'IN'];
const BEFORE_A_CLAUSE = ['SELECT', 'FROM', 'WHERE', 'AND', 'OR', 'NOT', 'ON', 'HAVING', 'BY'];

/** Records an interpolation, and returns an identifier that holds its place while the SQL is tokenized. */
export function standIn(interpolations: Interpolation[], interpolation: Interpolation): string {
  return `advisor_hole_${interpolations.push(interpolation) - 1}_`;
}

/**
 * Replaces each stand-in with its text from the config, or else with a parameter.
 *
 * @throws AdvisorError if one that has no text may be SQL.
 */
export function withInterpolations(
  assembled: Source,
  interpolations: readonly Interpolation[],
  texts: HoleTexts,
): AssembledStatement {
  if (interpolations.length === 0) return { source: assembled };
  const keys = holeKeys(interpolations);
  const fills = [...assembled.text.matchAll(STAND_IN)].flatMap(({ 0: word, 1: number, index }) => {
    const own = [keys[Number(number)], interpolations[Number(number)]?.expression];
    const [key, text] = Object.entries(texts).find(([name]) => own.includes(name)) ?? [];
    return key === undefined || text === undefined
      ? []
      : { start: index, end: index + word.length, key, text };
  });
  const source = editSource(assembled, fills);
  const { tokens } = tokenize(source);
  refuseSql(source, tokens, interpolations);
  return { ...withParameters(source, tokens, interpolations), filled: unique(fills.map(({ key }) => key)) };
}

/** The key of each hole under `interpolate`: its variable's name, or its whole expression if two share a name. */
function holeKeys(interpolations: readonly Interpolation[]): string[] {
  const expressions = unique(interpolations.map(({ expression }) => expression));
  const names = expressions.map(parameterName);
  return interpolations.map(({ expression }) => {
    const name = at(names, expressions.indexOf(expression));
    return names.indexOf(name) === names.lastIndexOf(name) ? name : expression;
  });
}

/** Refuses a stand-in that need not be a value. One that is not even a name is reported first, as it is harder to mend. */
function refuseSql(source: Source, tokens: readonly Token[], interpolations: readonly Interpolation[]): void {
  const keys = holeKeys(interpolations);
  const holes = tokens.flatMap((token, index) =>
    [...token.text.matchAll(STAND_IN)].flatMap(({ 0: word, 1: number, index: offset }) => {
      const interpolation = interpolations[Number(number)];
      if (!interpolation || isValue(interpolation, tokens, index)) return [];
      return {
        key: at(keys, Number(number)),
        kind: nameKind(tokens, index),
        prefix: token.text.slice(0, offset).replace(/^"/, ''),
        suffix: token.text.slice(offset + word.length).replace(/"$/, ''),
        label: interpolation.label.replace(/\s+/g, ' ').slice(0, 60),
        offset: token.start + offset,
      };
    }),
  );
  const names = uniqueBy(
    holes.flatMap(({ kind, ...hole }) => (kind ? { ...hole, kind } : [])),
    ({ key }) => key,
  );
  const other = holes.find(({ key }) => !names.some((name) => name.key === key));
  if (other) {
    const cause = `${other.label} may build SQL, so only running the code would show the statement`;
    throw errorAt(source, other.offset, cause, WRITE_AS_ONE_STRING);
  }
  const [first] = names;
  if (!first) return;
  const entries = names.map(({ key }) => `${/^\w+$/.test(key) ? key : JSON.stringify(key)}: NAME`);
  const cause = `${first.label} stands for a ${first.kind}, whose name only running the code would show`;
  const help = `give the name under the query in the config, as in interpolate: { ${entries.join(', ')} }`;
  throw new MissingNamesError(errorAt(source, first.offset, cause, help), names);
}

/** What the token at `index` names, if it is a part of the name that follows FROM or JOIN. */
function nameKind(tokens: readonly Token[], index: number): NameHole['kind'] | undefined {
  const start = tokens[index - 1]?.text === '.' ? index - 2 : index;
  const followsFrom = ['FROM', 'JOIN'].includes(tokens[start - 1]?.keyword ?? '');
  const isOperand = tokens[start - 2]?.keyword === 'DISTINCT' || at(tokens, index).text.startsWith("'");
  if (!followsFrom || isOperand) return undefined;
  return tokens[index + 1]?.text === '.' ? 'schema' : 'table';
}

/** Turns each stand-in, or the quoted literal around it, into a named parameter. */
function withParameters(
  assembled: Source,
  tokens: readonly Token[],
  interpolations: readonly Interpolation[],
): StatementTemplate {
  const within = (text: string) =>
    [...text.matchAll(STAND_IN)].flatMap(([, index]) => interpolations[Number(index)] ?? []);
  const asWritten = (text: string) =>
    text.replace(STAND_IN, (word, index) => interpolations[Number(index)]?.label ?? word);

  const keys = new Map<string, string>();
  const taken = new Set<string>();
  const values = tokens.flatMap((token) => {
    const own = within(token.text);
    const [first] = own;
    if (!first) return [];
    const identity =
      token.text.replace(STAND_IN, '').replace(/^''$/, '') + own.map(({ expression }) => expression).join();
    if (!keys.has(identity)) {
      const key = freeName(parameterName(first.expression), (each) => taken.has(each));
      keys.set(identity, key);
      taken.add(key);
    }
    const { start, end } = token;
    const key = keys.get(identity) ?? '';
    return { start, end, key, label: asWritten(token.text), style: 'interpolation' as const };
  });

  // Each value is overwritten with underscores, so that nothing in it is read as a placeholder or an escape.
  const blanks = values.map(({ start, end }) => ({ start, end, text: '_'.repeat(end - start) }));
  return { source: editSource(assembled, blanks), interpolations: values };
}

/** Whether the interpolation in the token at `index` can only be a value, judging by the tokens around it. */
function isValue(
  { expression, bound, isFragment }: Interpolation,
  tokens: readonly Token[],
  index: number,
): boolean {
  const { text } = at(tokens, index);
  const before = tokens[index - 1];
  const after = tokens[index + 1];
  if (isFragment || !before || !expectsValueAfter(tokens, index - 1)) return false;
  if (text.startsWith("'")) return !bound;
  const isPartOfName = text.replace(STAND_IN, '') !== '' || after?.text === '.' || after?.text === '(';
  if (isPartOfName || before.text === '::') return false;

  const isCompared = COMPARISON.test(before.text) || BEFORE_A_PLAIN_VALUE.includes(before.keyword ?? '');
  if (!bound) {
    const isListed =
      ['(', '['].includes(before.text) &&
      ['ANY', 'IN', 'CAST', 'ARRAY'].includes(tokens[index - 2]?.keyword ?? '');
    const choosesText = /['"`]/.test(expression) && /\?|\bif\b/.test(expression);
    return (isCompared || isListed) && !choosesText;
  }
  // A tagged template also accepts a column, as in `${items.embedding} <=> ${vector}`, or a whole condition.
  const isOperand = after?.text === '::' || after?.keyword === 'IS' || COMPARISON.test(after?.text ?? '');
  if (COMPARISON.test(after?.text ?? '') && tokens[index + 2]?.text.search(STAND_IN) === 0) return false;
  return isCompared || isOperand || !BEFORE_A_CLAUSE.includes(clauseBefore(tokens, index));
}

function clauseBefore(tokens: readonly Token[], index: number): string {
  return tokens.slice(0, index).findLast(({ text }) => text !== '(')?.keyword ?? '';
}

/** Picks a parameter's name from an expression, such as `embedding` from `toSql(input.embedding)`. */
function parameterName(expression: string): string {
  const code = expression
    .replace(/(['"]).*?\1/g, (text) => (/^.\w+.$/.test(text) ? text : ''))
    .replace(/[!:][\w.]*$/, '');
  const names = code.match(/\b[a-z_]\w*\b(?!\s*\()/gi) ?? [];
  return names.findLast((name) => !/^(?:to_\w+|inspect|null|None)$/.test(name)) ?? 'value';
}
