// The format for Kysely: a module with `up` and `down`. Its Migrator can only run all migrations in a transaction or
// none of them, so the migration leaves a transaction that it finds itself in, and works under both.
import { joinSections } from '../../../core/index.js';
import { JS_MIGRATION } from '../../../project/index.js';
import { allSteps } from '../steps/step.js';
import type { MigrationFormat } from './formats.js';
import { ModulePrinter, NUMBERED_MODULE, RETURNS_STATEMENTS } from './javascript.js';
import { checkSortsLast, lastVersionOrDate, MILLISECONDS, nextStem } from './numbering.js';

export const kyselyFormat: MigrationFormat = {
  id: 'kysely',
  canRunQueryResults: true,
  recognises: { file: JS_MIGRATION, text: /['"]kysely['"]|\bdb\.schema\s*\.(create|alter)Table\b/ },
  notes: [
    "Unless the Migrator has disableTransactions, it commits Kysely's transaction, with the migrations before it, and starts another at its end.",
  ],
  write(draft) {
    const { words, up, down, neighbours, now } = draft;
    const code = new ModulePrinter(draft);
    const db = `db${code.typed(': Kysely<any>')}`;
    const text = joinSections([
      code.header,
      code.isCommonJs
        ? `const { sql } = require('kysely');`
        : `import { sql${code.typed(', type Kysely')} } from 'kysely';`,
      code.exported('up', db, `await run(db, ${code.list(allSteps(up), 1)});`),
      code.exported('down', db, `await run(db, ${code.list(allSteps(down), 1)});`),
      code.notes(),
      `// CONCURRENTLY cannot run in a transaction.
${code.runFunction(db)}
  const send = (statement${code.typed(': string')}) => sql.raw${code.typed('<object>')}(statement).execute(db);
  if (db.isTransaction) await send('COMMIT');
  for (const statement of statements) {
    const { rows } = await send(statement);
    if (!${RETURNS_STATEMENTS}) continue;
    for (const row of rows) await send(Object.values(row)[0]);
  }
  if (db.isTransaction) await send('BEGIN');
}`,
      code.constants(),
    ]);
    const stem = nextStem(words, neighbours, lastVersionOrDate(neighbours.names) ?? MILLISECONDS, now);
    return checkSortsLast({ files: [{ name: stem + code.ending, text }] }, neighbours, NUMBERED_MODULE);
  },
};
