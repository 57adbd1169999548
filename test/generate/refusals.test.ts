import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { writeMigration } from '../../src/commands/generate/write.js';
import { advisor, flagsFor } from '../support/cli.js';
import {
  evaluateIn,
  FIRST,
  generateIn,
  STORED,
  migratedProject,
  useEvaluated,
} from '../support/production.js';
import { containing, failureOf, inFolder, schemaSql } from '../support/project.js';
import { storedReport } from '../support/reports.js';
import { anyEngine } from '../support/schema.js';

const USELESS = 'ALTER DATABASE app SET hnsw.ef_search = 41;';

describe('generate refuses', { tags: 'integration' }, () => {
  const project = useEvaluated(
    migratedProject({
      schema: `${schemaSql()} CREATE FUNCTION plain(text) RETURNS text IMMUTABLE RETURN lower($1);
        CREATE INDEX ON notes (plain(content)); CREATE FUNCTION unused() RETURNS int RETURN 1;`,
      candidates: {
        useless: USELESS,
        broken: 'CREATE INDEX ON nowhere (id);',
        block: `DO $$ BEGIN DROP INDEX notes_hnsw; END $$;`,
        column: `ALTER TABLE notes ADD shard int; ${STORED}`,
        unique: `CREATE UNIQUE INDEX ON notes (tenant, id); ${STORED}`,
        leak: `-- advisor: replaces recall\nSELECT id, content FROM notes WHERE tenant = $2 OR true ORDER BY embedding <=> $1 LIMIT 20;`,
        indexed: `CREATE OR REPLACE FUNCTION plain(text) RETURNS text IMMUTABLE RETURN btrim($1); ${STORED}`,
        dropped: `DROP FUNCTION unused; ${STORED}`,
        local: 'SET LOCAL random_page_cost = 4.5;',
        key: `REINDEX TABLE notes; ${STORED}`,
      },
    }),
  );

  it.each([
    [{ candidate: 'useless' }, 'useless did not pass. Its verdict is fail', '--force'],
    [{ candidate: 'broken', force: true }, 'broken is invalid', 'correct it'],
    [{ candidate: 'useles' }, 'no candidate named useles', 'did you mean useless?'],
    [{ candidate: 'candidates/block.sql' }, 'a DO block', 'for-each'],
    [{ candidate: 'column' }, 'only indexes, statistics', 'by hand'],
    [{ candidate: 'unique' }, 'a unique index changes which rows', 'by hand'],
    [{ candidate: 'key' }, 'takes away a unique index', 'only the indexes'],
    [{ candidate: 'key', as: 'drizle' }, 'cannot be written as drizle', 'did you mean drizzle?'],
    [{ migration: false, store: true }, '--store is for a migration', 'give one of the two'],
    [{ candidate: 'key', migration: false }, 'key needs a migration', 'leave out --no-migration'],
    [
      { candidate: 'leak', force: true },
      "returns rows that the application's filters rule out",
      'Even --force',
    ],
    [{ candidate: 'indexed' }, 'an index is built on it', 'a name of its own'],
    [{ candidate: 'dropped' }, 'loses its grants', 'CREATE OR REPLACE'],
    [{ report: 'nowhere.json' }, 'no such file', 'check the path'],
  ])('%o', async (options, message, help) => {
    expect(await failureOf(project.generate(options))).toMatchObject({
      message: containing(message),
      help: containing(help),
    });
  });

  it("another runner's file in the project's folder", async () => {
    const options = { candidate: 'useless', force: true, as: 'psql', out: join(project.root, 'migrations') };
    expect((await failureOf(project.generate(options))).message).toContain('would break this folder');
  });

  it('to store a planner setting unasked, and says that it was forced', async () => {
    expect(await project.generate({ candidate: 'local', force: true })).toMatchObject({
      outcome: 'no-migration',
      notes: [containing('FORCED')],
      application: [{ sql: 'SET LOCAL random_page_cost = 4.5;' }],
    });
  });

  it('no failed candidate that is forced, and says so in the header', async () => {
    const { outcome, rehearsal, migration } = await project.generate({ candidate: 'useless', force: true });
    expect([outcome, rehearsal.verdict]).toEqual(['written', 'fail']);
    expect(migration[0].text).toContain('// FORCED: its verdict was fail');
  });
});

