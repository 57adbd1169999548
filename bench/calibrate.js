// Fits the weights of src/measure/probe/pass.ts: how many microseconds each counted thing costs.
// Usage: node bench/calibrate.js (--pg-bin DIR | --server URL)
import { WORK_WEIGHTS } from '../dist/measure/probe/counters.js';
import { evaluateFiles, printTable } from './support.js';

const EXACT = `-- advisor: replaces recall
  SELECT id, content FROM items WHERE tenant = $2 ORDER BY (embedding <=> $1) + 0 LIMIT 10;`;

const samples = [];
for (const dimensions of [16, 128, 384, 768, 1536]) {
  const report = await evaluateFiles({
    'schema.sql': `
      CREATE EXTENSION vector;
      CREATE TABLE items (id bigserial PRIMARY KEY, tenant int NOT NULL, content text, embedding vector(${dimensions}));
      CREATE INDEX ON items USING hnsw (embedding vector_cosine_ops);`,
    'recall.sql': 'SELECT id, content FROM items WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 10',
    'advisor.yaml': `
      schema: { file: schema.sql }
      queries: { recall: { sql: recall.sql } }
      corpora: { typical: { kind: realistic, rows: 12000, scopes: 40 } }
      postgres: { settings: { random_page_cost: 1.1 } }
      bars: { p95Ms: 1000 } # a latency bar warms the caches first`,
    'candidates/wide.sql': 'SET LOCAL hnsw.ef_search = 200; SET LOCAL enable_sort = off;',
    'candidates/iterative.sql': 'SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL enable_sort = off;',
    'candidates/scan.sql': EXACT,
    'candidates/btree.sql': `CREATE INDEX ON items (tenant);\n${EXACT}`,
  });
  for (const { chosen } of report.candidates.flatMap(({ slices }) =>
    slices.flatMap(({ builds }) => builds),
  )) {
    // Counts are means, so only a slice whose probes take about equally long says anything of its median.
    if (chosen.p95Ms > 2 * chosen.p50Ms) continue;
    const { buffers, rowsRead, distances, p50Ms } = chosen;
    // The last two stand for the round trip and for parsing the query vector, which no candidate changes.
    samples.push({
      counts: [buffers, rowsRead, distances, distances * dimensions, 1, dimensions],
      micros: 1000 * p50Ms,
    });
  }
}

const predict = (weights, { counts }) =>
  counts.reduce((total, count, index) => total + count * weights[index], 0);

/** Least squares on the relative error, by coordinate descent. Only the weights at `free` move, and none below zero. */
function fit(start, free) {
  const weights = [...start];
  for (let sweep = 0; sweep < 5000; sweep++) {
    for (const index of free) {
      let [slope, curve] = [0, 0];
      for (const sample of samples) {
        const share = sample.counts[index] / sample.micros;
        slope += share * (1 - predict(weights, sample) / sample.micros);
        curve += share ** 2;
      }
      weights[index] = Math.max(0, weights[index] + slope / curve);
    }
  }
  return weights;
}

const models = {
  fitted: fit([0, 0, 0, 0, 0, 0], [0, 1, 2, 3, 4, 5]),
  'in use': fit([...Object.values(WORK_WEIGHTS), 0, 0], [4, 5]),
  'buffers alone': fit([0, 0, 0, 0, 0, 0], [0, 4, 5]),
};
printTable(
  ['Weights', ...Object.keys(WORK_WEIGHTS), 'Median error', '90th percentile'],
  Object.entries(models).map(([name, weights]) => {
    const errors = samples
      .map((sample) => Math.abs(predict(weights, sample) / sample.micros - 1))
      .sort((a, b) => a - b);
    const percent = (share) => `${Math.round(100 * errors[Math.floor(share * errors.length)])}%`;
    return [
      name,
      ...weights.slice(0, 4).map((weight) => Number(weight.toPrecision(2))),
      percent(0.5),
      percent(0.9),
    ];
  }),
);
console.log(`\n${samples.length} slices.`);
