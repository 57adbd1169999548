// Turns the text of advisor.yaml into a checked `Config`. Each error points at the key that caused it.
import { isMap, isNode, isScalar, isSeq, visit, type Document } from 'yaml';
import { z } from 'zod';
import {
  AdvisorError,
  at,
  commandWords,
  didYouMean,
  LIMITS,
  listChoices,
  messageOf,
  overLimit,
  unique,
  type Position,
} from '../../core/index.js';
import { errorAt, type Source } from '../../sql/index.js';
import { configSchema, type Config } from './keys.js';
import { parseYaml } from './yaml.js';

type KeyPath = readonly PropertyKey[];

/** Makes an error that points at a key of the config. If the key is absent, it points at the nearest parent. */
export type ConfigError = (path: KeyPath, message: string, help: string) => AdvisorError;

/** The values below these keys are the user's own data, so they keep their letter case and their nulls. */
const USER_DATA_KEYS = ['params', 'interpolate', 'settings', 'columns', 'placeholders'];
const SEE_DOCS = 'see docs/config.md for each key and its values';
const RECORD_IT = 'record it with advisor capture -- COMMAND or advisor capture --log FILE';
/** The values of these keys are advisor's keywords, which are accepted in any letter case. */
const KEYWORD_KEYS = ['kind', 'shape', 'allow', 'layout', 'rule'];

/** At or below these top-level keys, a number in quotes is read as a number. */
const NUMBER_KEYS = ['bars', 'corpora', 'caps', 'traffic', 'productionRows'];

interface UnknownKey {
  readonly path: readonly string[];
  readonly key: string;
  /** The keys that are allowed at `path`. */
  readonly known: readonly string[];
}

const JS_EXPORT = /\.[cm]?[jt]sx?#[^#/]+$/i;
const CONFIRM = 'then delete the "# guess" comment on this line';

export function parseConfig(
  source: Source,
  defaults: object = {},
): { config: Config; configError: ConfigError } {
  const { document, values, configError } = readValues(source);
  // init guesses this command only if it found no statement, so this explains the missing keys too.
  if (isGuess(document, ['capture'])) {
    const help = `check that it uses the database in DATABASE_URL and no other, then run advisor capture -- ${commandWords(String(document.get('capture')))}`;
    throw configError(
      ['capture'],
      'init guessed this command, and the searches have not been captured yet',
      help,
    );
  }
  const whole = isMap(document.contents) ? { ...defaults, ...(values as object) } : values;
  const config = checkValues(configSchema, whole, configError);
  refuseGuessedCode(document, config, configError);
  return { config, configError };
}

/** Parses the YAML, and refuses a key that no config has. */
export function readValues(source: Source) {
  const document = parseYaml(source);
  const configError: ConfigError = (path, message, help) => {
    const error = errorAt(source, findKeyOffset(document, path), message, help);
    // If a database URL was pasted in by mistake, the error does not quote that line.
    const hasUrl = /postgres(ql)?\S*:\/\//i.test(error.excerpt ?? '');
    return hasUrl ? new AdvisorError(message, { help, position: error.position }) : error;
  };
  const values = normaliseValues(document, configError);

  // Unknown keys are reported first, because a misspelt key also makes the right key look missing.
  const [unknown] = unknownKeys(configSchema, values);
  if (unknown) {
    const { path, key, known } = unknown;
    const help = didYouMean(key, known) ?? listChoices(known, 'key allowed here', 'keys allowed here');
    throw configError([...path, key], `${formatKeyPath(path)} has an unknown key, ${key}`, help);
  }
  return { document, values, configError };
}

export function checkValues<Checked extends Partial<Pick<Config, 'queries' | 'corpora'>>>(
  schema: z.ZodType<Checked>,
  values: unknown,
  configError: ConfigError,
): Checked {
  const result = schema.safeParse(values, { reportInput: true });
  if (!result.success) throw explainIssue(at(result.error.issues, 0), configError);
  for (const key of ['queries', 'corpora'] as const) {
    const extra = Object.keys(result.data[key] ?? {})[LIMITS[key].most];
    if (extra !== undefined) {
      throw configError([key, extra], ...overLimit('the config has more than', LIMITS[key]));
    }
  }
  return result.data;
}

/** The position of a key in the config file, or of its nearest parent if the key is absent. */
export function positionOfKey(project: { configError: ConfigError }, path: KeyPath): Position | undefined {
  return project.configError(path, '', '').position;
}

