import { writeFileSync } from 'node:fs';
import { AUDIT_SCHEMA_FILE, REPORT_SCHEMA_FILE } from '../dist/commands/report.js';
import { JSON_SCHEMA_FILE, jsonSchema } from '../dist/project/config/keys.js';
import { auditSchema, reportSchema } from './report-schema.js';

const write = (file, schema) => writeFileSync(file, `${JSON.stringify(schema, null, 2)}\n`);

write(JSON_SCHEMA_FILE, jsonSchema());
write(REPORT_SCHEMA_FILE, reportSchema());
write(AUDIT_SCHEMA_FILE, auditSchema());
