// With `capture` in the config, a check runs that command on each side, and measures what it sends now. The files that
// were captured earlier give only the names and the user's edits.
import { existsSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { list } from '../../core/index.js';
import type { FindingDraft } from '../../measure/index.js';
import { ConfigEditor, positionOfKey, type UnsavedFiles } from '../../project/index.js';
import { checkHasQuery } from '../capture/capture.js';
import type { CapturedSearch } from '../capture/draft.js';
import { findChangedKeys, withRecordedTimes, writeEntry } from '../capture/entries.js';
import type { CaptureFinding } from '../capture/findings.js';
import { observeCommand } from '../capture/from-command.js';
import { finishJob, startJob } from '../capture/job.js';
import { pairSearches } from '../capture/pairing.js';
import {
  commandSource,
  formatStatement,
  readCaptureProject,
  type CaptureProject,
} from '../capture/project.js';
import type { ProjectUpdate } from '../capture/update.js';
import { withSandbox, type RunOptions } from '../run.js';
import type { Checkout } from './git.js';

export interface FreshCapture {
  readonly project: CaptureProject;
  /** The config and the captured files, as `advisor capture` would write them now. */
  readonly unsaved: UnsavedFiles;
  /** `file` is the query's `sql` in the config. */
  readonly searches: readonly (CapturedSearch & { readonly name: string; readonly file: string })[];
  /** Why some statement with a distance is not among `searches`, if one is not. */
  readonly leftOut: CaptureFinding | undefined;
  /** These say which of the saved files are stale. */
  readonly findings: readonly FindingDraft[];
  readonly caveats: readonly string[];
}

/** Returns the project if its config names a command to capture. One that init only guessed does not count. */
export async function findCapturing(config: string): Promise<CaptureProject | undefined> {
  const project = existsSync(config) ? await readCaptureProject(config) : undefined;
  return project?.config.capture === undefined ? undefined : project;
}

/**
 * Runs the project's command, in a checkout if this is the base. It changes no file.
 *
 * @throws AdvisorError if the command fails, or if one of its searches cannot be measured.
 */
export async function captureAfresh(
  project: CaptureProject,
  options: RunOptions,
  checkout?: Checkout,
): Promise<FreshCapture> {
  const { config, configError, configFile, schemaFile, root } = project;
  const line = config.capture ?? '';
  const job = await startJob(project, commandSource(project, line), options);
  const { schema, update } = await withSandbox(options, async (sandbox) => {
    const command = { line, folder: root, env: checkout && pythonEnvironment(checkout) };
    const observation = await observeCommand(sandbox, job, command);
    return {
      schema: observation.schema,
      update: await finishJob(sandbox, job, observation),
    };
  });
  checkHasQuery(update);
  const error = update.findings.find(({ severity }) => severity === 'error');
  if (error) throw configError(['capture'], error.message + (error.output ?? ''), error.help);

  // An edited schema would hide what the pull request does to the real one.
  const fresh = schema && 'text' in schema ? { [schemaFile]: schema.text } : {};
  const isEdited = Object.entries(fresh).some(
    ([file, text]) => text !== (update.files[file] ?? project.texts.get(file)),
  );
  return {
    project,
    leftOut: update.findings.find(({ rule }) => rule === 'statement-left-out'),
    unsaved: new Map(Object.entries({ ...update.files, ...fresh, [configFile]: update.editor.text })),
    searches: update.queries.flatMap(({ name, sql, search }) =>
      search ? { ...search, name, file: sql } : [],
    ),
    findings: findStale(project, update),
    caveats: [
      ...(isEdited
        ? [
            `Your edits of ${schemaFile} were not used. To have them used, move them to a file that is listed under schema.after.`,
          ]
        : []),
      ...update.findings.flatMap(({ rule, query, message }) =>
        rule === 'capture-stale' ? [] : `${query ? `${query}: ` : ''}${message}`,
      ),
    ],
  };
}

/** Maps the name of each of the base's captured queries to the one that it has in the head. */
export function pairCaptured(
  base: FreshCapture | undefined,
  head: FreshCapture | undefined,
): Map<string, string> {
  const pairs = pairSearches(base?.searches ?? [], head?.searches ?? []);
  return new Map([...pairs].map(([now, old]) => [old.name, now.name]));
}

/**
 * Makes the head's queries follow each difference between the two sides' captures. The saved files cannot tell that from
 * an edit of the user's, as when a merge has kept an old config beside a new record.
 *
 * @throws AdvisorError if a search of the base may have become one that cannot be measured.
 */
export function withChangesSince(base: FreshCapture, head: FreshCapture): FreshCapture {
  const { project, leftOut } = head;
  const pairs = pairSearches(base.searches, head.searches);
  const gone = base.searches.find((search) => ![...pairs.values()].includes(search));
  if (gone && leftOut) {
    throw project.configError(
      ['capture'],
      `${gone.name} is no longer captured. ${leftOut.message}`,
      leftOut.help,
    );
  }

  const unsaved = new Map(head.unsaved);
  const editor = new ConfigEditor(unsaved.get(project.configFile) ?? '');
  for (const [now, old] of pairs) {
    if (!now.file.startsWith(`${project.folder}/`)) continue;
    // The two commands ran moments apart, so only a time of another age has changed.
    const entry = withRecordedTimes(now.entry, { entry: old.entry, timesAt: new Date().toISOString() });
    writeEntry(editor, now.name, now, findChangedKeys(old.entry, entry));
    if (now.sql !== old.sql) unsaved.set(now.file, formatStatement(now));
  }
  return { ...head, unsaved: unsaved.set(project.configFile, editor.text) };
}

function findStale(project: CaptureProject, { queries, files, findings }: ProjectUpdate): FindingDraft[] {
  const finding = (
    cause: string,
    help: string,
    query: string | null = null,
    file?: string,
  ): FindingDraft => ({
    rule: 'capture-stale',
    severity: 'warning',
    query,
    cause,
    message: cause,
    help,
    position: file ? { file } : positionOfKey(project, ['capture']),
  });
  const named = (wanted: string, what: string) => {
    const names = queries.flatMap(({ name, status }) => (status === wanted ? name : []));
    return names.length > 0 ? `${what} ${list(names)}` : [];
  };
  const changes = [
    named('updated', 'has changed'),
    named('added', 'now sends'),
    named('removed', 'no longer sends'),
    project.schemaFile in files ? 'creates a different schema' : [],
  ].flat();
  const cause = `The captured files are stale: the application ${changes.join(', and ')}. This check used what it sends now.`;
  return [
    ...(changes.length > 0 ? [finding(cause, 'run advisor capture, and commit what it writes')] : []),
    ...findings.flatMap(({ rule, message, help, query, file }) =>
      rule === 'capture-stale' ? finding(message, help, query, file) : [],
    ),
  ];
}

/**
 * A Python package that is installed as editable is imported from the working tree, so the base's tests would run the
 * head's code. PYTHONPATH comes before it.
 */
function pythonEnvironment({ top, files }: Checkout): Record<string, string> {
  const packages = files.filter((file) => /(?:^|\/)(?:pyproject\.toml|setup\.(?:py|cfg))$/.test(file));
  const folders = packages
    .flatMap((file) => [join(top, dirname(file), 'src'), join(top, dirname(file))])
    .filter((folder) => existsSync(folder));
  return folders.length > 0
    ? { PYTHONPATH: [...folders, process.env.PYTHONPATH ?? []].flat().join(delimiter) }
    : {};
}
