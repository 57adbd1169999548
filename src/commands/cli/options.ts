import { InvalidArgumentError, Option, type Command } from 'commander';
import { PROFILES, type Profile } from '../../core/index.js';
import { REPORT_FORMATS, type ReportFormat } from '../../report/index.js';
import type { RunOptions } from '../run.js';

export interface SharedOptions<F = ReportFormat> {
  readonly config: string;
  readonly format: F;
  readonly server?: readonly string[];
  readonly pgBin?: string;
  readonly profile?: Profile;
  readonly builds?: number;
  readonly jobs?: number;
  readonly seed?: number;
  readonly timeout?: number;
  readonly names?: boolean;
}

export const DEFAULT_EFFORT = { profile: 'standard', builds: '1, 3 or 5, by the profile', seed: '1' };

export const RESUME_OPTION = [
  '--resume',
  'take over the builds that an earlier run with the same inputs finished',
] as const;

/** Every command takes them all, so that one set of flags serves a script. Its help lists those that it uses. */
export function withSharedOptions(
  command: Command,
  defaults?: { profile: string; builds: string; seed: string },
  formats: readonly string[] = REPORT_FORMATS,
): Command {
  const { profile = '', builds = '', seed = '' } = defaults ?? {};
  const ofMeasuring = (flags: string, description: string) =>
    new Option(flags, description).argParser(digits).hideHelp(!defaults);
  return command
    .option('--config <file>', 'the config file; paths in it are relative to it', 'advisor.yaml')
    .addOption(new Option('--format <format>', 'what to print on stdout').choices(formats).default('text'))
    .option(
      '--server <url>',
      'make throwaway databases on this server (default: $ADVISOR_SERVER_URL)',
      (url, earlier?: readonly string[]) => [...(earlier ?? []), url],
    )
    .option('--pg-bin <dir>', 'start a throwaway cluster from these Postgres binaries')
    .addOption(
      new Option('--profile <name>', `how many rows and builds (default: ${profile})`)
        .choices(PROFILES)
        .hideHelp(!defaults),
    )
    .addOption(ofMeasuring('--builds <n>', `fresh index builds for each corpus (default: ${builds})`))
    .addOption(ofMeasuring('--jobs <n>', 'builds to run side by side (default: one for each core, up to 4)'))
    .addOption(
      ofMeasuring('--seed <n>', `fixes the rows and probes; index builds stay random (default: ${seed})`),
    )
    .option(
      '--timeout <seconds>',
      'the longest that one statement may run (default: 600, or more for a large corpus)',
      digits,
    )
    .option('--names', 'show the values that are read from a live database, and not their stand-ins');
}

/** A flag outranks the environment, and a variable that is set but empty is not set. */
export function serverUrls({ server, pgBin }: SharedOptions<string>): RunOptions['server'] {
  return server ?? (pgBin === undefined ? process.env.ADVISOR_SERVER_URL || undefined : undefined);
}

export function digits(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('Give a whole number.');
  return Number(text);
}
