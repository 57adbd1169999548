// Runs each command on a sample of a live database, and searches all that it prints and writes for the tenants.
// @module-tag integration
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { evaluate, lint } from '../../src/index.js';
import { sampleOf, useLive, VECTOR } from '../sampling/live.js';
import { advisor } from '../support/cli.js';
import { pgBin, server } from '../support/engines.js';
import { edit, inRepository, migration } from '../support/git.js';
import { migratedProject } from '../support/production.js';
import { candidateOf, containing, inFolder, projectFiles } from '../support/project.js';

const TENANTS = ['zebracorp', `Quokka's "Pies" \\ Ltd`, `narwhal-${'long-'.repeat(14)}name`];
const SECRET = /zebracorp|quokka|pies|narwhal/i;
const STAND_IN = /masked-[\da-f]{10}/g;

const table = (type = 'text') => `CREATE EXTENSION IF NOT EXISTS vector;
  CREATE TABLE notes (id bigserial PRIMARY KEY, tenant ${type} NOT NULL, embedding vector(8));
  CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops);`;
const rows = (tenants, type = 'text') => `INSERT INTO notes (tenant, embedding)
  SELECT (ARRAY[${tenants.map((each) => `$$${each}$$`).join()}])[1 + g % ${tenants.length}]::${type}, ${VECTOR}
  FROM generate_series(1, 450) g`;
const RECALL = 'SELECT id FROM notes WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 30';
const FORCED = { settings: { enable_sort: 'off' } };

const PER_TENANT = `-- advisor: for-each tenant min-rows=50
  CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops) WHERE tenant = :'tenant';
  DROP INDEX notes_hnsw;`;
const PARTITIONS = `ALTER TABLE notes RENAME TO old;
  CREATE TABLE notes (LIKE old, PRIMARY KEY (id, tenant)) PARTITION BY LIST (tenant);
  -- advisor: for-each tenant min-rows=50
  CREATE TABLE :"tenant" PARTITION OF notes FOR VALUES IN (:'tenant');
  CREATE TABLE others PARTITION OF notes DEFAULT;
  INSERT INTO notes SELECT * FROM old;
  CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops);`;
const REFUSED = {
  duplicate: 'CREATE UNIQUE INDEX ON notes (tenant)',
  cast: 'CREATE INDEX ON notes ((tenant::int))',
  row: 'ALTER TABLE notes ADD CHECK (id < 0) NOT VALID; UPDATE notes SET id = id',
  raised: `DO $$ BEGIN RAISE 'no room for %', (SELECT max(tenant) FROM notes); END $$`,
};

const project = ({ config, ...rest } = {}) =>
  migratedProject({
    schema: table(),
    query: FORCED,
    config: { corpora: sampleOf(), bars: { recall: 0.5 }, ...config },
    files: { 'recall.sql': RECALL },
    ...rest,
  });

const run = (cwd, args, env = {}) =>
  advisor([...args, '--server', server, '--builds', '1', '--jobs', '1'], {
    cwd,
    env: { ADVISOR_CACHE_DIR: join(cwd, 'cache'), ...env },
  });

/** The text of every file under a folder. The cache's files are unpacked. */
function filesIn(folder) {
  const paths = readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
  return paths
    .filter((path) => statSync(path).isFile())
    .map((path) => String(path.endsWith('.gz') ? gunzipSync(readFileSync(path)) : readFileSync(path)));
}

function expectMasked(...texts) {
  expect(texts.length).toBeGreaterThan(0);
  const lines = texts.flatMap((text) => text.split('\n')).filter((line) => SECRET.test(line));
  expect(lines.map((line) => new RegExp(`.{0,80}(${SECRET.source}).{0,40}`, 'i').exec(line)[0])).toEqual([]);
}

