// Finds the application's search statements in its source.
import { posix } from 'node:path';
import { METHOD_PATTERN, unlessRefused, type Position } from '../../core/index.js';
import {
  callPattern,
  chooseReferenceName,
  extractStatements,
  isDescriptiveName,
  isSelect,
  isSqlFile,
  isSqlOrSourceFile,
  isStarter,
  MAY_HAVE_DISTANCE,
  readMatchingFiles,
  SOURCE_DISTANCE,
  withoutGeneratedCopies,
  type FoundStatement,
} from '../../project/index.js';
import { DISTANCE_PATTERN, positionAt, type Routine } from '../../sql/index.js';
import type { DraftQuery } from './draft.js';

/** A statement that may be one of the application's searches. */
export interface LikelySearch extends Pick<
  DraftQuery,
  'name' | 'sql' | 'starter' | 'guess' | 'interpolate' | 'params' | 'role' | 'settings'
> {
  readonly position: Position;
  readonly text: string;
  /** For a call of a function: the default of each argument, if that default is a constant. */
  readonly defaults?: readonly (string | null | undefined)[];
  /** For a call of a function: whether each argument is one with a default that the code is not seen to pass. */
  readonly unseen?: readonly boolean[];
  /** @throws AdvisorError if only running the code would show the statement's full text. */
  readonly read: FoundStatement['read'];
}

const SCAN_SETTING = new RegExp(
  String.raw`\b(${METHOD_PATTERN}\.\w+)(?:\s*=|\s+TO\b|'\s*,)\s*'?(\d+|\w+_order|off)\b`,
  'gi',
);

/** Finds the statements that use a vector distance or call one of these functions. Nothing is imported or run. */
export async function findStatements(
  root: string,
  files: readonly string[],
  functions: readonly Routine[],
): Promise<LikelySearch[]> {
  const readable = files.filter(isSqlOrSourceFile);
  const calls = functions.map(({ name }) => callPattern(name));
  const orCall = (distance: RegExp) =>
    new RegExp([distance, ...calls].map(({ source }) => source).join('|'), 'i');

  const sources = (await readMatchingFiles(root, readable, orCall(MAY_HAVE_DISTANCE))).filter(
    (source) => !isStarter(source),
  );
  const found = sources.flatMap((source) => {
    const pattern = orCall(isSqlFile(source.file) ? DISTANCE_PATTERN : SOURCE_DISTANCE);
    // A file in another dialect of SQL may fail to tokenize, and is then skipped.
    const statements = unlessRefused(() => extractStatements(source)) ?? [];
    // In code, even a fragment of a search is reported. In an SQL file, anything but a SELECT is likely to be DDL.
    const searches = statements.filter(
      (each) => pattern.test(each.roughText) && (isSelect(each) || !isSqlFile(source.file)),
    );
    return searches.flatMap((statement) => {
      const isWholeFile = isSqlFile(source.file) && statements.length === 1;
      const own = chooseReferenceName(statement, statements);
      if (own === undefined && !isWholeFile) return [];
      const stem = posix.basename(source.file).replace(/\..*/, '');
      return {
        name: own !== undefined && isDescriptiveName(own) ? own : stem,
        sql: isWholeFile ? source.file : `${source.file}#${own ?? ''}`,
        settings: scanSettingsBeside(statement),
        position: positionAt(source, statement.offset),
        text: statement.roughText,
        read: statement.read,
      };
    });
  });
  return withoutGeneratedCopies(found, sources, ({ position, name, text, read }) => ({
    file: position.file,
    name,
    statement: { roughText: text, read },
  }));
}

/**
 * The index scan settings that are made beside a statement. A setting made elsewhere is ignored, because it may
 * not apply to this statement, and assuming that it does could turn a failure into a pass.
 */
function scanSettingsBeside({ nearbySql }: FoundStatement): DraftQuery['settings'] {
  return Object.fromEntries(
    [...nearbySql().join('\n').matchAll(SCAN_SETTING)].map(([, name = '', value = '']) => [
      name.toLowerCase(),
      { value, guess: 'it is set beside the statement' },
    ]),
  );
}
