import { basename, dirname, extname, resolve } from 'node:path';
import { Command } from 'commander';
import { asJson, type StoredReport } from '../../core/index.js';
import { AdvisorError, formatHtml, formatReport, readReport } from '../../index.js';
import {
  diffReports,
  formatDiffHtml,
  oneLine,
  renderDiffMarkdown,
  renderDiffText,
  REPORT_FORMATS,
  type DiffReport,
  type TextOptions,
} from '../../report/index.js';
import { checkWritable, writeFileSet } from '../write-files.js';
import { runCliCommand } from './action.js';
import { detectDisplay } from './display.js';
import { EXIT } from './exit-code.js';
import { withSharedOptions, type SharedOptions } from './options.js';

const STORED_FORMATS = [...REPORT_FORMATS, 'html'] as const;
type StoredFormat = (typeof STORED_FORMATS)[number];
type Options = SharedOptions<StoredFormat> & { readonly out?: string };

const BY_ENDING: Partial<Record<string, StoredFormat>> = {
  '.html': 'html',
  '.htm': 'html',
  '.md': 'markdown',
  '.json': 'json',
};
const OUT_FILE = { what: 'the report', help: 'name a file that can be written, with --out' };
const IN_A_FILE = detectDisplay({}, {});

export function reportCommand(signal: AbortSignal): Command {
  const command = withSharedOptions(new Command('report'), undefined, STORED_FORMATS);
  // It reads no config and starts no Postgres.
  for (const option of command.options) option.hideHelp(option.name() !== 'format');
  return command
    .description('render a stored report.json again, or show what changed between two')
    .argument('<file>', 'a report.json, or its folder')
    .argument('[later]', 'a second one, to compare with the first slice by slice')
    .option('--out <file>', 'write there and not to stdout; without --format, its ending sets that')
    .action((file: string, later: string | undefined, options: Options) => {
      const { out } = options;
      const isChosen = command.getOptionValueSource('format') !== 'default';
      const format = (isChosen ? undefined : BY_ENDING[extname(out ?? '').toLowerCase()]) ?? options.format;
      return runCliCommand(options, signal, {
        work: async () => {
          if (out !== undefined) {
            refuseToOverwrite(out, [file, later ?? file]);
            checkWritable(dirname(out), [basename(out)], OUT_FILE);
          }
          const first = await readReport(file);
          return later === undefined ? first : diffReports(first, await readReport(later));
        },
        render: (result, text) => (out === undefined ? render(result, format, text) : ''),
        finish: async (result) => {
          if (out === undefined) return EXIT.fine;
          const files = { [basename(out)]: await render(result, format, IN_A_FILE) };
          await writeFileSet(dirname(out), files, OUT_FILE);
          process.stderr.write(`Wrote ${oneLine(out)}\n`);
          return EXIT.fine;
        },
      });
    });
}

async function render(
  result: StoredReport | DiffReport,
  format: StoredFormat,
  text: TextOptions,
): Promise<string> {
  if ('provenance' in result) {
    return format === 'html' ? formatHtml(result) : formatReport(result, format, text);
  }
  if (format === 'html') return formatDiffHtml(result);
  if (format === 'json') return asJson(result);
  return format === 'text' ? renderDiffText(result, text) : renderDiffMarkdown(result);
}

function refuseToOverwrite(out: string, inputs: readonly string[]): void {
  if (inputs.some((input) => [resolve(input), resolve(input, 'report.json')].includes(resolve(out)))) {
    throw new AdvisorError('this is what is being read, and it would be overwritten', {
      position: { file: out },
      help: 'name another file with --out',
    });
  }
}
