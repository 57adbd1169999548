// Reads a report.json of this or any earlier release.
import { readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import {
  AdvisorError,
  isDeeperThan,
  LIMITS,
  overLimit,
  type Report,
  type StoredReport,
} from '../../core/index.js';
import { readText } from '../../project/index.js';

/** Where the package keeps the schema that `npm run schema` writes. */
export const REPORT_SCHEMA_FILE = new URL('../../../report.schema.json', import.meta.url);

const HELP = 'name the report.json that advisor evaluate or advisor suggest wrote, unedited';

/**
 * Reads a `report.json`, or the one in a folder. Fields that this release does not know are kept.
 *
 * @throws AdvisorError when it is not a whole report.
 */
export async function readReport(name: string): Promise<StoredReport> {
  const isFolder = (await stat(name).catch(() => undefined))?.isDirectory();
  const file = isFolder ? join(name, 'report.json') : name;
  const refuse = (message: string, help = HELP) => new AdvisorError(message, { position: { file }, help });

  const { text } = await readText({ path: file, file }, LIMITS.reportSize);
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    // The parser's message quotes the file, which may be any file.
    throw refuse('this is not JSON, or it was cut short');
  }
  if (isDeeperThan(LIMITS.reportDepth.most, json)) {
    throw refuse(...overLimit('it is nested deeper than', LIMITS.reportDepth));
  }
  const { version, candidates } = Object(json) as Record<string, unknown>;
  if (typeof version === 'number' && version > 1) {
    throw refuse(`this report is of version ${version}, and this advisor reads version 1`, 'upgrade advisor');
  }
  if (candidates === undefined) throw refuse('this is not the report of an evaluation: it has no candidates');

  const { Ajv } = await import('ajv');
  const schema = JSON.parse(await readFile(REPORT_SCHEMA_FILE, 'utf8')) as object;
  const isReport = new Ajv({ allowUnionTypes: true }).compile<Omit<Report, 'kind'>>(schema);
  // The first release did not record the kind. There, only a report of suggest has a search.
  if (isReport(json)) return { ...json, kind: 'search' in json ? 'suggest' : 'evaluate' };
  const { instancePath = '', message = '' } = isReport.errors?.[0] ?? {};
  throw refuse(`this report is damaged: ${instancePath.slice(1) || 'it'} ${message}`);
}
