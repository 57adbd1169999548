// An interpolation that stands where only a value can becomes a parameter. Any other may be SQL.
import { at, freeName } from '../../core/index.js';
import {
  editSource,
  errorAt,
  expectsValueAfter,
  tokenize,
  type Source,
  type StatementTemplate,
  type Token,
} from '../../sql/index.js';

export interface Interpolation {
  /** As it is written. */
  readonly label: string;
  readonly expression: string;
  /** The driver sends it as a parameter. Otherwise it is pasted in as text. */
  readonly bound?: boolean;
  readonly isFragment?: boolean;
}

export const HOW_TO_SETTLE =
  'keep the whole statement in one string and pass values as parameters, or copy the SQL that is sent into a .sql file';

const STAND_IN = /advisor_hole_(\d+)_/g;
const COMPARISON = /^(?:[<>]=?|=|<>|!=|<[-=#+~%]>|<%%>|@>|<@|&&|=>|:=)$/;
const BEFORE_A_PLAIN_VALUE = ['LIMIT', 'OFFSET', 'FIRST', 'NEXT', 'LIKE', 'ILIKE', 'BETWEEN', 'IN'];
const BEFORE_A_CLAUSE = ['SELECT', 'FROM', 'WHERE', 'AND', 'OR', 'NOT', 'ON', 'HAVING', 'BY'];

/** Records an interpolation, and returns a word that holds its place in the SQL. */
export function standIn(interpolations: Interpolation[], interpolation: Interpolation): string {
  return `advisor_hole_${interpolations.push(interpolation) - 1}_`;
}

/** Makes a named parameter of each stand-in, or of the quoted literal that holds it. */
export function withInterpolations(
  assembled: Source,
  interpolations: readonly Interpolation[],
): StatementTemplate {
  if (interpolations.length === 0) return { source: assembled };
  const within = (text: string) =>
    [...text.matchAll(STAND_IN)].flatMap(([, index]) => interpolations[Number(index)] ?? []);
  const asWritten = (text: string) =>
    text.replace(STAND_IN, (word, index) => interpolations[Number(index)]?.label ?? word);

  const { tokens } = tokenize(assembled);
  const keys = new Map<string, string>();
  const taken = new Set<string>();
  const values = tokens.flatMap((token, index) => {
    const own = within(token.text);
    const [first] = own;
    if (!first) return [];
    if (!isValue(first, tokens, index)) {
      const cause = `${first.label.replace(/\s+/g, ' ').slice(0, 60)} may build SQL, so only running the code would show the statement`;
      throw errorAt(assembled, token.start + token.text.search(STAND_IN), cause, HOW_TO_SETTLE);
    }
    const identity =
      token.text.replace(STAND_IN, '').replace(/^''$/, '') + own.map(({ expression }) => expression).join();
    if (!keys.has(identity)) {
      const key = freeName(nameIn(first.expression), (each) => taken.has(each));
      keys.set(identity, key);
      taken.add(key);
    }
    return { token, key: keys.get(identity) ?? '', label: asWritten(token.text) };
  });

  // One word for each, so that nothing inside a quoted literal is taken for a placeholder or an escape.
  const source = editSource(
    assembled,
    values.map(({ token }) => ({ ...token, text: '_'.repeat(token.text.length) })),
  );
  return {
    source,
    interpolations: values.map(({ token: { start, end }, key, label }) => ({
      start,
      end,
      key,
      label,
      style: 'interpolation',
    })),
  };
}

function isValue(
  { expression, bound, isFragment }: Interpolation,
  tokens: readonly Token[],
  index: number,
): boolean {
  const [{ text }, before, after] = [at(tokens, index), tokens[index - 1], tokens[index + 1]];
  if (isFragment || !before || !expectsValueAfter(tokens, index - 1)) return false;
  if (text.startsWith("'")) return !bound;
  if (
    text.replace(STAND_IN, '') !== '' ||
    after?.text === '.' ||
    after?.text === '(' ||
    before.text === '::'
  ) {
    return false;
  }

  const isCompared = COMPARISON.test(before.text) || BEFORE_A_PLAIN_VALUE.includes(before.keyword ?? '');
  if (!bound) {
    const isListed =
      ['(', '['].includes(before.text) &&
      ['ANY', 'IN', 'CAST', 'ARRAY'].includes(tokens[index - 2]?.keyword ?? '');
    const choosesText = /['"`]/.test(expression) && /\?|\bif\b/.test(expression);
    return (isCompared || isListed) && !choosesText;
  }
  // Tags also take columns and conditions: `${items.embedding} <=> ${vector}`, `WHERE ${filter}`.
  const isOperand = after?.text === '::' || after?.keyword === 'IS' || COMPARISON.test(after?.text ?? '');
  if (COMPARISON.test(after?.text ?? '') && tokens[index + 2]?.text.search(STAND_IN) === 0) return false;
  return isCompared || isOperand || !BEFORE_A_CLAUSE.includes(clauseBefore(tokens, index));
}

function clauseBefore(tokens: readonly Token[], index: number): string {
  return tokens.slice(0, index).findLast(({ text }) => text !== '(')?.keyword ?? '';
}

/** The variable that an expression is about: `embedding` in `toSql(input.embedding)`. */
function nameIn(expression: string): string {
  const code = expression
    .replace(/(['"]).*?\1/g, (text) => (/^.\w+.$/.test(text) ? text : ''))
    .replace(/[!:][\w.]*$/, '');
  const names = code.match(/\b[a-z_]\w*\b(?!\s*\()/gi) ?? [];
  return names.findLast((name) => !/^(?:to_\w+|inspect|null|None)$/.test(name)) ?? 'value';
}
