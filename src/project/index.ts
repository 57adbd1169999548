// Reads the user's files: the config, candidates, migrations, and statements in source code.
export { isSetByQuery, type CandidateSetting } from './candidate-setting.js';
export { baseline, ddlKey, parseCandidate, type Candidate, type Ddl } from './candidate.js';
export { classifyChanges, isHousekeeping } from './changes.js';
export { configSchema, type Bars, type QueryConfig, type Waiver } from './config.js';
export type { CorpusConfig } from './corpora/config.js';
export { MAX_SAMPLED_ROWS, type DatabaseCorpus } from './corpora/database.js';
export type { FileCorpus, FileHints } from './corpora/file.js';
export { corpusFiles, type GeneratedCorpus, type ProjectCorpus } from './corpora/read.js';
export type { IndexHistory } from './corpora/upkeep.js';
export { checkCoverage, withUncovered } from './coverage/coverage.js';
export { findProjectSearches } from './coverage/find-searches.js';
export { isMadeUp, isStarter, MADE_UP_CALL_COMMENT, MADE_UP_COMMENT } from './coverage/made-up.js';
export {
  exactPartitionComment,
  formatForEachDirective,
  hasExactPartitionComment,
  measuredWithoutComment,
  type ForEach,
} from './directive.js';
export {
  changedFiles,
  changedLines,
  diffStatements,
  findChangedLine,
  findFileVersion,
  isOnChangedLine,
  type ChangedFile,
  type StatementDifference,
} from './edits.js';
export { knownLanguage } from './extract/languages.js';
export { chooseReferenceName, isDescriptiveName } from './extract/reference.js';
export { extractStatements, isSelect, isSqlFile, type FoundStatement } from './extract/statements.js';
export { listProjectFiles, readMatchingFiles } from './files.js';
export { findUncommitted, gitErrorMessage, runGit, tryGit } from './git.js';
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
  type TransactionMode,
} from './layouts/layout.js';
export { JS_MIGRATION } from './layouts/node-pg-migrate.js';
export { NUMBERED_SQL } from './layouts/versions.js';
export { detectLayout, readMigrations, type Migrations } from './migrations.js';
export { scopeGroup, sharesByGroup, type Traffic } from './production-config.js';
export { BUILDS_BY_PROFILE, parseProfile, withProfile } from './profile.js';
export {
  loadCorpora,
  loadProject,
  loadWithoutCorpora,
  type ConfiguredProject,
  type Project,
} from './project.js';
export { positionOfKey } from './read-config.js';
export { readQuery, type ProjectQuery } from './read-query.js';
export { needsImport } from './read-statement.js';
export { schemaConfig, type SchemaConfig } from './schema-config.js';
export { readSchemaPlan, type SchemaPlan } from './schema-plan.js';
export {
  cannotRead,
  decodeText,
  errorIn,
  fileRef,
  hashText,
  listFolder,
  readFileSize,
  readText,
  type FileRef,
} from './text-file.js';
