// The project that the speed benchmark measures: the example's table and remedies, at any size.
export const schemaSql = (dimensions) => `
  CREATE EXTENSION vector;
  CREATE TABLE memories (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    namespace text NOT NULL,
    content text NOT NULL,
    embedding vector(${dimensions})
  );
  CREATE INDEX memories_hnsw ON memories USING hnsw (embedding vector_cosine_ops);`;

export const RECALL = `SELECT id, content FROM memories WHERE namespace = $2 ORDER BY embedding <=> $1 LIMIT 50`;

export const BTREE = 'CREATE INDEX memories_namespace ON memories (namespace);';
export const partialSql = (namespace) =>
  `CREATE INDEX ON memories USING hnsw (embedding vector_cosine_ops) WHERE namespace = ${namespace};`;

export const CANDIDATES = {
  btree: BTREE,
  'ef-search-200': 'SET LOCAL hnsw.ef_search = 200;',
  'iterative-scan': 'SET LOCAL hnsw.iterative_scan = strict_order;',
  'exact-fallback': 'SET LOCAL hnsw.ef_search = 50;\n-- advisor: fallback exact',
  'partial-hnsw': `-- advisor: for-each namespace min-rows=500\n${partialSql(":'namespace'")}\n${BTREE}\nDROP INDEX memories_hnsw;\nSET LOCAL hnsw.ef_search = 50;`,
};

export function speedProject(corpus, dimensions, candidates = CANDIDATES, statements = 1) {
  const names = Array.from({ length: statements }, (_, index) => `recall${index || ''}`);
  return {
    'schema.sql': schemaSql(dimensions),
    'recall.sql': RECALL,
    'advisor.yaml': JSON.stringify({
      schema: { file: 'schema.sql' },
      queries: Object.fromEntries(names.map((name) => [name, { sql: 'recall.sql' }])),
      corpora: { rows: corpus },
      postgres: { settings: { random_page_cost: 1.1 } },
    }),
    ...Object.fromEntries(Object.entries(candidates).map(([name, sql]) => [`candidates/${name}.sql`, sql])),
  };
}
