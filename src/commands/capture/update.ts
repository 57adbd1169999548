// Works out how a project's files change when a capture is added to them. It writes nothing.
import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { freeName, list, type CapturedQuery } from '../../core/index.js';
import { mentionsName } from '../../postgres/index.js';
import { ConfigEditor, hasInitComment, type ProjectQuery, type SchemaConfig } from '../../project/index.js';
import type { Source } from '../../sql/index.js';
import type { CapturedSearch } from './draft.js';
import { findChangedKeys, listTimes, withRecordedTimes, writeEntry } from './entries.js';
import { captureFinding, type CaptureFinding } from './findings.js';
import { isSameSearch, listKnownSearches, matchSearches, type KnownSearch } from './matching.js';
import {
  formatRecord,
  formatStatement,
  LOG,
  shortHash,
  statementFile,
  STATISTICS,
  type CaptureProject,
  type RecordedSearch,
} from './project.js';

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

/** Either the text of the captured file, or the keys of a schema that is the project's own, with any new file for that. */
export type CapturedSchema =
  | { readonly text: string; readonly guess?: string }
  | { readonly config: Partial<SchemaConfig>; readonly newFile?: Source };

export interface ProjectUpdate {
  /** More keys can be set with it. The config is not among `files`. */
  readonly editor: ConfigEditor;
  /** The new text of each file that changes. */
  readonly files: Record<string, string>;
  readonly removes: readonly string[];
  readonly queries: readonly (CapturedQuery & { readonly search?: CapturedSearch })[];
  readonly findings: readonly CaptureFinding[];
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
  const matches = matchSearches(known, capture.searches, capture.isComplete ? capture.source : undefined);
  for (const search of capture.searches) {
    const match = matches.get(search);
    const own = ownQueries.find((query) => isSameSearch(query, search));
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
    const { schemaFile, texts, record, guesses, hasSchema } = project;
    const { schema } = this.capture;
    if (!schema) return;
    if ('config' in schema) {
      for (const [key, value] of Object.entries(schema.config)) editor.set(['schema', key], value);
      if (schema.newFile) this.write(schema.newFile.file, schema.newFile.text);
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
    this.writeReference(name, file, search);
    writeEntry(this.editor, name, search);
    this.write(file, formatStatement(search));
    this.record(file, search, this.capture.source);
    this.report(name, file, 'added', search);
  }

  update(old: KnownSearch, fresh: CapturedSearch): void {
    const { capture, project, editor } = this;
    const { name, file, editedKeys } = old;
    const search = { ...fresh, entry: withRecordedTimes(fresh.entry, old) };
    // A search that a log has shown stays, whatever the tests do later.
    const keepsSource = old.source === LOG || (capture.source === LOG && old.source !== STATISTICS);
    this.record(file, search, keepsSource ? old.source : capture.source, old);
    if (name === undefined) return;

    // Tests seldom run as production's role, so one that the database has shown stays.
    const keepsRole = (key: string) =>
      old.source === STATISTICS && /^(?:role|login)$/.test(key) && !(key in search.entry);
    const changed = findChangedKeys(old.entry, search.entry).filter((key) => !keepsRole(key));
    const unlike = findChangedKeys(search.entry, project.writtenQueries[name]);
    const conflicts = changed.filter((key) => editedKeys.includes(key) && unlike.includes(key));
    // Writing a key again takes away its guess comment.
    const keys = old.source === STATISTICS ? [...changed, ...findChangedKeys({}, search.entry)] : changed;
    if (old.source === STATISTICS) this.writeReference(name, file, search);
    writeEntry(
      editor,
      name,
      search,
      keys.filter((key) => !editedKeys.includes(key)),
    );
    if (!old.isFileEdited) this.write(file, formatStatement(search));
    if (conflicts.length > 0) {
      const message = `The application has changed ${list(conflicts)}, for which the config has a value of your own.`;
      this.findings.push({
        ...captureFinding.stale(message, `compare your value with the captured one in ${project.recordFile}`),
        query: name,
      });
    }
    this.report(name, file, changed.length > 0 || file in this.files ? 'updated' : 'unchanged', search);
  }

  /** A search that its command no longer sends is removed, unless the user has edited it or refers to it. */
  keepOrRemove(old: KnownSearch): void {
    const { file, name, source, table, hash, entry, timesAt } = old;
    const isGone = this.capture.isComplete && source === this.capture.source;
    if (isGone && !this.isUsers(old)) {
      this.removes.push(file);
      if (name !== undefined) this.remove(name, file);
      return;
    }
    this.recorded[posix.basename(file)] = { source, table, hash, entry, timesAt };
    if (!isGone || name === undefined) return;
    const message =
      'The command no longer sends this search. It was kept because you have edited it or refer to it.';
    const help = 'take it out of the config, or move your edits to the query that replaces it';
    this.findings.push({ ...captureFinding.stale(message, help, file), query: name });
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

  private writeReference(name: string, file: string, search: CapturedSearch): void {
    this.editor.set(['queries', name, 'sql'], file, search.guesses.sql && `guess: ${search.guesses.sql}`);
  }

  /** Whether the user has edited a query, renamed it, commented on it, or named it elsewhere in the config. */
  private isUsers({ file, name, isFileEdited, editedKeys }: KnownSearch): boolean {
    const { waive, traffic } = this.project.config;
    if (isFileEdited || name === undefined) return isFileEdited;
    const isNamed = name in traffic.queries || waive.some(({ query }) => query === name);
    return (
      editedKeys.length > 0 ||
      isNamed ||
      posix.basename(file) !== `${name}.sql` ||
      this.editor.hasOwnComment(['queries', name])
    );
  }

  private record(file: string, search: CapturedSearch, source: string, old?: KnownSearch): void {
    const { table, entry } = search;
    const times = listTimes(entry).join();
    const isUnchanged = old && times === listTimes(old.entry).join();
    const timesAt = times === '' ? undefined : isUnchanged ? old.timesAt : new Date().toISOString();
    const hash = shortHash(formatStatement(search));
    this.recorded[posix.basename(file)] = { source, table, hash, entry, timesAt };
  }

  private write(file: string, text: string): void {
    if (this.project.texts.get(file) !== text) this.files[file] = text;
  }
}
