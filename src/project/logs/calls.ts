// Plays a log's entries, or a client's requests, through their sessions,
// to find each call of a search with the settings that it ran under.
import { LOG_BOUNDS, MEGABYTE, methodOfSetting, type Position } from '../../core/index.js';
import { leadingWords, OWN_STATEMENT, type Action, type Argument } from '../../sql/index.js';
import { QueryAnalyzer } from './analyzer.js';
import type { LogContents, LoggedValue, LogOptions } from './contents.js';
import { detach, type EntrySink, type LogEntry } from './entry.js';
import {
  endsSession,
  readConnection,
  readParameters,
  readPreparation,
  readQuery,
  type LoggedQuery,
} from './messages.js';
import { SearchCollector, type Call } from './searches.js';
import {
  afterAction,
  afterError,
  afterQuery,
  NEW_SESSION,
  withSetting,
  type SessionState,
  type Settings,
} from './session.js';

type Preparation = Extract<Action, { kind: 'prepare' }>;

interface Session {
  readonly id: string;
  readonly user: string | undefined;
  readonly database: string | undefined;
  readonly application: string | undefined;
  readonly preparations: Map<string, Preparation>;
  state: SessionState;
  /** The session's last query, while an error could still show that it failed. */
  last?: PendingQuery;
}

/** log_statement logs a query before it runs, so its calls are held back for a while in case an error follows. */
interface PendingQuery {
  readonly session: Session;
  readonly sql: string;
  readonly length: number;
  readonly position: Position;
  readonly before: SessionState;
  calls: Call[];
  /** Its text, if it changes the schema and such statements are kept. */
  definition?: string;
}

/** How a statement was run. */
interface Binding {
  readonly values: readonly LoggedValue[];
  readonly types: readonly (string | undefined)[];
  readonly prepared: boolean;
}

/** The queries that a client sent before it waited for an answer. Outside a block, they are one transaction. */
export interface SentRequest {
  readonly session: string;
  readonly user: string | undefined;
  /** The settings that the client gave when it connected, to which RESET returns. */
  readonly defaults: Settings;
  /** The settings that the server showed after the request's search. They override those that its SQL shows. */
  readonly inForce?: Settings;
  /** Those that succeeded. */
  readonly queries: readonly (Binding & { readonly sql: string })[];
  readonly hasFailed: boolean;
}

/** A log that holds one of these is not limited to slow statements. COMMIT is not among them, as it can be slow. */
const FAST_STATEMENTS = ['set', 'reset', 'begin', 'start', 'show'];
const DEFINITIONS = ['create', 'alter', 'drop', 'grant', 'revoke', 'do'];
const MOST_PENDING = 200;
const MOST_PENDING_LENGTH = 4 * MEGABYTE;
/** An EXECUTE's entry repeats its PREPARE unless the log is terse, so forgetting one seldom loses a call. */
const MOST_PREPARATIONS = 100;

export class CallFinder implements EntrySink {
  /** The file that the next entries come from. */
  file = '';
  private readonly analyzer: QueryAnalyzer;
  private readonly searches = new SearchCollector();
  /** The session that was active least recently comes first. */
  private readonly sessions = new Map<string, Session>();
  private readonly pending: PendingQuery[] = [];
  private pendingLength = 0;
  private readonly skipped = { writing: 0, unreadable: 0 };
  private readonly sessionSettings = new Map<string, LogContents['sessionSettings'][number]>();
  private readonly databases = new Set<string>();
  private readonly definitions: string[] = [];
  private definitionsBeforeSearch = 0;
  private statements = 0;
  private hasDurations = false;
  private hasFastStatements = false;

  constructor(private readonly options: LogOptions) {
    this.analyzer = new QueryAnalyzer(options.isWanted);
  }

  add(entry: LogEntry): void {
    if (endsSession(entry)) {
      this.sessions.delete(entry.session);
      const connection = readConnection(entry.message);
      if (connection && entry.session) this.findSession({ ...entry, ...connection });
    } else if (entry.severity === 'ERROR') {
      this.addError(entry);
    } else if (entry.severity === 'LOG') {
      const query = readQuery(entry.message);
      if (query) this.addQuery(entry, query);
    }
  }

