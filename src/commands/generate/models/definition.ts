// Splits an index's definition into the parts that a model declares one by one.
import type { IndexElem } from 'libpg-query';
import { at, findIndexMethod } from '../../../core/index.js';
import {
  findNodes,
  namesOf,
  parseScript,
  splitList,
  throughParentheses,
  type Token,
} from '../../../sql/index.js';
import { withOneLineLiterals } from '../sql-text.js';

export interface IndexDefinition {
  readonly method: string;
  readonly keys: readonly IndexKey[];
  readonly included: readonly string[];
  readonly options: readonly (readonly [name: string, value: string])[];
  readonly where: string | undefined;
}

export interface IndexKey {
  /** The unquoted name, if the key is a plain column. */
  readonly column: string | undefined;
  /** The column or the expression, as SQL. */
  readonly sql: string;
  /** The operator class, with any collation before it and any parameters after it. It is empty for the default. */
  readonly operatorClass: string;
  readonly isDescending: boolean;
  readonly hasNullsFirst: boolean;
}

/** Postgres leaves out an operator class that is the default, and this is the only one that pgvector has. */
const DEFAULT_VECTOR_CLASS = 'vector_l2_ops';

/** Reads a definition from USING on. Its SQL comes back on one line. */
export function parseDefinition(body: string): IndexDefinition {
  const script = parseScript({ file: '', text: `CREATE INDEX ON t ${withOneLineLiterals(body)}` });
  const statement = at(findNodes(script.statements, 'IndexStmt'), 0);
  const method = statement.accessMethod ?? '';
  const elements = findNodes(statement.indexParams, 'IndexElem');
  const isVector = findIndexMethod(method) !== undefined;

  // A model names pgvector's types without a schema, so that schema is on the application's search path.
  const onPath = ['public', ...(isVector ? namesOf(elements[0]?.opclass).slice(0, -1) : [])];
  const print = (tokens: readonly Token[]) => printTokens(tokens, onPath);

  const head = throughParentheses(script, 0);
  const lists = splitList(head.slice(head.findIndex(({ text }) => text === '(') + 1, -1));
  const where = script.tokens.findIndex(({ keyword }) => keyword === 'WHERE');
  return {
    method,
    keys: elements.map((element, index) => {
      const key = readKey(element, at(lists, index), print);
      return isVector && !key.operatorClass ? { ...key, operatorClass: DEFAULT_VECTOR_CLASS } : key;
    }),
    included: findNodes(statement.indexIncludingParams, 'IndexElem').map(({ name = '' }) => name),
    options: findNodes(statement.options, 'DefElem').map(({ defname = '', arg }) => [
      defname,
      // Postgres quotes each value, unless it is a word such as `off`.
      findNodes(arg, 'String')[0]?.sval ??
        findNodes(arg, 'Float')[0]?.fval ??
        String(findNodes(arg, 'Integer')[0]?.ival ?? 0),
    ]),
    where: where < 0 ? undefined : print(script.tokens.slice(where + 1)),
  };
}

/** The index of the token that closes the parenthesis at `open`. */
export function closingToken(tokens: readonly Token[], open: number): number {
  let depth = 0;
  return tokens.findIndex(({ text }, index) => {
    if (index >= open) depth += Number(text === '(') - Number(text === ')');
    return index >= open && depth === 0;
  });
}

function readKey(
  element: IndexElem,
  tokens: readonly Token[],
  print: (tokens: readonly Token[]) => string,
): IndexKey {
  const isDescending = element.ordering === 'SORTBY_DESC';
  const hasNullsOrder = element.nulls_ordering !== 'SORTBY_NULLS_DEFAULT';
  const orderWords = Number(element.ordering !== 'SORTBY_DEFAULT') + (hasNullsOrder ? 2 : 0);
  const last =
    element.name === undefined
      ? closingToken(
          tokens,
          tokens.findIndex(({ text }) => text === '('),
        )
      : 0;
  return {
    column: element.name,
    sql: print(tokens.slice(0, last + 1)),
    operatorClass: print(tokens.slice(last + 1, tokens.length - orderWords)),
    isDescending,
    hasNullsFirst: hasNullsOrder ? element.nulls_ordering === 'SORTBY_NULLS_FIRST' : isDescending,
  };
}

/** Joins tokens, without the given schemas. A definition never qualifies a column, so a dot follows only a schema. */
function printTokens(tokens: readonly Token[], schemas: readonly string[]): string {
  const isSchema = (index: number) =>
    tokens[index + 1]?.text === '.' && schemas.includes(tokens[index]?.text.replace(/^"|"$/g, '') ?? '');
  return tokens
    .map(({ text, start }, index) => {
      const gap = start > (tokens[index - 1]?.end ?? start) ? ' ' : '';
      return gap + (isSchema(index) || isSchema(index - 1) ? '' : text);
    })
    .join('');
}
