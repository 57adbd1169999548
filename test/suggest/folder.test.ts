import { appendFileSync, copyFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import {
  asCandidateFile,
  readCandidateFolder,
  writeCandidateFolder,
} from '../../src/commands/suggest/folder.js';
import { sqlComment } from '../../src/commands/suggest/proposal.js';
import { parseCandidate } from '../../src/project/candidates/candidate.js';
import { containing, failureOf, inFolder } from '../support/project.js';

const QUERIES = [{ name: 'recall' }];
const TEXT = 'CREATE INDEX ON notes (tenant);\n';

async function write(root, names, meanwhile = () => undefined) {
  const folder = await readCandidateFolder(root, 'out');
  const candidates = names.map((name) =>
    asCandidateFile(parseCandidate(name, { file: name, text: TEXT }, QUERIES), folder, {
      root,
      queries: QUERIES,
    }),
  );
  meanwhile();
  await writeCandidateFolder(root, folder, candidates);
  return readdirSync(join(root, 'out'));
}

test("a run replaces the last one's files, and keeps all others", () =>
  inFolder({ 'out/mine.sql': TEXT, 'out/B.SQL': TEXT, 'out/old/notes.txt': '' }, async (root) => {
    await write(root, ['a', 'edited', 'resaved']);
    const [edited, resaved] = ['edited', 'resaved'].map((name) => join(root, `out/${name}.sql`));
    copyFileSync(edited, join(root, 'out/copy.sql'));
    appendFileSync(edited, '-- mine now\n');
    writeFileSync(resaved, `\uFEFF${readFileSync(resaved, 'utf8').replaceAll('\n', '\r\n')}`);

    expect(await write(root, ['b', 'edited'])).toEqual([
      'B.SQL',
      'b_2.sql',
      'copy.sql',
      'edited.sql',
      'edited_2.sql',
      'mine.sql',
      'old',
    ]);
    expect(readFileSync(edited, 'utf8')).toContain('-- mine now');
  }));

test('a file that is edited during the search is not overwritten', () =>
  inFolder({}, async (root) => {
    await write(root, ['a']);
    const path = join(root, 'out/a.sql');
    const failure = await failureOf(write(root, ['a'], () => writeFileSync(path, 'mine')));
    expect(failure).toMatchObject({ file: 'out/a.sql', message: containing('changed during the search') });
    expect(readFileSync(path, 'utf8')).toBe('mine');
  }));

test.each([
  'a\nDROP TABLE notes;',
  'a\rDROP TABLE notes;',
  `${'x'.repeat(96)} advisor: fallback exact`,
  'Advisor : replaces recall',
])('the name %j stays in its comment', (name) => {
  const candidate = parseCandidate('a', { file: 'a', text: `${sqlComment(name)}\n${TEXT}` }, QUERIES);
  expect([candidate.ddl.length, candidate.fallback, candidate.replacements.size]).toEqual([1, false, 0]);
});