  /** Takes a request that was heard on the wire, in place of a log's entries. Returns the searches that it made. */
  addRequest({ session: id, user, defaults, inForce = new Map(), queries, hasFailed }: SentRequest): Call[] {
    const session = this.findSession({ session: id, user });
    const calls = queries.flatMap(({ sql, ...binding }) => {
      const words = leadingWords(sql);
      const query = { session, position: { file: this.file }, calls: [] as Call[] };
      this.statements += words.length;
      for (const action of this.analyze(sql, words)) this.apply(action, binding, query);
      return query.calls.map((call) => ({
        ...call,
        settings: new Map([...defaults, ...call.settings, ...inForce]),
      }));
    });
    const { state } = session;
    const rolledBack = state.block === 'none' ? afterAction(state, { kind: 'rollback' }) : afterError(state);
    session.state = hasFailed ? rolledBack : afterQuery(state);
    for (const call of calls) this.searches.add(call);
    return calls;
  }

  addBroken(text?: string): void {
    if (text === undefined || this.options.isWanted(text)) this.skipped.unreadable++;
  }

  finish(): LogContents {
    while (this.pending.length > 0) this.settleOldest();
    const { searches, statements, skipped } = this;
    const isPartial = this.hasDurations && !this.hasFastStatements;
    const { omittedCalls } = searches;
    const sessionSettings = [...this.sessionSettings.values()];
    const definitions = this.definitions.slice(0, this.definitionsBeforeSearch);
    return {
      searches: searches.list(),
      statements,
      skipped,
      omittedCalls,
      isPartial,
      sessionSettings,
      definitions,
      databases: [...this.databases],
    };
  }

  private addQuery(entry: LogEntry, { sql, isNamed, milliseconds }: LoggedQuery): void {
    const session = this.findSession(entry);
    session.last = undefined;
    if (this.isExcluded(entry, session) || OWN_STATEMENT.test(sql)) return;
    const words = leadingWords(sql);
    this.statements += words.length;
    this.noteCoverage(words, milliseconds);
    const actions = this.analyze(sql, words);
    const isDefinition = this.options.keepsDefinitions && words.some((word) => DEFINITIONS.includes(word));
    if (actions.length === 0 && !isDefinition) return;

    const length = sql.length + (entry.detail?.length ?? 0);
    const position = { file: this.file, line: entry.line };
    const query: PendingQuery = { session, sql, length, position, before: session.state, calls: [] };
    if (isDefinition) query.definition = detach(sql);
    this.recallPreparation(session, entry);
    const binding = { values: readParameters(entry.detail), types: [], prepared: isNamed };
    for (const action of actions) this.apply(action, binding, query);
    session.state = afterQuery(session.state);

    if (milliseconds === undefined) session.last = query;
    this.pending.push(query);
    this.pendingLength += length;
    while (this.pending.length > MOST_PENDING || this.pendingLength > MOST_PENDING_LENGTH) {
      this.settleOldest();
    }
  }

  private analyze(sql: string, words: readonly string[]): readonly Action[] {
    const actions = this.analyzer.analyze(sql, words);
    if (!actions) this.skipped.unreadable++;
    return actions ?? [];
  }

  private apply(
    action: Action,
    binding: Binding,
    query: Pick<PendingQuery, 'session' | 'position' | 'calls'>,
  ): void {
    const { session, position } = query;
    if (action.kind === 'search') {
      if (session.database && this.databases.size < LOG_BOUNDS.searches) this.databases.add(session.database);
      query.calls.push({
        sql: action.sql,
        key: action.key,
        position,
        user: session.user,
        prepared: binding.prepared,
        lifted: action.values.flatMap((value, index) => (value === undefined ? [] : index + 1)),
        values: action.values.map((value, index) => value ?? binding.values[index]),
        types: action.types.map((type, index) =>
          action.values[index] === undefined ? binding.types[index] : type,
        ),
        settings: session.state.current,
      });
    } else if (action.kind === 'write') {
      this.skipped.writing++;
    } else if (action.kind === 'set') {
      const read = (argument: Argument) =>
        typeof argument === 'object' && argument ? detach(binding.values[argument.parameter]) : argument;
      const name = read(action.name)?.toLowerCase();
      // If the log hides is_local, the setting is taken to be local, so that it cannot leak into later calls.
      const isLocal = !/^(?:f|n|0|of)/i.test(read(action.isLocal) ?? '');
      if (name) session.state = withSetting(session.state, name, read(action.value), isLocal);
      if (name && !isLocal && methodOfSetting(name) && read(action.value) !== null) {
        const made = { user: session.user, name };
        remember(this.sessionSettings, JSON.stringify(made), made, LOG_BOUNDS.searches);
      }
    } else if (action.kind === 'prepare') {
      remember(session.preparations, action.name, action, MOST_PREPARATIONS);
    } else if (action.kind === 'execute') {
      const { types = [], body = [] } = session.preparations.get(action.name) ?? {};
      const values = action.values.map((value, index) => asDeclared(value, types[index]));
      for (const step of body) this.apply(step, { values, types, prepared: true }, query);
    } else {
      session.state = afterAction(session.state, action);
    }
  }

