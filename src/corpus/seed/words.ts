import { unique } from '../../core/index.js';
import {
  findColumnReads,
  findNodes,
  helpersNamed,
  parseArrayLiteral,
  parseExpression,
  readConstant,
  tryParseJson,
  type HelperFunction,
} from '../../sql/index.js';

/** What a condition can learn from outside its own text, by calling a function. */
export interface Hearsay {
  readonly helpers: readonly HelperFunction[];
  /** The values of the application's own settings. */
  readonly settings: readonly string[];
}

/** The values that flat SQL names, which are the likeliest to meet it or to lie just outside it. */
export function wordsIn(sql: string, { helpers, settings }: Hearsay): string[] {
  const { node } = parseExpression(sql);
  const calls = findNodes(node, 'FuncCall');
  const bodies = calls.flatMap((call) => helpersNamed(call, helpers)).map(({ body }) => body);
  const keys = findColumnReads(sql).flatMap(({ path }) => path);
  const words = [
    ...constantsIn(node).filter((word) => !keys.includes(word)),
    ...bodies.flatMap((body) =>
      [...body.matchAll(/'([^']*)'|\b(\d+)\b/g)].map(([, text, number]) => text ?? number ?? ''),
    ),
    ...(bodies.length > 0 || sql.includes('current_setting') ? settings : []),
  ];
  return unique(words.flatMap((word) => [word, ...partsOf(word)]));
}

export function constantsIn(tree: unknown): string[] {
  // The numbers in varchar(20) are no values.
  const modifiers = findNodes(tree, 'TypeCast').flatMap(({ typeName }) => findNodes(typeName, 'A_Const'));
  return findNodes(tree, 'A_Const')
    .filter((each) => !modifiers.includes(each))
    .flatMap((each) => readConstant(each).value ?? []);
}

/** The items of an array, the values in JSON, and those that a jsonpath compares with. */
function partsOf(word: string): string[] {
  const leaves = (json: unknown): string[] =>
    typeof json === 'object'
      ? Object.values(json ?? {}).flatMap(leaves)
      : [typeof json === 'string' ? json : JSON.stringify(json)];
  const json = tryParseJson(word);
  if (json !== undefined) return leaves(json);
  const compared = word.startsWith('$') ? word.matchAll(/[=<>]\s*("[^"]*"|[-\w.]+)/g) : [];
  return [
    ...parseArrayLiteral(word),
    ...[...compared].flatMap(([, value]) => leaves(tryParseJson(value) ?? null)),
  ];
}
