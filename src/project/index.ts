// Reads the user's files: the config, candidates, migrations, and statements in source code.
export { setsItself, type CandidateSetting } from './candidate-setting.js';
export { baseline, ddlOf, readCandidate, type Candidate, type Ddl } from './candidate.js';
export { changesOf, isHousekeeping } from './changes.js';
export { configSchema, type Bars, type QueryConfig, type Waiver } from './config.js';
export type { CorpusConfig } from './corpora/config.js';
export { MAX_SAMPLED_ROWS, type DatabaseCorpus } from './corpora/database.js';
export type { FileCorpus, FileHints } from './corpora/file.js';
export { filesOf, type GeneratedCorpus, type ProjectCorpus } from './corpora/read.js';
export type { Upkeep } from './corpora/upkeep.js';
export { checkCoverage, withUncovered } from './coverage/coverage.js';
export { findProjectSearches } from './coverage/find-searches.js';
export { INVENTED, INVENTED_CALL, isMadeUp, isStarter } from './coverage/made-up.js';
export {
  droppedOnPurpose,
  exactPartition,
  forEachDirective,
  isSaidToBeExact,
  type ForEach,
} from './directive.js';
export {
  changedFiles,
  changedLines,
  findChange,
  isChanged,
  rewritesOf,
  versionIn,
  type ChangedFile,
  type Rewrite,
} from './edits.js';
export { knownLanguage } from './extract/languages.js';
export { isTelling, nameFor } from './extract/reference.js';
export { isSelect, isSqlFile, statementsIn, type FoundStatement } from './extract/statements.js';
export { listFiles, readMatching } from './files.js';
export { complaintOf, git, runGit, uncommitted } from './git.js';
export { JSON_SCHEMA_FILE } from './json-schema.js';
export { MIGRATION_SQL } from './layouts/drizzle.js';
export { withFlywayUser } from './layouts/flyway.js';
export { MigrationFolder } from './layouts/folder.js';
export {
  LAYOUT_IDS,
  type LayoutId,
  type Migration,
  type MigrationLayout,
  type MigrationSection,
  type Transaction,
} from './layouts/layout.js';
export { CODE, MIGRATION_EXTENSIONS } from './layouts/node-pg-migrate.js';
export { NUMBERED_SQL } from './layouts/versions.js';
export { detectLayout, readMigrations, type Migrations } from './migrations.js';
export { scopeGroup, sharesByGroup, type Traffic } from './production-config.js';
export { BUILDS, profileOf, withProfile } from './profile.js';
export { loadProject, loadWithoutRows, withRows, type ConfiguredProject, type Project } from './project.js';
export { positionOfKey } from './read-config.js';
export { readQuery, type ProjectQuery } from './read-query.js';
export { needsImport } from './read-statement.js';
export { schemaConfig, type SchemaConfig } from './schema-config.js';
export { readSchemaPlan, type SchemaPlan } from './schema-plan.js';
export {
  cannotRead,
  decode,
  encodingOf,
  errorIn,
  fileRef,
  hashText,
  listFolder,
  readText,
  sizeOfFile,
  type FileRef,
} from './text-file.js';
