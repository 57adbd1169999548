import { existsSync } from 'node:fs';
import { AdvisorError, LIMITS, type InputLimit } from '../core/index.js';
import { DISTANCE_PATTERN, type Source, type StatementTemplate } from '../sql/index.js';
import { javascript, knownLanguage } from './extract/languages.js';
import { loadExport } from './extract/load-export.js';
import { chooseReferenceName, findStatementsNamed, requireStatementNamed } from './extract/reference.js';
import { extractStatements } from './extract/statements.js';
import { errorIn, fileRef, readText } from './text-file.js';

export type ReadInput = (name: string, limit?: InputLimit) => Promise<Source>;

/** Reads what a query's `sql` or `fallback` names: a whole SQL file, or `file#name` for one statement in any file. */
export async function readStatement(
  root: string,
  reference: string,
  read: ReadInput,
  importExport = loadExport,
): Promise<StatementTemplate> {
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
    const text = canLoad ? await importExport(fileRef(root, path).path, file.file, name) : undefined;
    return text === undefined ? undefined : { source: { file: file.file, text, generated: true } };
  };

  let template;
  try {
    template = requireStatementNamed(name, statements, file).read();
  } catch (error) {
    const loaded = error instanceof AdvisorError && (await load());
    if (loaded) return loaded;
    throw error;
  }
  // Outside a function, what is interpolated is a constant of the module.
  return (template.interpolations && (await load())) ?? template;
}

/** Whether reading a statement would import its module, which runs the project's code. This itself runs none. */
export async function needsImport(root: string, reference: string): Promise<boolean> {
  let isNeeded = false;
  const note = () => {
    isNeeded = true;
    return Promise.resolve(undefined);
  };
  await readStatement(root, reference, (name, limit) => readText(fileRef(root, name), limit), note).catch(
    (error: unknown) => {
      if (!(error instanceof AdvisorError)) throw error;
    },
  );
  return isNeeded;
}

function checkIsSql(file: Source): Source {
  if (!knownLanguage(file.file)) return file;
  const statements = extractStatements(file);
  const likeliest = statements.find(({ roughText }) => DISTANCE_PATTERN.test(roughText)) ?? statements[0];
  const name = (likeliest && chooseReferenceName(likeliest, statements)) ?? 'NAME';
  const cause = 'this is a source file, and nothing says which of its strings is the statement';
  throw errorIn(file, cause, `name it in the config, as in ${file.file}#${name}`);
}

function isExported(name: string, { text }: Source): boolean {
  if (!/^\w{1,200}$/.test(name)) return false;
  const forms = String.raw`export\s+(?:(?:const|let|var)\s+)?|exports\.|(?:export|exports\s*=)\s*\{[^{}]*`;
  return new RegExp(String.raw`\b(?:${forms})\b${name}\b`).test(text);
}
