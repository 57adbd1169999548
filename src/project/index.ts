// Reads the user's files: the config, candidates, migrations, and statements in source code.
export {
  baseline,
  classifyChanges,
  ddlKey,
  findMissingFeature,
  isHousekeeping,
  isSetByQuery,
  parseCandidate,
  type Candidate,
  type CandidateSetting,
  type Ddl,
} from './candidates/candidate.js';
export {
  exactPartitionComment,
  formatForEachDirective,
  formatLaterDrop,
  hasExactPartitionComment,
  hasMeasuredWithoutComment,
  measuredWithoutComment,
  parseLaterDrop,
  type LaterDrop,
  type ForEach,
} from './candidates/directives.js';
export { findUnwritable, type UnwritableStatement } from './candidates/unwritable.js';
export {
  configSchema,
  JSON_SCHEMA_FILE,
  scopeGroup,
  sharesByGroup,
  type Bars,
  type QueryConfig,
  type Traffic,
  type Waiver,
} from './config/keys.js';
export { ConfigEditor } from './config/edit.js';
export { readUnfinishedConfig, type UnfinishedConfig } from './config/unfinished.js';
export { positionOfKey } from './config/read.js';
export {
  corpusFiles,
  MAX_SAMPLED_ROWS,
  type CorpusConfig,
  type DatabaseCorpus,
  type FileCorpus,
  type FileHints,
  type GeneratedCorpus,
  type IndexHistory,
  type ProjectCorpus,
  type RealisticCorpus,
} from './corpora.js';
export { describeCodeIndex, findCodeIndexes } from './coverage/code-indexes.js';
export { checkCoverage, findCodeIndexCaveats, withUncovered } from './coverage/coverage.js';
export {
  callPattern,
  findProjectSearches,
  isSearchFunction,
  isSqlOrSourceFile,
  type FoundSearch,
} from './coverage/find-searches.js';
export { withoutGeneratedCopies } from './coverage/generated.js';
export { hasInitComment, isMadeUp, isStarter, MADE_UP_CALL_COMMENT } from './coverage/made-up.js';
export type { RpcCall, RpcConstant } from './coverage/rpc-calls.js';
export { MAY_HAVE_DISTANCE, SOURCE_DISTANCE } from './extract/distances.js';
export { MissingNamesError, type HoleTexts, type NameHole } from './extract/interpolations.js';
export { lex, type Program } from './extract/lex.js';
export { chooseReferenceName, isDescriptiveName } from './extract/names.js';
export { extractStatements, isSelect, isSqlFile, type FoundStatement } from './extract/statements.js';
export { isTestFile, listProjectFiles, readMatchingFiles } from './files.js';
export { findUncommitted, gitErrorMessage, runGit, tryGit } from './git.js';
export { DRIZZLE_JOURNAL, MIGRATION_SQL } from './layouts/drizzle.js';
export { withFlywayUser } from './layouts/flyway.js';
export { MigrationFolder } from './layouts/folder.js';
export {
  LAYOUT_IDS,
  NUMBERED_SQL,
  type LayoutId,
  type Migration,
  type MigrationLayout,
  type MigrationSection,
  type TransactionMode,
} from './layouts/layout.js';
export { JS_MIGRATION } from './layouts/node-pg-migrate.js';
export { CallFinder, type SentRequest } from './logs/calls.js';
export type { LogContents, LoggedCall, LoggedSearch } from './logs/contents.js';
export { readLogs } from './logs/read.js';
export { detectLayout, readMigrations, type Migrations } from './migrations.js';
export { BUILDS_BY_PROFILE, parseProfile, withProfile } from './profile.js';
export {
  loadCorpora,
  loadProject,
  loadSchemaOnly,
  loadWithoutCorpora,
  withoutMigrations,
  type ConfiguredProject,
  type Project,
} from './project.js';
export { needsImport, readQuery, readQueryAsText, type ProjectQuery } from './query.js';
export { listSchemaUses, type SchemaUses } from './schema-uses.js';
export { mayReadOtherInputs, type SchemaConfig, type SchemaPlan } from './schema.js';
export {
  cannotRead,
  decodeText,
  errorIn,
  fileRef,
  hashText,
  listFolder,
  readFileSize,
  readRawStart,
  readText,
  type FileRef,
  type UnsavedFiles,
} from './text-file.js';
