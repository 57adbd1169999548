// Checks the same changes again and again, and counts the verdicts that are wrong.
//
//   node bench/check.js --pg-bin DIR [--runs 50] [--only WORDS]
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { range } from '../dist/core/collections.js';
import { percentile } from '../dist/core/statistics.js';
import { Random } from '../dist/corpus/random.js';
import { check } from '../dist/index.js';
import { flags, inProject, printTable } from './support.js';

const ROOT = join(import.meta.dirname, '..');
const RUNS = Number(flags.runs ?? 50);

const EXAMPLE = Object.fromEntries(
  [
    'advisor.yaml',
    'queries/recall.sql',
    ...readdirSync(join(ROOT, 'migrations')).map((name) => `migrations/${name}`),
  ].map((name) => [name, readFileSync(join(ROOT, name), 'utf8')]),
);

const FIRST = Object.keys(EXAMPLE).find((name) => /^migrations.*sql$/.test(name));
const NARROW = { ...EXAMPLE, [FIRST]: EXAMPLE[FIRST].replace('vector(384)', 'vector(32)') };

const migration = (number, ...statements) => ({
  [`migrations/180000000000${number}_change.js`]: `export function up(pgm) {
    pgm.noTransaction();
    for (const sql of ${JSON.stringify(statements)}) pgm.sql(sql);
  }`,
});
const reindexed = (number, using) =>
  migration(
    number,
    'DROP INDEX CONCURRENTLY memories_embedding_hnsw',
    `CREATE INDEX CONCURRENTLY memories_embedding_hnsw ON memories USING ${using} WHERE embedding IS NOT NULL`,
  );

/** The example at 32 dimensions, held to its vector index, where builds differ far more than they do by default. */
function noisy(corpus, settings, files = {}) {
  const config = parse(EXAMPLE['advisor.yaml']);
  config.corpora = { noisy: corpus };
  config.queries.recall.settings = { enable_sort: 'off', ...settings };
  return { ...NARROW, 'advisor.yaml': stringify(config), ...files };
}

const withLists = (files, settings) =>
  noisy({ kind: 'realistic', rows: 1000, scopes: 4 }, { 'ivfflat.probes': 2, ...settings }, files);

const LISTS = reindexed(1, 'ivfflat (embedding vector_cosine_ops) WITH (lists = 30)');
const COLUMN = migration(2, 'ALTER TABLE memories ADD COLUMN note text');

const TENANTS = 30;
const HNSW = 'USING hnsw (embedding vector_cosine_ops)';
/** On a tenant's 150 rows, this takes recall from 1.0 to about 0.8. */
const WEAKER = `${HNSW} WITH (m = 2, ef_construction = 4)`;

/** Equal tenants, so that no size class singles one out. `schemaFor` gives the DDL for one of them. */
function tenants(partitioning, schemaFor) {
  const random = new Random(1, 'tenants');
  const rows = range(150 * TENANTS).map((row) => `t${row % TENANTS},"[${random.normals(16).join()}]"`);
  return {
    'advisor.yaml': stringify({
      schema: { migrations: 'migrations' },
      queries: { recall: { sql: 'recall.sql', settings: { enable_sort: 'off' } } },
      corpora: { tenants: { kind: 'file', path: 'rows.csv' } },
    }),
    'recall.sql': 'SELECT tenant, id FROM memories WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 10',
    'rows.csv': ['tenant,embedding', ...rows].join('\n'),
    ...migration(
      0,
      'CREATE EXTENSION vector',
      `CREATE TABLE memories (id bigserial, tenant text, embedding vector(16), PRIMARY KEY (tenant, id)) ${partitioning}`,
      ...range(TENANTS).flatMap(schemaFor),
    ),
  };
}

const ownIndex = (n, using) =>
  `CREATE INDEX CONCURRENTLY hnsw_${n} ON memories ${using} WHERE tenant = 't${n}'`;
const partitionIndex = (n, using) => `CREATE INDEX CONCURRENTLY hnsw_${n} ON part_${n} ${using}`;
const OWN_INDEXES = tenants('', (n) => ownIndex(n, HNSW));
const PARTITIONS = tenants('PARTITION BY LIST (tenant)', (n) => [
  `CREATE TABLE part_${n} PARTITION OF memories FOR VALUES IN ('t${n}')`,
  partitionIndex(n, HNSW),
]);
/** Each seed rebuilds the index of another tenant. */
const rebuilt = (indexFor, using) => (seed) =>
  migration(2, `DROP INDEX CONCURRENTLY hnsw_${seed % TENANTS}`, indexFor(seed % TENANTS, using));

