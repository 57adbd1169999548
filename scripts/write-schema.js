import { writeFileSync } from 'node:fs';
import { JSON_SCHEMA_FILE, jsonSchema } from '../dist/project/json-schema.js';

writeFileSync(JSON_SCHEMA_FILE, `${JSON.stringify(jsonSchema(), null, 2)}\n`);
