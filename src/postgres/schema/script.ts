// Runs a user's SQL file, which may be a migration, a seed script or the output of pg_dump, in a sandbox database.
import type { Node } from 'libpg-query';
import type { TransactionMode } from '../../project/index.js';
import {
  changesSharedObject,
  editSource,
  errorAt,
  nodeKind,
  readPsql,
  rolesNamedIn,
  syntheticSource,
  tokenize,
  type PsqlStatement,
  type Source,
} from '../../sql/index.js';
import { rethrowAtSource, type ErrorHelp } from '../errors.js';
import { PostgresError, type QueryReply } from '../protocol.js';
import type { Database } from '../sandbox/database.js';
import type { Session } from '../session.js';
import { confineStatement, type ScriptContext } from './confine.js';
import { beginRoleChanges, finishRoleChanges, SchemaRoles } from './roles.js';

export interface ScriptOptions extends ScriptContext {
  /** When the file runs in a transaction. The default is never. */
  readonly transaction?: TransactionMode;
  /** The fix to suggest for an error that has no more specific one. */
  readonly help?: string;
  readonly extraHelp?: readonly ErrorHelp[];
  /** Picks statements to leave out. */
  readonly skips?: (node: Node) => boolean;
  /** Whether it may name roles that were made elsewhere, which then get stand-ins. By default, only a dump may. */
  readonly lacksRoles?: boolean;
}

const NO_REPLY: QueryReply = { columns: [], rows: [], rowCount: 0, notices: [], elapsedMs: 0 };

/** Rails and Supabase strip pg_dump's heading, but they keep the line that empties the search path. */
const DUMP_MARKER =
  /^(-- PostgreSQL database (cluster )?dump|SELECT pg_catalog\.set_config\('search_path', '', false\);)/m;

/** A dump's values for these settings suit only the server that it came from, and older servers lack some of them. */
const SOURCE_SERVER_SETTING = /_timeout$|^(client_encoding|default_tablespace|default_with_oids)$/;

/** Runs a file that is not part of the schema, such as a seed script. */
export async function runScript(
  database: Database,
  source: Source,
  options: Pick<ScriptOptions, 'lacksRoles'> = {},
): Promise<void> {
  const roles = await beginRoleChanges(database);
  await applyScript(database, source, { ...options, roles });
  await finishRoleChanges(database, roles);
}

/** Runs a file one statement at a time, as psql does, so that an error can point at its line. */
export async function applyScript(database: Database, file: Source, options: ScriptOptions): Promise<void> {
  const { transaction = 'never', help = 'correct the statement so that it runs here' } = options;
  const statements = statementsToRun(file).filter(({ node }) => !options.skips?.(node));
  const rethrowAt = (source: Source) => rethrowAtSource(source, help, '', options.extraHelp);
  if (options.lacksRoles ?? isDump(file)) {
    await createStandInRoles(database, statements, options.roles).catch(rethrowAt(file));
  }

  const isWrapped = needsTransaction(transaction, statements);
  if (isWrapped) await database.query('BEGIN');
  for (const { source, node, rows, yields } of statements) {
    if (yields) {
      // The statement ends in \gexec, so each value that it returns is run as SQL.
      const sql = confineStatement(source, node, database, options);
      const generated = await database.queryText({ text: sql }).catch(rethrowAt(source));
      for (const text of generated.rows.flat()) {
        const script = syntheticSource(source, 0, text ?? '');
        await applyScript(database, script, { ...options, transaction: 'never' });
      }
    } else if (rows === undefined) {
      await runStatement(database, source, node, options).catch(rethrowAt(source));
    } else {
      await runOrSkip(options, source, node, () => copyRows(database, source, rows)).catch(rethrowAt(source));
    }
  }
  // The COMMIT can fail too, on a deferred constraint.
  if (isWrapped) await database.query('COMMIT').catch(rethrowAt(file));
  else await refuseOpenTransaction(database, file);
}

/** Runs one of the user's statements, and keeps its effect inside this database. */
export async function runStatement(
  database: Database,
  source: Source,
  node: Node,
  context: ScriptContext = { roles: new SchemaRoles(database.host.isShared) },
): Promise<QueryReply> {
  if ('CopyStmt' in node && !node.CopyStmt.filename) {
    const help = 'use INSERT, or load the rows as a file under corpora';
    throw errorAt(source, 0, 'COPY through the client cannot run here', help);
  }
  const text = confineStatement(source, node, database, context);
  const send = () =>
    database.send({ text }).catch((error: unknown) => {
      // An error's position in the rewritten SQL would point at the wrong place in the user's.
      const isRewritten = error instanceof PostgresError && text !== source.text;
      throw isRewritten ? new PostgresError({ ...error.fields, position: undefined }) : error;
    });
  return (await runOrSkip(context, source, node, send)) ?? NO_REPLY;
}

