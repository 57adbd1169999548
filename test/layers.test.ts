import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ESLint } from 'eslint';
import ts from 'typescript-eslint';
import { expect, it } from 'vitest';

const ROOT = join(import.meta.dirname, '..');

// The project's own config, without the rules that would load the whole program.
const eslint = new ESLint({ cwd: ROOT, overrideConfig: ts.configs.disableTypeChecked });

async function complaintsAbout(file, text) {
  const [{ messages }] = await eslint.lintText(text, { filePath: join(ROOT, 'src', file) });
  return messages.filter(({ ruleId }) => !ruleId?.includes('unused')).map(({ message }) => message);
}

it.each([
  ['core/a.ts', "import { b } from '../sql/index.js';", 'core may not import sql'],
  ['sql/joins/a.ts', "import type { B } from '../../postgres/index.js';", 'sql may not import postgres'],
  ['measure/a.ts', "export { b } from '../report/index.js';", 'measure may not import report'],
  ['report/a.ts', "await import('../measure/index.js');", 'report may not import measure'],
  ['postgres/a.ts', "import { b } from '../index.js';", 'postgres may not import index.js'],
  ['extra/a.ts', "import { b } from '../core/index.js';", 'extra may not import core'],
  ['corpus/a.ts', "import { b } from '../sql/parse.js';", 'Import it from sql/index.js'],
  ['corpus/seed/a.ts', "import { b } from '../index.js';", 'import the file itself'],
  ['measure/a.ts', "export const method = 'hnsw';", 'table of index methods'],
])('the linter refuses, in %s, %s', async (file, text, message) => {
  expect(await complaintsAbout(file, text)).toEqual([expect.stringContaining(message)]);
});

it.each([
  ['measure/rules/a.ts', "import { b } from '../../sql/index.js';"],
  ['core/a.ts', "import { b } from './report/finding.js';"],
  ['index.ts', "export { b } from './commands/lint.js';"],
])('the linter allows, in %s, %s', async (file, text) => {
  expect(await complaintsAbout(file, text)).toEqual([]);
});

it('src/ has no file at its top but index.ts', () => {
  const files = readdirSync(join(ROOT, 'src'), { withFileTypes: true }).filter((entry) => entry.isFile());
  expect(files.map(({ name }) => name)).toEqual(['index.ts']);
});
