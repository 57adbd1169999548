// The capture command: records the searches that an application sends, and writes them into the config.
import { dirname, join } from 'node:path';
import { AdvisorError, shellWord, type CaptureReport } from '../../core/index.js';
import { editorHint, WRITING } from '../init/new-config.js';
import { withSandbox, type RunOptions } from '../run.js';
import { checkWritable, writeFileSet } from '../write-files.js';
import { toFinding, type CaptureFinding } from './findings.js';
import { observeCommand } from './from-command.js';
import { observeLogs } from './from-log.js';
import { finishJob, startJob } from './job.js';
import { commandSource, LOG, mayHoldSecret, readCaptureProject, type CaptureProject } from './project.js';
import type { ProjectUpdate } from './update.js';

export interface CaptureOptions extends RunOptions {
  /** The command to run: its words, or one line for a shell. Default: the config's `capture`. */
  readonly command?: string | readonly string[];
  /** Postgres logs to read in place of running a command: stderr, csvlog or jsonlog. */
  readonly log?: string | readonly string[];
  /** The database whose searches to read, if the logs have those of several. */
  readonly database?: string;
}

/**
 * Records the searches of a command or a log, and writes or extends the config. It keeps every edit of the user's.
 *
 * @throws AdvisorError if there was no search, and so nothing was written.
 */
export async function capture(options: CaptureOptions = {}): Promise<CaptureReport> {
  const { config = 'advisor.yaml' } = options;
  const project = await readCaptureProject(config);
  const logs = [options.log ?? []].flat();
  const line = chooseCommand(project, [options.command ?? []].flat(), logs);
  checkWritable(dirname(config), [project.configFile], WRITING);

  const job = await startJob(project, line === undefined ? LOG : commandSource(project, line), options);
  const update = await withSandbox(options, async (sandbox) => {
    const observing =
      line === undefined
        ? observeLogs(sandbox, job, logs, options.database)
        : observeCommand(sandbox, job, { line, folder: project.root });
    return finishJob(sandbox, job, await observing);
  });
  checkHasQuery(update);
  if (isCommandGuessed(project)) update.editor.delete(['capture']);
  const findings = [...update.findings, ...(line === undefined ? [] : keepCommand(project, update, line))];
  update.editor.deleteComments(/^ To do: .*(?:capture|left out|schema)/s);

  options.signal?.throwIfAborted();
  const files = await writeUpdate(config, project, update);
  return {
    version: 1,
    kind: 'capture',
    outcome: findings.some(({ severity }) => severity === 'error') ? 'incomplete' : 'captured',
    findings: findings.map(toFinding),
    output: findings
      .find((each) => each.output)
      ?.output?.replaceAll('\n    ', '\n')
      .trim(),
    config,
    files,
    queries: update.queries.map(({ name, sql, status, calls, scopes }) => ({
      name,
      sql,
      status,
      calls,
      scopes,
    })),
  };
}

/** Writes the files that change, and returns their paths with the config first. */
export async function writeUpdate(
  config: string,
  project: CaptureProject,
  { editor, files, removes }: ProjectUpdate,
): Promise<string[]> {
  const folder = dirname(config);
  const text =
    project.configText === undefined ? `# ${editorHint(project.root)}\n${editor.text}` : editor.text;
  const own = text === project.configText ? {} : { [project.configFile]: text };
  const written = await writeFileSet(folder, { ...own, ...files }, { ...WRITING, keepsOld: true, removes });
  return [...written, ...removes.map((file) => join(folder, file))];
}

/** @throws AdvisorError if every search was left out. */
export function checkHasQuery({ queries, findings }: ProjectUpdate): void {
  const leftOut = findings.find(
    ({ rule, severity }) => rule === 'statement-left-out' && severity === 'error',
  );
  if (queries.some(({ status }) => status !== 'removed')) return;
  if (leftOut) throw new AdvisorError(leftOut.message, leftOut);
  throw new AdvisorError(
    'some statements compute a distance, but none is a vector search, apart from any that you have taken out of the config',
    {
      help: "capture a command that sorts a table's rows by a vector distance",
    },
  );
}

/** Returns undefined if logs are to be read. */
function chooseCommand(project: CaptureProject, words: readonly string[], logs: readonly string[]) {
  if (words.length > 0 && logs.length > 0) {
    throw new AdvisorError('both a command and a log were given', {
      help: 'capture one, and then the other',
    });
  }
  if (logs.length > 0) return undefined;
  const line = words.length === 1 ? words[0] : words.map(quoteWord).join(' ');
  const chosen = line?.trim() || project.config.capture;
  if (chosen) return chosen;
  const help = 'give it after --, as in advisor capture -- npm test, or give a log with --log';
  throw isCommandGuessed(project)
    ? project.configError(
        ['capture'],
        'init guessed this command, and it is not run until you confirm it',
        help,
      )
    : new AdvisorError('no command was given', { help });
}

function isCommandGuessed({ guesses }: CaptureProject): boolean {
  return guesses.some(([key]) => key === 'capture');
}

/** cmd.exe has only double quotes. */
function quoteWord(word: string): string {
  if (process.platform !== 'win32') return shellWord(word);
  return /[\s"&|<>^]/.test(word) ? `"${word.replaceAll('"', '""')}"` : word;
}

/** Writes the command under `capture`, unless the config has one or the command may hold a secret. */
function keepCommand({ config }: CaptureProject, { editor }: ProjectUpdate, line: string): CaptureFinding[] {
  if (config.capture !== undefined) return [];
  if (!mayHoldSecret(line)) {
    editor.set(['capture'], line);
    return [];
  }
  const message =
    'The command may hold a secret, so it was not written to the config, and check will not run it.';
  return [
    {
      rule: 'command-not-kept',
      severity: 'warning',
      message,
      help: 'put the secret in the environment, and the command under capture',
    },
  ];
}
