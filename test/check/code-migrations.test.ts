// Migrations that are code, and that only the project's own command can apply.
// @module-tag integration
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { lint } from '../../src/index.js';
import { script } from '../capture/support.js';
import {
  checkChange,
  checkIn,
  commit,
  edit,
  findingFor,
  inRepository,
  project,
  summaryOf,
} from '../support/git.js';
import { evaluateIn, FIRST } from '../support/production.js';
import { RECALL, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

const code = (sql, comment = '') => `${comment}\nexports.up = (db) => db.query(${JSON.stringify(sql)});\n`;
const APPLY = `for (const file of require('node:fs').readdirSync('db').sort()) await require('../db/' + file).up(db)`;
const SEARCH = `await db.query(${JSON.stringify(RECALL)}, [JSON.stringify(Array(32).fill(0.5)), 'a'])`;
const COMMAND = `"${process.execPath}" tests/run.cjs`;
const NOTES = { 'db/1_notes.cjs': code(schemaSql()), '.gitignore': 'reports\n' };

const UNDER_COMMAND = project({
  config: { schema: { command: COMMAND } },
  files: { [FIRST]: undefined, ...script(APPLY), ...NOTES },
});
const UNDER_CAPTURE = {
  'advisor.yaml': `capture: node tests/run.cjs\nproductionRows: 400\ncorpora: { tiny: { kind: adversarial, inScope: 200, decoys: 200 } }\n`,
  ...script(`${APPLY}; ${SEARCH}`),
  ...NOTES,
};

const drop = (comment) => ({ 'db/2_exact.cjs': code('DROP INDEX notes_hnsw', comment) });
const MEASURED = '// advisor: measured without notes_hnsw';
const errorsOf = (report) => summaryOf(report).map((each) => each.split(' ')[0]);

test.each([
  ['schema.command', UNDER_COMMAND],
  ['capture', UNDER_CAPTURE],
])('under %s, check passes a drop that was measured, and fails one that was not', async (_, files) => {
  const measured = await checkChange(files, drop(MEASURED));
  expect([measured.outcome, findingFor(measured, 'index-dropped')]).toEqual(['pass', undefined]);
  expect(errorsOf(await checkChange(files, drop(`${MEASURED}_old`)))).toEqual(['index-dropped']);
});

test('a committed migration counts too, with CRLF line ends, and lint and evaluate then miss no index', () =>
  inRepository(UNDER_COMMAND, async (root) => {
    edit(root, { 'db/2_exact.cjs': drop(MEASURED)['db/2_exact.cjs'].replaceAll('\n', '\r\n') });
    commit(root);
    expect(errorsOf(await checkIn(root))).toEqual([]);
    for (const report of [
      await lint({ ...anyEngine, config: join(root, 'advisor.yaml') }),
      await evaluateIn(root),
    ]) {
      expect(findingFor(report, 'index-dropped')).toBeUndefined();
      expect(report.caveats.join()).not.toContain('builds a vector index');
    }
  }));

test('the comment of an old migration excuses no new drop, even if its file is moved', async () => {
  const old = `# advisor: measured without notes_hnsw\n`;
  const moved = { 'old/exact.py': null, 'archive/exact.py': old };
  const report = await checkChange({ ...UNDER_COMMAND, 'old/exact.py': old }, { ...drop(), ...moved });
  expect(errorsOf(report)).toEqual(['index-dropped']);
});

test('a fall within the bars is only a warning if advisor wrote the migration', async () => {
  const weak = `DROP INDEX notes_hnsw; CREATE INDEX notes_weak ON notes USING ivfflat (embedding vector_cosine_ops) WITH (lists = 20)`;
  const files = project({
    config: {
      schema: { command: COMMAND },
      bars: { recall: 0.01, fill: 0.01 },
      corpora: { typical: { kind: 'realistic', rows: 500, scopes: 2 } },
    },
    files: { [FIRST]: undefined, ...script(APPLY), ...NOTES },
  });
  const header = '// The candidate lists, written by advisor generate from\n// report 20270101-000000-0000.';
  const report = await checkChange(files, { 'db/2_lists.cjs': code(weak, header) });
  expect(findingFor(report, 'quality-fell')).toMatchObject({
    severity: 'warning',
    message: expect.stringContaining('a migration that advisor measured and wrote'),
  });
});
