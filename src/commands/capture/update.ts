// Works out how a project's files change when a capture is added to them. It writes nothing.
import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { freeName, list, methodOfSetting, type CapturedQuery } from '../../core/index.js';
import { mentionsName } from '../../postgres/index.js';
import {
  ConfigEditor,
  fileRef,
  hashText,
  hasInitComment,
  type ProjectQuery,
  type SchemaConfig,
} from '../../project/index.js';
import { statementShape, withoutComments, type Source } from '../../sql/index.js';
import type { CapturedSearch } from './draft.js';
import { findChangedKeys, findEditedKeys, isSameEntry, withKeys, writeEntry } from './entries.js';
import { captureFinding, type CaptureFinding } from './findings.js';
import { pairSearches } from './pairing.js';
import { formatRecord, statementFile, type CaptureProject, type RecordedSearch } from './project.js';

export interface Capture {
  /** `LOG`, `STATISTICS`, or what `commandSource` gives. */
  readonly source: string;
  /** Whether these are all the searches of a command, so that one which is missing has been changed or removed. */
  readonly isComplete: boolean;
  readonly searches: readonly CapturedSearch[];
  /** Absent if the config's own schema stays. */
  readonly schema?: CapturedSchema;
  readonly findings: readonly CaptureFinding[];
}

/** Either the text of the captured file, or the project's own migrations with the script that they need first. */
export type CapturedSchema =
  | { readonly text: string; readonly guess?: string }
  | { readonly config: Partial<SchemaConfig>; readonly starter?: Source };

export interface ProjectUpdate {
  /** More keys can be set with it. The config is not among `files`. */
  readonly editor: ConfigEditor;
  /** The new text of each file that changes. */
  readonly files: Record<string, string>;
  readonly removes: readonly string[];
  readonly queries: readonly (CapturedQuery & { readonly search?: CapturedSearch })[];
  readonly findings: readonly CaptureFinding[];
}

/** A search that an earlier capture recorded, as the project has it now. */
interface KnownSearch extends RecordedSearch {
  readonly file: string;
  readonly sql: string;
  /** The name of its query. It has none if the user has taken it out of the config. */
  readonly name: string | undefined;
  readonly isFileEdited: boolean;
  readonly editedKeys: readonly string[];
}

/** The sources of searches other than a command. */
export const LOG = 'log';
export const STATISTICS = 'pg_stat_statements';

export function commandSource(line: string): string {
  return `command ${shortHash(line)}`;
}

/** `ownQueries` are the config's queries that capture did not write. */
export function planUpdate(
  project: CaptureProject,
  capture: Capture,
  ownQueries: readonly ProjectQuery[],
): ProjectUpdate {
  const planner = new UpdatePlanner(project, capture);
  planner.addSchema();
  const known = listKnownSearches(project);
  const matches = matchSearches(known, capture);
  for (const search of capture.searches) {
    const match = matches.get(search);
    const own = ownQueries.find((query) => !hasInitComment(query.source) && isSameSearch(query, search));
    if (match) planner.update(match, search);
    else if (own) {
      planner.report(own.name, project.config.queries?.[own.name]?.sql ?? '', 'unchanged', search);
    } else planner.add(search);
  }
  for (const { name, source } of ownQueries) {
    const isReplaced = capture.searches.some(({ subject }) => mentionsName(source.text, subject));
    if (isReplaced && hasInitComment(source)) planner.remove(name, source.file);
  }
  const matched = new Set(matches.values());
  for (const old of known) if (!matched.has(old)) planner.keepOrRemove(old);
  return planner.finish();
}

function listKnownSearches({
  root,
  folder,
  config,
  configText,
  record,
  texts,
  writtenQueries,
}: CaptureProject): KnownSearch[] {
  const queries = Object.entries(config.queries ?? {});
  return Object.entries(record.searches).flatMap(([base, recorded]) => {
    const file = statementFile(folder, base);
    const text = texts.get(file);
    const [name] = queries.find(([, { sql }]) => fileRef(root, sql).file === file) ?? [];
    const isFileEdited = text !== undefined && shortHash(text) !== recorded.hash;
    // If the config or the file is gone too, the user has started afresh, and has not chosen to leave this one out.
    if (name === undefined && (configText === undefined || text === undefined || queries.length === 0)) {
      return [];
    }
    const editedKeys = name === undefined ? [] : findEditedKeys(recorded.entry, writtenQueries[name]);
    return { ...recorded, file, sql: withoutComments(text ?? '').trim(), name, isFileEdited, editedKeys };
  });
}

