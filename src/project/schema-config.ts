import { z } from 'zod';
import { LAYOUT_IDS } from './layouts/layout.js';
import { configPath } from './path-config.js';

const text = z.string().min(1);
const scalar = z.union([z.string(), z.number(), z.boolean()]).transform(String);

export const urlEnv = z
  .string()
  .regex(/^[A-Za-z_]\w*$/, 'expected the name of an environment variable, not its value')
  .describe('The environment variable that holds its URL.');

export const schemaConfig = z
  .strictObject({
    migrations: configPath.optional().describe('A folder of migrations. Its layout is detected.'),
    file: configPath.optional().describe('One SQL file, written by hand or by pg_dump.'),
    command: text
      .optional()
      .describe('A shell command that applies the schema to the database in DATABASE_URL.'),
    database: z
      .strictObject({ urlEnv })
      .optional()
      .describe('A live database whose schema is copied. It is only read.'),
    before: z
      .array(configPath)
      .default([])
      .describe('SQL files that run first, such as one that creates roles.'),
    after: z
      .array(configPath)
      .default([])
      .describe('SQL files that run last, such as one that is applied by hand.'),
    layout: z.enum(LAYOUT_IDS).optional().describe('The layout of the migrations, where it is unclear.'),
    placeholders: z
      .union([z.record(z.string(), scalar), z.literal(false)], 'expected values by name, or false')
      .optional()
      .describe('Values for ${name} in Flyway and goose migrations. false leaves such text alone.'),
    supabase: z
      .boolean()
      .optional()
      .describe("Stand-ins for Supabase's roles and schemas. Default: on for supabase/migrations."),
  })
  .refine(
    ({ migrations, file, command, database }) =>
      [migrations, file, command, database].filter(Boolean).length === 1,
    'expected exactly one of migrations, file, command and database',
  )
  .refine(({ migrations, layout }) => migrations !== undefined || layout === undefined, {
    path: ['layout'],
    error: 'expected only together with migrations',
  })
  .refine(({ database, supabase }) => !(database && supabase), {
    path: ['supabase'],
    error: 'expected no stand-ins beside a live schema, which has its own',
  })
  .describe('How the schema is made.');

export type SchemaConfig = z.infer<typeof schemaConfig>;
