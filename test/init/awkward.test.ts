import { appendFileSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { advisor, flagsFor } from '../support/cli.js';
import { onFastestEngine } from '../support/engines.js';
import { inFolder } from '../support/project.js';

const PROJECT = {
  'db/migrations/0001_base.up.sql': `
CREATE SCHEMA ext;
CREATE EXTENSION vector SCHEMA ext;
CREATE SCHEMA kb;
CREATE ROLE kb_service NOLOGIN;
CREATE ROLE kb_admin NOLOGIN;
CREATE TYPE kb.stage AS ENUM ('draft', 'live', 'retired');
CREATE DOMAIN kb.slug AS text CHECK (VALUE ~ '^[a-z][a-z0-9-]+$');
CREATE TABLE kb.tenants (id uuid PRIMARY KEY, slug kb.slug NOT NULL UNIQUE);
CREATE TABLE kb.documents (
  tenant_id uuid NOT NULL REFERENCES kb.tenants,
  id bigint GENERATED ALWAYS AS IDENTITY,
  title text NOT NULL CHECK (length(title) BETWEEN 3 AND 80),
  PRIMARY KEY (tenant_id, id)
);
CREATE TABLE kb.chunks (
  tenant_id uuid NOT NULL,
  document_id bigint NOT NULL,
  ordinal int NOT NULL CHECK (ordinal >= 0),
  starts_at int NOT NULL,
  ends_at int NOT NULL,
  size int GENERATED ALWAYS AS (ends_at - starts_at) STORED,
  stage kb.stage NOT NULL,
  retired_at timestamptz,
  body text NOT NULL,
  embedding ext.vector(8) NOT NULL,
  PRIMARY KEY (tenant_id, document_id, ordinal),
  FOREIGN KEY (tenant_id, document_id) REFERENCES kb.documents (tenant_id, id),
  CHECK (ends_at > starts_at),
  CHECK ((stage = 'retired') = (retired_at IS NOT NULL))
);`,
  'db/migrations/0001_base.down.sql': 'DROP SCHEMA kb CASCADE;',
  'db/migrations/0002_isolate.up.sql': `
CREATE FUNCTION kb.tenant() RETURNS uuid LANGUAGE sql STABLE
  AS $$ SELECT nullif(current_setting('kb.tenant', true), '')::uuid $$;
DO $$
DECLARE name text;
BEGIN
  FOREACH name IN ARRAY ARRAY['documents', 'chunks'] LOOP
    EXECUTE format('ALTER TABLE kb.%I ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', name);
    EXECUTE format('CREATE POLICY own ON kb.%I USING (tenant_id = kb.tenant())', name);
    EXECUTE format('CREATE POLICY everything ON kb.%I TO kb_admin USING (true)', name);
  END LOOP;
  EXECUTE 'CREATE INDEX chunks_near ON kb.chunks USING hnsw (embedding ext.vector_cosine_ops) WHERE stage = ''live''';
END $$;
GRANT USAGE ON SCHEMA kb, ext TO kb_service, kb_admin;
GRANT SELECT ON ALL TABLES IN SCHEMA kb TO kb_service, kb_admin;`,
  'db/migrations/0002_isolate.down.sql': 'DROP INDEX kb.chunks_near;',
  'app/store.py': `
def nearest_chunks(conn, query, limit):
    return conn.execute(
        """
        SELECT d.title, c.body, 1 - (c.embedding <=> %s::vector) AS score
        FROM chunks c JOIN documents d ON (d.tenant_id, d.id) = (c.tenant_id, c.document_id)
        WHERE c.stage = 'live'
        ORDER BY c.embedding <=> %s::vector
        LIMIT %s
        """,
        (query, query, limit),
    )
`,
};

onFastestEngine('an awkward multi-tenant project', (engine) => {
  test('goes from init to a verdict with one line added, and that only to save time', () =>
    inFolder(PROJECT, async (cwd) => {
      const run = async (...args) => {
        const { status, stdout, stderr } = await advisor([...args, '--format', 'json', ...flagsFor(engine)], {
          cwd,
        });
        expect(status, stderr).toBeLessThan(2);
        return JSON.parse(stdout);
      };

      expect(await run('init')).toMatchObject({ version: 1, findings: [], files: ['advisor.yaml'] });
      expect(parse(readFileSync(join(cwd, 'advisor.yaml'), 'utf8'))).toEqual({
        schema: { migrations: 'db/migrations' },
        queries: {
          nearest_chunks: {
            sql: 'app/store.py#nearest_chunks',
            params: { 1: 'vector', 2: 'vector', 3: { value: 10 } },
            role: 'kb_service',
            settings: { 'kb.tenant': { scope: 'tenant_id' }, search_path: 'kb, public, ext' },
          },
        },
      });
      expect((await run('lint')).queries).toMatchObject([{ indexes: ['chunks_near'] }]);

      appendFileSync(
        join(cwd, 'advisor.yaml'),
        'corpora: { small: { kind: adversarial, inScope: 200, decoys: 200 } }\n',
      );
      const { candidates, findings } = await run('evaluate', '--builds', '1', '--jobs', '1');
      expect(candidates).toMatchObject([{ name: 'baseline', verdict: 'fail' }]);
      expect(findings.map(({ rule }) => rule).join()).toContain('starvation');
    }));
});
