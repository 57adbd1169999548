// Reports on disk: reading and writing them, and the `report` command, which renders or compares stored ones.
import { existsSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { basename, dirname, extname, join, resolve } from 'node:path';
import {
  count,
  isDeeperThan,
  LIMITS,
  overLimit,
  type AuditReport,
  type Report,
  type StoredReport,
} from '../core/index.js';
import { errorIn, readText } from '../project/index.js';
import {
  afterEvaluation,
  diffReports,
  formatHtml,
  formatReport,
  oneLine,
  REPORT_FORMATS,
  withKind,
  type DiffReport,
  type FormatOptions,
  type NextStep,
} from '../report/index.js';
import { EXIT_CODE, invocationFrom, runCliCommand, type CliCommand } from './cli/command.js';
import { addSharedFlags, type SharedFlags } from './cli/options.js';
import { detectDisplay } from './cli/output.js';
import { checkWritable, writeFileSet } from './write-files.js';

/** The JSON Schema of a report, which `npm run schema` writes and the package ships. */
export const REPORT_SCHEMA_FILE = new URL('../../report.schema.json', import.meta.url);

export const AUDIT_SCHEMA_FILE = new URL('../../audit.schema.json', import.meta.url);

const READ_HELP = 'name the report.json that advisor evaluate, suggest or audit wrote, unedited';

const STORED_FORMATS = [...REPORT_FORMATS, 'html'] as const;
type StoredFormat = (typeof STORED_FORMATS)[number];
type ReportFlags = SharedFlags<StoredFormat> & { readonly out?: string };

const FORMAT_BY_EXTENSION: Partial<Record<string, StoredFormat>> = {
  '.html': 'html',
  '.htm': 'html',
  '.md': 'markdown',
  '.json': 'json',
};

export const reportCommand: CliCommand = {
  name: 'report',
  description: 'render a stored report.json again, or show what changed between two',
  examples: [
    { purpose: 'Make the page of a stored report', line: 'report reports/example --out report.html' },
    { purpose: 'Show what changed between two runs', line: 'report before/report.json after/report.json' },
  ],
  configure(command, signal) {
    addSharedFlags(command, { formats: STORED_FORMATS });
    // This command reads no config and starts no Postgres, so only --format and --verbose apply.
    for (const option of command.options) option.hideHelp(!['format', 'verbose'].includes(option.name()));
    command
      .argument('<file>', 'a report.json, or its folder')
      .argument('[later]', 'a second one, to compare with the first')
      .option('--out <file>', 'write to this file and not to stdout; its extension sets the default format')
      .action((file: string, later: string | undefined, flags: ReportFlags) => {
        const isFormatGiven = command.getOptionValueSource('format') !== 'default';
        const implied = FORMAT_BY_EXTENSION[extname(flags.out ?? '').toLowerCase()] ?? flags.format;
        return runReportCommand(file, later, isFormatGiven ? flags.format : implied, flags, signal);
      });
  },
};

/**
 * Reads a `report.json` of this or an earlier release, or the one in a folder. Unknown fields are kept.
 *
 * @throws AdvisorError when the file is not a valid report.
 */
export async function readReport(name: string): Promise<StoredReport> {
  const report = await readAnyReport(name);
  if (report.kind !== 'audit') return report;
  const help = 'compare audits with advisor audit --baseline, and read one with readAuditReport';
  throw errorIn({ file: name }, 'this is the report of an audit, and that of an evaluation is needed', help);
}

/**
 * Reads the `report.json` of an audit, or the one in a folder.
 *
 * @throws AdvisorError when the file is not a valid report of an audit.
 */
export async function readAuditReport(name: string): Promise<AuditReport> {
  const report = await readAnyReport(name);
  if (report.kind === 'audit') return report;
  throw errorIn(
    { file: name },
    `this is a report of advisor ${report.kind}`,
    'name the one that advisor audit wrote',
  );
}

export async function readAnyReport(name: string): Promise<StoredReport | AuditReport> {
  const isFolder = (await stat(name).catch(() => undefined))?.isDirectory();
  const file = isFolder ? join(name, 'report.json') : name;
  const refuse = (message: string, help = READ_HELP) => errorIn({ file }, message, help);

  const { text } = await readText({ path: file, file }, LIMITS.reportSize);
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    // The parser's own message is not shown, because it quotes the file, which may hold anything.
    throw refuse('this is not JSON, or it was cut short');
  }
  if (isDeeperThan(LIMITS.reportDepth.most, json)) {
    throw refuse(...overLimit('it is nested deeper than', LIMITS.reportDepth));
  }
  const { version, kind, candidates } = Object(json) as Record<string, unknown>;
  if (typeof version === 'number' && version > 1) {
    throw refuse(`this report is of version ${version}, and this advisor reads version 1`, 'upgrade advisor');
  }
  if (candidates === undefined) throw refuse('this is not the report of an evaluation: it has no candidates');

  const { Ajv } = await import('ajv');
  const schema = JSON.parse(
    await readFile(kind === 'audit' ? AUDIT_SCHEMA_FILE : REPORT_SCHEMA_FILE, 'utf8'),
  ) as object;
  const isReport = new Ajv({ allowUnionTypes: true }).compile<Omit<Report, 'kind'>>(schema);
  if (isReport(json)) return withKind<StoredReport>(json);
  const { instancePath = '', message = '' } = isReport.errors?.[0] ?? {};
  throw refuse(`this report is damaged: ${instancePath.slice(1) || 'it'} ${message}`);
}