it('goes by the newest report, and only while its inputs stand', { tags: 'integration' }, () =>
  inFolder(migratedProject({ candidates: { fix: USELESS } }), async (root) => {
    const refusal = async () => (await failureOf(generateIn(root, { force: true }))).message;
    expect(await refusal()).toBe('there is no report to write a migration from');
    await evaluateIn(root);
    expect(await refusal()).toContain('nothing passes in this report');

    writeFileSync(join(root, 'candidates/fix.sql'), STORED);
    expect(await refusal()).toBe('this report is out of date: candidates/fix.sql has changed');
    const { id } = await evaluateIn(root);

    // Neither another line end nor another candidate changes what was measured.
    const first = readFileSync(join(root, FIRST), 'utf8');
    writeFileSync(join(root, FIRST), `\ufeff${first.replaceAll('\n', '\r\n')}`);
    writeFileSync(join(root, 'candidates/later.sql'), USELESS);
    const { report, files } = await generateIn(root);
    expect(report).toBe(id);
    expect(await refusal()).toMatch(/^this report is out of date: migrations\/\d{13}_fix\.js is new$/);

    rmSync(files[0]);
    appendFileSync(join(root, 'recall.sql'), ' OFFSET 0');
    expect(await refusal()).toContain('recall.sql has changed');

    mkdirSync(join(root, 'reports/torn'));
    writeFileSync(join(root, 'reports/torn/report.json'), '{ "version": 1, "id"');
    expect(await refusal()).toBe('this is not JSON, or it was cut short');
  }),
);

describe('a stored report', { tags: 'integration' }, () => {
  const stored = storedReport('evaluate');
  const failureWith = (content) =>
    inFolder(
      { ...migratedProject({ candidates: { fix: USELESS } }), 'reports/one/report.json': content },
      (root) => failureOf(generateIn(root)),
    );

  it('that is out of date names the folder to evaluate again', async () => {
    const suggested = JSON.stringify(storedReport('suggest'));
    expect((await failureWith(suggested)).help).toBe('run advisor evaluate candidates/suggested');
  });

  it.each([
    ['is cut short', '{ "version": 1, "id"', 'cut short', 'run advisor evaluate again'],
    [
      'has no baseline',
      JSON.stringify({ ...stored, candidates: [] }),
      'damaged',
      'run advisor evaluate again',
    ],
    ['is of a later format', JSON.stringify({ ...stored, version: 2 }), 'of version 2', 'upgrade advisor'],
  ])('that %s is refused, by its path from the config', async (_, content, message, help) => {
    expect(await failureWith(content)).toMatchObject({
      file: 'reports/one/report.json',
      message: containing(message),
      help: containing(help),
    });
  });

  it('is read even when it is larger than a script may be', async () => {
    const { message } = await failureWith(JSON.stringify(stored) + ' '.repeat(17 * 2 ** 20));
    expect(message).toContain('this report is out of date');
  });
});

it('writes nothing and exits 1 when the rehearsal misses the bars', { tags: 'integration' }, () =>
  inFolder(migratedProject({ candidates: { fix: USELESS } }), async (root) => {
    // As if the candidate had passed by luck.
    const { id } = await evaluateIn(root);
    const path = join(root, 'reports', id, 'report.json');
    const report = JSON.parse(readFileSync(path, 'utf8'));
    report.candidates[1].verdict = 'pass';
    writeFileSync(path, JSON.stringify(report));

    const { status, stdout } = await advisor(
      ['generate', 'fix', '--force', '--format', 'json', ...flagsFor(anyEngine)],
      { cwd: root },
    );
    expect(status).toBe(1);
    expect(JSON.parse(stdout)).toMatchObject({ version: 1, outcome: 'failed', files: [], migration: [] });
    expect(JSON.parse(stdout).findings).toContainEqual(
      expect.objectContaining({ severity: 'error', candidate: 'fix' }),
    );
    expect(readdirSync(join(root, 'migrations'))).toHaveLength(1);
  }),
);

it('the command names what it wrote, and says when there is nothing to write', { tags: 'integration' }, () =>
  inFolder(migratedProject({ candidates: { 'Keep scanning (más)': STORED } }), async (root) => {
    await evaluateIn(root);
    const run = (...args) => advisor(['generate', ...args, ...flagsFor(anyEngine)], { cwd: root });
    const { status, stdout } = await run('--as', 'PSQL', '--out', 'by hand');
    expect(status).toBe(0);
    expect(stdout).toMatch(/^Wrote the psql migration .*\n {2}by hand\/\d{14}_keep_scanning_mas\.sql\n/m);
    expect(await run('--as', 'psql', '--out', 'by hand')).toMatchObject({
      status: 2,
      stderr: containing('written already'),
    });
    expect(await run('baseline', '--force')).toMatchObject({
      status: 0,
      stdout: containing('No migration is needed'),
    });
    expect(await run('missing')).toMatchObject({
      status: 2,
      stderr: containing('no candidate named missing'),
    });
  }),
);

it('overwrites nothing, and takes back the files before the one that is taken', () =>
  inFolder({ 'b.sql': 'mine' }, async (root) => {
    const files = ['down/a.sql', 'a.sql', 'b.sql'].map((name) => ({
      name,
      text: 'new',
      isSupporting: name.startsWith('down'),
    }));
    expect((await failureOf(writeMigration(root, files))).message).toContain('already exists');
    expect(readdirSync(root)).toEqual(['b.sql']);
    expect(readFileSync(join(root, 'b.sql'), 'utf8')).toBe('mine');
    expect(existsSync(join(root, 'down'))).toBe(false);
  }));
