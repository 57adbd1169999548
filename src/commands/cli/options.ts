// The flags that several commands share.
import { InvalidArgumentError, Option, type Command } from 'commander';
import { PROFILES } from '../../core/index.js';
import { REPORT_FORMATS, type ReportFormat } from '../../report/index.js';
import type { EffortOptions } from '../run.js';

/** The parsed values of the flags that every command accepts. */
export interface SharedFlags<Format = ReportFormat> extends EffortOptions {
  readonly config: string;
  readonly format: Format;
  readonly server?: readonly string[];
  readonly pgBin?: string;
  readonly timeout?: number;
  readonly names?: boolean;
  readonly verbose?: boolean;
}

interface SharedFlagSettings {
  /** How the help describes these flags' defaults. Without it, the help hides them and `--jobs`. */
  readonly effortHelp?: Readonly<Record<'profile' | 'builds' | 'seed', string>>;
  readonly formats?: readonly string[];
  /** Another description for a flag, by its name, or false to hide it. */
  readonly help?: Readonly<Partial<Record<string, string | false>>>;
}

const SECONDS_PER_UNIT: Partial<Record<string, number>> = { '': 1, s: 1, m: 60, min: 60, h: 3600 };

export const EFFORT_HELP = { profile: 'standard', builds: '1, 3 or 5, by the profile', seed: '1' };

export const RESUME_OPTION = [
  '--resume',
  'reuse the results of an earlier run even if they are over a day old, judge latency or sample a live database',
] as const;

export const NO_CACHE_OPTION = [
  '--no-cache',
  'work everything out afresh, and reuse no result of an earlier run',
] as const;

export const NO_MIGRATION_OPTION = [
  '--no-migration',
  'recommend only settings and changes to statements, which need no migration',
] as const;

export const LOG_OPTION = [
  '--log <file>',
  'a Postgres log to read statements from; may be repeated',
  (file: string, earlier?: readonly string[]) => [...(earlier ?? []), file],
] as const;

export const REPORT_FOLDER_OPTION = [
  '--out <dir>',
  'where to write the report (default: reports/<run>/ beside the config)',
] as const;

/** Every command accepts all of these, even those it ignores, so that a script can pass the same flags to each. */
export function addSharedFlags(
  command: Command,
  { effortHelp, formats = REPORT_FORMATS, help = {} }: SharedFlagSettings = {},
): Command {
  const { profile, builds, seed } = effortHelp ?? EFFORT_HELP;
  const effortOption = (flags: string, description: string) =>
    new Option(flags, description).hideHelp(!effortHelp);
  const countOption = (flags: string, description: string) =>
    effortOption(flags, description).argParser(parseWholeNumber);
  command
    .option('--config <file>', 'the config file; paths in it are relative to it', 'advisor.yaml')
    .addOption(new Option('--format <format>', 'what to print on stdout').choices(formats).default('text'))
    .option('--verbose', 'print every finding and table, and each step of the run')
    .option(
      '--server <url>',
      'make throwaway databases on this server (default: $ADVISOR_SERVER_URL)',
      (url, earlier?: readonly string[]) => [...(earlier ?? []), url],
    )
    .option('--pg-bin <dir>', 'start a throwaway cluster from these Postgres binaries')
    .addOption(
      effortOption('--profile <name>', `how many rows and builds (default: ${profile})`).choices(PROFILES),
    )
    .addOption(countOption('--builds <n>', `fresh index builds for each set of rows (default: ${builds})`))
    .addOption(countOption('--jobs <n>', 'builds to run side by side (default: one for each core, up to 4)'))
    .addOption(
      countOption(
        '--seed <n>',
        `fixes the rows and the searches; index builds stay random (default: ${seed})`,
      ),
    )
    .option(
      '--timeout <seconds>',
      'the longest that one statement may run (default: 600, or more for many rows)',
      parseWholeNumber,
    )
    .option('--names', 'show the values that are read from a live database, and not their stand-ins');
  for (const option of command.options) {
    const text = help[option.name()];
    if (text === false) option.hideHelp();
    else option.description = text ?? option.description;
  }
  return command;
}

export function parseWholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}

export function parseSeconds(text: string): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?([a-z]*)$/.exec(text.toLowerCase()) ?? [];
  const seconds = Number(amount) * (SECONDS_PER_UNIT[unit] ?? NaN);
  if (Number.isNaN(seconds)) throw new InvalidArgumentError('Give a time such as 90s, 5m or 1h.');
  return Math.ceil(seconds);
}
