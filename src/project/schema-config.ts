import { z } from 'zod';

const text = z.string().min(1);

export const schemaConfig = z
  .strictObject({ migrations: text.optional(), file: text.optional(), before: z.array(text).default([]) })
  .refine(({ migrations, file }) => !migrations !== !file, 'expected either migrations or file');

export type SchemaConfig = z.infer<typeof schemaConfig>;
