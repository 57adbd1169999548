// The worker thread of load-export.ts. It imports the user's module and posts the SQL of one export.
import { parentPort, workerData } from 'node:worker_threads';
import { createJiti } from 'jiti';

const { path, name } = workerData as { path: string; name: string };
const exports = await createJiti(path, { fsCache: false }).import<Record<string, unknown>>(path);
const value = exports[name];
// The export may be a query object. node-postgres and Prisma keep its SQL in `text`, most other libraries in `sql`.
const { text, sql } = Object(value) as Record<string, unknown>;
parentPort?.postMessage([value, text, sql].find((field) => typeof field === 'string'));