/** Finds the known search that each captured one is: the very same, or else the one that the application has changed. */
function matchSearches(known: readonly KnownSearch[], { source, isComplete, searches }: Capture) {
  const matches = new Map<CapturedSearch, KnownSearch>();
  const isFree = (old: KnownSearch) => ![...matches.values()].includes(old);
  for (const search of searches) {
    const hash = shortHash(formatStatement(search));
    const same = known.find(
      (old) => isFree(old) && old.hash === hash && isSameEntry(old.entry, search.entry),
    );
    if (same) matches.set(search, same);
  }
  // pg_stat_statements has no values, so a search from there gives way to the same one from any other source.
  for (const search of searches.filter((each) => !matches.has(each))) {
    const isReplaced = (old: KnownSearch) =>
      old.source === STATISTICS &&
      !old.isFileEdited &&
      old.editedKeys.length === 0 &&
      statementShape(old.sql) === statementShape(search.sql);
    const guessed = known.find((old) => isFree(old) && isReplaced(old));
    if (guessed) matches.set(search, guessed);
  }
  const changed = known.filter((old) => isFree(old) && old.source === source && old.name !== undefined);
  for (const [search, old] of pairSearches(
    changed,
    searches.filter((each) => !matches.has(each)),
  )) {
    const isSameText = old.hash === shortHash(formatStatement(search));
    const isParameter = (key: string) => key.startsWith('params.');
    // The user's edits are for the old text, and for its parameters as they were numbered.
    const losesEdits =
      old.isFileEdited ||
      (old.editedKeys.some(isParameter) && findChangedKeys(old.entry, search.entry).some(isParameter));
    if (isComplete && (isSameText || !losesEdits)) matches.set(search, old);
  }
  return matches;
}

/** Whether the config already has a search, from the application's source, under the same scan settings. */
function isSameSearch(query: ProjectQuery, { sql, entry }: CapturedSearch): boolean {
  const scanSettings = (settings: object = {}) =>
    JSON.stringify(
      Object.entries(settings)
        .filter(([name]) => methodOfSetting(name))
        .sort(),
    );
  return (
    statementShape(query.source.text) === statementShape(sql) &&
    scanSettings(query.settings) === scanSettings(entry.settings)
  );
}

class UpdatePlanner {
  private readonly editor: ConfigEditor;
  private readonly files: Record<string, string> = {};
  private readonly removes: string[] = [];
  private readonly queries: ProjectUpdate['queries'][number][] = [];
  private readonly findings: CaptureFinding[] = [];
  private readonly recorded: Record<string, RecordedSearch> = {};
  private schemaHash: string | undefined;

  constructor(
    private readonly project: CaptureProject,
    private readonly capture: Capture,
  ) {
    this.editor = new ConfigEditor(project.configText ?? '');
    this.schemaHash = project.record.schema;
  }

  addSchema(): void {
    const { editor, project } = this;
    const { schemaFile, texts, record, guesses, hasSchema, config } = project;
    const { schema } = this.capture;
    if (!schema) return;
    if ('config' in schema) {
      const before = [...config.schema.before, ...(schema.config.before ?? [])];
      const keys = Object.entries({ ...schema.config, before: schema.starter && before });
      for (const [key, value] of keys) if (value !== undefined) editor.set(['schema', key], value);
      if (schema.starter) this.write(schema.starter.file, schema.starter.text);
    } else {
      if (!hasSchema) editor.set(['schema', 'file'], schemaFile, schema.guess && `guess: ${schema.guess}`);
      const text = texts.get(schemaFile);
      const hash = shortHash(schema.text);
      if (text === undefined || [record.schema, hash].includes(shortHash(text))) {
        this.write(schemaFile, schema.text);
        this.schemaHash = hash;
      } else if (hash !== record.schema) {
        const help = 'move your edits to a file under schema.after, delete this file, and capture again';
        this.findings.push(
          captureFinding.stale(
            'The schema has changed, and this file was kept because you have edited it.',
            help,
            schemaFile,
          ),
        );
      }
    }
    const written = 'config' in schema ? schema.config : { file: schemaFile };
    for (const path of guesses) {
      if (path[0] === 'schema' && !((path[1] ?? '') in written)) editor.delete(path);
    }
  }

  add(search: CapturedSearch): void {
    const { root, folder, config, record, texts } = this.project;
    const fileFor = (name: string) => statementFile(folder, `${name}.sql`);
    const isReusable = (name: string) => {
      const text = texts.get(fileFor(name));
      const isOwnText = text !== undefined && shortHash(text) === record.searches[`${name}.sql`]?.hash;
      return config.queries === undefined && isOwnText;
    };
    const isTaken = (name: string) =>
      name in (config.queries ?? {}) ||
      this.queries.some((each) => each.name === name) ||
      (existsSync(join(root, fileFor(name))) && !isReusable(name));
    const name = freeName(search.stem, isTaken);
    const file = fileFor(name);
    this.writeQuery(name, file, search);
    this.write(file, formatStatement(search));
    this.record(file, search, this.capture.source, search.entry);
    this.report(name, file, 'added', search);
  }

