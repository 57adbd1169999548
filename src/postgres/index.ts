// Talks to Postgres: sessions, the catalog, sandboxes, live databases, and binding a statement to a schema.
export { describePostgresError, rethrowAtSource } from './blame.js';
export { int32 } from './bridge/messages.js';
export { pruneCached, readCached, writeCached } from './cache.js';
export { policyConditions, readAccess, type RowAccess } from './catalog/access.js';
export { readCatalog, readIndexOids } from './catalog/catalog.js';
export {
  readStoredSettings,
  sortWeakestFirst,
  STORED_SETTINGS,
  type StoredSetting,
} from './catalog/stored-settings.js';
export { USER_SCHEMA } from './catalog/tables.js';
export { registerCleanup } from './cleanup/registry.js';
export {
  makeTempFolder,
  removeOrphanedFiles,
  removeOrphanedPathsIn,
  TEMP_FOLDER_HELP,
  temporaryPathIn,
  type TempFolder,
} from './cleanup/temp-files.js';
export { SERVER_FAILURE_CODES } from './errors.js';
export {
  IS_PLANNER_SETTING,
  readServerSettings,
  readServerVersions,
  type ServerSetting,
  type ServerVersions,
} from './live/schema.js';
export { LiveSession, type LiveSessionOptions } from './live/session.js';
export { currentMasking, liveValues, masked } from './mask/boundary.js';
export type { SavedValues } from './mask/live-values.js';
export { HIDDEN_VECTOR, STAND_IN_PREFIX } from './mask/mask.js';
export { PostgresError, type Notice, type QueryReply } from './protocol.js';
export { bindStatement, exactFallback } from './query/bind.js';
export {
  callsFunction,
  computedScanSettings,
  inlineRoutines,
  isPreparedByPlpgsql,
  type InlinedStatement,
} from './query/follow.js';
export {
  settingAppliesToQuery,
  storedSettingsAtLogin,
  storedSettingsInForce,
  withoutOtherRoles,
} from './query/login.js';
export {
  findDependencies,
  findStatementDependencies,
  mentionsName,
  visibleRowConditions,
} from './query/mentions.js';
export { prepareQuery, refuseSecondSearch } from './query/prepare.js';
export {
  describeScope,
  type BoundQuery,
  type Parameter,
  type Query,
  type QuerySetting,
  type RowWindow,
  type Scope,
  type StatementSetup,
} from './query/query.js';
export { sampleInput } from './query/sample.js';
export { printAsScope, resolveScope, type ScopeExpression } from './query/scopes.js';
export {
  arrayLiteral,
  bindParameters,
  loadPgvector,
  prepareAndExecuteSql,
  setConfigSql,
  settingValue,
  setupSql,
  useSearchPath,
  type SettingOverrides,
  type StatementInput,
} from './query/session.js';
export { checkSettings } from './query/settings.js';
export { combineWindows, readStepWindows } from './query/window.js';
export { Database, Snapshot } from './sandbox/database.js';
export { TimingGate } from './sandbox/gate.js';
export { openSandbox, type Sandbox } from './sandbox/sandbox.js';
export { runProgram } from './sandbox/subprocess.js';
export { MAX_TIMEOUT_SECONDS, TransientError, type SandboxHost } from './sandbox/supervisor.js';
export { preloadMigrationRunner } from './schema/apply-files.js';
export {
  hasForEach,
  indexedTable,
  MAX_SCOPES,
  readForEachScopes,
  statementForScope,
  type ForEachDdl,
  type ScopeValues,
} from './schema/for-each.js';
export type { IndexRecord, SchemaHistory, SchemaStep } from './schema/history.js';
export { buildPerScopeIndexes } from './schema/per-scope.js';
export { SchemaRoles } from './schema/roles.js';
export { applySchema, countRows, standInIndexes, type Schema } from './schema/schema.js';
export { applyScript, runScript, runStatement } from './schema/script.js';
export { parseServerAddress, type ServerAddress } from './server.js';
export type { Session, TextRow } from './session.js';
