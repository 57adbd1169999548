import type { Report } from '../../core/index.js';
import { formatHtml, formatReport } from '../../report/index.js';
import { checkWritable, writeFileSet } from '../write-files.js';

/** Writes the report's files into a folder, each whole or not at all, and returns their paths. */
export async function writeReport(report: Report, folder: string): Promise<string[]> {
  return writeFileSet(folder, {
    'report.json': formatReport(report, 'json'),
    'report.md': formatReport(report, 'markdown'),
    'report.html': await formatHtml(report),
  });
}

/** Checks before a run that its report can be written. */
export function checkReportWritable(folder: string): void {
  checkWritable(folder, ['report.json', 'report.md', 'report.html']);
}
