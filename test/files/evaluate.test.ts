import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { corpusFiles } from '../../src/project/corpora.js';
import { loadProject } from '../../src/project/project.js';
import { server } from '../support/engines.js';
import {
  evaluateIn,
  generateIn,
  migratedProject,
  PER_SCOPE,
  psql,
  succeeded,
  withProduction,
} from '../support/production.js';
import { candidateOf, containing, inFolder, projectFiles, run, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import { useSeeding } from '../support/seeding.js';
import { csv, errorOf, fvecs, jsonLines, npy, vectors } from './support.js';

const VECTORS = vectors(300, 'rows');
const tenantOf = (index) => (index % 15 === 0 ? 'small' : 'large');
const ROWS = VECTORS.map((embedding, index) => ({ tenant: tenantOf(index), embedding }));
const TENANTS = ['tenant', ...ROWS.map(({ tenant }) => tenant)].join('\n');
const own = (entry) => ({ corpora: { own: { kind: 'file', ...entry } } });

test('one corpus gives the same figures in every format', { tags: 'integration' }, async () => {
  const formats = [
    [{ path: 'rows.csv' }, csv('tenant,embedding', ROWS.map(Object.values))],
    [{ path: 'rows.jsonl.gz' }, gzipSync(jsonLines(ROWS))],
    [{ path: 'rows.npy', metadata: 'tenants.csv' }, npy(VECTORS, { descr: '>f8' })],
    [{ path: 'rows.fvecs', metadata: 'tenants.csv' }, fvecs(VECTORS)],
  ];
  const figures = [];
  for (const [entry, content] of formats) {
    // With no graph, no figure is a matter of chance.
    const schema = schemaSql(4).replace(/CREATE INDEX.*/, '');
    const files = { 'schema.sql': schema, 'tenants.csv': TENANTS, [entry.path]: content };
    const report = await run(anyEngine, { config: own(entry), files });
    expect(report.corpora).toMatchObject([{ rows: 300, dimensions: 4 }]);
    figures.push(
      candidateOf(report, 'baseline').slices.map(({ name, builds: [{ chosen }] }) => {
        const { rows, trueRows, recall, fill } = chosen;
        return { name, rows, trueRows, recall, fill };
      }),
    );
  }
  expect(figures[0]).toContainEqual({
    name: 'medium scopes, near',
    rows: 20,
    trueRows: 20,
    recall: 1,
    fill: 1,
  });
  expect(figures).toEqual(formats.map(() => figures[0]));
});

describe.skipIf(!server)('files that psql wrote', { tags: 'integration' }, () => {
  const seed = useSeeding();
  const schema = `CREATE EXTENSION vector;
    CREATE TABLE notes (id bigint PRIMARY KEY, tenant text, content text, tags text[], meta jsonb, embedding vector(2));`;
  const insert = (contents) => `INSERT INTO notes
    SELECT 9007199254740992 + g, 't' || g % 2, (ARRAY[${contents}])[1 + g % 4], ARRAY['a "b"', NULL, 'c,\\d'],
      jsonb_build_object('id', 9007199254740993, 'of', 0.10), nullif(ARRAY[g / 7.0, 1e-9]::vector, '[1,1e-9]')
    FROM generate_series(1, 40) AS g`;
  const AWKWARD = String.raw`NULL, '', E'"a",\t|b\\N;\r\nc', 'é'`;
  const DIGEST = 'SELECT md5(string_agg(notes::text, chr(10) ORDER BY id)) FROM notes';

  test.each([
    ['CSV', AWKWARD, String.raw`\copy notes TO 'OUT' csv header`],
    ['CSV with tabs', AWKWARD, String.raw`\copy notes TO 'OUT' (FORMAT csv, HEADER, DELIMITER E'\t')`],
    ["COPY's text format", AWKWARD, String.raw`\copy notes TO 'OUT' (HEADER)`],
    ['unaligned output', `NULL, '"a" b', ' c, d ', '\\N'`, "\\a\nTABLE notes \\g 'OUT'"],
    ['JSON Lines', AWKWARD, "\\a\n\\t\nSELECT to_json(notes) FROM notes \\g 'OUT'"],
  ])('%s loads as the very rows that were exported', async (_, contents, command) => {
    const { content, digest } = await withProduction(`${schema} ${insert(contents)}`, ({ url, column }) =>
      inFolder({}, (out) =>
        inFolder({ 'export.sql': command.replace('OUT', join(out, 'rows')) }, async (root) => {
          succeeded(await psql(url, join(root, 'export.sql')));
          return { content: readFileSync(join(out, 'rows')), digest: (await column(DIGEST))[0] };
        }),
      ),
    );
    const sql = 'SELECT id FROM notes WHERE tenant = $2 ORDER BY embedding <-> $1 LIMIT 5';
    await seed({ schema, sql, ...own({ path: 'rows' }), files: { rows: content } }, async (workload, ask) => {
      expect(await ask(DIGEST)).toBe(digest);
      expect(workload.caveats).toEqual([containing('has 1 NULL vector')]);
    });
  });
});

describe('the config', () => {
  const files = { 'v.npy': gzipSync(npy(VECTORS)), 'm.csv': TENANTS, 'q.fvecs': fvecs(VECTORS) };
  const hash = createHash('sha256').update(files['v.npy']).digest('hex');
  const load = (entry) =>
    inFolder(projectFiles({ config: own({ path: 'v.npy', ...entry }), files }), (root) =>
      loadProject(join(root, 'advisor.yaml')),
    );

  test('pins the file as it is stored, and counts each file as an input', async () => {
    const { inputs, config } = await load({
      sha256: hash.toUpperCase(),
      metadata: 'm.csv',
      queries: 'q.fvecs',
    });
    expect(inputs).toMatchObject({
      'v.npy': hash,
      'm.csv': expect.any(String),
      'q.fvecs': expect.any(String),
    });
    expect(corpusFiles(config.corpora.own)).toEqual(Object.keys(files));
  });

  test.each([
    [{ sha256: 'a'.repeat(64) }, `v.npy is not the pinned file: its SHA-256 is ${hash}`],
    [{ sha256: 'abc' }, '64 hexadecimal digits'],
    [{ queries: 'gone.csv' }, 'gone.csv there is no such file'],
  ])('refuses %j', async (entry, expected) =>
    expect(await errorOf(load(entry))).toEqual(containing(expected)),
  );
});

test('a migration takes its scopes from the metadata of a binary file', { tags: 'integration' }, async () => {
  const files = {
    'v.npy': npy(vectors(300, 'rows', 32)),
    'm.jsonl': jsonLines(ROWS.map(({ tenant }) => ({ tenant }))),
  };
  const config = own({ path: 'v.npy', metadata: 'm.jsonl' });
  await inFolder(migratedProject({ config, files, candidates: { own: PER_SCOPE } }), async (root) => {
    await evaluateIn(root);
    const { notes } = await generateIn(root, { candidate: 'own', as: 'goose', dryRun: true });
    expect(notes.join()).toContain('It indexes 1 scope from m.jsonl.');
  });
});
