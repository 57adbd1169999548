// The command line of `advisor audit`. Its stdout is the one place that shows live values as they are.
import { InvalidArgumentError } from 'commander';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PROPOSED_METHOD, shellFlags, withoutPasswords, type AuditReport } from '../../core/index.js';
import { masked, MASKED_NOTICE } from '../../postgres/index.js';
import {
  afterAudit,
  AUDIT_FORMATS,
  formatHtml,
  formatReport,
  oneLine,
  type AuditFormat,
} from '../../report/index.js';
import { EXIT_CODE, runCliCommand, type CliCommand } from '../cli/command.js';
import {
  addSharedFlags,
  LOG_OPTION,
  parseSeconds,
  parseWholeNumber,
  REPORT_FOLDER_OPTION,
  type SharedFlags,
} from '../cli/options.js';
import { printFailure } from '../cli/output.js';
import { URL_VARIABLE } from '../observed/connect.js';
import { checkReportFolder, printNextStep, writeReport } from '../report.js';
import { writeFileSet } from '../write-files.js';
import { runAudit, type AuditOptions } from './audit.js';

type AuditFlags = Omit<SharedFlags<AuditFormat>, 'config'> &
  AuditOptions & { readonly config: string | false; readonly budget?: number; readonly out?: string };

/** What an audit writes to disk, all of it masked. */
interface AuditFiles {
  readonly folder: string;
  readonly report: AuditReport;
  readonly configFiles: Readonly<Record<string, string>>;
}

const SHARED_HELP = {
  config: 'a config with your statements and thresholds (optional)',
  timeout: 'the longest that one statement may run (default: 30)',
  names: 'write real tenant values in the report files too, and do not mask them',
  server: false,
  'pg-bin': false,
} as const;

const EXIT_CODES = { healthy: EXIT_CODE.yes, unhealthy: EXIT_CODE.no, incomplete: EXIT_CODE.couldNotMeasure };

export const auditCommand: CliCommand = {
  name: 'audit',
  description: 'find which tenants of a live database get too few rows, and a fix (read-only)',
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
      .option(...LOG_OPTION)
      .option('--role <name>', "the application's role")
      .option('--set <name=value>', 'a setting that the application makes; may be repeated', parseSetting)
      .option('--limit <n>', "the searches' LIMIT, if pg_stat_statements does not show it", parseWholeNumber)
      .option('--fallback', 'say that the application runs an exact search when too few rows come back')
      .option('--budget <time>', 'how long the audit may take (default: 2m)', parseSeconds)
      .option('--baseline <report>', "an earlier audit's report: fail only on what is worse")
      .option(...REPORT_FOLDER_OPTION);
    addSharedFlags(command, { formats: AUDIT_FORMATS, help: SHARED_HELP })
      .option('--no-config', 'do not read advisor.yaml')
      .action((flags: AuditFlags) => {
        const isDefault = command.getOptionValueSource('config') === 'default';
        return runAuditCommand(flags, isDefault ? undefined : flags.config, signal);
      });
  },
};

function runAuditCommand(
  given: AuditFlags,
  config: AuditOptions['config'],
  signal: AbortSignal,
): Promise<void> {
  const flags = { ...given, config: config || 'advisor.yaml' };
  const { format, out } = flags;
  let files: AuditFiles;
  return runCliCommand(flags, signal, {
    work: async (options) => {
      if (out !== undefined) checkReportFolder(flags);
      const { clear, published, configFiles } = await auditBothWays({
        ...options,
        config,
        budgetSeconds: flags.budget,
      });
      const folder = out ?? join(dirname(flags.config), 'reports', published.id);
      const suggestFrom = 'advisor.yaml' in configFiles ? join(folder, 'advisor.yaml') : config || undefined;
      files = { folder, report: withSuggestCommand(published, suggestFrom), configFiles };
      return withSuggestCommand(clear, suggestFrom);
    },
    invocation: () => ({ report: files.folder, again: repeatFlags(given, config) }),
    render: (report, text) => (format === 'html' ? formatHtml(report) : formatReport(report, format, text)),
    finish: async ({ outcome }) => {
      // A folder that the user did not name may be read-only, which must not change the verdict.
      await store(files, format).catch((error: unknown) => {
        if (out !== undefined) throw error;
        printFailure(error, 'text');
      });
      return EXIT_CODES[outcome];
    },
  });
}

/** Returns the report both with the live values and masked. Errors and progress are masked. */
async function auditBothWays(options: AuditOptions) {
  let result!: Awaited<ReturnType<typeof runAudit>>;
  const published = await masked(async (given: AuditOptions) => {
    result = await runAudit(given);
    return result.report;
  })({ ...options, onNotice: (message) => message !== MASKED_NOTICE && options.onNotice?.(message) });
  return { clear: { ...result.report, maskKeyId: undefined }, published, configFiles: result.configFiles };
}

/** Writes the files, and says where they are. */
async function store({ report, folder, configFiles }: AuditFiles, format: AuditFormat): Promise<void> {
  await writeReport(report, folder);
  if (!existsSync(join(folder, 'advisor.yaml'))) await writeFileSet(folder, configFiles);
  const masking = report.maskKeyId === undefined ? '' : ', with names masked';
  process.stderr.write(`Wrote the report to ${oneLine(folder)}${masking}.\n`);
  if (format !== 'text') printNextStep(afterAudit(report, { report: folder }));
}

/** The flags that choose the same database and statements again. An address with a password is never printed. */
function repeatFlags(
  { url, log = [], role, set = {}, limit, fallback }: AuditFlags,
  config: AuditOptions['config'],
): string[] {
  const hasPassword = url !== undefined && (withoutPasswords(url) !== url || /password/i.test(url));
  return [
    ...(hasPassword ? [`--url "$${URL_VARIABLE}"`] : shellFlags({ url })),
    ...(config === false ? ['--no-config'] : shellFlags({ config })),
    ...[log].flat().flatMap((file) => shellFlags({ log: file })),
    ...shellFlags({ role, limit }),
    ...Object.entries(set).flatMap(([name, value]) => shellFlags({ set: `${name}=${value}` })),
    ...(fallback ? ['--fallback'] : []),
  ];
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
