// The format for TypeORM: a class whose name ends in a timestamp. By default TypeORM runs all migrations in one
// transaction and refuses `transaction = false`, and it ignores that switch when it reverts. So the migration leaves
// the transaction through its query runner, and has the switch only where another migration shows that it is allowed.
import { joinSections } from '../../../core/index.js';
import { JS_MIGRATION } from '../../../project/index.js';
import { allSteps, type MigrationStages } from '../steps/step.js';
import { className } from './code.js';
import type { MigrationFormat } from './formats.js';
import { ModulePrinter, RETURNS_STATEMENTS } from './javascript.js';
import { lastVersion, MILLISECONDS, versionAfter } from './numbering.js';

const SWITCH = /^\s*(public\s+)?(readonly\s+)?transaction\s*(:\s*\w+\s*)?=\s*false\b/m;

export const typeormFormat: MigrationFormat = {
  id: 'typeorm',
  canRunQueryResults: true,
  model: 'typeorm',
  recognises: { file: JS_MIGRATION, text: /\bMigrationInterface\b|\bup\s*\(\s*queryRunner\b/ },
  notes: [
    'If TypeORM has a transaction open, the migration commits that, with the migrations before it, and starts another at its end.',
  ],
  write(draft) {
    const { words, up, down, neighbours, now } = draft;
    const code = new ModulePrinter(draft);
    const version = versionAfter(lastVersion(neighbours.names, /^\d{13}/) ?? MILLISECONDS, now);
    const title = className(['advisor', ...words]);
    const name = title + version;
    const runner = `queryRunner${code.typed(': QueryRunner')}`;
    const method = (direction: string, stages: MigrationStages) =>
      `  async ${direction}(${runner})${code.typed(': Promise<void>')} {
    await run(queryRunner, ${code.list(allSteps(stages), 2)});
  }`;
    const mayOptOut = neighbours.files.some(({ text }) => SWITCH.test(text));
    const text = joinSections([
      code.header,
      code.typed(`import type { MigrationInterface, QueryRunner } from 'typeorm';`),
      `${code.isCommonJs ? 'module.exports =' : 'export'} class ${name}${code.typed(' implements MigrationInterface')} {
  name = '${name}';${mayOptOut ? '\n  transaction = false;' : ''}`,
      method('up', up),
      `${method('down', down)}\n}${code.isCommonJs ? ';' : ''}`,
      code.notes(),
      `// CONCURRENTLY cannot run in a transaction.
${code.runFunction(runner)}
  const wasInTransaction = queryRunner.isTransactionActive;
  if (wasInTransaction) await queryRunner.commitTransaction();
  for (const statement of statements) {
    const rows = await queryRunner.query(statement);
    if (!${RETURNS_STATEMENTS}) continue;
    for (const row of rows) await queryRunner.query(String(Object.values(row)[0]));
  }
  if (wasInTransaction) await queryRunner.startTransaction();
}`,
      code.constants(),
    ]);
    return { files: [{ name: `${version}-${title}${code.ending}`, text }] };
  },
};
