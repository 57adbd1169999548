// The format for Knex: a module with `up` and `down`, which `config` takes out of the transaction.
import { joinSections } from '../../../core/index.js';
import { JS_MIGRATION } from '../../../project/index.js';
import { allSteps } from '../steps/step.js';
import type { MigrationFormat } from './formats.js';
import { ModulePrinter, NUMBERED_MODULE, RETURNS_STATEMENTS } from './javascript.js';
import { checkSortsLast, DATE_AND_TIME, lastVersionOrDate, nextStem } from './numbering.js';

export const knexFormat: MigrationFormat = {
  id: 'knex',
  canRunQueryResults: true,
  recognises: { file: JS_MIGRATION, text: /\bknex\s*[.):,]|['"]knex['"]/ },
  notes: ['If Knex was killed, run knex migrate:unlock before the next try.'],
  write(draft) {
    const { words, up, down, neighbours, now } = draft;
    const code = new ModulePrinter(draft);
    const knex = `knex${code.typed(': Knex')}`;
    const text = joinSections([
      code.header,
      code.typed(`import type { Knex } from 'knex';`),
      `${code.isCommonJs ? 'exports.' : 'export const '}config = { transaction: false };`,
      code.exported('up', knex, `await run(knex, ${code.list(allSteps(up), 1)});`),
      code.exported('down', knex, `await run(knex, ${code.list(allSteps(down), 1)});`),
      code.notes(),
      `// The statements share one session. They go to the driver itself, since knex.raw would take a ? for a parameter.
${code.runFunction(knex)}
  if (knex.client.dialect !== 'postgresql') return;
  const connection = await knex.client.acquireConnection();
  try {
    for (const statement of statements) {
      const { rows } = await connection.query(statement);
      if (!${RETURNS_STATEMENTS}) continue;
      for (const row of rows) await connection.query(Object.values(row)[0]);
    }
  } finally {
    await knex.client.releaseConnection(connection);
  }
}`,
      code.constants(),
    ]);
    const stem = nextStem(words, neighbours, lastVersionOrDate(neighbours.names) ?? DATE_AND_TIME, now);
    const files = [{ name: stem + code.ending, text }];
    return checkSortsLast({ files }, neighbours, NUMBERED_MODULE);
  },
};
