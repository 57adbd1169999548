// The format for node-pg-migrate: a JavaScript or TypeScript module with `up` and `down`.
import { joinSections } from '../../../core/index.js';
import { runStatement, type Database, type QueryReply, type SchemaRoles } from '../../../postgres/index.js';
import { parseScript, textOf } from '../../../sql/index.js';
import { allSteps, type MigrationStages } from '../steps/step.js';
import type { MigrationDirection, MigrationFormat } from './formats.js';
import { ModulePrinter, RETURNS_STATEMENTS } from './javascript.js';
import { lastVersion, MILLISECONDS, versionAfter } from './numbering.js';

/** The schema in which node-pg-migrate records what it has run during a rehearsal. */
export const REHEARSAL_SCHEMA = 'advisor_rehearsal';

const LEAVE_TRANSACTION = `  pgm.noTransaction();
  // The runner would commit earlier migrations only after the checks, and hold their locks till then.
  await pgm.db.query('COMMIT');
`;

/** This always writes code, because node-pg-migrate runs a SQL file inside a transaction. */
export const nodePgMigrateFormat: MigrationFormat = {
  id: 'node-pg-migrate',
  canRunQueryResults: true,
  notes: [],
  runTool: runNodePgMigrate,
  write(draft) {
    const { words, up, down, neighbours, now } = draft;
    const code = new ModulePrinter(draft);
    const pgm = `pgm${code.typed(': MigrationBuilder')}`;
    const action = (name: string, stages: MigrationStages) => {
      const checks = allSteps(stages).filter(({ kind }) => kind === 'prepares');
      const changes = allSteps(stages).filter(({ kind }) => kind !== 'prepares');
      return code.exported(name, pgm, `await run(pgm, ${code.list(checks, 1)}, ${code.list(changes, 1)});`);
    };

    const version = versionAfter(lastVersion(neighbours.names) ?? MILLISECONDS, now);
    const text = joinSections([
      code.header,
      code.typed(`import type { MigrationBuilder } from 'node-pg-migrate';`),
      action('up', up),
      action('down', down),
      code.notes(),
      `// The checks and the lookups run at once, even in a dry run. The changes wait their turn in pgm.sql.
${code.runFunction(pgm, `checks${code.typed(': string[]')}`)}
${up.isLongRunning ? LEAVE_TRANSACTION : ''}  for (const check of checks) await pgm.db.query(check);
  for (const statement of statements) {
    if (${RETURNS_STATEMENTS}) {
      const { rows } = await pgm.db.query(statement);
      for (const row of rows) pgm.sql(String(Object.values(row)[0]));
    } else pgm.sql(statement);
  }
}`,
      code.constants(),
    ]);
    return { files: [{ name: `${version}_${words.join('-')}${code.ending}`, text }] };
  },
};

/** Runs node-pg-migrate with its command line's defaults, but with its own table of applied migrations. */
async function runNodePgMigrate(
  database: Database,
  direction: MigrationDirection,
  dir: string,
  roles: SchemaRoles,
): Promise<void> {
  const nodePgMigrate = await import('node-pg-migrate');
  // Each statement goes through `runStatement`, which confines it to the sandbox like the project's own migrations.
  const query = async (text: string, values?: unknown[]) => {
    if (values?.length) return database.send({ text, values });
    const script = { file: 'the migration', text, generated: true };
    let reply: QueryReply | undefined;
    for (const statement of parseScript(script).statements) {
      const source = { ...script, text: textOf(script, statement) };
      reply = await runStatement(database, source, statement.node, { roles });
    }
    return reply ?? { rows: [], rowCount: 0 };
  };
  await nodePgMigrate.runner({
    dbClient: { query } as never,
    dir,
    direction,
    schema: 'public',
    singleTransaction: true,
    // A later step is rehearsed from a folder of its own, which lacks the first.
    checkOrder: false,
    migrationsSchema: REHEARSAL_SCHEMA,
    createMigrationsSchema: true,
    migrationsTable: 'pgmigrations',
    log: () => undefined,
  });
}
