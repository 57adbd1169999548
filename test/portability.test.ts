// What Windows and macOS do to a project, as far as any system can be made to do it.
// @module-tag integration
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { advisor, flagsFor } from './support/cli.js';
import {
  checkIn,
  commit,
  edit,
  git,
  inRepository,
  migration,
  NEXT,
  project,
  summaryOf,
} from './support/git.js';
import { inFolder } from './support/project.js';
import { anyEngine } from './support/schema.js';

const FOLDER = 'Zoë’s 記憶 #1 (50%) [new]';
const withCrlf = (text) => text.replaceAll('\n', '\r\n');

/** A clone with CRLF line ends, as Git for Windows makes it, behind a link, as macOS's temporary folder is. */
function inAwkwardClone(origin, work) {
  return inFolder({}, (scratch) => {
    mkdirSync(join(scratch, 'private', FOLDER), { recursive: true });
    symlinkSync(join(scratch, 'private'), join(scratch, 'var'), 'junction');
    const root = join(scratch, 'var', FOLDER);
    git(root, 'clone', '--config', 'core.autocrlf=true', origin, '.');
    expect(readFileSync(join(root, 'recall.sql'), 'utf8')).toContain('\r\n');
    return work(root);
  });
}

test('check sees no change in line ends, and finds the line of a real one', () =>
  inRepository(project({ query: { fallback: 'exact' } }), (origin) =>
    inAwkwardClone(origin, async (root) => {
      const options = { base: 'origin/main' };
      expect(await checkIn(root, options)).toMatchObject({ outcome: 'unchanged' });

      edit(root, { [NEXT]: withCrlf(migration('\nDROP INDEX notes_hnsw;')[NEXT]) });
      const report = await checkIn(root, options);
      expect(report).toMatchObject({ outcome: 'fail', config: 'advisor.yaml', base: { compared: true } });
      expect(summaryOf(report)).toEqual([`index-dropped ${NEXT}:3`]);
    }),
  ));

test('a report that was measured with LF yields its migration in such a clone', () => {
  const candidates = { btree: 'DROP INDEX notes_hnsw;\nCREATE INDEX notes_tenant\n  ON notes (tenant);\n' };
  return inRepository(project({ candidates }), async (origin) => {
    const flags = ['--builds', '1', '--format', 'json', ...flagsFor(anyEngine)];
    expect(await advisor(['evaluate', ...flags], { cwd: origin })).toMatchObject({ status: 0 });
    commit(origin);

    await inAwkwardClone(origin, async (root) => {
      const config = join(root, 'advisor.yaml');
      const { status, stdout } = await advisor(['generate', '--config', config, ...flags], { cwd: root });
      expect({ status, ...JSON.parse(stdout) }).toMatchObject({ status: 0, outcome: 'written' });
      const written = readdirSync(join(root, 'migrations')).at(-1);
      expect(readFileSync(join(root, 'migrations', written), 'utf8')).toMatch(/^[^\r]+notes_tenant[^\r]+$/);
    });
  });
});
