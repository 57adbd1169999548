import { statfsSync } from 'node:fs';
import { startCluster } from '../../src/postgres/sandbox/cluster.js';

const MEMORY = '/dev/shm';
const ENOUGH_BYTES = 4e9;

/** Starts one throwaway cluster for the whole suite, from the binaries that ADVISOR_TEST_PG_BIN names. */
export default async function setup({ provide }) {
  const pgBin = process.env.ADVISOR_TEST_PG_BIN;
  if (!pgBin) {
    const advice = 'Set ADVISOR_TEST_PG_BIN to the bin folder of a Postgres with pgvector, or run .ci/run.';
    if (process.env.CI) throw new Error(`In CI the server tests may not be skipped. ${advice}`);
    return () => console.warn(`Skipped every test on the server engine. ${advice}`);
  }
  const cluster = await startInMemory(pgBin);
  provide('pgBin', pgBin);
  provide('server', `postgres://postgres@/postgres?host=${encodeURIComponent(cluster.address.host)}`);
  return () => cluster.stop();
}

/** The tests copy and drop thousands of databases, which is quicker in memory than on a disk. */
async function startInMemory(pgBin) {
  const room = process.platform === 'linux' && statfsSync(MEMORY);
  if (!room || room.bavail * room.bsize < ENOUGH_BYTES) return startCluster(pgBin);
  const usual = process.env.TMPDIR;
  process.env.TMPDIR = MEMORY;
  try {
    return await startCluster(pgBin);
  } finally {
    if (usual === undefined) delete process.env.TMPDIR;
    else process.env.TMPDIR = usual;
  }
}
