import type { FormatId, MigrationFormat } from './format.js';
import { nodePgMigrateFormat } from './node-pg-migrate.js';
import { flywayFormat, gooseFormat, plainSqlFormat, psqlFormat, supabaseFormat } from './scripts.js';
import { dbmateFormat, golangMigrateFormat, prismaFormat } from './stepwise.js';

export const MIGRATION_FORMATS: Readonly<Record<FormatId, MigrationFormat>> = {
  'node-pg-migrate': nodePgMigrateFormat,
  sql: plainSqlFormat,
  'golang-migrate': golangMigrateFormat,
  dbmate: dbmateFormat,
  goose: gooseFormat,
  flyway: flywayFormat,
  prisma: prismaFormat,
  supabase: supabaseFormat,
  psql: psqlFormat,
};