const CHANGES = [
  { title: 'The example: an unrelated column', base: EXAMPLE, change: COLUMN, expected: 'pass' },
  {
    title: 'The example: the index rebuilt with `m = 2` and `ef_construction = 16`',
    base: EXAMPLE,
    change: reindexed(2, 'hnsw (embedding vector_cosine_ops) WITH (m = 2, ef_construction = 16)'),
    expected: 'fail',
  },
  {
    title: "30 tenants: one's partial index rebuilt worse",
    base: OWN_INDEXES,
    change: rebuilt(ownIndex, WEAKER),
    expected: 'fail',
  },
  {
    title: "30 tenants: one's partition index rebuilt worse",
    base: PARTITIONS,
    change: rebuilt(partitionIndex, WEAKER),
    expected: 'fail',
  },
  {
    title: "30 tenants: one's partial index rebuilt as well",
    base: OWN_INDEXES,
    change: rebuilt(ownIndex, `${HNSW} WITH (ef_construction = 80)`),
    expected: 'pass',
  },
  {
    title: 'Graphs that split: an unrelated column',
    base: noisy({ kind: 'adversarial', shape: 'plane' }, { 'hnsw.iterative_scan': 'relaxed_order' }),
    change: COLUMN,
    expected: 'pass',
  },
  {
    title: 'IVFFlat: an unrelated column',
    base: withLists(LISTS),
    change: COLUMN,
    expected: 'pass',
  },
  {
    title: 'IVFFlat: an unrelated column and a harmless setting',
    base: withLists(LISTS),
    change: { ...withLists(LISTS, { work_mem: '8MB' }), ...COLUMN },
    expected: 'pass',
  },
  {
    title: 'IVFFlat built empty: an unrelated column',
    base: withLists({
      [FIRST]: NARROW[FIRST].replace(
        '-- Down',
        'CREATE INDEX ON memories USING ivfflat (embedding vector_cosine_ops) WITH (lists = 30);\n-- Down',
      ),
      ...migration(1, 'DROP INDEX memories_embedding_hnsw'),
    }),
    change: COLUMN,
    expected: 'pass',
  },
];

function repeat({ title, base, change }) {
  return inProject(base, async (root) => {
    const git = (...words) =>
      execFileSync('git', ['-c', 'user.name=bench', '-c', 'user.email=bench@example.invalid', ...words], {
        cwd: root,
      });
    git('init', '--quiet');
    git('add', '--all');
    git('commit', '--message', 'The base');

    const reports = [];
    for (let seed = 1; seed <= RUNS; seed++) {
      const edits = typeof change === 'function' ? change(seed) : change;
      for (const [name, text] of Object.entries(edits)) writeFileSync(join(root, name), text);
      const engine = { server: flags.server, pgBin: flags['pg-bin'] };
      const report = await check({ ...engine, config: join(root, 'advisor.yaml'), base: 'HEAD', seed });
      const rules = report.findings.filter(({ existing }) => !existing).map(({ rule }) => rule);
      const fallen = report.slices
        .filter(({ standing }) => standing === 'fell')
        .map(({ name, base, head }) => `${name}: recall ${base.recall} to ${head.recall}`);
      console.error(
        `${title}, seed ${seed}: ${report.outcome} in ${buildsOf(report)} builds, ${report.timings.wallMs} ms, ${[...rules, ...fallen].join('; ')}`,
      );
      reports.push(report);
    }
    return reports;
  });
}

function buildsOf({ slices }) {
  return Math.max(...slices.map(({ builds }) => builds));
}

const rows = [];
for (const each of CHANGES.filter(({ title }) => title.includes(flags.only ?? ''))) {
  const reports = await repeat(each);
  const tally = (holds) => reports.filter(holds).length;
  const wrong = tally(({ outcome }) => outcome !== each.expected);
  const seconds = reports.map(({ timings }) => timings.wallMs / 1000);
  if (wrong > 0) process.exitCode = 1;
  rows.push([
    each.title,
    each.expected,
    `${wrong} of ${RUNS}`,
    tally(({ findings }) => findings.some(({ severity }) => severity === 'warning')),
    tally((report) => buildsOf(report) > 3),
    ...[50, 100].map((percent) => `${percentile(seconds, percent).toFixed(0)} s`),
  ]);
}
printTable(['Change', 'Should', 'Wrong', 'With a warning', 'Took more builds', 'Median', 'Longest'], rows);