  /** Learns a prepared statement from the detail of its EXECUTE, since its PREPARE may be older than the log. */
  private recallPreparation(session: Session, { detail }: LogEntry): void {
    const sql = readPreparation(detail);
    if (sql === undefined || OWN_STATEMENT.test(sql)) return;
    for (const action of this.analyzer.analyze(sql, leadingWords(sql)) ?? []) {
      if (action.kind === 'prepare') remember(session.preparations, action.name, action, MOST_PREPARATIONS);
    }
  }

  private addError({ session: id, statement, context = '' }: LogEntry): void {
    const session = this.sessions.get(id);
    if (!session) return;
    const { last } = session;
    // A call that fails while its values are bound is not logged, so the last query is then an earlier call.
    if (last && last.sql === statement && !/portal.{0,70} parameter/.test(context)) {
      last.calls = [];
      last.definition = undefined;
      // A query that began a block leaves it open. Otherwise nothing that it set survives, and a failed COMMIT ends it.
      if (session.state.block === 'none') session.state = afterAction(last.before, { kind: 'rollback' });
    }
    session.last = undefined;
    session.state = afterError(session.state);
  }

  private settleOldest(): void {
    const query = this.pending.shift();
    if (!query) return;
    this.pendingLength -= query.length;
    if (query.session.last === query) query.session.last = undefined;
    if (query.definition && this.definitions.length < LOG_BOUNDS.definitions) {
      this.definitions.push(query.definition);
    }
    if (query.calls.length > 0) this.definitionsBeforeSearch = this.definitions.length;
    for (const call of query.calls) this.searches.add(call);
  }

  /** Another user or database on a known process id means that the id has been reused. */
  private findSession({
    session: id,
    user,
    database,
    application,
  }: Pick<LogEntry, 'session' | 'user' | 'database' | 'application'>): Session {
    const known = this.sessions.get(id);
    const isSame =
      known && (user ?? known.user) === known.user && (database ?? known.database) === known.database;
    const session: Session = isSame
      ? known
      : {
          id: detach(id),
          user: detach(user),
          database: detach(database),
          application: detach(application),
          preparations: new Map(),
          state: NEW_SESSION,
        };
    remember(this.sessions, session.id, session, LOG_BOUNDS.sessions);
    return session;
  }

  private isExcluded(entry: LogEntry, { database, application, state }: Session): boolean {
    const name = entry.application ?? state.current.get('application_name') ?? application;
    const wanted = this.options.database ?? database;
    return name?.startsWith('advisor') === true || (database ?? wanted) !== wanted;
  }

  /** Only log_statement = all logs a SELECT without a duration, and only a threshold of 0 logs one under 1 ms. */
  private noteCoverage(words: readonly string[], milliseconds: number | undefined): void {
    this.hasDurations ||= milliseconds !== undefined;
    this.hasFastStatements ||=
      (milliseconds === undefined ? words.every((word) => word === 'select') : milliseconds < 1) ||
      words.every((word) => FAST_STATEMENTS.includes(word));
  }
}

/** EXECUTE casts ARRAY[1, 2] to a parameter that is declared as a vector, whose text has square brackets. */
function asDeclared(value: LoggedValue, type = ''): LoggedValue {
  const isVector = /\b(?:vector|halfvec)\b[^[]*$/i.test(type);
  return isVector && value?.startsWith('{') ? `[${value.slice(1, -1)}]` : value;
}

/** Puts an item last in a map, and forgets the first if the map is then too large. */
function remember<Item>(items: Map<string, Item>, key: string, item: Item, most: number): void {
  items.delete(key);
  items.set(key, item);
  if (items.size <= most) return;
  const [oldest = ''] = items.keys();
  items.delete(oldest);
}
