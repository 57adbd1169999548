import { posix } from 'node:path';
import { AdvisorError, escapeRegExp, METHOD_PATTERN, type Position } from '../../core/index.js';
import {
  chooseReferenceName,
  extractStatements,
  isDescriptiveName,
  isSelect,
  isSqlFile,
  isStarter,
  knownLanguage,
  readMatchingFiles,
  type FoundStatement,
} from '../../project/index.js';
import {
  DISTANCE_PATTERN,
  positionAt,
  type Routine,
  type Source,
  type StatementTemplate,
} from '../../sql/index.js';
import type { DraftQuery } from './draft.js';

/** A statement that may be one of the application's searches. */
export interface LikelySearch extends Pick<DraftQuery, 'name' | 'sql' | 'starter' | 'guess' | 'settings'> {
  readonly position: Position;
  readonly text: string;
  /** For a call of a function: each argument's default, where that is a constant. */
  readonly defaults?: readonly (string | null | undefined)[];
  /** @throws AdvisorError where the text does not settle the statement. */
  readonly read: () => StatementTemplate;
}

const SCAN_SETTING = new RegExp(
  String.raw`\b(${METHOD_PATTERN}\.\w+)(?:\s*=|\s+TO\b|'\s*,)\s*'?(\d+|\w+_order|off)\b`,
  'gi',
);

/** The statements that sort by a distance or call one of these functions. Nothing is imported or run. */
export async function findStatements(
  root: string,
  files: readonly string[],
  functions: readonly Routine[],
): Promise<LikelySearch[]> {
  const readable = files.filter((file) => isSqlFile(file) || knownLanguage(file));
  const pattern = new RegExp(
    [DISTANCE_PATTERN.source, ...functions.map((each) => routineCallPattern(each).source)].join('|'),
    'i',
  );

  const sources = (await readMatchingFiles(root, readable, pattern)).filter((source) => !isStarter(source));
  return sources.flatMap((source) => {
    const statements = statementsOrNone(source);
    // In code, a piece of a statement is worth reporting. In an SQL file it would be DDL.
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
}

export function routineCallPattern({ name }: Routine): RegExp {
  return new RegExp(String.raw`${wordPattern(name)}"?\s*\(`, 'i');
}

export function wordPattern(name: string): string {
  return String.raw`(?<!\w)${escapeRegExp(name)}(?!\w)`;
}

/** A file of another SQL dialect may not even scan. */
function statementsOrNone(source: Source): FoundStatement[] {
  try {
    return extractStatements(source);
  } catch (error) {
    if (error instanceof AdvisorError) return [];
    throw error;
  }
}

/** One that is made elsewhere may not reach this statement, and would turn a failure into a pass. */
function scanSettingsBeside({ neighbours }: FoundStatement): DraftQuery['settings'] {
  return Object.fromEntries(
    [...neighbours().join('\n').matchAll(SCAN_SETTING)].map(([, name = '', value = '']) => [
      name.toLowerCase(),
      { value, guess: 'it is set beside the statement' },
    ]),
  );
}
