// advisor against the method by hand, against Postgres's own time, and at production's size. See docs/benchmarks.md.
import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { range } from '../dist/core/index.js';
import { startCluster } from '../dist/postgres/sandbox/cluster.js';
import { byHand } from './speed/by-hand.js';
import { CANDIDATES, speedProject } from './speed/project.js';
import { flags, inProject, printTable } from './support.js';

const MAIN = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const USAGE = new URL('speed/usage.js', import.meta.url).href;
const WORST_CASE = { kind: 'adversarial', inScope: 2000, decoys: 2000 };
const [DIMENSIONS, BUILDS] = [1536, 5];
const PARTS = {
  hand: againstHand,
  wide: (server) => atSizes(server, 1536, [10_000, 100_000]),
  long: (server) => atSizes(server, 128, [10_000, 100_000, 1_000_000]),
  tenfold: atTenfold,
  engines: betweenEngines,
};

const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;
const megabytes = (bytes) => `${Math.round(bytes / 1e6).toLocaleString('en-US')} MB`;
const ownMs = ({ wallMs, postgresMs }) => wallMs - postgresMs;

if (!flags.server && !flags['pg-bin']) {
  throw new Error('Give npm run bench -- --pg-bin DIR, or --server URL.');
}
const cluster = flags.server ? undefined : await startCluster(flags['pg-bin']);
try {
  const server =
    flags.server ?? `postgres://postgres@/postgres?host=${encodeURIComponent(cluster.address.host)}`;
  for (const name of flags.only?.split(',') ?? Object.keys(PARTS)) {
    await PARTS[name](server);
    console.log();
  }
} finally {
  await cluster?.stop();
}

async function againstHand(server) {
  const run = (corpus, jobs) =>
    evaluateFiles(speedProject(corpus, DIMENSIONS), { server, builds: BUILDS, jobs });
  const runs = {
    'advisor, `--jobs 2`': await run(WORST_CASE, 2),
    'advisor, `--jobs 1`': await run(WORST_CASE, 1),
  };
  const realistic = await run({ kind: 'realistic', rows: 4000, scopes: 10 }, 1);
  const hand = await byHand(server, WORST_CASE, DIMENSIONS, BUILDS);
  const share = ({ wallMs, postgresMs }) => (wallMs > postgresMs ? (wallMs / postgresMs).toFixed(2) : '');
  const row = (name, each, against) => [
    name,
    seconds(each.wallMs),
    against,
    seconds(each.postgresMs),
    share(each),
    seconds(each.cpuMs),
  ];
  printTable(
    ['Method', 'Wall', 'Times faster', 'In Postgres', 'Wall over Postgres', "Node's CPU"],
    [
      [`by hand, ${seconds(hand.wallMs / hand.cells)} a cell`, seconds(hand.wallMs), '', '', '', ''],
      ...Object.entries(runs).map(([name, each]) => row(name, each, (hand.wallMs / each.wallMs).toFixed(1))),
      row('the same on a realistic corpus', realistic, ''),
    ],
  );
}

/** With the candidates that build no graph of their own. */
async function atSizes(server, dimensions, sizes) {
  const candidates = Object.fromEntries(
    Object.entries(CANDIDATES).filter(([, sql]) => !sql.includes('USING hnsw')),
  );
  const runs = [];
  for (const rows of sizes) {
    const files = speedProject({ kind: 'realistic', rows }, dimensions, candidates);
    runs.push(await evaluateFiles(files, { server, builds: 1, jobs: 1 }));
  }
  printTable(
    ['Corpus', 'Wall', 'The graph', 'Indexes', "advisor's own time", 'Growth', "Node's CPU", "Node's peak"],
    runs.map((each, index) => [
      `${sizes[index].toLocaleString('en-US')} x ${dimensions.toLocaleString('en-US')}`,
      ...[each.wallMs, each.graphMs].map(seconds),
      megabytes(each.indexBytes),
      seconds(ownMs(each)),
      index > 0 ? (ownMs(each) / ownMs(runs[index - 1])).toFixed(1) : '',
      seconds(each.cpuMs),
      megabytes(each.peakBytes),
    ]),
  );
}

/** One small project, and the same with ten times as much of one thing. */
async function atTenfold(server) {
  const project = ({ rows = 4000, scopes = 20, candidates = 2, statements = 1 }) => {
    // Every candidate passes, so that none is dropped early.
    const passing = range(candidates).map((index) => [
      `fallback-${index}`,
      `SET LOCAL hnsw.ef_search = ${100 + index};\n-- advisor: fallback exact`,
    ]);
    return speedProject({ kind: 'realistic', rows, scopes }, 128, Object.fromEntries(passing), statements);
  };
  const variants = {
    '4,000 rows, 20 tenants, 2 candidates, 1 statement': {},
    '40,000 rows': { rows: 40_000 },
    '200 tenants': { scopes: 200 },
    '20 candidates': { candidates: 20 },
    '10 statements': { statements: 10 },
  };
  const runs = [];
  for (const variant of Object.values(variants)) {
    runs.push(await evaluateFiles(project(variant), { server, builds: 1, jobs: 1 }));
  }
  const withGrowth = (format, figure, each) =>
    `${format(figure(each))} (${(figure(each) / figure(runs[0])).toFixed(1)}x)`;
  printTable(
    ['Project', 'Wall', 'In Postgres', "advisor's own time", "Node's peak"],
    runs.map((each, index) => [
      Object.keys(variants)[index],
      withGrowth(seconds, ({ wallMs }) => wallMs, each),
      withGrowth(seconds, ({ postgresMs }) => postgresMs, each),
      withGrowth(seconds, ownMs, each),
      withGrowth(megabytes, ({ peakBytes }) => peakBytes, each),
    ]),
  );
}

async function betweenEngines(server) {
  const config = fileURLToPath(new URL('../advisor.yaml', import.meta.url));
  const [embedded, served] = [await evaluateApart({ config }), await evaluateApart({ config, server })];
  printTable(
    ["The example's candidate", `Embedded, ${seconds(embedded.wallMs)}`, `Server, ${seconds(served.wallMs)}`],
    Object.entries(embedded.verdicts).map(([name, verdict]) => [name, verdict, served.verdicts[name]]),
  );
}

function evaluateFiles(files, options) {
  return inProject(files, (root) => evaluateApart({ ...options, config: join(root, 'advisor.yaml') }));
}

/** The command itself, in a process of its own, so that its start is cold and its memory is its own. */
function evaluateApart({ server = '', ...options }) {
  return inProject({}, async (out) => {
    const given = Object.entries({ ...options, out, format: 'json' }).flatMap(([name, value]) => [
      `--${name}`,
      value,
    ]);
    const child = spawn(process.execPath, ['--import', USAGE, MAIN, 'evaluate', '--no-cache', ...given], {
      stdio: ['ignore', 'pipe', 'inherit', 'pipe'],
      env: { ...process.env, ADVISOR_SERVER_URL: server },
    });
    const [{ timings, candidates }, usage] = await Promise.all([json(child.stdout), json(child.stdio[3])]);
    return {
      ...timings,
      cpuMs: (usage.userCPUTime + usage.systemCPUTime) / 1000,
      peakBytes: 1024 * usage.maxRSS,
      graphMs: candidates[0].buildMs,
      indexBytes: candidates[0].indexBytes,
      verdicts: Object.fromEntries(candidates.map(({ name, verdict }) => [name, verdict])),
    };
  });
}