  update(old: KnownSearch, search: CapturedSearch): void {
    const { name, file, editedKeys } = old;
    const changed = findChangedKeys(old.entry, search.entry);
    // A search that a log has shown stays, whatever the tests do later.
    const isKept = old.source === LOG || (this.capture.source === LOG && old.source !== STATISTICS);
    const source = isKept ? old.source : this.capture.source;
    this.record(file, search, source, withKeys(old.entry, search.entry, changed));
    if (name === undefined) return;

    writeEntry(
      this.editor,
      name,
      search,
      changed.filter((key) => !editedKeys.includes(key)),
    );
    // Writing the other keys again takes away their guess comments.
    if (old.source === STATISTICS && editedKeys.length === 0) this.writeQuery(name, file, search);
    if (!old.isFileEdited) this.write(file, formatStatement(search));
    const unlike = findEditedKeys(search.entry, this.project.writtenQueries[name]);
    const conflicts = changed.filter((key) => editedKeys.includes(key) && unlike.includes(key));
    if (conflicts.length > 0) {
      const message = `The application has changed ${list(conflicts)}, and your own value was kept.`;
      this.findings.push({
        ...captureFinding.stale(message, `compare it with ${this.project.recordFile}`),
        query: name,
      });
    }
    this.report(name, file, changed.length > 0 || file in this.files ? 'updated' : 'unchanged', search);
  }

  /** A search that its command no longer sends is removed, unless the user has edited it or refers to it. */
  keepOrRemove({ file, name, isFileEdited, editedKeys, source, subject, hash, entry }: KnownSearch): void {
    const { waive, traffic } = this.project.config;
    const isGone = this.capture.isComplete && source === this.capture.source;
    const isUsed =
      name !== undefined && (name in traffic.queries || waive.some(({ query }) => query === name));
    if (isGone && !isFileEdited && !isUsed && editedKeys.length === 0) {
      this.removes.push(file);
      if (name !== undefined) this.remove(name, file);
      return;
    }
    this.recorded[posix.basename(file)] = { source, subject, hash, entry };
    if (!isGone || name === undefined) return;
    const message =
      'The command no longer sends this search. It was kept because you have edited it or refer to it.';
    this.findings.push({
      ...captureFinding.stale(
        message,
        'take it out of the config, or move your edits to its successor',
        file,
      ),
      query: name,
    });
  }

  remove(name: string, sql: string): void {
    this.editor.delete(['queries', name]);
    this.queries.push({ name, sql, status: 'removed', calls: 0, scopes: [] });
  }

  report(name: string, sql: string, status: CapturedQuery['status'], search: CapturedSearch): void {
    this.queries.push({ name, sql, status, calls: search.calls, scopes: search.scopes, search });
    if (status !== 'unchanged') {
      this.findings.push(...search.findings.map((finding) => ({ ...finding, query: name })));
    }
  }

  finish(): ProjectUpdate {
    const { editor, files, removes, queries, project } = this;
    if (
      Object.keys(this.recorded).length > 0 ||
      this.schemaHash !== undefined ||
      project.texts.has(project.recordFile)
    ) {
      this.write(
        project.recordFile,
        formatRecord({ version: 1, schema: this.schemaHash, searches: this.recorded }),
      );
    }
    return { editor, files, removes, queries, findings: [...this.capture.findings, ...this.findings] };
  }

  private writeQuery(name: string, file: string, search: CapturedSearch): void {
    this.editor.set(['queries', name, 'sql'], file, search.guesses.sql && `guess: ${search.guesses.sql}`);
    writeEntry(this.editor, name, search);
  }

  private record(file: string, search: CapturedSearch, source: string, entry: object): void {
    const hash = shortHash(formatStatement(search));
    this.recorded[posix.basename(file)] = {
      source,
      subject: search.subject,
      hash,
      entry: entry as RecordedSearch['entry'],
    };
  }

  private write(file: string, text: string): void {
    if (this.project.texts.get(file) !== text) this.files[file] = text;
  }
}

function formatStatement({ sql }: CapturedSearch): string {
  return `${sql.replace(/\r\n?/g, '\n')}\n`;
}

function shortHash(text: string): string {
  return hashText(text).slice(0, 16);
}
