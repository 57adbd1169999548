import { afterAll, afterEach, beforeAll, vi } from 'vitest';
import { startCluster } from '../../src/postgres/sandbox/cluster.js';
import { pgBin } from '../support/engines.js';
import { connect } from '../support/schema.js';

export const PASSWORD = 'hunter2-secret';
export const sampleOf = (more = {}) => ({ live: { kind: 'database', urlEnv: 'LIVE_URL', ...more } });
/** A random vector, for a SELECT whose rows are numbered by g. */
export const VECTOR = '(SELECT array_agg(random() - 0.5) FROM generate_series(1, 8) WHERE g > 0)::vector';

/**
 * Starts a cluster to play production. The result makes a database in it, lets the role `sampler`
 * select from its tables, runs `after`, and points LIVE_URL at it.
 */
export function useLive() {
  const clients = [];
  let [cluster, made] = [undefined, 0];
  beforeAll(async () => {
    cluster = await startCluster(pgBin);
    const admin = await connect(cluster.address);
    await admin.query('CREATE ROLE sampler LOGIN; CREATE ROLE seed_reader');
    await admin.end();
  });
  afterEach(async () => {
    vi.unstubAllEnvs();
    for (const client of clients.splice(0)) await client.end();
  });
  afterAll(() => cluster.stop());

  return async (sql, after = '') => {
    const database = `live_${++made}`;
    const admin = await connect(cluster.address);
    await admin.query(`CREATE DATABASE ${database}`);
    await admin.end();
    const client = await connect({ ...cluster.address, database });
    clients.push(client);
    await client.query(`CREATE EXTENSION IF NOT EXISTS vector; SELECT setseed(0.5); ${sql};
      GRANT SELECT ON ALL TABLES IN SCHEMA public TO sampler; ${after}; ANALYZE`);
    const url = `postgres://sampler:${PASSWORD}@/${database}?host=${encodeURIComponent(cluster.address.host)}`;
    vi.stubEnv('LIVE_URL', url);
    const ask = async (text) => Object.values((await client.query(text)).rows[0])[0];
    return { client, database, url, ask };
  };
}
