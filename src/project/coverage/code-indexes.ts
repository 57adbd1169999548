// Finds the vector indexes that the application's code builds, as at start-up, and that the applied schema lacks.
import { posix } from 'node:path';
import { list, METHOD_PATTERN, unlessRefused, VECTOR_TYPES, type Position } from '../../core/index.js';
import { isVectorIndex, positionAt, textOf, type Catalog, type Source } from '../../sql/index.js';
import { measuredWithoutComment } from '../candidates/directives.js';
import { lex, programStrings } from '../extract/lex.js';
import { isSqlFile } from '../extract/statements.js';
import { readMatchingFiles } from '../files.js';
import { isSqlOrSourceFile } from './find-searches.js';

export interface CodeIndex {
  readonly position: Position;
  /** The tables without a vector index that it is on. If code fills in the name, they are those that it may be on. */
  readonly tables: readonly string[];
  readonly isTableKnown: boolean;
}

const VECTOR_INDEX = new RegExp(
  String.raw`\bCREATE\s+INDEX\b[^;]{0,300}?\bON\s+(?:ONLY\s+)?([^;]{1,200}?)\s*\bUSING\s+${METHOD_PATTERN}\b`,
  'gi',
);
const MEASURED_WITHOUT = measuredWithoutComment('');
const MAY_BUILD_OR_DROP = new RegExp(String.raw`USING\s+${METHOD_PATTERN}|${MEASURED_WITHOUT}`, 'i');
const PLAIN_TABLE = /^(?:[^.]+\.)?\\?"?(\w+)\\?"?$/;

/** Finds at most one index in each file. `files` must not include those of the schema. */
export async function findCodeIndexes(
  root: string,
  files: readonly string[],
  { tables, indexes }: Catalog,
): Promise<CodeIndex[]> {
  const withVectors = tables.filter(({ columns }) => columns.some(({ type }) => VECTOR_TYPES.includes(type)));
  const unindexed = withVectors
    .filter(({ oid }) => !indexes.some((index) => isVectorIndex(index) && index.table === oid))
    .filter(({ oid }) => !tables.some((parent) => parent.oid !== oid && parent.partitions.includes(oid)))
    .map(({ name }) => name);
  if (unindexed.length === 0) return [];

  const code = files.filter((file) => isSqlOrSourceFile(file) && !isSqlFile(file));
  const sources = await readMatchingFiles(root, code, MAY_BUILD_OR_DROP);
  // The files beside a migration that drops an index on purpose are migrations too, and it has undone what they built.
  const migrationFolders = sources
    .filter(({ text }) => text.includes(MEASURED_WITHOUT))
    .map(({ file }) => posix.dirname(file));
  return sources.flatMap((source) => {
    if (migrationFolders.includes(posix.dirname(source.file))) return [];
    const words = new Set(source.text.match(/\w+/g));
    const mentioned = withVectors.map(({ name }) => name).filter((name) => words.has(name));
    const found = findIndexStatements(source).flatMap(({ offset, table }) => {
      const isOn = (name: string) =>
        table === undefined
          ? mentioned.length === 0 || mentioned.includes(name)
          : name.toLowerCase() === table.toLowerCase();
      const lacking = unindexed.filter(isOn);
      return lacking.length > 0 ? { offset, lacking, table } : [];
    });
    if (!found[0]) return [];
    return {
      position: { file: source.file, line: positionAt(source, found[0].offset).line },
      tables: unindexed.filter((name) => found.some(({ lacking }) => lacking.includes(name))),
      isTableKnown: found.every(({ table }) => table !== undefined),
    };
  });
}

export function describeCodeIndex({ tables, isTableKnown }: CodeIndex): string {
  return `builds a vector index${isTableKnown ? '' : ' that may be'} on ${list(tables)}, where the schema has none`;
}

/** The statements in a file's strings that create a vector index. `table` is undefined if code fills it in. */
function findIndexStatements(source: Source): { offset: number; table: string | undefined }[] {
  return (unlessRefused(() => programStrings(lex(source))) ?? []).flatMap((string) =>
    [...textOf(source, string).matchAll(VECTOR_INDEX)].map(({ 1: target = '', index }) => ({
      offset: string.start + index,
      table: PLAIN_TABLE.exec(target.replace(/["'`]\s*\+?\s*["'`]/g, '').trim())?.[1],
    })),
  );
}
