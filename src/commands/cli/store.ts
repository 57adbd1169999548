import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { list } from '../../core/index.js';
import { writeReport, type Report } from '../../index.js';
import { oneLine } from '../../report/index.js';
import { checkReportWritable } from '../report/write.js';
import { checkWritable } from '../write-files.js';
import { EXIT } from './exit-code.js';

export const REPORT_FOLDER_OPTION = [
  '--out <dir>',
  'where to write the report (default: reports/<run>/ beside the config)',
] as const;

interface Destination {
  readonly config: string;
  readonly out?: string;
}

/** Refuses a folder that cannot be written to, before the run. Without a config, its absence is what is reported. */
export function checkReportFolder({ config, out }: Destination): void {
  if (out !== undefined) checkReportWritable(out);
  else if (existsSync(config)) checkWritable(join(dirname(config), 'reports'), []);
}

/** Writes the report, says what comes next, and gives the exit code. `written` are the run's other files. */
export async function storeReport(
  report: Report,
  { config, out }: Destination,
  written: readonly string[] = [],
): Promise<number> {
  const files = await writeReport(report, out ?? join(dirname(config), 'reports', report.id));
  process.stderr.write(`\nWrote ${oneLine(list([...written, ...files]))}\n`);
  const { candidate, changes } = report.recommendation;
  if (changes.length > 0 && !changes.includes('partition')) {
    process.stderr.write(
      `For the migration, run advisor generate${out ? ' with that as its --report' : ''}.\n`,
    );
  }
  if (candidate === null && !('search' in report)) {
    process.stderr.write('To search for a fix, run advisor suggest.\n');
  }
  return candidate === null ? EXIT.no : EXIT.fine;
}
