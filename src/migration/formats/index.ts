import type { Format, FormatId } from './format.js';
import { nodePgMigrate } from './node-pg-migrate.js';
import { flyway, goose, plainSql, psql, supabase } from './scripts.js';
import { dbmate, golangMigrate, prisma } from './stepwise.js';

export const FORMATS: Readonly<Record<FormatId, Format>> = {
  'node-pg-migrate': nodePgMigrate,
  sql: plainSql,
  'golang-migrate': golangMigrate,
  dbmate,
  goose,
  flyway,
  prisma,
  supabase,
  psql,
};
