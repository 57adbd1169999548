// advisor on real vectors: the first 30,000 Fashion-MNIST images, with the label as the namespace.
// Usage: node bench/fashion-mnist.js (--pg-bin DIR | --server URL) [--builds N] [--seed N] [--data DIR]
import { formatReport, suggest } from '../dist/index.js';
import { fashionProject } from './fashion.js';
import { evaluateFiles, inProject, optionsFor, printTable } from './support.js';

const project = fashionProject(30_000);
const BTREE = 'CREATE INDEX images_namespace ON images (namespace);';
const report = await evaluateFiles({
  ...project,
  'candidates/btree.sql': BTREE,
  'candidates/ef-search-200.sql': 'SET LOCAL hnsw.ef_search = 200;',
  'candidates/iterative-scan.sql': 'SET LOCAL hnsw.iterative_scan = relaxed_order;',
  'candidates/btree-exact.sql': `${BTREE}
    -- advisor: replaces recall
    SELECT id FROM (SELECT * FROM images WHERE namespace = $2 OFFSET 0) AS images
    ORDER BY embedding <-> $1 LIMIT 10;`,
  'candidates/partial-hnsw.sql': `
    -- advisor: for-each namespace
    CREATE INDEX ON images USING hnsw (embedding vector_l2_ops) WHERE namespace = :'namespace';
    ${BTREE}
    DROP INDEX images_hnsw;`,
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

const suggested = await inProject(project, (root) => suggest(optionsFor(root)));
console.log(`\nadvisor suggest, in ${Math.round(suggested.timings.wallMs / 1000)} s:\n`);
console.log(formatReport(suggested, 'text'));
