// Holds advisor audit against plain SQL on real vectors, and measures what it costs a server.
//
//   node bench/audit.js --server URL --data FOLDER [--only agreement,healthy,million]
//
// The server must preload pg_stat_statements. docs/benchmarks.md has the method.
import { measureAgreement, measureHealthy } from './audit/agreement.js';
import { measureMillion } from './audit/million.js';
import { ensureLoaded } from './full-size/production.js';
import { SETS } from './full-size/vectors.js';
import { flags } from './support.js';

const PARTS = { agreement: measureAgreement, healthy: measureHealthy, million: measureMillion };
const set = SETS.find(({ name }) => name === 'glove');

await ensureLoaded(set);
for (const [name, measure] of Object.entries(PARTS)) {
  if (flags.only?.split(',').includes(name) ?? true) await measure(set);
}
