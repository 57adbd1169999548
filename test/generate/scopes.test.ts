// Real scopes reach the migration whatever they hold, and invented ones never do.
// @module-tag integration
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { server } from '../support/engines.js';
import {
  AWKWARD,
  evaluateIn,
  generateIn,
  indexedScopes,
  STORED,
  migratedProject,
  nodePgMigrate,
  PER_SCOPE,
  psql,
  squawk,
  succeeded,
  useEvaluated,
  withProduction,
} from '../support/production.js';
import { containing, failureOf, inFolder, insertRows, schemaSql } from '../support/project.js';

const SCOPED = `${PER_SCOPE}\n${STORED}`;
const FILL = `INSERT INTO notes (tenant, content, embedding)
  SELECT tenant, '', array_fill(g, '{32}')::vector FROM unnest($1::text[]) AS tenant, generate_series(1, 100) AS g`;

describe.skipIf(!server).each([
  ['found when it runs', {}, ['node-pg-migrate', 'psql']],
  [
    'listed in the config',
    { generate: { scopes: { tenant: AWKWARD } } },
    ['node-pg-migrate', 'psql', 'sql', 'goose', 'flyway', 'dbmate'],
  ],
])('awkward scopes, %s,', (_, config, formats) => {
  const project = useEvaluated(migratedProject({ config, candidates: { fix: SCOPED } }));

  it.each(formats)('each get an index of their own as %s', async (as) => {
    const { out, files, outcome } = await project.generate({ as });
    expect(outcome).toBe('written');
    if (as !== 'node-pg-migrate') {
      expect(await squawk(files.filter((file) => file.endsWith('.sql')))).toEqual([]);
    }
    for (const file of files) expect(readFileSync(file, 'utf8')).not.toMatch(/tenant-\d|^\\q|\r/m);
    // Their own runners read these, and the rehearsal has read them back.
    if (as === 'goose' || as === 'dbmate') return;

    await withProduction(schemaSql(), async (production) => {
      await production.client.query(FILL, [AWKWARD]);
      const { url } = production;
      succeeded(await (as === 'node-pg-migrate' ? nodePgMigrate(url, out, 'up') : psql(url, files[0])));
      expect(await indexedScopes(production)).toEqual(AWKWARD.toSorted());
    });
  });
});

describe.skipIf(!server)('max-scopes', () => {
  const project = useEvaluated(
    migratedProject({ candidates: { fix: SCOPED.replace('min-rows=100', '$& max-scopes=2') } }),
  );

  it.each(['node-pg-migrate', 'psql'])(
    "leaves production's largest scopes with an index, as %s",
    async (as) => {
      const { out, files } = await project.generate({ as });
      await withProduction(schemaSql(), async (production) => {
        await production.client.query(FILL, [['a', 'b', 'b', 'c', 'c', 'c', 'd']]);
        const { url } = production;
        succeeded(await (as === 'node-pg-migrate' ? nodePgMigrate(url, out, 'up') : psql(url, files[0])));
        expect(await indexedScopes(production)).toEqual(['b', 'c']);
      });
    },
  );
});

