// Runs a command against a sandbox, and records the searches that it sends and the schema that they run against.
import { unlessRefused, type AdvisorError } from '../../core/index.js';
import { CallFinder, type LogContents, type SchemaPlan, type SentRequest } from '../../project/index.js';
import { statementShape, withoutComments, type Source } from '../../sql/index.js';
import type { BridgeSession } from '../bridge/bridge.js';
import type { ClientLogin } from '../bridge/login.js';
import { Relay } from '../bridge/relay.js';
import type { CompletedRequest } from '../bridge/requests.js';
import { runThroughBridge, type CommandOutcome, type ShellCommand } from '../bridge/run-command.js';
import { IS_ADVISOR_ROLE } from '../cleanup/shared-server.js';
import type { SchemaObject } from '../dump/object.js';
import type { ErrorFields } from '../protocol.js';
import { maySearch } from '../query/dependencies.js';
import type { Database, Snapshot } from '../sandbox/database.js';
import type { ScriptContext } from '../schema/confine.js';
import { MissingExtensions } from '../schema/missing-extensions.js';
import { beginRoleChanges } from '../schema/roles.js';
import { applySchema } from '../schema/schema.js';
import { applyScript } from '../schema/script.js';
import { CommandDatabases } from './databases.js';
import { SchemaKeeper } from './schemas.js';
import { readParameterTexts, readSettingsInForce } from './values.js';

/** What the command finds when it connects. */
export interface CommandStart {
  /** These have run in every database. */
  readonly scripts: readonly Source[];
  /** This has been applied, in place of `scripts`, to each database that the command does not create itself. */
  readonly schema?: SchemaPlan;
  /** What this SQL needs of the schema is recorded too. */
  readonly otherSql: readonly string[];
}

export interface Recording
  extends CommandOutcome, Pick<SchemaKeeper, 'changedTables' | 'vectorTables' | 'hasMigrationHistory'> {
  readonly contents: LogContents;
  /** What the searches need of the schema. */
  readonly objects: readonly SchemaObject[];
  /** Why some of that cannot be written as SQL. */
  readonly schemaError?: AdvisorError;
  /** The latest error of each SQLSTATE that Postgres gave, with the last at the end. */
  readonly errors: readonly ErrorFields[];
  /** The error of each search that never succeeded. */
  readonly failedSearches: readonly ErrorFields[];
}