export function isDump({ text }: Source): boolean {
  return DUMP_MARKER.test(text);
}

/** Whether a statement creates or drops an index, or detaches a partition, CONCURRENTLY. */
export function isConcurrent(node: Node): boolean {
  if ('IndexStmt' in node) return node.IndexStmt.concurrent === true;
  if ('DropStmt' in node) return node.DropStmt.concurrent === true;
  return 'AlterTableStmt' in node && JSON.stringify(node).includes('"concurrent":true');
}

function runOrSkip<T>({ extensions }: ScriptContext, source: Source, node: Node, run: () => Promise<T>) {
  return extensions ? extensions.runOrSkip(source, node, run) : run();
}

function statementsToRun(file: Source): readonly PsqlStatement[] {
  const { statements, connects } = readPsql(file);
  if (isDump(file)) return restorableStatements(statements);
  // If the file creates a database and connects to it, the sandbox database takes that one's place.
  return statements.filter(({ node }) => !(connects && ('CreatedbStmt' in node || 'DropdbStmt' in node)));
}

/** Keeps the statements of a dump that belong in an empty database of another name, on another server. */
function restorableStatements(statements: readonly PsqlStatement[]): PsqlStatement[] {
  const portable = statements.filter(({ node }) => !concernsSourceServer(node));
  // A dump made with --clean starts by dropping objects, which do not exist here.
  const firstCreate = portable.findIndex(({ source }) => /^CREATE\s/i.test(source.text));
  return portable
    .filter(({ source }, index) => index >= firstCreate || !/^(DROP|ALTER\s[^]*\sDROP)\s/i.test(source.text))
    .map((statement) => ({ ...statement, source: withSchemaIfNotExists(statement) }));
}

function concernsSourceServer(node: Node): boolean {
  if ('VariableSetStmt' in node) return SOURCE_SERVER_SETTING.test(node.VariableSetStmt.name ?? '');
  if ('AlterOwnerStmt' in node) return node.AlterOwnerStmt.objectType === 'OBJECT_SUBSCRIPTION';
  // A security label needs its provider's library, and a user mapping holds another server's password.
  return changesSharedObject(node) || 'SecLabelStmt' in node || 'CreateUserMappingStmt' in node;
}

/** Some dumps create the schema public, which every database already has. */
function withSchemaIfNotExists({ source }: PsqlStatement): Source {
  const end = /^CREATE SCHEMA (?=("[^"]+"|\w+)$)/.exec(source.text)?.[0].length;
  return end ? editSource(source, [{ start: end, end, text: 'IF NOT EXISTS ' }]) : source;
}

async function createStandInRoles(
  database: Database,
  statements: readonly PsqlStatement[],
  roles: SchemaRoles,
) {
  const names = new Set(statements.flatMap(({ node }) => rolesNamedIn(node)));
  for (const name of names) await database.query(roles.standInSql(name));
}

/** Whether a migration runner that follows this rule would run these statements in a transaction. */
function needsTransaction(rule: TransactionMode, statements: readonly PsqlStatement[]): boolean {
  if (rule === 'implicit') return statements.length > 1;
  return rule === 'always' || (rule === 'if-possible' && !statements.some(forbidsTransaction));
}

function forbidsTransaction({ node, yields }: PsqlStatement): boolean {
  // The statements that \gexec will run are not known yet, so they may forbid one.
  if (yields || isConcurrent(node)) return true;
  if ('DoStmt' in node) return /\b(COMMIT|ROLLBACK)\s*;/i.test(JSON.stringify(node));
  // A new value of an enum cannot be used in the transaction that added it.
  return /^(Reindex|Vacuum|Call|AlterEnum|Transaction)Stmt$/.test(nodeKind(node));
}

function copyRows(database: Database, source: Source, rows: string): Promise<void> {
  const stdin = tokenize(source).tokens.findLast(({ keyword }) => keyword === 'STDIN');
  const table = source.text.slice('COPY'.length, stdin?.start).replace(/FROM\s*$/i, '');
  return database.copy(table, Buffer.from(rows), source.text.slice(stdin?.end));
}

/** The work of a transaction that a script leaves open would be lost when the database is copied or measured. */
async function refuseOpenTransaction(session: Session, file: Source): Promise<void> {
  const [state] = await session.query<{ open: boolean }>(
    'SELECT pg_current_xact_id_if_assigned() IS NOT NULL AS open',
  );
  if (!state?.open) return;
  throw errorAt(file, file.text.trimEnd().length, 'the file ends inside a transaction', 'end it with COMMIT');
}