/** Writes the report's files into a folder, each whole or not at all, and returns their paths. */
export async function writeReport(report: Report | AuditReport, folder: string): Promise<string[]> {
  return writeFileSet(folder, {
    'report.json': formatReport(report, 'json'),
    'report.md': formatReport(report, 'markdown'),
    'report.html': await formatHtml(report),
  });
}

/** The flags that decide where `evaluate` and `suggest` write their report. */
interface ReportFolderFlags {
  readonly config: string;
  readonly out?: string;
}

/** Checks before a run that its report can be written. A missing config is left for the run itself to report. */
export function checkReportFolder({ config, out }: ReportFolderFlags): void {
  if (out !== undefined) checkWritable(out, ['report.json', 'report.md', 'report.html']);
  else if (existsSync(config)) checkWritable(join(dirname(config), 'reports'), []);
}

/** Writes the report, tells the user what was written, and returns the exit code. */
export async function storeReport(
  report: Report,
  flags: ReportFolderFlags & { readonly migration?: boolean; readonly format: string },
  candidateFiles: readonly string[] = [],
): Promise<number> {
  const folder = flags.out ?? join(dirname(flags.config), 'reports', report.id);
  await writeReport(report, folder);
  const [first] = candidateFiles;
  if (first !== undefined) {
    process.stderr.write(
      `Wrote ${count(candidateFiles.length, 'candidate file')} to ${oneLine(dirname(first))}\n`,
    );
  }
  process.stderr.write(`Wrote ${oneLine(join(folder, 'report.html'))}, .md and .json\n`);
  if (flags.format !== 'text') printNextStep(afterEvaluation(report, invocationFrom(flags)));
  return report.recommendation.candidate === null ? EXIT_CODE.no : EXIT_CODE.yes;
}

/** Gives the next command on stderr, for when stdout holds a format that a program reads. */
export function printNextStep({ purpose, command }: NextStep): void {
  process.stderr.write(`Next, ${purpose}: ${oneLine(command)}\n`);
}

function runReportCommand(
  file: string,
  later: string | undefined,
  format: StoredFormat,
  flags: ReportFlags,
  signal: AbortSignal,
): Promise<void> {
  const { out } = flags;
  const writeOptions = { what: 'the report', help: 'name a file that can be written, with --out' };
  const render = async (result: StoredReport | AuditReport | DiffReport, text: FormatOptions) =>
    format === 'html' ? formatHtml(result) : formatReport(result, format, text);
  return runCliCommand(flags, signal, {
    work: async () => {
      if (out !== undefined) {
        checkIsNotInput(out, [file, later ?? file]);
        checkWritable(dirname(out), [basename(out)], writeOptions);
      }
      return later === undefined
        ? readAnyReport(file)
        : diffReports(await readReport(file), await readReport(later));
    },
    invocation: () => ({ report: later ?? file }),
    render: (result, text) => (out === undefined ? render(result, text) : ''),
    finish: async (result) => {
      if (out === undefined) return EXIT_CODE.yes;
      // A file gets no colour and no limit on width, whatever the environment says.
      const text = await render(result, { ...detectDisplay({}, {}), verbose: flags.verbose });
      await writeFileSet(dirname(out), { [basename(out)]: text }, writeOptions);
      process.stderr.write(`Wrote ${oneLine(out)}\n`);
      return EXIT_CODE.yes;
    },
  });
}

function checkIsNotInput(out: string, inputs: readonly string[]): void {
  if (inputs.some((input) => [resolve(input), resolve(input, 'report.json')].includes(resolve(out)))) {
    const help = 'name another file with --out';
    throw errorIn({ file: out }, 'this is what is being read, and it would be overwritten', help);
  }
}
