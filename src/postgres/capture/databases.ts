// The databases that a captured command sees. Test suites make, copy and drop databases of their own, so each name
// that the command uses stands for one sandbox database, which is opened when it is first needed.
import type { CreatedbStmt, Node } from 'libpg-query';
import { AdvisorError } from '../../core/index.js';
import { findNodes, identifier, nodeKind, type Source } from '../../sql/index.js';
import { Relay } from '../bridge/relay.js';
import { ignorePostgresError } from '../errors.js';
import type { Database, Snapshot } from '../sandbox/database.js';
import { confineStatement, type ScriptContext } from '../schema/confine.js';
import { confineText, EMPTY_BLOCK } from '../schema/do-block.js';

export interface StartingDatabases {
  /** What CREATE DATABASE gives. */
  readonly created: Snapshot;
  /** What a database holds if the command connects to it without having created it. */
  readonly assumed: Snapshot;
}

interface CommandClient {
  readonly database: Database;
  /** The name by which the client knows its database. */
  readonly name: string;
  readonly role: string | undefined;
}

/** Each database of the embedded engine is a Postgres of its own, which takes about 200 MB. */
const MOST_EMBEDDED = 20;
/** Most of what tests send is one statement of this kind, which needs no confining and so no parsing. */
const PLAIN_QUERY = /^\s*(?:select|insert|update|delete|with)\b[^;]*;?\s*$/i;
const ROLE_STATEMENT = /^(?:CreateRole|AlterRole|AlterRoleSet|GrantRole)Stmt$/;
const MAKES_ROLE = /\bCREATE\s+(?:ROLE|USER)\b/i;
const ROLE_PASSWORD = /\b(?:ROLE|USER)\s+"?(\w+)"?[^;]{0,200}?\bPASSWORD\s+'([^']*)'/gi;

export class CommandDatabases {
  private readonly byName = new Map<string, Promise<Database>>();
  /** Roles belong to a whole server, so these are repeated in each new database. */
  private readonly roleStatements: { readonly source: Source; readonly node: Node }[] = [];
  private readonly passwords = new Map<string, string>();

  constructor(
    private readonly start: StartingDatabases,
    private readonly context: ScriptContext,
  ) {}

  open(name: string, from: () => Promise<Snapshot> | Snapshot = () => this.start.assumed): Promise<Database> {
    const known = this.byName.get(name);
    if (known) return known;
    if (this.start.created.host.engine === 'embedded' && this.byName.size >= MOST_EMBEDDED) {
      const message = `the command keeps more than ${MOST_EMBEDDED} databases, which is too many for the embedded engine`;
      throw new AdvisorError(message, { help: 'use --pg-bin or --server, or run fewer tests' });
    }
    const opening = this.copy(from);
    this.byName.set(name, opening);
    return opening;
  }

  /** The databases that the command has not dropped. */
  async list(): Promise<Database[]> {
    const results = await Promise.allSettled(this.byName.values());
    return results.flatMap((each) => (each.status === 'fulfilled' && each.value.isOpen ? each.value : []));
  }

  /** Whether the command gave a role this password. */
  hasPassword(role: string, password: string): boolean {
    return this.passwords.get(role) === password;
  }

  /** Does what a client's query asks of other databases, and returns the SQL to run in its own. */
  async rewrite(text: string, { database, name: own, role }: CommandClient): Promise<string> {
    if (PLAIN_QUERY.test(text)) return text;
    for (const [, name = '', password = ''] of text.matchAll(ROLE_PASSWORD)) {
      this.passwords.set(name, password);
    }
    const tasks: (() => Promise<unknown>)[] = [];
    const confined = confineText({ file: 'capture', text, generated: true }, (source, node) => {
      const isAboutRoles =
        'DoStmt' in node ? MAKES_ROLE.test(source.text) : ROLE_STATEMENT.test(nodeKind(node));
      const other = namedDatabase(node);
      if (isAboutRoles && other === undefined) this.roleStatements.push({ source, node });

      if ('CreatedbStmt' in node) tasks.push(() => this.create(node.CreatedbStmt, role));
      else if ('DropdbStmt' in node) tasks.push(() => this.drop(node.DropdbStmt.dbname ?? ''));
      else if (other !== undefined && other !== own && this.byName.has(other)) {
        tasks.push(async () => this.runIn(await this.open(other), source, node));
      } else if (!('AlterDatabaseStmt' in node)) {
        return confineStatement(source, node, database, this.context);
      }
      return EMPTY_BLOCK;
    });
    for (const task of tasks) await task();
    return confined;
  }

  private async copy(from: () => Promise<Snapshot> | Snapshot): Promise<Database> {
    const database = await (await from()).open();
    for (const { source, node } of this.roleStatements) {
      await database.query(confineStatement(source, node, database, this.context)).catch(ignorePostgresError);
    }
    return database;
  }

  /** The catalog does not list the command's names, so it may create a database that it has already. That is no error. */
  private async create({ dbname = '', options }: CreatedbStmt, role: string | undefined): Promise<void> {
    const option = (name: string) =>
      findNodes(
        findNodes(options, 'DefElem').find(({ defname }) => defname === name),
        'String',
      )[0]?.sval;
    const template = this.byName.get(option('template') ?? '');
    const database = await this.open(dbname, async () => (await template)?.snapshot() ?? this.start.created);
    const owner = option('owner') ?? role;
    if (owner === undefined || !this.context.roles.declared.canLogIn.has(owner)) return;
    await runAsClient(database, `ALTER DATABASE ${identifier(database.name)} OWNER TO ${identifier(owner)}`);
  }

  private async drop(name: string): Promise<void> {
    const database = this.byName.get(name);
    this.byName.delete(name);
    await (await database)?.close();
  }

  private runIn(database: Database, source: Source, node: Node): Promise<void> {
    return runAsClient(database, confineStatement(source, node, database, this.context));
  }
}

/** Returns the database that a statement stores a setting for, grants rights on, or gives an owner. */
function namedDatabase(node: Node): string | undefined {
  if ('AlterDatabaseSetStmt' in node) return node.AlterDatabaseSetStmt.dbname;
  if ('AlterRoleSetStmt' in node) return node.AlterRoleSetStmt.database;
  const isNamed =
    ('GrantStmt' in node && node.GrantStmt.objtype === 'OBJECT_DATABASE') ||
    ('AlterOwnerStmt' in node && node.AlterOwnerStmt.objectType === 'OBJECT_DATABASE');
  return isNamed ? findNodes(node, 'String')[0]?.sval : undefined;
}

/** On the embedded engine, a database's own session may be in the middle of a client's transaction. */
async function runAsClient(database: Database, sql: string): Promise<void> {
  const relay = await Relay.open(database, '', () => undefined);
  try {
    await relay.run(sql).catch(ignorePostgresError);
  } finally {
    await relay.close();
  }
}
