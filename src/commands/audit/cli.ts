// The command line of `advisor audit`. Its stdout is the one place that shows live values as they are.
import { InvalidArgumentError } from 'commander';
import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { PROPOSED_METHOD, shellFlags, shellWord, type AuditReport } from '../../core/index.js';
import { masked, MASKED_NOTICE } from '../../postgres/index.js';
import { AUDIT_FORMATS, formatHtml, formatReport, oneLine, type AuditFormat } from '../../report/index.js';
import { EXIT_CODE, runCliCommand, type CliCommand } from '../cli/command.js';
import {
  addSharedFlags,
  parseSeconds,
  parseWholeNumber,
  REPORT_FOLDER_OPTION,
  type SharedFlags,
} from '../cli/options.js';
import { printFailure } from '../cli/output.js';
import { checkReportFolder, writeReport } from '../report.js';
import { writeFileSet } from '../write-files.js';
import { runAudit, type AuditOptions } from './audit.js';
import { CONFIG_HEADER, URL_VARIABLE } from './config-files.js';

type AuditFlags = SharedFlags<AuditFormat> &
  AuditOptions & { readonly budget?: number; readonly out?: string };

export const auditCommand: CliCommand = {
  name: 'audit',
  description: 'find the tenants of a live database that get too few rows, and a fix; it only reads',
  examples: [
    {
      purpose: 'Find the tenants that are hurt in production',
      line: 'audit --url postgres://reader@db.example.com/app',
    },
    {
      purpose: "Take the statements and their values from the server's log",
      line: 'audit --log postgresql.log --role app',
    },
    {
      purpose: 'After a deploy, fail only on what is worse',
      line: 'audit --baseline reports/before --budget 30s',
    },
  ],
  configure(command, signal) {
    command
      .option('--url <url>', `the database to audit (default: $${URL_VARIABLE})`)
      .option(
        '--log <file>',
        'a Postgres log to read statements from; may be repeated',
        (file, earlier?: string[]) => [...(earlier ?? []), file],
      )
      .option('--role <name>', "the application's role")
      .option('--set <name=value>', 'a setting that the application makes; may be repeated', parseSetting)
      .option('--limit <n>', 'the LIMIT, where pg_stat_statements hides it', parseWholeNumber)
      .option('--fallback', 'the application follows a short result with an exact search')
      .option('--budget <time>', 'how long the audit may take (default: 2m)', parseSeconds)
      .option('--baseline <report>', "an earlier audit's report: fail only on what is worse")
      .option(...REPORT_FOLDER_OPTION);
    addSharedFlags(command, { formats: AUDIT_FORMATS, help: SHARED_HELP }).action((flags: AuditFlags) => {
      const config = command.getOptionValueSource('config') === 'default' ? undefined : flags.config;
      return runAuditCommand(flags, config, signal);
    });
  },
};

const SHARED_HELP = {
  config: 'a config with statements and bars; none is needed',
  timeout: 'the longest that one statement may run (default: 30)',
  names: 'write the real names of scopes in the report files too',
  server: false,
  'pg-bin': false,
} as const;

function runAuditCommand(flags: AuditFlags, config: string | undefined, signal: AbortSignal) {
  const { format, out } = flags;
  let stored: { report: AuditReport; folder: string; configFiles: Record<string, string> };
  return runCliCommand(flags, signal, {
    work: async (options) => {
      if (out !== undefined) checkReportFolder(flags);
      let clear!: Awaited<ReturnType<typeof runAudit>>;
      const published = await masked(async (given: AuditOptions) => (clear = await runAudit(given)).report)({
        ...options,
        config,
        budgetSeconds: flags.budget,
        onNotice: (message) => message !== MASKED_NOTICE && options.onNotice?.(message),
      });
      const { configFiles } = clear;
      const folder = out ?? join(dirname(flags.config), 'reports', published.id);
      const suggestFrom = 'advisor.yaml' in configFiles ? join(folder, 'advisor.yaml') : config;
      stored = { report: withSuggestCommand(published, suggestFrom), folder, configFiles };
      return withSuggestCommand({ ...clear.report, maskKeyId: undefined }, suggestFrom);
    },
    render: (report, text) => (format === 'html' ? formatHtml(report) : formatReport(report, format, text)),
    finish: async ({ outcome }) => {
      // A folder that the user did not name may be read-only, which must not change the verdict.
      await store(stored).catch((error: unknown) => {
        if (out !== undefined) throw error;
        printFailure(error, 'text');
      });
      return { healthy: EXIT_CODE.yes, unhealthy: EXIT_CODE.no, incomplete: EXIT_CODE.couldNotMeasure }[
        outcome
      ];
    },
  });
}

async function store({
  report,
  folder,
  configFiles,
}: {
  report: AuditReport;
  folder: string;
  configFiles: Record<string, string>;
}) {
  await writeReport(report, folder);
  // The folder may be the user's own, so a config that they wrote there is kept.
  const existing = await readFile(join(folder, 'advisor.yaml'), 'utf8').catch(() => CONFIG_HEADER);
  if (existing.includes(CONFIG_HEADER)) await writeFileSet(folder, configFiles);
  const masking = report.maskKeyId === undefined ? '' : ', with the names of scopes masked';
  process.stderr.write(`\nWrote the report to ${oneLine(folder)}${masking}.\n`);
  if (report.recommendation.stored.length > 0) {
    process.stderr.write(
      `To store those settings in a migration, run advisor generate --report ${oneLine(shellWord(folder))}\n`,
    );
  }
}

function withSuggestCommand(report: AuditReport, config: string | undefined): AuditReport {
  const { recommendation } = report;
  if (!recommendation.index) return report;
  const command = ['advisor suggest', ...shellFlags({ config })].join(' ');
  return { ...report, recommendation: { ...recommendation, index: { ...recommendation.index, command } } };
}

function parseSetting(text: string, earlier: Readonly<Record<string, string>> = {}): Record<string, string> {
  const [, name, value = ''] = /^\s*([\w.]+)\s*=\s*(.*)$/s.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError(`Write it as ${PROPOSED_METHOD.width.setting}=100.`);
  return { ...earlier, [name]: value };
}