/** Some test suites refuse a database whose name does not say that it is for tests. */
const DEFAULT_DATABASE = 'advisor_test';
const DEFINITION = /\bCREATE\s+(?:OR\s+REPLACE\s+)?(?:FUNCTION|VIEW)\s+(?:[\w"]+\.)?"?(\w+)/gi;

export function recordCommand(
  empty: Snapshot,
  command: ShellCommand,
  start: CommandStart,
): Promise<Recording> {
  return empty.withCopy(async (home) => {
    const context = { roles: await beginRoleChanges(home), extensions: await MissingExtensions.read(home) };
    for (const script of start.scripts) await applyScript(home, script, context);
    const created = start.scripts.length > 0 ? await home.snapshot() : empty;
    const prepared = start.schema && (await prepareSchema(empty, start.schema, context));
    const databases = new CommandDatabases({ created, assumed: prepared?.snapshot ?? created }, context);
    const schemas = new SchemaKeeper(
      { ownRole: home.user, canLogIn: context.roles.declared.canLogIn },
      start.otherSql,
    );
    const recorder = new Recorder(schemas, prepared?.routines ?? []);
    const closeAll = async () => {
      for (const database of await databases.list()) await database.close();
    };

    const connect = async (login: ClientLogin): Promise<BridgeSession> => {
      // Any other user, such as one that a .env file names, stands for the sandbox's own.
      const isOwnRole = context.roles.declared.canLogIn.has(login.user) && login.user !== home.user;
      const role = isOwnRole ? login.user : undefined;
      const database = await databases.open(login.database);
      return {
        database,
        role,
        rewrite: (sql) => databases.rewrite(sql, { database, name: login.database, role }),
        onRequest: recorder.follow(database, role, login.settings),
      };
    };
    try {
      const outcome = await runThroughBridge(command, {
        host: home.host,
        user: home.user,
        database: DEFAULT_DATABASE,
        keepsNames: true,
        // A test's password is no secret, and on a server a login with it could reach beyond the sandbox.
        knowsPassword: (user, password) =>
          home.host.engine === 'embedded' && databases.hasPassword(user, password),
        connect,
        stop: closeAll,
      });
      for (const database of await databases.list()) {
        const relay = await Relay.open(database, '', () => undefined);
        await schemas.addFinalState(database, relay).finally(() => relay.close());
      }
      const { objects, changedTables, vectorTables, hasMigrationHistory } = schemas;
      return {
        ...outcome,
        ...recorder.finish(),
        objects,
        schemaError: schemas.failure,
        changedTables,
        vectorTables,
        hasMigrationHistory,
      };
    } finally {
      await closeAll();
    }
  });
}

/** Applies a schema for the command to start from, and lets the command log in as the roles that it makes. */
function prepareSchema(empty: Snapshot, plan: SchemaPlan, { roles }: ScriptContext) {
  return empty.withCopy(async (database) => {
    const { logins, catalog } = await applySchema(database, plan);
    const made = await database.query<{ name: string }>(
      `SELECT rolname AS name FROM pg_roles WHERE ${IS_ADVISOR_ROLE}`,
    );
    for (const { name, canLogIn } of logins) {
      if (canLogIn !== undefined && made.some((each) => each.name === name)) {
        roles.declared.canLogIn.set(name, canLogIn);
      }
    }
    return { snapshot: await database.snapshot(), routines: catalog.routines.map(({ name }) => name) };
  });
}

/** Hears each client's requests. */
class Recorder {
  private readonly finder = new CallFinder({ isWanted: (sql) => this.maySearch(sql) });
  /** The functions and views that may hold a search. */
  private readonly routines: Set<string>;
  private readonly errors = new Map<string | undefined, ErrorFields>();
  /** The key is a search's shape, and the value is undefined once it has succeeded. */
  private readonly searchErrors = new Map<string, ErrorFields | undefined>();
  private clients = 0;

  constructor(
    private readonly schemas: SchemaKeeper,
    routines: readonly string[],
  ) {
    this.routines = new Set(routines);
    this.finder.file = 'the command';
  }

  /** Returns the listener for a new client. */
  follow(database: Database, user: string | undefined, defaults: SentRequest['defaults']) {
    const session = String(++this.clients);
    return async ({ executions, error, failedSql }: CompletedRequest, relay: Relay): Promise<void> => {
      const queries = [];
      for (const { sql, isPrepared, parameters } of executions) {
        const isWanted = this.maySearch(sql);
        if (isWanted) for (const [, name = ''] of sql.matchAll(DEFINITION)) this.routines.add(name);
        const needsValues = /set_config/i.test(sql) || isWanted;
        queries.push({
          sql,
          prepared: isPrepared,
          ...(await readParameterTexts(needsValues ? parameters : [], relay)),
        });
      }
      if (error) {
        this.errors.delete(error.code);
        this.errors.set(error.code, error);
        this.noteOutcome(failedSql ?? '', error);
      }
      const searches = executions.filter(({ sql }) => this.maySearch(sql));
      for (const { sql } of searches) this.noteOutcome(sql, undefined);
      const inForce = searches.length > 0 ? await readSettingsInForce(relay, executions, user) : undefined;
      const request = { session, user, defaults, inForce, queries, hasFailed: error !== undefined };
      for (const call of this.finder.addRequest(request)) {
        const roles = [user, call.settings.get('role'), call.settings.get('session_authorization')];
        await this.schemas.addSearch(
          database,
          relay,
          call.sql,
          roles.filter((role) => role !== undefined),
        );
      }
    };
  }

  finish(): Pick<Recording, 'contents' | 'errors' | 'failedSearches'> {
    return {
      contents: this.finder.finish(),
      errors: [...this.errors.values()],
      failedSearches: [...this.searchErrors.values()].filter((error) => error !== undefined),
    };
  }

  private noteOutcome(sql: string, error: ErrorFields | undefined): void {
    if (!/^[\s(]*(?:select|with|declare)\b/i.test(withoutComments(sql)) || !this.maySearch(sql)) return;
    const shape = unlessRefused(() => statementShape(sql)) ?? sql;
    if (!error || !this.searchErrors.has(shape)) this.searchErrors.set(shape, error);
  }

  private maySearch(sql: string): boolean {
    return maySearch(sql, [...this.routines]);
  }
}
