import { isMap, isNode, isScalar, isSeq, visit, type Document } from 'yaml';
import type { z } from 'zod';
import {
  AdvisorError,
  at,
  didYouMean,
  LIMITS,
  list,
  messageOf,
  overLimit,
  type Position,
} from '../core/index.js';
import { errorAt, type Source } from '../sql/index.js';
import { configSchema, type Config } from './config.js';
import { refuseGuessedCode } from './guesses.js';
import { parseYaml } from './read-yaml.js';
import { unknownKeys } from './unknown-keys.js';

type Path = readonly PropertyKey[];

/** Makes an error that points at one key of the config, or at the nearest one above it. */
export type ConfigError = (path: Path, message: string, help: string) => AdvisorError;

const USER_DATA_KEYS = ['params', 'settings', 'columns', 'placeholders'];
const SEE_DOCS = 'see docs/config.md for each key and its values';
/** Keys whose values are words of ours, and so are read in any letter case. */
const KEYWORD_KEYS = ['kind', 'shape', 'allow', 'layout', 'rule'];

const NUMBER_KEYS = ['bars', 'corpora', 'caps', 'traffic', 'productionRows'];

export function parseConfig(source: Source): { config: Config; configError: ConfigError } {
  const document = parseYaml(source);
  const configError: ConfigError = (path, message, help) => {
    const error = errorAt(source, offsetOf(document, path), message, help);
    // A database's URL that was pasted in by mistake is not shown again.
    const hasUrl = /postgres(ql)?\S*:\/\//i.test(error.excerpt ?? '');
    return hasUrl ? new AdvisorError(message, { help, position: error.position }) : error;
  };
  const values = valuesOf(document, configError);

  // A misspelt key also makes the right one look missing, so it is the better cause to name.
  const [unknown] = unknownKeys(configSchema, values);
  if (unknown) {
    const { path, key, known } = unknown;
    const help = didYouMean(key, known) ?? `the keys here are ${list(known)}`;
    throw configError([...path, key], `${nameOf(path)} has an unknown key, ${key}`, help);
  }
  const result = configSchema.safeParse(values, { reportInput: true });
  if (!result.success) throw explain(at(result.error.issues, 0), configError);

  for (const key of ['queries', 'corpora'] as const) {
    const extra = Object.keys(result.data[key])[LIMITS[key].most];
    if (extra !== undefined) {
      throw configError([key, extra], ...overLimit('the config has more than', LIMITS[key]));
    }
  }
  refuseGuessedCode(document, result.data, configError);
  return { config: result.data, configError };
}

function valuesOf(document: Document, configError: ConfigError): unknown {
  visit(document, {
    Pair(_, { key, value }, ancestors) {
      const above = keysOf(ancestors);
      // These are the user's own values, but for the word vector.
      if (above.some((each) => USER_DATA_KEYS.includes(each))) {
        if (above.at(-1) === 'params') lowerCase(value);
        return undefined;
      }
      // A key left empty, such as one whose entries are all commented out, is a key left out.
      if (isScalar(value) && value.value === null) return visit.REMOVE;
      if (KEYWORD_KEYS.includes(wordOf(key))) (isSeq(value) ? value.items : [value]).forEach(lowerCase);
      const isQuotedNumber = isScalar(value) && /^\d+(\.\d+)?$/.test(String(value.value));
      if (isQuotedNumber && NUMBER_KEYS.includes(above[0] ?? wordOf(key))) value.value = Number(value.value);
      return undefined;
    },
    Scalar(place, scalar, ancestors) {
      // As a JavaScript number, a 64-bit id would be rounded, and the scope 007 would be another scope.
      const isLong = Number.isInteger(scalar.value) && !Number.isSafeInteger(scalar.value);
      const [top] = keysOf(ancestors);
      const isScope = (top === 'generate' || (top === 'traffic' && place === 'key')) && scalar.value !== null;
      if (isLong || isScope) scalar.value = scalar.source;
    },
  });
  try {
    return document.toJS({ maxAliasCount: LIMITS.anchorCopies.most }) ?? {};
  } catch (error) {
    if (messageOf(error).startsWith('Excessive alias count')) {
      throw configError([], ...overLimit('aliases repeat one value more often than', LIMITS.anchorCopies));
    }
    throw configError([], messageOf(error), 'correct the YAML');
  }
}

function keysOf(ancestors: readonly object[]): string[] {
  return ancestors.flatMap((each) => ('key' in each ? wordOf(each.key) : []));
}

/** A key may also be a map or a list, which is no word of ours. */
function wordOf(key: unknown): string {
  return isScalar(key) ? String(key.value) : '';
}

function lowerCase(word: unknown): void {
  if (isScalar(word) && typeof word.value === 'string') word.value = word.value.toLowerCase();
}

function explain(issue: z.core.$ZodIssue, configError: ConfigError): AdvisorError {
  const name = nameOf(issue.path);
  if (issue.code === 'invalid_type' && issue.input === undefined) {
    return configError(issue.path, `${name} is missing`, `add it; ${SEE_DOCS}`);
  }
  const cause = issue.message.replace(/^(Invalid input|Invalid option|Too small|Too big): /, '');
  const meant = issue.code === 'invalid_value' && didYouMean(String(issue.input), issue.values.map(String));
  return configError(issue.path, `${name}: ${cause}`, meant || SEE_DOCS);
}

function nameOf(path: Path): string {
  return path.join('.') || 'the config';
}

function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    const pair = isMap(node) ? node.items.find((item) => wordOf(item.key) === String(key)) : undefined;
    const item = isSeq(node) ? node.items[Number(key)] : undefined;
    const marker = pair?.key ?? item;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair?.value ?? item;
  }
  return offset;
}

/** Where a key stands in the config, or the nearest one above it. */
export function positionOfKey(
  { configError }: { configError: ConfigError },
  path: Path,
): Position | undefined {
  return configError(path, '', '').position;
}
