// A live database to audit, and an application that searches it.
import { afterAll, beforeAll } from 'vitest';
import { startOwnServer } from '../support/own-server.js';

export const SEARCH =
  'SELECT id, body FROM chunks WHERE tenant = $1 ORDER BY embedding <=> $2::vector LIMIT 10';
export const SMALL_TENANTS = ['acme', 'globex', 'initech'];

/** SQL for a random vector of 8 dimensions. It reads `g`, so that it is drawn anew for each row. */
export const RANDOM_VECTOR =
  '(SELECT array_agg(random() - 0.5) FROM generate_series(1, 8) WHERE g > 0)::vector';

/**
 * 6,000 rows, of which `whale` has 94% and three small tenants 2% each. With no btree, every search takes the vector
 * index, so in every build the small tenants starve and `whale` does not. The roles `app` and `reader` may only SELECT.
 */
export const CHUNKS = `
  CREATE TABLE chunks (id bigserial PRIMARY KEY, tenant text NOT NULL, body text NOT NULL, embedding vector(8) NOT NULL);
  INSERT INTO chunks (tenant, body, embedding)
  SELECT coalesce((ARRAY['acme', 'globex', 'initech'])[g % 50 + 1], 'whale'), repeat('x', 400), ${RANDOM_VECTOR}
  FROM generate_series(1, 6000) AS g;
  CREATE INDEX chunks_hnsw ON chunks USING hnsw (embedding vector_cosine_ops);
  GRANT SELECT ON chunks TO app, reader;
  ANALYZE chunks;`;

export const SERVER_SETTINGS = {
  shared_preload_libraries: 'pg_stat_statements',
  random_page_cost: 1.1,
  log_line_prefix: '%m [%p] %q%u@%d ',
};

export const ROLES = 'CREATE ROLE app LOGIN; CREATE ROLE reader LOGIN; GRANT pg_read_all_stats TO reader';

export const randomVector = () => JSON.stringify(Array.from({ length: 8 }, () => Math.random() - 0.5));

/** Makes a database on a server, and returns the means to reach it. */
export async function makeDatabase(server, name, sql = CHUNKS) {
  await server.query(`CREATE DATABASE ${name}`);
  const query = (text, user = 'postgres') => server.query(text, { user, database: name });
  await query(`CREATE EXTENSION vector; CREATE EXTENSION pg_stat_statements; ${sql}`);
  return {
    name,
    query,
    url: (user = 'reader') => server.url(user, name),
    /** Runs `work` on a connection of the application's. */
    async asApplication(work, user = 'app') {
      const client = await server.connect(user, name);
      return work(client).finally(() => client.end());
    },
  };
}

/** Sends the usual search a few times, so that pg_stat_statements has it. */
export function sendSearches(database, text = SEARCH) {
  return database.asApplication(async (client) => {
    for (const tenant of ['whale', 'acme', 'whale']) await client.query(text, [tenant, randomVector()]);
  });
}

/** One server for the tests of a group. Each test makes its own database on it. */
export function useAuditServer(options = {}) {
  let server;
  let made = 0;
  beforeAll(async () => {
    server = startOwnServer({ ...options, settings: { ...SERVER_SETTINGS, ...options.settings } });
    await server.query(ROLES);
  });
  afterAll(() => server.stop());
  return { server: () => server, database: (sql = CHUNKS) => makeDatabase(server, `audited_${++made}`, sql) };
}

/** Each scope's verdict, by its values. */
export function verdicts({ scopes }) {
  return Object.fromEntries(scopes.map(({ scope, verdict }) => [Object.values(scope).join(), verdict]));
}

export const STARVED = { whale: 'pass', acme: 'fail', globex: 'fail', initech: 'fail' };
export const HEALTHY = { whale: 'pass', acme: 'pass', globex: 'pass', initech: 'pass' };
