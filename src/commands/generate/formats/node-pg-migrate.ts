import { extname } from 'node:path';
import { freeName, joinSections } from '../../../core/index.js';
import { indented } from '../sql-text.js';
import { allSteps, type MigrationStages, type MigrationStep } from '../steps/step.js';
import type { MigrationFormat, Neighbours } from './format.js';
import { lastVersion, MILLISECONDS, versionAfter } from './numbering.js';
import { commentBlock, printSteps } from './print.js';

const CALLS: Readonly<Record<MigrationStep['kind'], string>> = {
  prepares: 'await pgm.db.query(',
  yields: 'await runEach(pgm, ',
  changes: 'pgm.sql(',
};

const LEAVE_TRANSACTION = `pgm.noTransaction();
// The runner would commit earlier migrations only after the checks below, and hold their locks till then.
await pgm.db.query('COMMIT');`;

/** Its own SQL files cannot leave the transaction, so this is always code. */
export const nodePgMigrateFormat: MigrationFormat = {
  id: 'node-pg-migrate',
  layout: 'node-pg-migrate',
  canLookUp: true,
  isStepwise: false,
  notes: [],
  write({ words, header, up, down, neighbours, now }) {
    const { ending, isCommonJs, isTyped } = dialectOf(neighbours);
    const pgm = isTyped ? 'pgm: MigrationBuilder' : 'pgm';
    const returns = isTyped ? ': Promise<void>' : '';
    const constants = constantsOf(up, down);
    const action = (name: string, stages: MigrationStages) =>
      isCommonJs
        ? `exports.${name} = async (${pgm}) => {\n${bodyOf(stages, constants)}\n};`
        : `export async function ${name}(${pgm})${returns} {\n${bodyOf(stages, constants)}\n}`;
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
      ...[...constants].map(([sql, name]) => `const ${name} = ${template(sql)};`),
    ]);
    return { files: [{ name: `${version}_${words.join('-')}${ending}`, text }], down: [] };
  },
};

function dialectOf({ code, isModule }: Neighbours) {
  const ending = code ? extname(code.name).toLowerCase() : '.js';
  const isTyped = ending.endsWith('ts');
  const isCommonJs = !isTyped && (code ? !/^\s*export\s/m.test(code.text) : !isModule);
  return { ending, isTyped, isCommonJs };
}

/** Long checks stand at the foot of the file, once each, so that up and down can be read at a glance. */
function constantsOf(up: MigrationStages, down: MigrationStages): Map<string, string> {
  const constants = new Map<string, string>();
  const undoing = allSteps(down).map((step) => ({ ...step, name: step.name && `${step.name}_FOR_DOWN` }));
  for (const { sql, name } of [...allSteps(up), ...undoing]) {
    if (name === undefined || constants.has(sql)) continue;
    constants.set(
      sql,
      freeName(name, (each) => [...constants.values()].includes(each)),
    );
  }
  return constants;
}

function bodyOf(stages: MigrationStages, constants: ReadonlyMap<string, string>): string {
  const calls = printSteps('  //', allSteps(stages), ({ sql, kind, verbatim }) => {
    const value = constants.get(sql) ?? template(sql, verbatim);
    const call = `${CALLS[kind]}${value});`;
    return verbatim ? `  ${call}` : indented(call);
  });
  return stages.isLong ? `${indented(LEAVE_TRANSACTION)}\n\n${calls}` : calls;
}

function template(sql: string, verbatim = false): string {
  const escaped = sql.replace(/\\|`|\$(?=\{)/g, '\\$&').replaceAll('\r', '\\r');
  return verbatim || !sql.includes('\n') ? `\`${escaped}\`` : `\`\n${indented(escaped)}\n\``;
}
