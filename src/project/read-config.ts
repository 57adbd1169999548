import { isMap, isNode, isScalar, isSeq, parseDocument, visit, type Document } from 'yaml';
import { z } from 'zod';
import { at } from '../collections.js';
import { messageOf, type AdvisorError } from '../errors.js';
import { errorAt, type Source } from '../sql/source.js';
import { didYouMean, list } from '../words.js';
import { configSchema, type Config } from './config.js';

type Path = readonly PropertyKey[];

/** Makes an error that points at one key of the config, or at the nearest one above it. */
export type ConfigError = (path: Path, message: string, help: string) => AdvisorError;

const SEE_DOCS = 'see docs/config.md for each key and its values';
/** Keys whose values are words of ours, and so are read in any letter case. */
const KEYWORD_KEYS = ['kind', 'shape', 'allow'];

export function readConfig(source: Source): { config: Config; configError: ConfigError } {
  const document = parseDocument(source.text, { prettyErrors: false, merge: true, logLevel: 'error' });
  const [problem] = document.errors;
  if (problem) throw errorAt(source, problem.pos[0], problem.message, 'correct the YAML');

  const configError: ConfigError = (path, message, help) =>
    errorAt(source, offsetOf(document, path), message, help);
  const result = configSchema.safeParse(valuesOf(document, configError), { reportInput: true });
  if (result.success) return { config: result.data, configError };

  // A misspelt key also makes the right one look missing, so it is the better cause to name.
  const { issues } = result.error;
  throw explain(issues.find(({ code }) => code === 'unrecognized_keys') ?? at(issues, 0), configError);
}

function valuesOf(document: Document, configError: ConfigError): unknown {
  visit(document, {
    Pair(_, { key, value }, ancestors) {
      const isUserData = ancestors.some(
        (each) => 'key' in each && ['params', 'settings'].includes(String(each.key)),
      );
      if (isUserData) return undefined;
      // A key left empty, such as one whose entries are all commented out, is a key left out.
      if (isScalar(value) && value.value === null) return visit.REMOVE;
      if (!KEYWORD_KEYS.includes(String(key))) return undefined;
      for (const word of isSeq(value) ? value.items : [value]) {
        if (isScalar(word) && typeof word.value === 'string') word.value = word.value.toLowerCase();
      }
      return undefined;
    },
    Scalar(_, scalar) {
      // A 64-bit id would be rounded as a JavaScript number.
      if (Number.isInteger(scalar.value) && !Number.isSafeInteger(scalar.value)) scalar.value = scalar.source;
    },
  });
  try {
    return document.toJS() ?? {};
  } catch (error) {
    throw configError([], messageOf(error), 'correct the YAML');
  }
}

function explain(issue: z.core.$ZodIssue, configError: ConfigError): AdvisorError {
  const name = issue.path.join('.') || 'the config';
  if (issue.code === 'unrecognized_keys') {
    const key = at(issue.keys, 0);
    const known = keysAt(configSchema, issue.path, issue.input);
    const help = didYouMean(key, known) ?? (known.length > 0 ? `the keys here are ${list(known)}` : SEE_DOCS);
    return configError([...issue.path, key], `${name} has an unknown key, ${key}`, help);
  }
  if (issue.code === 'invalid_type' && issue.input === undefined) {
    return configError(issue.path, `${name} is missing`, `add it; ${SEE_DOCS}`);
  }
  const cause = issue.message.replace(/^(Invalid input|Invalid option|Too small|Too big): /, '');
  return configError(issue.path, `${name}: ${cause}`, SEE_DOCS);
}

/** The keys that the schema allows at a path. */
function keysAt(schema: unknown, path: Path, input: unknown): string[] {
  if (schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault) {
    return keysAt(schema.unwrap(), path, input);
  }
  if (schema instanceof z.ZodRecord) return keysAt(schema.valueType, path.slice(1), input);
  if (schema instanceof z.ZodUnion) {
    const fits = (option: z.core.$ZodType) =>
      z.safeParse(option, input).error?.issues.every(({ code }) => code === 'unrecognized_keys');
    return keysAt(schema.options.find(fits), path, input);
  }
  if (!(schema instanceof z.ZodObject)) return [];
  const shape: Record<string, unknown> = schema.shape;
  return path.length === 0 ? Object.keys(shape) : keysAt(shape[String(path[0])], path.slice(1), input);
}

function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    const pair = isMap(node) ? node.items.find((item) => String(item.key) === String(key)) : undefined;
    const item = isSeq(node) ? node.items[Number(key)] : undefined;
    const marker = pair?.key ?? item;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair?.value ?? item;
  }
  return offset;
}
