// A table of equal tenants, so that no size class singles one out.
import { range } from '../../src/core/collections.js';
import { Random } from '../../src/corpus/random.js';
import { migratedProject } from './production.js';

const COLUMNS = 'id bigserial, tenant text NOT NULL, content text, embedding vector(16) NOT NULL';

export const HNSW = 'USING hnsw (embedding vector_cosine_ops)';
/** A graph so sparse that it finds well under 80% of the nearest rows in every build. */
export const WEAK = `${HNSW} WITH (m = 2, ef_construction = 4)`;

export const sharedGraph = `CREATE EXTENSION vector;
CREATE TABLE notes (${COLUMNS}, PRIMARY KEY (id));
CREATE INDEX notes_hnsw ON notes ${HNSW};`;

export const ownGraph = (tenant, method = HNSW) =>
  `CREATE INDEX notes_t${tenant} ON notes ${method} WHERE tenant = 't${tenant}';`;

/** `methodOf` gives the index of each tenant's partition. */
export const partitioned = (tenants, methodOf = () => HNSW) =>
  [
    `CREATE EXTENSION vector;\nCREATE TABLE notes (${COLUMNS}, PRIMARY KEY (tenant, id)) PARTITION BY LIST (tenant);`,
    ...range(tenants).map(
      (n) => `CREATE TABLE part_${n} PARTITION OF notes FOR VALUES IN ('t${n}');
CREATE INDEX part_${n}_hnsw ON part_${n} ${methodOf(n)};`,
    ),
  ].join('\n');

/** `sizes` has the number of rows of t0, t1 and so on. */
export function tenantProject({ sizes, schema, settings, config, ...rest }) {
  const random = new Random(1, 'tenants');
  const rows = sizes.flatMap((size, n) =>
    range(size).map(() => `t${n},"[${[...random.normals(16)].map((each) => each.toFixed(3)).join()}]"`),
  );
  return migratedProject({
    schema,
    query: { settings: { enable_sort: 'off', ...settings } },
    config: { bars: { recall: 0.9 }, corpora: { own: { kind: 'file', path: 'rows.csv' } }, ...config },
    files: {
      'recall.sql': 'SELECT id, tenant FROM notes WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 10',
      'rows.csv': ['tenant,embedding', ...random.shuffled(rows), ''].join('\n'),
    },
    ...rest,
  });
}
