// Reads one entry of the config's `queries`: finds its statement in the user's files, and numbers its placeholders.
import { existsSync } from 'node:fs';
import {
  AdvisorError,
  at,
  ignoreRefusal,
  LIMITS,
  overLimit,
  unique,
  type InputLimit,
} from '../core/index.js';
import {
  checkTokenCount,
  errorAt,
  findNodes,
  INLINED_VECTOR,
  numberPlaceholders,
  numberPlaceholdersLike,
  parameterNumber,
  parseScript,
  tokenize,
  unknownParameterHelp,
  type Placeholder,
  type Source,
  type StatementTemplate,
} from '../sql/index.js';
import type { QueryConfig } from './config/keys.js';
import type { ConfigError } from './config/read.js';
import type { AssembledStatement, HoleTexts } from './extract/interpolations.js';
import { javascript, knownLanguage } from './extract/languages.js';
import { loadExport } from './extract/load-export.js';
import {
  chooseReferenceName,
  findStatementsNamed,
  hasDistance,
  requireStatementNamed,
} from './extract/names.js';
import { extractStatements } from './extract/statements.js';
import { errorIn, fileRef, readText } from './text-file.js';

export interface ProjectQuery extends Pick<
  QueryConfig,
  'role' | 'login' | 'bypassRls' | 'settings' | 'prepared'
> {
  readonly name: string;
  /** The statement, with its placeholders rewritten as `$1`, `$2` and so on. */
  readonly source: Source;
  /** The config's parameters, keyed by their numbers in `source`. */
  readonly params: QueryConfig['params'];
  /** The placeholders as the user wrote them. The first stands for `$1`. */
  readonly placeholders: readonly Placeholder[];
  readonly placeholder: (number: number) => Placeholder;
  readonly fallback?: 'exact' | Source;
  /** Whether the text came from running a module, in which case it may depend on any other file. */
  readonly isImported?: boolean;
  /** Supplies a parameter that is neither in the config nor inferred, which would otherwise be an error. */
  readonly lastResort?: (number: number, type: string) => QueryConfig['params'][string];
}

/** Reads a text file by its path from the project's root. */
export type ReadInput = (name: string, limit?: InputLimit) => Promise<Source>;

export async function readQuery(
  name: string,
  { sql, fallback, params, interpolate = {}, ...rest }: QueryConfig,
  read: (reference: string, texts: HoleTexts) => Promise<AssembledStatement>,
  configError: ConfigError,
): Promise<ProjectQuery> {
  const statement = await read(sql, interpolate);
  const { source, placeholders } = numberQuery(statement);
  // An empty file is reported here. Otherwise the error would blame the config for naming unknown parameters.
  if (tokenize(source).tokens.length === 0) {
    throw errorAt(source, 0, 'there is no statement here', "give the application's one SELECT");
  }
  const isExact = fallback?.toLowerCase() === 'exact';
  const secondPass = fallback === undefined || isExact ? undefined : await read(fallback, interpolate);
  const filled = [statement, secondPass].flatMap((each) => each?.filled ?? []);
  const unused = Object.keys(interpolate).find((key) => !filled.includes(key));
  if (unused !== undefined) {
    const help = 'delete this entry. If the statement needs another, the next error will name it';
    throw configError(
      ['queries', name, 'interpolate', unused],
      `the statement does not interpolate ${unused}`,
      help,
    );
  }
  return {
    ...rest,
    name,
    source,
    params: keyParamsByNumber(params, placeholders, (key, ...text) =>
      configError(['queries', name, 'params', key], ...text),
    ),
    placeholders,
    placeholder: (number) => at(placeholders, number - 1),
    fallback: isExact ? 'exact' : secondPass && numberRewrite(secondPass, placeholders, name),
    isImported: [statement, secondPass].some((each) => each?.source.generated),
  };
}

