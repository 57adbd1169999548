import type { Node } from 'libpg-query';
import type { TransactionMode } from '../../project/index.js';
import {
  errorAt,
  readPsql,
  rolesNamedIn,
  syntheticSource,
  tokenize,
  type PsqlStatement,
  type Source,
} from '../../sql/index.js';
import { rethrowAtSource, type ErrorHelp } from '../blame.js';
import { PostgresError, type QueryReply } from '../protocol.js';
import type { Database } from '../sandbox/database.js';
import { confineStatement, type ScriptContext } from './confine.js';
import { isDump, restorable } from './dump.js';
import { SchemaRoles } from './roles.js';
import { beginRoleChanges, finishRoleChanges } from './settle-roles.js';
import { needsTransaction } from './transactions.js';

export interface ScriptOptions extends ScriptContext {
  readonly transaction?: TransactionMode;
  readonly help?: string;
  readonly fixes?: readonly ErrorHelp[];
  /** Statements for which something else stands in. */
  readonly skips?: (node: Node) => boolean;
}

const NO_REPLY: QueryReply = { columns: [], rows: [], rowCount: 0, notices: [], elapsedMs: 0 };

/** Runs a user's SQL file that is no part of the schema. */
export async function runScript(database: Database, source: Source): Promise<void> {
  const roles = await beginRoleChanges(database);
  await applyScript(database, source, { roles });
  await finishRoleChanges(database, roles);
}

/** Runs SQL one statement at a time, as psql does, so that a failure has a line. */
export async function applyScript(database: Database, file: Source, options: ScriptOptions): Promise<void> {
  const {
    roles,
    transaction = 'never',
    help = 'correct the statement so that it runs here',
    fixes,
  } = options;
  const statements = statementsOf(file).filter(({ node }) => !options.skips?.(node));
  const failure = (source: Source) => rethrowAtSource(source, help, '', fixes);
  if (isDump(file)) await makeStandIns(database, statements, roles).catch(failure(file));

  const wrapped = needsTransaction(transaction, statements);
  if (wrapped) await database.query('BEGIN');
  for (const { source, node, rows, yields } of statements) {
    if (yields) {
      const made = await database
        .queryText({ text: confineStatement(source, node, database, options) })
        .catch(failure(source));
      for (const text of made.rows.flat()) {
        await applyScript(database, syntheticSource(source, 0, text ?? ''), {
          ...options,
          transaction: 'never',
        });
      }
      continue;
    }
    const copy = (data: string) => attempt(options, source, node, () => copyRows(database, source, data));
    const done = rows === undefined ? runStatement(database, source, node, options) : copy(rows);
    await done.catch(failure(source));
  }
  // A deferred constraint fails only here.
  if (wrapped) await database.query('COMMIT').catch(failure(file));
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
    const help = 'use INSERT, or load the rows as a file corpus';
    throw errorAt(source, 0, 'COPY through the client cannot run here', help);
  }
  const text = confineStatement(source, node, database, context);
  const send = () =>
    database.send({ text }).catch((error: unknown) => {
      // A position in rewritten text is none in the user's.
      const isRewritten = error instanceof PostgresError && text !== source.text;
      throw isRewritten ? new PostgresError({ ...error.fields, position: undefined }) : error;
    });
  return (await attempt(context, source, node, send)) ?? NO_REPLY;
}

function attempt<T>({ extensions }: ScriptContext, source: Source, node: Node, run: () => Promise<T>) {
  return extensions ? extensions.attempt(source, node, run) : run();
}

function statementsOf(file: Source): readonly PsqlStatement[] {
  const { statements, connects } = readPsql(file);
  if (isDump(file)) return restorable(statements);
  // The sandbox takes the place of the database that the file makes and connects to.
  return statements.filter(({ node }) => !(connects && ('CreatedbStmt' in node || 'DropdbStmt' in node)));
}

/** A dump names owners and grantees, and creates none of them. */
async function makeStandIns(database: Database, statements: readonly PsqlStatement[], roles: SchemaRoles) {
  const names = new Set(statements.flatMap(({ node }) => rolesNamedIn(node)));
  for (const name of names) await database.query(roles.standIn(name));
}

function copyRows(database: Database, source: Source, rows: string): Promise<void> {
  const stdin = tokenize(source).tokens.findLast(({ keyword }) => keyword === 'STDIN');
  const table = source.text.slice('COPY'.length, stdin?.start).replace(/FROM\s*$/i, '');
  return database.copy(table, Buffer.from(rows), source.text.slice(stdin?.end));
}

/** Copied or measured with a transaction still open, the script's work would be lost. */
async function refuseOpenTransaction(database: Database, file: Source): Promise<void> {
  const [state] = await database.query<{ open: boolean }>(
    'SELECT pg_current_xact_id_if_assigned() IS NOT NULL AS open',
  );
  if (state?.open) {
    throw errorAt(
      file,
      file.text.trimEnd().length,
      'the file ends inside a transaction',
      'end it with COMMIT',
    );
  }
}
