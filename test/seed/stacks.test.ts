// Schemas in the style of common stacks, and one that is awkward on purpose.
// @module-tag integration
import { expect, test } from 'vitest';
import { onFastestEngine } from '../support/engines.js';
import { run, sliceOf } from '../support/project.js';
import { expectSeeded, READER, useSeeding } from '../support/seeding.js';

const seed = useSeeding();

const LANGCHAIN = `CREATE TABLE langchain_pg_collection (uuid uuid PRIMARY KEY, name varchar NOT NULL UNIQUE, cmetadata json);
  CREATE TABLE langchain_pg_embedding (id varchar PRIMARY KEY, collection_id uuid REFERENCES langchain_pg_collection ON DELETE CASCADE,
    embedding vector, document varchar, cmetadata jsonb);`;

const STACKS = {
  'LangChain, by collection name': {
    schema: LANGCHAIN,
    sql: `SELECT e.*, e.embedding <=> $1 AS distance FROM langchain_pg_embedding e JOIN langchain_pg_collection c ON e.collection_id = c.uuid
      WHERE c.name = $2 AND jsonb_path_match(e.cmetadata, '$.topic == $value', '{"value": "animals"}') ORDER BY distance LIMIT 4`,
    columns: { 'langchain_pg_embedding.embedding': 'embedding::vector(8)' },
    has: ['langchain_pg_collection HAVING count(*) = 2'],
    scopes: 6,
  },
  'LangChain, in one collection': {
    schema: LANGCHAIN.replace(' NOT NULL UNIQUE', ''),
    sql: `SELECT id FROM langchain_pg_embedding WHERE collection_id = (SELECT uuid FROM langchain_pg_collection WHERE name = 'docs')
      ORDER BY embedding::vector(8) <=> $1 LIMIT 4`,
  },
  LlamaIndex: {
    schema: `CREATE TABLE data_items (id bigserial PRIMARY KEY, text varchar NOT NULL, metadata_ json, node_id varchar, embedding vector(8),
      text_search_tsv tsvector GENERATED ALWAYS AS (to_tsvector('english', text)) STORED);`,
    sql: `SELECT data_items.node_id, data_items.metadata_, data_items.embedding <=> $1 AS distance FROM public.data_items
      WHERE metadata_->>'user_id' = $2 AND (metadata_->>'page')::float >= 2.5 AND metadata_::jsonb->'tags' ?| array['a', 'b']
      ORDER BY distance ASC LIMIT 5`,
    scopes: 6,
  },
  'Supabase document sections': {
    schema: `${READER} CREATE SCHEMA auth; CREATE TABLE auth.users (id uuid PRIMARY KEY, email varchar(255));
      CREATE FUNCTION auth.uid() RETURNS uuid LANGUAGE sql STABLE AS $$ SELECT nullif(current_setting('request.jwt.claim.sub', true), '')::uuid $$;
      CREATE TABLE documents (id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY, name text NOT NULL,
        owner_id uuid NOT NULL REFERENCES auth.users DEFAULT auth.uid());
      CREATE TABLE document_sections (id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
        document_id bigint NOT NULL REFERENCES documents, content text NOT NULL, embedding vector(8));
      ALTER TABLE document_sections ENABLE ROW LEVEL SECURITY;
      CREATE POLICY own ON document_sections FOR SELECT TO seed_reader
        USING (document_id IN (SELECT id FROM documents WHERE owner_id = (SELECT auth.uid())));
      CREATE FUNCTION match_sections(wanted vector(8), wanted_count int) RETURNS SETOF document_sections LANGUAGE sql
        AS $$ SELECT * FROM document_sections ORDER BY embedding <#> wanted LIMIT wanted_count $$;
      GRANT USAGE ON SCHEMA auth TO seed_reader; GRANT SELECT ON documents, document_sections TO seed_reader;`,
    sql: 'SELECT content FROM match_sections($1, 5)',
    query: { role: 'seed_reader', settings: { 'request.jwt.claim.sub': { scope: 'documents.owner_id' } } },
    scopes: 6,
  },
  'Prisma, with the vector in a side table': {
    schema: `CREATE TYPE "Status" AS ENUM ('DRAFT', 'READY'); CREATE TABLE "User" ("id" text PRIMARY KEY);
      CREATE TABLE "Asset" ("id" text PRIMARY KEY, "ownerId" text NOT NULL REFERENCES "User", "status" "Status" NOT NULL DEFAULT 'DRAFT',
        "deletedAt" timestamp(3), "updatedAt" timestamp(3) NOT NULL);
      CREATE TABLE "AssetVector" ("assetId" text PRIMARY KEY REFERENCES "Asset", "vec" vector(8) NOT NULL);`,
    sql: `SELECT "Asset"."id" FROM "Asset" JOIN "AssetVector" ON "AssetVector"."assetId" = "Asset"."id"
      WHERE "ownerId" = ANY ($2::text[]) AND "status" = 'READY'::"Status" AND "deletedAt" IS NULL ORDER BY "vec" <=> $1 LIMIT 5`,
    has: ['"Asset" HAVING count(*) = 180'],
    scopes: 6,
  },
};

