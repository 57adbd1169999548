import { appendFile } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { Command } from 'commander';
import { messageOf } from '../../core/index.js';
import { check, formatReport, type AdvisorError } from '../../index.js';
import { tryGit } from '../../project/index.js';
import {
  CHECK_FORMATS,
  CHECK_RENDERERS,
  renderAnnotations,
  type AnyCheck,
  type CheckFormat,
} from '../../report/index.js';
import { checkWritable, writeFileSet } from '../write-files.js';
import { runCliCommand } from './action.js';
import { EXIT } from './exit-code.js';
import { formatFailureJson } from './failure.js';
import { DEFAULT_EFFORT, withSharedOptions, type SharedOptions } from './options.js';

type Options = SharedOptions<CheckFormat> & { readonly base: string; readonly out?: string };

export function checkCommand(signal: AbortSignal): Command {
  return withSharedOptions(
    new Command('check'),
    { ...DEFAULT_EFFORT, builds: `${DEFAULT_EFFORT.builds}, and more where in doubt` },
    CHECK_FORMATS,
  )
    .description('compare the working tree with a git ref, and fail on a regression')
    .requiredOption('--base <ref>', 'the branch that this one will be merged into, such as origin/main')
    .option('--out <dir>', 'also write check.json, check.md, check.sarif and check.xml there')
    .action((options: Options) => {
      const { config, format, base, out } = options;
      // Stays undefined where the folder is refused, so that the failure is not written there.
      let folder: string | undefined;
      return runCliCommand(options, signal, {
        work: (shared) => {
          if (out !== undefined) checkWritable(out, ['check.json', 'check.md', 'check.sarif', 'check.xml']);
          folder = out;
          return check({ ...shared, base });
        },
        render: (report, text) => formatReport(report, format, text),
        finish: async (report) => {
          await publish(report, formatReport(report, 'json'), folder);
          return report.outcome === 'fail' ? EXIT.no : EXIT.fine;
        },
        fail: async (error) => {
          const failed = await failedCheck(error, config);
          if (format !== 'text' && format !== 'json') process.stdout.write(CHECK_RENDERERS[format](failed));
          await publish(failed, formatFailureJson(error), folder);
        },
      });
    });
}

async function failedCheck(error: AdvisorError, config: string): Promise<AnyCheck> {
  const prefix = (await tryGit(dirname(config), 'rev-parse', '--show-prefix')) ?? '';
  const { message, help, position, excerpt } = error;
  // A config that is missing is named as it was given, and any other file from the config's folder.
  const place = position?.file === config ? { ...position, file: basename(config) } : position;
  return {
    outcome: 'error',
    config: prefix + basename(config),
    error: { message, help, excerpt, position: place },
  };
}

async function publish(result: AnyCheck, json: string, out: string | undefined): Promise<void> {
  const { markdown, sarif, junit } = CHECK_RENDERERS;
  const { GITHUB_ACTIONS, GITHUB_STEP_SUMMARY } = process.env;
  if (GITHUB_ACTIONS === 'true') {
    // The runner reads its commands from both streams, and stdout may be a file of SARIF.
    process.stderr.write(renderAnnotations(result));
    if (GITHUB_STEP_SUMMARY) {
      await appendFile(GITHUB_STEP_SUMMARY, markdown(result)).catch((error: unknown) =>
        process.stderr.write(`The job summary could not be written: ${messageOf(error)}\n`),
      );
    }
  }
  if (out === undefined) return;
  const files = {
    'check.json': json,
    'check.md': markdown(result),
    'check.sarif': sarif(result),
    'check.xml': junit(result),
  };
  await writeFileSet(out, files);
}