/** Reads what a query's `sql` or `fallback` names: a whole SQL file, or `file#name` for one statement in any file. */
export async function readStatement(
  root: string,
  reference: string,
  read: ReadInput,
  texts: HoleTexts = {},
  importExport = loadExport,
): Promise<AssembledStatement> {
  const [, path = reference, name] = existsSync(fileRef(root, reference).path)
    ? []
    : (/^(.+)#([^#/]+)$/.exec(reference) ?? []);
  const file = await read(path, LIMITS.sourceSize);
  if (name === undefined) return { source: checkIsSql(file) };

  const statements = extractStatements(file);
  const inFunction = findStatementsNamed(name, statements).some(({ within }) =>
    within.some(({ isFunction }) => isFunction),
  );
  const canLoad = knownLanguage(path) === javascript && !inFunction && isExported(name, file);
  const load = async () => {
    const text = canLoad ? await importExport(fileRef(root, path), name) : undefined;
    return text === undefined ? undefined : { source: { file: file.file, text, generated: true } };
  };

  let template;
  try {
    template = requireStatementNamed(name, statements, file).read(texts);
  } catch (error) {
    const loaded = error instanceof AdvisorError && (await load());
    if (loaded) return loaded;
    throw error;
  }
  if (template.filled?.length) return template;
  // Outside a function, an interpolation is a constant of the module, so importing the module gives the real text.
  return (template.interpolations && (await load())) ?? template;
}

/** Reads a query without importing any module, and so without running the project's code. */
export function readQueryAsText(
  root: string,
  name: string,
  query: QueryConfig,
  configError: ConfigError,
): Promise<ProjectQuery> {
  const read: ReadInput = (file, limit) => readText(fileRef(root, file), limit);
  const readReference = (reference: string) =>
    readStatement(root, reference, read, query.interpolate, () => Promise.resolve(undefined));
  return readQuery(name, query, readReference, configError);
}

/** Whether reading a statement would import its module, and so run the project's code. This check runs none. */
export async function needsImport(root: string, reference: string, texts: HoleTexts = {}): Promise<boolean> {
  let isNeeded = false;
  const note = () => {
    isNeeded = true;
    return Promise.resolve(undefined);
  };
  const read: ReadInput = (name, limit) => readText(fileRef(root, name), limit);
  await readStatement(root, reference, read, texts, note).catch(ignoreRefusal);
  return isNeeded;
}

/**
 * Numbers the placeholders of a query's statement, and checks its size. Its limits are tighter than a script's,
 * because a statement is analysed recursively and many times over.
 */
export function numberQuery(template: StatementTemplate): ReturnType<typeof numberPlaceholders> {
  checkTokenCount(template.source, 'the statement', LIMITS.statementTokens);
  const numbered = numberPlaceholders(template);
  checkComplexity(numbered.source);
  return numbered;
}

/** Numbers a fallback or a candidate's rewrite to match the query named `owner`, and checks its size. */
export function numberRewrite(
  template: StatementTemplate,
  placeholders: readonly Placeholder[],
  owner: string,
): Source {
  checkTokenCount(template.source, 'the statement', LIMITS.statementTokens);
  const source = numberPlaceholdersLike(template, placeholders, owner);
  checkComplexity(source);
  return source;
}

/** Keys the config's parameters by number. The config may give each by its name or by its position. */
function keyParamsByNumber(
  params: QueryConfig['params'],
  placeholders: readonly Placeholder[],
  refuse: (key: string, message: string, help: string) => Error,
): QueryConfig['params'] {
  const numbered: QueryConfig['params'] = {};
  for (const [key, given] of Object.entries(params)) {
    const number = parameterNumber(key, placeholders);
    if (number === undefined) {
      throw refuse(key, `the statement has no parameter ${key}`, unknownParameterHelp(key, placeholders));
    }
    if (number in numbered) {
      throw refuse(key, `${key} is given twice: by name, and as parameter ${number}`, 'keep one of the two');
    }
    numbered[number] = given;
  }
  const inlined = placeholders.findIndex(({ label }) => label === INLINED_VECTOR) + 1;
  return inlined > 0 ? { [inlined]: 'vector', ...numbered } : numbered;
}

/** Refuses a source file that the config names without `#name`, and suggests a name. */
function checkIsSql(file: Source): Source {
  if (!knownLanguage(file.file)) return file;
  const statements = extractStatements(file);
  const likeliest = statements.find(hasDistance) ?? statements[0];
  const name = (likeliest && chooseReferenceName(likeliest, statements)) ?? 'NAME';
  const cause = 'this is a source file, and the config does not say which of its strings is the statement';
  throw errorIn(file, cause, `name it in the config, as in ${file.file}#${name}`);
}

/** Whether a JS or TS file appears to export a name, in ESM or CommonJS. */
function isExported(name: string, { text }: Source): boolean {
  if (!/^\w{1,200}$/.test(name)) return false;
  const forms = String.raw`export\s+(?:(?:const|let|var)\s+)?|exports\.|(?:export|exports\s*=)\s*\{[^{}]*`;
  return new RegExp(String.raw`\b(?:${forms})\b${name}\b`).test(text);
}

function checkComplexity(numbered: Source): void {
  const { statements, tokens } = parseScript(numbered, LIMITS.statementDepth);
  const refuse = (offset: number, limit: InputLimit) =>
    errorAt(numbered, offset, ...overLimit('the statement has more than', limit));
  const extra = tokens.filter(({ keyword }) => keyword === 'SELECT')[LIMITS.statementSelects.most];
  if (extra) throw refuse(extra.start, LIMITS.statementSelects);
  const parameters = unique(findNodes(statements, 'ParamRef').map(({ number }) => number));
  if (parameters.length > LIMITS.parameters.most) throw refuse(tokens[0]?.start ?? 0, LIMITS.parameters);
}
