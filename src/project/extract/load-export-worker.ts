import { parentPort, workerData } from 'node:worker_threads';
import { createJiti } from 'jiti';

const { path, name } = workerData as { path: string; name: string };
const exports = await createJiti(path, { fsCache: false }).import<Record<string, unknown>>(path);
const value = exports[name];
// node-postgres and Prisma keep the SQL under text, and most other libraries under sql.
const { text, sql } = Object(value) as Record<string, unknown>;
parentPort?.postMessage([value, text, sql].find((each) => typeof each === 'string'));
