// The command line of `advisor check`, which also publishes its result for CI.
import { appendFile } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { messageOf, type AdvisorError } from '../../core/index.js';
import { masked } from '../../postgres/index.js';
import { tryGit } from '../../project/index.js';
import {
  CHECK_FORMATS,
  CHECK_RENDERERS,
  formatReport,
  renderAnnotations,
  type AnyCheck,
  type CheckFormat,
} from '../../report/index.js';
import { EXIT_CODE, runCliCommand, type CliCommand } from '../cli/command.js';
import { addSharedFlags, EFFORT_HELP, type SharedFlags } from '../cli/options.js';
import { formatFailureJson } from '../cli/output.js';
import { checkWritable, writeFileSet } from '../write-files.js';
import { check } from './check.js';

type CheckFlags = SharedFlags<CheckFormat> & { readonly base: string; readonly out?: string };

export const checkCommand: CliCommand = {
  name: 'check',
  description: 'compare the working tree with a git ref, and fail on a regression',
  examples: [
    { purpose: 'Fail if this branch makes a search worse', line: 'check --base origin/main' },
    {
      purpose: 'Also keep the result as JSON, Markdown, SARIF and JUnit',
      line: 'check --base origin/main --out results/',
    },
  ],
  configure(command, signal) {
    const effortHelp = { ...EFFORT_HELP, builds: `${EFFORT_HELP.builds}, and more where in doubt` };
    addSharedFlags(command, { effortHelp, formats: CHECK_FORMATS })
      .requiredOption('--base <ref>', 'the branch that this one will be merged into, such as origin/main')
      .option('--out <dir>', 'also write check.json, check.md, check.sarif and check.xml there')
      .action((flags: CheckFlags) => runCheckCommand(flags, signal));
  },
};

function runCheckCommand(flags: CheckFlags, signal: AbortSignal): Promise<void> {
  const { config, format, out } = flags;
  // This stays undefined if --out is not writable, so that the error about that is not written there.
  let writableOut: string | undefined;
  return runCliCommand(flags, signal, {
    work: (shared) => {
      if (out !== undefined) checkWritable(out, ['check.json', 'check.md', 'check.sarif', 'check.xml']);
      writableOut = out;
      return masked(check)(shared);
    },
    finish: async (report) => {
      await publish(report, formatReport(report, 'json'), writableOut);
      return report.outcome === 'fail' ? EXIT_CODE.no : EXIT_CODE.yes;
    },
    onFailure: async (error) => {
      const failed = await describeFailedCheck(error, config);
      if (format !== 'text' && format !== 'json') process.stdout.write(CHECK_RENDERERS[format](failed));
      await publish(failed, formatFailureJson(error), writableOut);
    },
  });
}

/** The result of a check that could not measure, which CI gets in the same formats as any other. */
async function describeFailedCheck(error: AdvisorError, config: string): Promise<AnyCheck> {
  const folderInRepository = (await tryGit(dirname(config), 'rev-parse', '--show-prefix')) ?? '';
  const { message, help, position, excerpt } = error;
  // Files are named relative to the config's folder. Only a missing config is named as the user typed it.
  const relativePosition = position?.file === config ? { ...position, file: basename(config) } : position;
  return {
    outcome: 'error',
    config: folderInRepository + basename(config),
    error: { message, help, excerpt, position: relativePosition },
  };
}

/** Writes the annotations and the job summary on GitHub Actions, and the files of --out. */
async function publish(result: AnyCheck, json: string, out: string | undefined): Promise<void> {
  const { markdown, sarif, junit } = CHECK_RENDERERS;
  const { GITHUB_ACTIONS, GITHUB_STEP_SUMMARY } = process.env;
  if (GITHUB_ACTIONS === 'true') {
    // GitHub reads annotations from both streams. They go to stderr, because stdout may be piped to a file.
    process.stderr.write(renderAnnotations(result));
    if (GITHUB_STEP_SUMMARY) {
      await appendFile(GITHUB_STEP_SUMMARY, markdown(result)).catch((error: unknown) =>
        process.stderr.write(`The job summary could not be written: ${messageOf(error)}\n`),
      );
    }
  }
  if (out === undefined) return;
  await writeFileSet(out, {
    'check.json': json,
    'check.md': markdown(result),
    'check.sarif': sarif(result),
    'check.xml': junit(result),
  });
}
