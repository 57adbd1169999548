// Finds which of the config's queries each captured search is: one that an earlier capture wrote, or one of the user's.
import { isDeepStrictEqual } from 'node:util';
import { fileRef, hasInitComment, type ProjectQuery, type QueryConfig } from '../../project/index.js';
import { statementShape, tokensOf, withoutComments } from '../../sql/index.js';
import type { CapturedSearch } from './draft.js';
import { findChangedKeys, withRecordedTimes } from './entries.js';
import { pairSearches } from './pairing.js';
import {
  formatStatement,
  shortHash,
  STATISTICS,
  statementFile,
  type CaptureProject,
  type RecordedSearch,
} from './project.js';

/** A search that an earlier capture recorded, as the project has it now. */
export interface KnownSearch extends RecordedSearch {
  readonly file: string;
  readonly sql: string;
  /** The name of its query. It has none if the user has taken it out of the config. */
  readonly name: string | undefined;
  readonly isFileEdited: boolean;
  readonly editedKeys: readonly string[];
}

/** A statement that has changed more than this is another search, for which the user's edits were not meant. */
const MOST_CHANGED = 0.4;

export function listKnownSearches(project: CaptureProject): KnownSearch[] {
  const { root, folder, config, record, texts, writtenQueries } = project;
  const queries = Object.entries(config.queries ?? {});
  return Object.entries(record.searches).flatMap(([base, recorded]) => {
    const file = statementFile(folder, base);
    const text = texts.get(file);
    const [name] = queries.find(([, { sql }]) => fileRef(root, sql).file === file) ?? [];
    // If the file or every query is gone too, the user has started afresh, and has not chosen to leave this one out.
    if (name === undefined && (text === undefined || queries.length === 0)) return [];
    const isFileEdited = text !== undefined && shortHash(text) !== recorded.hash;
    const editedKeys = name === undefined ? [] : findChangedKeys(recorded.entry, writtenQueries[name]);
    return { ...recorded, file, sql: withoutComments(text ?? '').trim(), name, isFileEdited, editedKeys };
  });
}

/**
 * Finds the known search that each captured one is: the very same, or else one that the application has changed.
 *
 * @param source The command, if these are all of its searches. Only a search of that one can have been changed.
 */
export function matchSearches(
  known: readonly KnownSearch[],
  searches: readonly CapturedSearch[],
  source: string | undefined,
): Map<CapturedSearch, KnownSearch> {
  const matches = new Map<CapturedSearch, KnownSearch>();
  const free = () => known.filter((old) => ![...matches.values()].includes(old));
  const unmatched = () => searches.filter((search) => !matches.has(search));
  const matchBy = (isMatch: (old: KnownSearch, search: CapturedSearch) => boolean) => {
    for (const search of unmatched()) {
      const match = free().find((old) => isMatch(old, search));
      if (match) matches.set(search, match);
    }
  };
  const isSameText = (old: KnownSearch, search: CapturedSearch) =>
    old.hash === shortHash(formatStatement(search));
  const changedKeys = (old: KnownSearch, { entry }: CapturedSearch) =>
    findChangedKeys(old.entry, withRecordedTimes(entry, old));

  matchBy((old, search) => isSameText(old, search) && changedKeys(old, search).length === 0);
  // pg_stat_statements has no values, so a search from there gives way to the same one from any other source.
  matchBy(
    (old, search) =>
      old.source === STATISTICS &&
      !old.isFileEdited &&
      statementShape(old.sql) === statementShape(search.sql) &&
      (old.editedKeys.length === 0 || isSameText(old, search)),
  );
  const changeable = free().filter((old) => old.source === source && old.name !== undefined);
  for (const [search, old] of pairSearches(changeable, unmatched(), MOST_CHANGED)) {
    // The user's edits are for the old text, and for its parameters as they were numbered.
    const hasParameter = (keys: readonly string[]) => keys.some((key) => key.startsWith('params.'));
    const losesEdits =
      old.isFileEdited || (hasParameter(old.editedKeys) && hasParameter(changedKeys(old, search)));
    if (isSameText(old, search) || !losesEdits) matches.set(search, old);
  }
  return matches;
}

/** Whether one of the user's own queries says all that was captured: the same text, values, role and settings. */
export function isSameSearch(query: ProjectQuery, { sql, entry }: CapturedSearch): boolean {
  const { params = {}, settings = {}, role = query.role, prepared = query.prepared } = entry;
  const lowered = Object.fromEntries(
    Object.entries(query.settings).map(([name, value]) => [name.toLowerCase(), value]),
  );
  return (
    !hasInitComment(query.source) &&
    withValues(query.source.text, query.params) === withValues(sql, params) &&
    isDeepStrictEqual([lowered, query.role, query.prepared], [settings, role, prepared])
  );
}

/** Writes a statement's words with each fixed value in its parameter's place, and a mark for any other parameter. */
function withValues(sql: string, params: QueryConfig['params']): string {
  const words = tokensOf(sql).map(({ text, keyword }) => {
    if (!/^\$\d+$/.test(text)) return keyword ?? text.replace(/^'(.*)'$/s, '$1');
    const given = params[text.slice(1)];
    return typeof given === 'object' && 'value' in given
      ? JSON.stringify(given.value).replace(/^"(.*)"$/, '$1')
      : '?';
  });
  return words.filter((word) => word !== ';').join(' ');
}
