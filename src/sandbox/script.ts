import type { Node } from 'libpg-query';
import { at } from '../collections.js';
import { parseScript, tokenize } from '../sql/parse.js';
import { identifier } from '../sql/quote.js';
import { applyEdits, errorAt, sliceSource, type Source } from '../sql/source.js';
import { blame } from './blame.js';
import type { Database } from './database.js';
import type { Reply } from './protocol.js';

const SCRIPT_HELP = 'correct the statement so that it runs here';
const OUTSIDE_THE_SANDBOX = /^(AlterSystem|Createdb|Dropdb|AlterDatabase|(Create|Drop)TableSpace)Stmt$/;

/** Runs a user's SQL file one statement at a time, as psql does, so that a failure has a line. */
export async function runScript(database: Database, source: Source): Promise<void> {
  for (const statement of parseScript(source).statements) {
    const own = sliceSource(source, statement);
    await runStatement(database, own, statement.node).catch(blame(own, SCRIPT_HELP));
  }
  // Copied or measured with a transaction still open, the script's work would be lost.
  const [state] = await database.query<{ open: boolean }>(
    'SELECT pg_current_xact_id_if_assigned() IS NOT NULL AS open',
  );
  if (state?.open) {
    throw errorAt(
      source,
      source.text.trimEnd().length,
      'the file ends inside a transaction',
      'end it with COMMIT',
    );
  }
}

/** Runs one of the user's statements, and keeps its effect inside this database. */
export async function runStatement(database: Database, source: Source, node: Node): Promise<Reply> {
  if (reachesOutside(node)) {
    const help = 'advisor writes only to databases that it made, so leave this statement out';
    throw errorAt(source, 0, 'this statement reaches outside its own database', help);
  }
  if ('CopyStmt' in node && !node.CopyStmt.filename) {
    throw errorAt(
      source,
      0,
      'COPY through the client cannot run here',
      'use INSERT, or load the rows as a file corpus',
    );
  }
  const storesSetting = 'AlterDatabaseSetStmt' in node || 'AlterRoleSetStmt' in node;
  return database.send({ text: storesSetting ? await confinedSetting(database, source) : source.text });
}

function reachesOutside(node: Node): boolean {
  if ('RenameStmt' in node) {
    return ['OBJECT_DATABASE', 'OBJECT_ROLE'].includes(node.RenameStmt.renameType ?? '');
  }
  if ('AlterOwnerStmt' in node) return node.AlterOwnerStmt.objectType === 'OBJECT_DATABASE';
  if ('GrantStmt' in node) return node.GrantStmt.objtype === 'OBJECT_DATABASE';
  return Object.keys(node).some((kind) => OUTSIDE_THE_SANDBOX.test(kind));
}

/** Points ALTER DATABASE ... SET and ALTER ROLE ... SET at this database, whichever one they name. */
async function confinedSetting(database: Database, source: Source): Promise<string> {
  const { name } = at(await database.query<{ name: string }>('SELECT current_database() AS name'), 0);
  const { tokens } = tokenize(source);
  const [object, target] = [at(tokens, 1), at(tokens, 2)];
  if (object.keyword === 'DATABASE') return applyEdits(source.text, [{ ...target, text: identifier(name) }]);
  const end = tokens[3]?.keyword === 'IN' ? at(tokens, 5).end : target.end;
  return applyEdits(source.text, [{ start: target.end, end, text: ` IN DATABASE ${identifier(name)}` }]);
}