test.each(Object.entries(STACKS))('%s', (_, project) => expectSeeded(seed, project));

const AWKWARD = `${READER} CREATE SCHEMA ext; CREATE EXTENSION vector SCHEMA ext; CREATE SCHEMA app;
  CREATE DOMAIN app.slug AS text CHECK (VALUE ~ '^[a-z][a-z0-9-]{2,30}$');
  CREATE TYPE app.stage AS ENUM ('queued', 'ready', 'failed');
  CREATE TABLE app.tenants (id uuid PRIMARY KEY, slug app.slug NOT NULL UNIQUE, seats int NOT NULL CHECK (seats BETWEEN 5 AND 500));
  CREATE TABLE app.documents (
    tenant_id uuid REFERENCES app.tenants, id bigint GENERATED ALWAYS AS IDENTITY, stage app.stage NOT NULL DEFAULT 'queued',
    error text, ready_at timestamptz, created_at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (tenant_id, id),
    CHECK (stage <> 'failed' OR error IS NOT NULL), CHECK (stage <> 'ready' OR ready_at IS NOT NULL AND ready_at >= created_at));
  CREATE TABLE app.passages (
    tenant_id uuid, document_id bigint, ordinal int CHECK (ordinal >= 0), span_from int NOT NULL, span_to int NOT NULL,
    body text NOT NULL CHECK (length(body) <= 200), embedding ext.vector(16) NOT NULL, PRIMARY KEY (tenant_id, document_id, ordinal),
    FOREIGN KEY (tenant_id, document_id) REFERENCES app.documents, CHECK (span_from < span_to));
  CREATE INDEX ON app.passages USING hnsw (embedding ext.vector_cosine_ops);
  CREATE FUNCTION app.tenant() RETURNS uuid LANGUAGE sql STABLE RETURN current_setting('app.tenant')::uuid;
  ${['documents', 'passages']
    .map(
      (table) => `ALTER TABLE app.${table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
    CREATE POLICY own ON app.${table} USING (tenant_id = app.tenant());`,
    )
    .join('')}
  GRANT USAGE ON SCHEMA app, ext TO seed_reader; GRANT SELECT ON ALL TABLES IN SCHEMA app TO seed_reader;`;

onFastestEngine('an awkward multi-tenant schema', (engine) => {
  test('starves on generated rows, with every constraint and policy in place', async () => {
    const report = await run(engine, {
      config: { corpora: { worst: { kind: 'adversarial', inScope: 100, decoys: 600 } } },
      query: { role: 'seed_reader', settings: { 'app.tenant': { scope: 'tenant_id' }, enable_sort: 'off' } },
      files: {
        'schema.sql': AWKWARD,
        'recall.sql': `SELECT p.body FROM app.passages p JOIN app.documents d ON d.tenant_id = p.tenant_id AND d.id = p.document_id
          WHERE d.stage = 'ready' ORDER BY p.embedding OPERATOR(ext.<=>) $1 LIMIT 10`,
      },
    });
    expect(sliceOf(report, 'baseline', 'crowded scope').builds[0].chosen).toMatchObject({
      rows: 0,
      trueRows: 10,
    });
    expect(report.caveats).toEqual([]);
  });
});
