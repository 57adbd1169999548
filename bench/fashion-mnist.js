// advisor on real vectors: the first 30,000 Fashion-MNIST images, with the label as the namespace.
// Usage: node bench/fashion-mnist.js (--pg-bin DIR | --server URL) [--builds N] [--seed N] [--data DIR]
// The images are by Zalando Research (MIT licence), from Debian's dataset-fashion-mnist.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { evaluateFiles, flags, printTable } from './support.js';

const IMAGES = 30_000;
const PIXELS = 784;
const folder = flags.data ?? '/usr/share/datasets/fashion-mnist';
if (!existsSync(folder)) {
  console.error(
    `${folder} is missing: apt-get install dataset-fashion-mnist, or name its folder with --data`,
  );
  process.exit(2);
}

const read = (name, headerBytes) => gunzipSync(readFileSync(join(folder, name))).subarray(headerBytes);
const images = read('train-images-idx3-ubyte.gz', 16);
const labels = read('train-labels-idx1-ubyte.gz', 8);
const rows = Array.from({ length: IMAGES }, (_, index) => {
  return `${labels[index]},"[${images.subarray(index * PIXELS, (index + 1) * PIXELS).join()}]"\n`;
});

const BTREE = 'CREATE INDEX images_namespace ON images (namespace);';
const report = await evaluateFiles({
  'images.csv': `namespace,embedding\n${rows.join('')}`,
  'schema.sql': `
    CREATE EXTENSION vector;
    CREATE TABLE images (id bigserial PRIMARY KEY, namespace text NOT NULL, embedding vector(${PIXELS}));
    CREATE INDEX images_hnsw ON images USING hnsw (embedding vector_l2_ops);`,
  'recall.sql': 'SELECT id FROM images WHERE namespace = $2 ORDER BY embedding <-> $1 LIMIT 10',
  'advisor.yaml': `
    schema: { file: schema.sql }
    queries: { recall: { sql: recall.sql } }
    corpora: { fashion: { kind: file, path: images.csv } }
    postgres: { settings: { random_page_cost: 1.1 } }`,
  'candidates/btree.sql': BTREE,
  'candidates/ef-search-200.sql': 'SET LOCAL hnsw.ef_search = 200;',
  'candidates/iterative-scan.sql': 'SET LOCAL hnsw.iterative_scan = relaxed_order;',
  'candidates/btree-exact.sql': `${BTREE}
    -- advisor: replaces recall
    SELECT id FROM (SELECT * FROM images WHERE namespace = $2 OFFSET 0) AS images
    ORDER BY embedding <-> $1 LIMIT 10;`,
  'candidates/partial-hnsw.sql': `
    -- advisor: for-each namespace
    CREATE INDEX ON images USING hnsw (embedding vector_l2_ops) WHERE namespace = :'namespace';`,
});

printTable(
  [
    'Candidate',
    'Verdict',
    'Own label: recall',
    'Other label: recall',
    'Other label: empty',
    'Other label: median',
    'Work',
  ],
  report.candidates.map(({ name, verdict, slices, work }) => {
    // Each label holds about a tenth of the rows, so they fall on both sides of the line between two classes.
    const scores = (side) =>
      slices
        .filter((slice) => slice.name.endsWith(side))
        .flatMap(({ builds }) => builds.map(({ chosen }) => chosen));
    const mean = (side, figure) =>
      scores(side).reduce((total, each) => total + figure(each), 0) / scores(side).length;
    return [
      name,
      verdict,
      mean('near', ({ recall }) => recall).toFixed(2),
      mean('far', ({ recall }) => recall).toFixed(2),
      `${Math.round(100 * mean('far', ({ emptyProbes, probes }) => emptyProbes / probes))}%`,
      `${mean('far', ({ p50Ms }) => p50Ms).toFixed(1)} ms`,
      Math.round(work),
    ];
  }),
);
const { recommendation, timings, provenance } = report;
console.log(
  `\nRecommended: ${recommendation.candidate}. ${Math.round(timings.wallMs / 1000)} s.`,
  provenance.versions,
);