describe('a format that cannot look scopes up', () => {
  it('is refused while only generated ones are known', () =>
    inFolder(migratedProject({ candidates: { fix: SCOPED } }), async (root) => {
      await evaluateIn(root);
      expect(await failureOf(generateIn(root, { as: 'goose' }))).toMatchObject({
        file: 'candidates/fix.sql',
        message: containing('must name each tenant'),
        help: containing('generate.scopes'),
      });
    }));

  it("takes the large ones of the user's own rows", () => {
    const row = (index) =>
      `${index < 130 ? 'big' : index < 240 ? 'large' : 'small'},"[${Array.from({ length: 32 }, (_, axis) => Math.sin(index * (axis + 1)))}]"`;
    const files = {
      'rows.csv': ['Tenant,embedding', ...Array.from({ length: 270 }, (_, index) => row(index))].join('\n'),
    };
    const config = { corpora: { own: { kind: 'file', path: 'rows.csv' } } };
    return inFolder(migratedProject({ config, files, candidates: { fix: SCOPED } }), async (root) => {
      await evaluateIn(root);
      const { migration, notes } = await generateIn(root, { candidate: 'fix', as: 'goose', dryRun: true });
      expect(new Set(migration[0].text.match(/(?<=tenant = ')\w+/g))).toEqual(new Set(['big', 'large']));
      expect(notes.join()).toContain('It indexes 2 scopes from rows.csv.');
    });
  });

  it('reads a listed scope as it is written, over several columns too', () => {
    const sql = `-- advisor: for-each tenant, region min-rows=100
      CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops) WHERE region = :'region' AND tenant = :'tenant';
      DROP INDEX notes_hnsw;`;
    const files = migratedProject({
      schema: schemaSql().replace('content text', 'region int NOT NULL, content text'),
      files: {
        'recall.sql':
          'SELECT id FROM notes WHERE tenant = $2 AND region = $3 AND embedding IS NOT NULL ORDER BY embedding <=> $1 LIMIT 10',
      },
      candidates: { fix: sql },
    });
    files['advisor.yaml'] += 'generate:\n  scopes:\n    tenant, region: [[007, 3], [1.50, 4]]\n';
    return inFolder(files, async (root) => {
      await evaluateIn(root);
      const { migration } = await generateIn(root, { as: 'sql', dryRun: true });
      expect(migration[0].text).toContain(`(region = '3'::integer) AND (tenant = '007'::text)`);
      expect(migration[0].text).toContain(`(region = '4'::integer) AND (tenant = '1.50'::text)`);
    });
  });
});

describe('a scope that was copied from a report on generated rows', () => {
  const schema = `CREATE TABLE tenants (slug text PRIMARY KEY); ${schemaSql().replace('tenant text', '$& REFERENCES tenants')}`;
  const project = useEvaluated(
    migratedProject({
      schema,
      candidates: {
        index: `CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops)\n  WHERE tenant = 'slug-1';\nDROP INDEX notes_hnsw;`,
        statement: `-- advisor: replaces recall\nSELECT id, content FROM notes WHERE tenant = $2 AND tenant <> 'tenant-77' ORDER BY (embedding <=> $1) + 0 LIMIT 20;`,
      },
    }),
  );

  it.each([
    ['index', 'slug-1'],
    ['statement', 'tenant-77'],
  ])('is refused in a new %s', async (candidate, scope) => {
    expect(await failureOf(project.generate({ candidate, force: true }))).toMatchObject({
      line: 2,
      message: `${scope} is a tenant that advisor made up for its test rows`,
    });
  });
});

it('a second migration builds only the listed scopes that are new, and a misspelt column is refused', () => {
  const candidates = { fix: `${PER_SCOPE.split('\n').slice(0, 2).join('\n')}\n${STORED}` };
  return inFolder(migratedProject({ candidates }), async (root) => {
    const generateWith = async (scopes) => {
      writeFileSync(
        join(root, 'advisor.yaml'),
        migratedProject({ config: { generate: { scopes } } })['advisor.yaml'],
      );
      await evaluateIn(root);
      return generateIn(root, { candidate: 'fix' });
    };
    expect((await failureOf(generateWith({ tenants: ['acme'] }))).help).toBe('did you mean tenant?');
    await generateWith({ tenant: ['acme'] });
    const { migration } = await generateWith({ tenant: ['acme', 'globex'] });
    expect(new Set(migration[0].text.match(/(?<=tenant = ')\w+/g))).toEqual(new Set(['globex']));
  });
});

it("gives a corpus of the user's own the per-scope indexes that production has", () => {
  const files = { 'seed.sql': insertRows(330, `CASE WHEN g <= 30 THEN 'small' ELSE 'real-' || g % 2 END`) };
  const config = { corpora: { own: { kind: 'sql', file: 'seed.sql' } } };
  return inFolder(migratedProject({ config, files, candidates: { fix: PER_SCOPE } }), async (root) => {
    await evaluateIn(root);
    await generateIn(root, { candidate: 'fix' });
    const [{ indexes }] = (await evaluateIn(root)).candidates;
    expect(indexes.map(({ predicate }) => /'(.*)'/.exec(predicate)[1]).sort()).toEqual(['real-0', 'real-1']);
  });
});
