// Talks to Postgres: sessions, the catalog, sandboxes, live databases, and binding a statement to a schema.
export { int32 } from './bridge/messages.js';
export type { ShellCommand } from './bridge/run-command.js';
export { hashWithOwnCode, pruneCached, readCached, removeOrphanedCacheFiles, writeCached } from './cache.js';
export { recordCommand, type CommandStart, type Recording } from './capture/record.js';
export { isSubjectToRls, policyConditions, readAccess, type RowAccess } from './catalog/access.js';
export { IS_VECTOR_INDEX, readCatalog, readIndexOids } from './catalog/catalog.js';
export {
  readStoredSettings,
  sortWeakestFirst,
  STORED_SETTINGS,
  type StoredSetting,
} from './catalog/roles.js';
export { analyzeTables, countRows, hashTableRows, USER_SCHEMA } from './catalog/tables.js';
export { registerCleanup } from './cleanup/registry.js';
export {
  makeTempFolder,
  removeOrphanedFiles,
  removeOrphanedPathsIn,
  TEMP_FOLDER_HELP,
  temporaryPathIn,
  type TempFolder,
} from './cleanup/temp-files.js';
export type { SchemaObject } from './dump/object.js';
export { printSchema } from './dump/print.js';
export { readSchemaObjects, readSessionObjects } from './dump/read.js';
export { selectNeeded } from './dump/select.js';
export {
  describePostgresError,
  ignorePostgresError,
  INSUFFICIENT_PRIVILEGE,
  onPostgresError,
  rethrowAtSource,
  SEARCH_PATH_LACKS_SCHEMA,
  SERVER_FAILURE_CODES,
  TransientError,
} from './errors.js';
export { LiveFailure, Pacer } from './live/pacer.js';
export {
  IS_PLANNER_SETTING,
  readProductionFacts,
  readSchemaInPlace,
  readServerVersions,
  type ProductionFacts,
  type ServerSetting,
  type ServerVersions,
} from './live/schema.js';
export { LiveSession, type LiveSessionOptions } from './live/session.js';
export { currentMasking, liveValues, masked, MASKED_NOTICE } from './mask/boundary.js';
export type { SavedValues } from './mask/live-values.js';
export { HIDDEN_VECTOR, STAND_IN_PREFIX } from './mask/mask.js';
export { findComparedConstants } from './mask/text-search.js';
export { PostgresError, type Notice, type QueryReply, type QueryRequest } from './protocol.js';
export { bindStatement, exactFallback, isExactFallback, NoSearchError } from './query/bind.js';
export {
  findDependencies,
  findStatementDependencies,
  maySearch,
  mentionsName,
  visibleRowConditions,
} from './query/dependencies.js';
export {
  callsFunction,
  computedScanSettings,
  inlineRoutines,
  isPreparedByPlpgsql,
  type InlinedStatement,
} from './query/inline.js';
export {
  arrayLiteral,
  bindParameters,
  prepareAndExecuteSql,
  sampleInput,
  sampleVector,
  type StatementInput,
} from './query/input.js';
export {
  settingAppliesToQuery,
  storedSettingsAtLogin,
  storedSettingsInForce,
  withoutOtherRoles,
} from './query/login.js';
export { combineWindows, describeExactPlan, prepareQuery, readStepWindows } from './query/prepare.js';
export {
  canEdit,
  describeScope,
  takesVector,
  type BoundQuery,
  type Metric,
  type Parameter,
  type Query,
  type RowWindow,
  type Scope,
  type StatementSetup,
} from './query/query.js';
export { printAsScope, resolveScope, type ScopeExpression } from './query/scopes.js';
export {
  checkSettings,
  loadPgvector,
  setConfigSql,
  settingValue,
  setupSql,
  useSearchPath,
  type SettingOverrides,
} from './query/settings.js';
export { findFurtherParts, listVectorColumns, listVectorTables, toSearchPart } from './query/stand-ins.js';
export { Database, Snapshot } from './sandbox/database.js';
export { openSandbox, type Sandbox } from './sandbox/sandbox.js';
export { runProgram } from './sandbox/subprocess.js';
export { MAX_TIMEOUT_SECONDS, TimingGate, type SandboxHost } from './sandbox/supervisor.js';
export {
  buildPerScopeIndexes,
  DEFAULT_MAX_SCOPES,
  hasForEach,
  indexedTable,
  MAX_SCOPES,
  NO_GROWTH,
  parseDeclaredIndexes,
  readForEachScopes,
  scopeGrowth,
  scopeInflation,
  statementForScope,
  type ForEachDdl,
  type ScopeValues,
  type TableGrowth,
} from './schema/for-each.js';
export type { IndexRecord, SchemaHistory, SchemaStep } from './schema/history.js';
export { SchemaRoles } from './schema/roles.js';
export { applySchema, preloadMigrationRunner, standInIndexes, type Schema } from './schema/schema.js';
export { applyScript, runScript, runStatement } from './schema/script.js';
export { parseServerAddress, type ServerAddress } from './server.js';
export type { Session, TextRow } from './session.js';
