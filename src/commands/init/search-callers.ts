// Works out from names and imports which code may lead to a search. It reads the text, and parses no language.
import { posix } from 'node:path';
import { unique } from '../../core/index.js';
import type { Source } from '../../sql/index.js';

/** A place that searches. `names` are those of the functions around the search, or else the statement's own. */
export interface SearchPlace {
  readonly file: string;
  readonly names: readonly string[];
}

/** The files that hold a search or call one, and the names of the functions and classes that do. */
export interface SearchCallers {
  readonly files: readonly string[];
  readonly names: ReadonlySet<string>;
}

const DECLARATION =
  /(?:\b(?:defp?|fn|fun|func(?: \([^)\n]{0,99}\))?|function|(?:public|private|internal)\b[^=(\n]{0,200})|^(?:export )?const) (?:self\.)?(\w+)(?=[ :(<\n])/gm;
const CLASS = /\b(?:class|struct|defmodule|impl) (?:\w+(?:\.|::))*([A-Z]\w+)/g;
const WORD = /[A-Za-z_]\w*/g;
const IMPORT_LINE = /^[ \t]*(?:import|from|export \{|use|using)\b.*/gm;
const QUOTED_IMPORT = /\b(?:import|from|require|require_relative)[ (]{1,2}["']([^"'\n]{1,200})["']/g;
const DOTTED_IMPORT = /^[ \t]*(?:from ([\w.]+) )?import \(?\s{0,80}([\w., ]+)/gm;
/** Names that are too common to show that one piece of code uses another. */
const COMMON_NAME =
  /^(?:.{0,3}|main|__\w+__|init|initialize|constructor|call|test|setup|index|query|result|rows|self|data|post|handle|config)$/i;
/** A name that more files declare than this could mean any of them. An interface and its class are two. */
const MAX_DECLARATIONS = 2;
/** How many calls may lie between a test and the search. */
const MAX_CALL_DEPTH = 4;

export function findSearchCallers(code: readonly Source[], places: readonly SearchPlace[]): SearchCallers {
  const outlines = code.map(({ file, text }) => {
    const body = text.replace(IMPORT_LINE, '');
    const declarations = [...body.matchAll(DECLARATION)];
    return { file, body, declarations, words: new Set(body.match(WORD)) };
  });
  const counts = new Map<string, number>();
  for (const name of outlines.flatMap(({ declarations }) =>
    unique(declarations.map(([, name = '']) => name)),
  )) {
    counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const isDistinct = (name: string) => !COMMON_NAME.test(name) && (counts.get(name) ?? 0) <= MAX_DECLARATIONS;

  const files = new Set(places.map(({ file }) => file));
  const classes = outlines
    .filter(({ file }) => files.has(file))
    .flatMap(({ body }) => [...body.matchAll(CLASS)].map(([, name = '']) => name));
  const names = new Set([...places.flatMap((place) => place.names), ...classes].filter(isDistinct));
  let newest = [...names];
  for (let depth = 0; depth < MAX_CALL_DEPTH; depth++) {
    const called = newest;
    const callers = outlines.filter(({ words }) => called.some((name) => words.has(name)));
    const around = callers.flatMap(({ body, declarations }) =>
      [...body.matchAll(WORD)]
        .filter(([word]) => called.includes(word))
        .flatMap((use) => declarations.findLast(({ index }) => index < use.index)?.[1] ?? []),
    );
    newest = unique(around).filter((name) => isDistinct(name) && !names.has(name));
    for (const { file } of callers) files.add(file);
    for (const name of newest) names.add(name);
  }
  return { files: [...files], names };
}

/** Whether a test is in one of the callers' files, imports one, or names a caller. */
export function usesCaller(test: Source, { files, names }: SearchCallers): boolean {
  return (
    files.includes(test.file) ||
    (test.text.match(WORD) ?? []).some((word) => names.has(word)) ||
    usesFile(test, files)
  );
}

/** Whether code imports one of these files, or uses the class that is named after it. */
export function usesFile(source: Source, files: readonly string[]): boolean {
  const words = new Set(source.text.match(WORD));
  const imports = listImports(source);
  return files.some((file) => {
    const stem = posix.basename(file).replace(/\.\w+$/, '');
    const className = stem.replace(/(?:^|[-_.])(\w)/g, (_, letter: string) => letter.toUpperCase());
    // In these languages, a class is used without an import of its file.
    const isUsedByName = /\.(?:rb|exs?|cs|java|kt|scala|php)$/.test(file) && !COMMON_NAME.test(className);
    return (
      (isUsedByName && words.has(className)) || imports.some((path) => isImportOf(source.file, path, file))
    );
  });
}

/** Whether the path in an import means a file. Any but a relative path is compared with the end of the file's. */
export function isImportOf(importer: string, path: string, file: string): boolean {
  const toModule = (name: string) =>
    name.replace(/\.(?:[cm]?[jt]sx?|py|rb)$/, '').replace(/\/(?:index|__init__)$/, '');
  if (path.startsWith('.')) return toModule(posix.join(posix.dirname(importer), path)) === toModule(file);
  return `/${toModule(file)}`.endsWith(`/${toModule(path.replace(/^[@~#]\//, ''))}`);
}

/** The paths that a file imports, with Python's dotted names written as paths. */
function listImports({ file, text }: Source): string[] {
  if (!file.endsWith('.py')) return [...text.matchAll(QUOTED_IMPORT)].map(([, path = '']) => path);
  return [...text.matchAll(DOTTED_IMPORT)].flatMap(([, from = '', list = '']) => {
    const dots = /^\.*/.exec(from)?.[0].length ?? 0;
    const base = dots > 0 ? `./${'../'.repeat(dots - 1)}` : '';
    const module = from.slice(dots).split('.').filter(Boolean);
    const members = list.split(',').map((each) => each.trim().replace(/ .*/, '').split('.'));
    return [[], ...members].map((member) => base + [...module, ...member].join('/')).filter(Boolean);
  });
}
