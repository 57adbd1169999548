import { startCluster } from '../../src/postgres/sandbox/cluster.js';

/** Starts one throwaway cluster for the whole suite, from the binaries that ADVISOR_TEST_PG_BIN names. */
export default async function setup({ provide }) {
  const pgBin = process.env.ADVISOR_TEST_PG_BIN;
  if (!pgBin) {
    const advice = 'Set ADVISOR_TEST_PG_BIN to the bin folder of a Postgres with pgvector, or run .ci/run.';
    if (process.env.CI) throw new Error(`In CI the server tests may not be skipped. ${advice}`);
    return () => console.warn(`Skipped every test on the server engine. ${advice}`);
  }
  const cluster = await startCluster(pgBin);
  provide('pgBin', pgBin);
  provide('server', `postgres://postgres@/postgres?host=${encodeURIComponent(cluster.address.host)}`);
  return () => cluster.stop();
}
