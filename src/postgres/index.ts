// Talks to Postgres: sessions, the catalog, sandboxes, live databases, and binding a statement to a schema.
export { blame, causeOf } from './blame.js';
export { int32 } from './bridge/messages.js';
export { pruneCached, readCached, writeCached } from './cache.js';
export { policyConditions, readAccess, type Access } from './catalog/access.js';
export { readCatalog, readIndexOids } from './catalog/catalog.js';
export {
  readStoredSettings,
  STORED_SETTINGS,
  weakestFirst,
  type StoredSetting,
} from './catalog/stored-settings.js';
export { USER_SCHEMA } from './catalog/tables.js';
export { claim } from './cleanup/claims.js';
export { carryOut, commit, discard, draftIn, sweepDrafts } from './cleanup/drafts.js';
export { makeScratch, TEMP_HELP, type Scratch } from './cleanup/scratch.js';
export { sweepMachine } from './cleanup/sweep.js';
export { SERVER_TROUBLE } from './errors.js';
export { BEARS_ON_PLANS, SERVER_SETTINGS, type ServerSetting } from './live/inspect.js';
export { currentMasking, liveValues, masked } from './mask/boundary.js';
export type { SavedValues } from './mask/live-values.js';
export { HIDDEN_VECTOR, STAND_IN_PREFIX } from './mask/mask.js';
export { PostgresError, sendRequest, type Notice, type QueryReply, type QueryRequest } from './protocol.js';
export { bindStatement, exactFallback } from './query/bind.js';
export {
  callsFunction,
  computedScanSettings,
  follow,
  preparesItself,
  type Followed,
} from './query/follow.js';
export { reachesQuery, storedAtLogin, storedFor, withoutOtherRoles } from './query/login.js';
export { followMentions, followStatement, mentions, visibleRowConditions } from './query/mentions.js';
export { prepareQuery, refuseSecondSearch } from './query/prepare.js';
export {
  describeScope,
  type BoundQuery,
  type Parameter,
  type Query,
  type Scope,
  type SessionSetup,
  type Setting,
  type Window,
} from './query/query.js';
export { sampleInput } from './query/sample.js';
export { scopeIn, scopeOf, type ScopeExpression } from './query/scopes.js';
export {
  arrayLiteral,
  bind,
  enter,
  loadPgvector,
  prepared,
  setConfig,
  settingValue,
  useSearchPath,
  type Overrides,
  type StatementInput,
} from './query/session.js';
export { checkSettings } from './query/settings.js';
export { cutsOf, windowOf } from './query/window.js';
export { Database, Snapshot } from './sandbox/database.js';
export { Gate } from './sandbox/gate.js';
export { openSandbox, type Sandbox } from './sandbox/sandbox.js';
export { runProgram } from './sandbox/subprocess.js';
export { MAX_TIMEOUT_SECONDS, PassingError, type Host } from './sandbox/supervisor.js';
export { warmUp } from './schema/apply-files.js';
export {
  findScopes,
  forScope,
  indexedTable,
  isRepeated,
  MAX_SCOPES,
  type RepeatedDdl,
  type ScopeValues,
} from './schema/for-each.js';
export type { History, IndexRecord, SchemaStep } from './schema/history.js';
export { buildPerScope } from './schema/per-scope.js';
export { Roles } from './schema/roles.js';
export { applySchema, countRows, standIns, type Schema } from './schema/schema.js';
export { applyScript, runScript, runStatement } from './schema/script.js';
export { openClient, serverAddress } from './server.js';
export type { Session, TextRow } from './session.js';
