import { z } from 'zod';
import { configSchema } from './config.js';

/** Where the package keeps the schema that `npm run schema` writes. */
export const JSON_SCHEMA_FILE = new URL('../../advisor.schema.json', import.meta.url);

/** The config as editors check it. Draft 7 is the one that all of them read. */
export function jsonSchema(): object {
  return { title: 'advisor.yaml', ...z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' }) };
}