/** Converts the document to plain values, after normalising letter case, empty keys and numbers. */
function normaliseValues(document: Document, configError: ConfigError): unknown {
  visit(document, {
    Pair(_, { key, value }, ancestors) {
      const above = ancestorKeys(ancestors);
      // In the user's own data, the only keyword is `vector` as the value of a parameter.
      if (above.some((each) => USER_DATA_KEYS.includes(each))) {
        if (above.at(-1) === 'params') lowerCase(value);
        return undefined;
      }
      // An empty key, such as one whose entries are all commented out, counts as absent.
      if (isScalar(value) && value.value === null) return visit.REMOVE;
      if (KEYWORD_KEYS.includes(keyText(key))) (isSeq(value) ? value.items : [value]).forEach(lowerCase);
      const isQuotedNumber = isScalar(value) && /^\d+(\.\d+)?$/.test(String(value.value));
      if (isQuotedNumber && NUMBER_KEYS.includes(above[0] ?? keyText(key))) value.value = Number(value.value);
      return undefined;
    },
    Scalar(place, scalar, ancestors) {
      // These stay text, because a JavaScript number would round a 64-bit id, and turn the scope 007 into 7 and
      // the version 0.10 into 0.1.
      const isLong = Number.isInteger(scalar.value) && !Number.isSafeInteger(scalar.value);
      const [top, key] = ancestorKeys(ancestors);
      const isScope = (top === 'generate' || (top === 'traffic' && place === 'key')) && scalar.value !== null;
      const isVersion = top === 'postgres' && key === 'pgvector' && typeof scalar.value === 'number';
      if (isLong || isScope || isVersion) scalar.value = scalar.source;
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

function ancestorKeys(ancestors: readonly object[]): string[] {
  return ancestors.flatMap((each) => ('key' in each ? keyText(each.key) : []));
}

/** The text of a YAML key. A key that is itself a map or a list gives the empty string. */
function keyText(key: unknown): string {
  return isScalar(key) ? String(key.value) : '';
}

function lowerCase(word: unknown): void {
  if (isScalar(word) && typeof word.value === 'string') word.value = word.value.toLowerCase();
}

function explainIssue(issue: z.core.$ZodIssue, configError: ConfigError): AdvisorError {
  const name = formatKeyPath(issue.path);
  if (issue.code === 'invalid_type' && issue.input === undefined) {
    const orCapture = ['schema', 'queries'].includes(name) ? `, or ${RECORD_IT}` : '';
    return configError(issue.path, `${name} is missing`, `add it${orCapture}; ${SEE_DOCS}`);
  }
  const cause = issue.message.replace(/^(Invalid input|Invalid option|Too small|Too big): /, '');
  const meant = issue.code === 'invalid_value' && didYouMean(String(issue.input), issue.values.map(String));
  return configError(issue.path, `${name}: ${cause}`, meant || SEE_DOCS);
}

function formatKeyPath(path: KeyPath): string {
  return path.join('.') || 'the config';
}

/** The offset of a key in the file, or of its nearest parent if the key is absent. */
function findKeyOffset(document: Document, path: KeyPath): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    const pair = isMap(node) ? node.items.find((item) => keyText(item.key) === String(key)) : undefined;
    const item = isSeq(node) ? node.items[Number(key)] : undefined;
    const marker = pair?.key ?? item;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair?.value ?? item;
  }
  return offset;
}

/** The keys, at any depth, that a zod schema does not have. Within a union, zod only reports that nothing fits. */
function unknownKeys(schema: unknown, value: unknown, path: readonly string[] = []): UnknownKey[] {
  if (typeof value !== 'object' || value === null) return [];
  if (schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault || schema instanceof z.ZodOptional) {
    return unknownKeys(schema.unwrap(), value, path);
  }
  const entries = Object.entries(value);
  if (schema instanceof z.ZodRecord || schema instanceof z.ZodArray) {
    const item = schema instanceof z.ZodRecord ? schema.valueType : schema.element;
    return entries.flatMap(([key, child]) => unknownKeys(item, child, [...path, key]));
  }

  const shapes = possibleShapes(schema, value);
  if (shapes.length === 0 || Array.isArray(value)) return [];
  const known = unique(shapes.flatMap((shape) => Object.keys(shape)));
  return entries.flatMap(([key, child]) =>
    known.includes(key)
      ? unknownKeys(shapes.find((shape) => key in shape)?.[key], child, [...path, key])
      : [{ path, key, known }],
  );
}

/** The object shapes to check a value against: the one that its `kind` names, or else all those of the union. */
function possibleShapes(schema: unknown, value: { kind?: unknown }): Record<string, unknown>[] {
  const options: readonly unknown[] = schema instanceof z.ZodUnion ? schema.options : [schema];
  const shapes = options.flatMap((option): Record<string, unknown>[] =>
    option instanceof z.ZodObject ? [option.shape] : [],
  );
  const meant = shapes.filter(({ kind }) => kind instanceof z.ZodLiteral && kind.value === value.kind);
  return meant.length > 0 ? meant : shapes;
}

/** Whether the value of a key still has the `# guess:` comment with which init wrote it. */
export function isGuess(document: Document, path: readonly string[]): boolean {
  const node = document.getIn(path, true);
  return isScalar(node) && /^\s*guess:/.test(node.comment ?? '');
}

/**
 * Refuses a config that would run the project's code on a guess of init's, since that code can reach any database
 * that it knows of. init marks a guess with a `# guess:` comment, and the user confirms it by deleting the
 * comment.
 */
function refuseGuessedCode(document: Document, { queries }: Config, configError: ConfigError): void {
  const refuseGuess = (path: readonly string[], message: string, check: string) => {
    if (isGuess(document, path)) throw configError(path, message, `check that ${check}, ${CONFIRM}`);
  };
  refuseGuess(
    ['schema', 'command'],
    'init guessed this command, and it is not run until you confirm it',
    'it migrates the database in DATABASE_URL and no other',
  );
  refuseGuess(
    ['schema', 'migrations'],
    'init guessed these migrations, and their code is not run until you confirm them',
    'they open no database connection of their own',
  );
  for (const [name] of Object.entries(queries).filter(([, { sql }]) => JS_EXPORT.test(sql))) {
    refuseGuess(
      ['queries', name, 'sql'],
      'init guessed this export, and its module is not imported until you confirm it',
      'importing the module changes no database',
    );
  }
}
