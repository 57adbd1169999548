// The format for node-pg-migrate: a JavaScript or TypeScript module with `up` and `down`.
import { extname } from 'node:path';
import { freeName, joinSections } from '../../../core/index.js';
import { runStatement, type Database, type QueryReply, type SchemaRoles } from '../../../postgres/index.js';
import { parseScript, textOf } from '../../../sql/index.js';
import { indented } from '../sql-text.js';
import {
  allSteps,
  commentBlock,
  printSteps,
  type MigrationStages,
  type MigrationStep,
} from '../steps/step.js';
import type { MigrationDirection, MigrationFormat, Neighbours } from './formats.js';
import { lastVersion, MILLISECONDS, versionAfter } from './numbering.js';

/** The schema in which node-pg-migrate records what it has run during a rehearsal. */
export const REHEARSAL_SCHEMA = 'advisor_rehearsal';

/** The start of the call for each kind of step. pgm.db.query runs at once, and pgm.sql after `up` or `down` returns. */
const CALLS: Readonly<Record<MigrationStep['kind'], string>> = {
  prepares: 'await pgm.db.query(',
  yields: 'await runEach(pgm, ',
  changes: 'pgm.sql(',
};

const LEAVE_TRANSACTION = `pgm.noTransaction();
// The runner would commit earlier migrations only after the checks below, and hold their locks till then.
await pgm.db.query('COMMIT');`;

/** This always writes code, because node-pg-migrate runs a SQL file inside a transaction. */
export const nodePgMigrateFormat: MigrationFormat = {
  id: 'node-pg-migrate',
  canRunQueryResults: true,
  notes: [],
  runTool: runNodePgMigrate,
  write({ words, header, up, down, neighbours, now }) {
    const { ending, isCommonJs, isTyped } = moduleStyle(neighbours);
    const pgm = isTyped ? 'pgm: MigrationBuilder' : 'pgm';
    const returns = isTyped ? ': Promise<void>' : '';
    const constants = nameConstants(up, down);
    const action = (name: string, stages: MigrationStages) =>
      isCommonJs
        ? `exports.${name} = async (${pgm}) => {\n${functionBody(stages, constants)}\n};`
        : `export async function ${name}(${pgm})${returns} {\n${functionBody(stages, constants)}\n}`;
    const runEach = `// The query runs at once. The statements that it returns wait their turn, like those of pgm.sql.
async function runEach(${pgm}, query${isTyped ? ': string' : ''})${returns} {
  const { rows } = await pgm.db.query(query);
  for (const row of rows) pgm.sql(String(Object.values(row)[0]));
}`;

    const version = versionAfter(lastVersion(neighbours.names) ?? MILLISECONDS, now);
    const text = joinSections([
      commentBlock('//', header),
      isTyped ? `import type { MigrationBuilder } from 'node-pg-migrate';` : '',
      action('up', up),
      action('down', down),
      [up, down].flatMap(allSteps).some(({ kind }) => kind === 'yields') ? runEach : '',
      ...[...constants].map(([sql, name]) => `const ${name} = ${templateLiteral(sql)};`),
    ]);
    return { files: [{ name: `${version}_${words.join('-')}${ending}`, text }], down: [] };
  },
};

/** Copies the file ending and the module system of the newest migration that is code, or else follows package.json. */
function moduleStyle({ code, isModule }: Neighbours) {
  const ending = code ? extname(code.name).toLowerCase() : '.js';
  const isTyped = ending.endsWith('ts');
  const isCommonJs = !isTyped && (code ? !/^\s*export\s/m.test(code.text) : !isModule);
  return { ending, isTyped, isCommonJs };
}

/** Maps each long statement to the name of a constant. Those go at the end of the file, so that up and down stay short. */
function nameConstants(up: MigrationStages, down: MigrationStages): Map<string, string> {
  const constants = new Map<string, string>();
  const isTaken = (name: string) => [...constants.values()].includes(name);
  const undoing = allSteps(down).map((step) => ({ ...step, name: step.name && `${step.name}_FOR_DOWN` }));
  for (const { sql, name } of [...allSteps(up), ...undoing]) {
    if (name !== undefined && !constants.has(sql)) constants.set(sql, freeName(name, isTaken));
  }
  return constants;
}

function functionBody(stages: MigrationStages, constants: ReadonlyMap<string, string>): string {
  const calls = printSteps('  //', allSteps(stages), ({ sql, kind, verbatim }) => {
    const value = constants.get(sql) ?? templateLiteral(sql, verbatim);
    const call = `${CALLS[kind]}${value});`;
    return verbatim ? `  ${call}` : indented(call);
  });
  return stages.isLongRunning ? `${indented(LEAVE_TRANSACTION)}\n\n${calls}` : calls;
}

function templateLiteral(sql: string, verbatim = false): string {
  const escaped = sql.replace(/\\|`|\$(?=\{)/g, '\\$&').replaceAll('\r', '\\r');
  return verbatim || !sql.includes('\n') ? `\`${escaped}\`` : `\`\n${indented(escaped)}\n\``;
}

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
    migrationsSchema: REHEARSAL_SCHEMA,
    createMigrationsSchema: true,
    migrationsTable: 'pgmigrations',
    log: () => undefined,
  });
}
