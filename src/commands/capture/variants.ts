// Splits a statement's calls where they are different searches: by the JSON keys that it binds, and by the optional
// filters that are given.
import { groupBy } from '../../core/index.js';
import type { LoggedCall } from '../../project/index.js';
import {
  applyEdits,
  literal,
  parseArrayLiteral,
  tokensOf,
  type Catalog,
  type Token,
} from '../../sql/index.js';
import type { ApplicationSearch } from '../observed/find.js';
import { isPlainName } from './constants.js';

const JSON_OPERATOR = /^(?:->>?|#>>?)$/;
const EXTRACTS_PATH = /extract_path(?:_text)?$/i;

export function splitVariants(found: ApplicationSearch, catalog: Catalog): ApplicationSearch[] {
  const { samples, sql, statement, calls } = found;
  if (samples.length === 0 || sql === undefined) return [found];
  const schemaText = JSON.stringify(catalog);
  // A key such as an email address is data, and the others are part of the statement.
  const shown = (key: string) => {
    const isPath = key.startsWith('{');
    const parts = (isPath ? parseArrayLiteral(key) : [key]).map((part) =>
      isPlainName(part) || schemaText.includes(`'${part}'`) ? part : 'word',
    );
    return isPath ? `{${parts.join()}}` : parts.join();
  };
  /** Some ORMs bind the key in `metadata ->> $2`, and a scope has to name it. */
  const withKeys = (text: string, { values }: LoggedCall) => {
    const edits = findJsonKeys(text).flatMap((token) => {
      const key = token.text.startsWith('$')
        ? values[Number(token.text.slice(1)) - 1]
        : token.text.slice(1, -1);
      return typeof key === 'string' && !/^-?\d+$/.test(key) ? { ...token, text: literal(shown(key)) } : [];
    });
    return applyEdits(text, edits);
  };

  const describe = (call: LoggedCall) =>
    JSON.stringify([withKeys(sql, call), call.values.map((value) => value === null)]);
  return groupBy(samples, describe).map((group) => ({
    ...found,
    sql: withKeys(sql, group[0]),
    statement: { ...statement, text: withKeys(statement.text, group[0]) },
    samples: group,
    calls: calls && Math.max(1, Math.round((calls * group.length) / samples.length)),
  }));
}

/** Finds the parameters and strings that follow a JSON operator, or are a path's arguments in jsonb_extract_path. */
function findJsonKeys(sql: string): Token[] {
  const tokens = tokensOf(sql);
  let isKeyNext = false;
  let isInPath = false;
  return tokens.filter(({ text, keyword }, index) => {
    const isKey = isKeyNext && /^(?:\$\d|')/.test(text);
    isInPath =
      (isInPath && text !== ')') || (text === '(' && EXTRACTS_PATH.test(tokens[index - 1]?.text ?? ''));
    isKeyNext =
      JSON_OPERATOR.test(text) ||
      (isInPath && text === ',') ||
      (isKeyNext && (text === '(' || keyword === 'CAST'));
    return isKey;
  });
}