const scopesOf = (report, name = 'baseline', corpus = 'live') => [
  ...new Set(
    candidateOf(report, name)
      .slices.filter((slice) => slice.corpus === corpus)
      .flatMap(({ scopes }) => scopes.map(({ scope }) => scope))
      .sort(),
  ),
];

describe.skipIf(!pgBin)('live values', () => {
  const live = useLive();
  const evaluateIn = (root, options) =>
    evaluate({ server, builds: 1, jobs: 1, config: join(root, 'advisor.yaml'), ...options });

  test('stay out of evaluate, its cache, replay and generate, which all still work', async () => {
    await live(table() + rows(TENANTS));
    const files = project({
      candidates: { own: PER_TENANT, split: PARTITIONS, ...REFUSED },
      config: {
        traffic: { scopes: { tenant: { zebracorp: 0.5 } } },
        allow: ['index', 'per-scope-index', 'partition'],
      },
    });
    await inFolder(files, async (cwd) => {
      const first = await run(cwd, ['evaluate']);
      expect(first.status, first.stderr).toBe(0);
      expect(first.stderr).toContain('Add --names to show them');
      expectMasked(first.stdout, first.stderr, ...filesIn(join(cwd, 'reports')));
      expectMasked(...filesIn(join(cwd, 'cache')));

      const report = JSON.parse(filesIn(join(cwd, 'reports')).find((text) => text.startsWith('{')));
      expect(scopesOf(report)).toEqual(TENANTS.map(() => expect.stringMatching(/^tenant = masked-\w{10}$/)));
      const planOf = (name) => candidateOf(report, name).slices[0].plans[0];
      const [standIn] = planOf('baseline').scope.match(STAND_IN);
      expect(planOf('baseline').text).toContain(`(tenant = '${standIn}'::text)`);
      expect(planOf('baseline').text).toContain(`'[...]'::vector`);
      expect(planOf('split').text).toMatch(/using masked-\w+ on masked-\w+ /);
      expect(candidateOf(report, 'own').indexes[0].predicate).toMatch(/^tenant = 'masked-\w+'::text$/);
      expect(candidateOf(report, 'duplicate').reason).toMatch(/Key \(tenant\)=\(masked-\w+\) is duplicated/);
      expect(candidateOf(report, 'row').reason).toMatch(/Failing row contains \(masked-\w+\)/);
      expect(candidateOf(report, 'cast').reason).toContain('invalid input syntax for type integer: "masked-');

      const resumed = await run(cwd, ['evaluate', '--resume', '--format', 'json']);
      expectMasked(resumed.stdout, resumed.stderr);
      expect(JSON.parse(resumed.stdout).provenance.resumed).toBe(1);
      expect(scopesOf(JSON.parse(resumed.stdout))).toEqual(scopesOf(report));

      const named = await run(cwd, ['evaluate', '--resume', '--names', '--format', 'json', '--out', 'named']);
      expect(scopesOf(JSON.parse(named.stdout))).toEqual(TENANTS.map((each) => `tenant = ${each}`).sort());
      expect(named.stdout).not.toContain('masked-');

      const slice = report.candidates[0].slices.find(({ name }) => name.includes('masked-')).name;
      const replayed = await run(cwd, ['replay', 'own', '--slice', slice, '--format', 'json']);
      expect(replayed.status, replayed.stderr).toBe(0);
      expectMasked(replayed.stdout, replayed.stderr);
      expect(JSON.parse(replayed.stdout).passes[0].sql).toMatch(
        /EXECUTE probe \('\[\.\.\.]', 'masked-\w+'\)/,
      );
      const scope = scopesOf(report).find((each) => !slice.startsWith(each));
      const single = await run(cwd, [
        'replay',
        '--slice',
        `${scope}, far`,
        '--probe',
        '130',
        '--format',
        'json',
      ]);
      expect(JSON.parse(single.stdout)).toMatchObject({ scope, slice: `${scope}, far`, probe: 130 });
      expectMasked(single.stdout, single.stderr);
      const revealed = await run(cwd, ['replay', '--slice', slice, '--names', '--verbose']);
      expect(revealed.stdout).toContain(`'zebracorp');`);
      const otherKey = await run(cwd, ['replay', '--slice', slice], { ADVISOR_MASK_KEY: 'k'.repeat(32) });
      expect(otherKey).toMatchObject({
        status: 2,
        stderr: containing('the key that the report was made with'),
      });
      expectMasked(otherKey.stderr);

      const refused = await run(cwd, ['generate', 'own', '--out', 'recall.sql/new']);
      expect(refused).toMatchObject({ status: 2, stderr: containing('recall.sql is a file') });
      expect(refused.stderr).not.toContain('measuring');
      const generated = await run(cwd, ['generate', 'own', '--format', 'json']);
      expect(JSON.parse(generated.stdout).outcome, generated.stderr).toBe('written');
      expectMasked(generated.stdout, generated.stderr);
      expect(filesIn(join(cwd, 'migrations')).join()).not.toContain('masked-');

      // The migration's indexes are named by a plain hash of the tenant, which anyone could test a guess against.
      const after = JSON.stringify(await evaluateIn(cwd, { candidates: join(cwd, 'cache') }));
      expectMasked(after);
      expect(after).toMatch(/Index Scan using masked-\w+ on notes/);
      expect(after).not.toContain(createHash('sha256').update('zebracorp').digest('hex').slice(0, 12));
    });
  });

  test('that a migration needs are written to it', async () => {
    await live(table() + rows(TENANTS));
    const config = { generate: { scopes: { tenant: ['zebracorp'] } } };
    await inFolder(project({ candidates: { own: PER_TENANT }, config }), async (cwd) => {
      await run(cwd, ['evaluate']);
      const { stdout } = await run(cwd, ['generate', 'own', '--dry-run', '--format', 'json']);
      const { migration, ...rest } = JSON.parse(stdout);
      expect(migration[0].text).toContain(`'zebracorp'`);
      expectMasked(JSON.stringify(rest));
    });
  });

  test("stay out of check's comment, SARIF, JUnit and annotations", async () => {
    await live(table() + rows(TENANTS));
    const sound = `${table()} CREATE INDEX notes_tenant ON notes (tenant); DROP INDEX notes_hnsw;`;
    await inRepository(project({ schema: sound }), async (cwd) => {
      edit(cwd, migration('CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops);'));
      const env = { GITHUB_ACTIONS: 'true', GITHUB_STEP_SUMMARY: join(cwd, 'summary.md') };
      const { status, stdout, stderr } = await run(cwd, ['check', '--base', 'main', '--out', 'out'], env);
      expect(status, stderr).toBe(1);
      const texts = [
        stdout,
        stderr,
        String(readFileSync(env.GITHUB_STEP_SUMMARY)),
        ...filesIn(join(cwd, 'out')),
      ];
      expect(texts).toEqual(Array(7).fill(expect.stringMatching(STAND_IN.source)));
      expectMasked(...texts);
    });
  });

  test('stay out of suggest and its candidate files', async () => {
    await live(table() + rows(TENANTS));
    await inFolder(project({ config: { allow: ['index', 'per-scope-index'] } }), async (cwd) => {
      const { status, stdout, stderr } = await run(cwd, ['suggest', '--format', 'json']);
      expect(status, stderr).toBe(0);
      expect(JSON.parse(stdout).search.ownIndexes[0].scopes).toEqual(
        TENANTS.map(() => ({ value: expect.stringMatching(STAND_IN.source), rows: 150 })),
      );
      expectMasked(
        stdout,
        stderr,
        ...['candidates', 'reports', 'cache'].flatMap((name) => filesIn(join(cwd, name))),
      );
    });
  });

  test('stay out of an error that ends the run', async () => {
    await live(table() + rows(TENANTS));
    const files = { 'recall.sql': RECALL.replace('$2', '$2 AND tenant::int > 0') };
    await inFolder(project({ files }), async (cwd) => {
      const { status, stdout, stderr } = await run(cwd, ['evaluate', '--format', 'json'], {
        ADVISOR_DEBUG: '1',
      });
      expect({ status, stderr }).toEqual({ status: 2, stderr: containing('for type integer: "masked-') });
      expectMasked(stdout, stderr);
    });
  });

  test('that are numbers are masked, and figures that equal them are not', async () => {
    await live(table('int') + rows([1, 30, 40], 'int'));
    const files = project({
      schema: table('int'),
      candidates: { split: PARTITIONS },
      config: { corpora: { ...sampleOf(), own: { kind: 'sql', file: 'seed.sql' } } },
      files: { 'recall.sql': RECALL, 'seed.sql': rows([1, 2], 'int') },
    });
    await inFolder(files, async (root) => {
      const report = await evaluateIn(root);
      const standIns = scopesOf(report).join().match(STAND_IN);
      expect(standIns).toHaveLength(3);
      const slices = report.candidates.flatMap((candidate) => candidate.slices);
      const plans = slices.filter(({ corpus }) => corpus === 'live').flatMap((slice) => slice.plans);
      for (const { text, vectorIndexes } of plans) {
        expect([text, ...vectorIndexes].join(' ')).not.toMatch(/tenant = \d| on \d| \d+_/);
        expect(text).toMatch(/^Limit {2}\(cost=[\d,]+ rows=\d+\)/);
      }
      expect(report.findings.find(({ rule }) => rule === 'starvation').message).toMatch(
        /\d+ of 30 rows for tenant = masked-.* the 40 rows that the index found/,
      );
      // The other corpus is no secret, so its tenant 1 must not show which stand-in is that of 1.
      expect(scopesOf(report, 'baseline', 'own')).toEqual(['tenant = 1', 'tenant = 2']);
      expect(JSON.stringify(slices.filter(({ corpus }) => corpus === 'own'))).not.toContain('masked-');
    });
  });

  test('are masked where a scope is an expression over a joined table', async () => {
    const schema = `CREATE EXTENSION IF NOT EXISTS vector; CREATE TABLE teams (id int PRIMARY KEY, meta jsonb NOT NULL);
      ${table('int REFERENCES teams')}`;
    await live(`${schema} INSERT INTO teams VALUES (1, '{"org": "zebracorp"}'), (2, '{"org": "narwhal"}');
      ${rows([1, 2], 'int')}`);
    const sql = `SELECT n.id FROM notes n JOIN teams t ON t.id = n.tenant WHERE t.meta ->> 'org' = $2
      ORDER BY n.embedding <=> $1 LIMIT 30`;
    await inFolder(project({ schema, files: { 'recall.sql': sql } }), async (root) => {
      for (const resume of [false, true]) {
        const report = await evaluateIn(root, { resume });
        expect(scopesOf(report).join().match(STAND_IN)).toHaveLength(2);
        expectMasked(JSON.stringify(report));
      }
    });
  });

  test('are masked where a live schema names them', async () => {
    await live(`${table()} CREATE INDEX notes_zebracorp ON notes USING hnsw (embedding vector_cosine_ops)
      WHERE tenant = 'zebracorp'`);
    const files = projectFiles({
      config: { schema: { database: { urlEnv: 'LIVE_URL' } } },
      files: { 'recall.sql': RECALL },
    });
    await inFolder(files, async (root) => {
      const options = { server, config: join(root, 'advisor.yaml') };
      expect((await lint(options)).queries[0].indexes).toEqual(['notes_hnsw', containing('masked-')]);
      expect((await lint({ ...options, names: true })).queries[0].indexes).toContain('notes_zebracorp');
      expectMasked(JSON.stringify(await evaluateIn(root)));
    });
  });
});
