import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { REPORT_SCHEMA_FILE } from '../../src/commands/report.js';

/** Reports as a released version wrote them. They are never renewed. */
export const VERSION_1 = join(import.meta.dirname, '../report/version-1');

export const storedReport = (name) => JSON.parse(readFileSync(join(VERSION_1, `${name}.json`), 'utf8'));

export const publishedSchema = JSON.parse(readFileSync(REPORT_SCHEMA_FILE, 'utf8'));
const fitsSchema = new Ajv({ allowUnionTypes: true }).compile(publishedSchema);

/** What the published schema has against a report. */
export const objectionsTo = (report) => (fitsSchema(report) ? [] : fitsSchema.errors);
