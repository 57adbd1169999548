// advisor suggest against advisor evaluate on every candidate that it could have chosen.
// Usage: node bench/suggest.js (--pg-bin DIR | --server URL) [--builds N] [--only NAME,NAME] [--data DIR]
import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { withSandbox } from '../dist/commands/run.js';
import { draftAllDesigns } from '../dist/commands/suggest/design.js';
import { diagnoseBaseline } from '../dist/commands/suggest/diagnosis.js';
import { parseIfAllowed } from '../dist/commands/suggest/proposal.js';
import { prepareProject } from '../dist/corpus/prepare.js';
import { evaluate, suggest } from '../dist/index.js';
import { Runner } from '../dist/measure/runner/runner.js';
import { BuildSnapshots } from '../dist/measure/runner/snapshots.js';
import { loadProject } from '../dist/project/project.js';
import { fashionProject } from './fashion.js';
import { notesProject } from './notes.js';
import { flags, inProject, optionsFor, printTable } from './support.js';

const WORKLOADS = {
  'few-large': () => notesProject({ rows: 12_000, scopes: 3 }),
  'long-tail': () => notesProject({ rows: 12_000, scopes: 200 }),
  tiny: () => notesProject({ rows: 6000, scopes: 5000 }),
  sibling: () => notesProject({ rows: 12_000, scopes: 6, where: 'tenant = $2 AND project = $3' }),
  json: () => notesProject({ rows: 12_000, scopes: 20, where: "meta ->> 'tenant' = $2" }),
  fashion: () => fashionProject(6000),
};

const rows = [];
for (const name of flags.only?.split(',') ?? Object.keys(WORKLOADS)) {
  rows.push([name, ...(await inProject(WORKLOADS[name](), compare))]);
  console.error(rows.at(-1).join(' | '));
}
printTable(
  [
    'Workload',
    'Tried',
    'Pick',
    'Verdict',
    'Best',
    "Work / best's",
    'Time',
    'Exhaustive',
    'Share',
    'Iterative scan',
  ],
  rows,
);

async function compare(root) {
  const options = optionsFor(root);
  const suggested = await suggest(options);

  const folder = join(root, 'every');
  mkdirSync(folder);
  for (const { name, source } of await everyCandidate(options)) {
    writeFileSync(join(folder, `${name}.sql`), source.text);
  }
  cpSync(join(root, 'candidates/suggested'), folder, { recursive: true });
  writeFileSync(join(folder, 'plain.sql'), 'SET LOCAL hnsw.iterative_scan = relaxed_order;');
  const { candidates, timings } = await evaluate({ ...options, candidates: folder });

  const named = (name) => candidates.find((each) => each.name === name);
  const [best] = candidates
    .filter(({ verdict }) => verdict === 'pass')
    .sort((a, b) => a.atSize.work - b.atSize.work);
  const [pick, plain] = [named(suggested.recommendation.candidate), named('plain')];
  const against = ({ atSize }) => (atSize.work / best.atSize.work).toFixed(2);
  const seconds = ({ wallMs }) => `${Math.round(wallMs / 1000)} s`;
  return [
    `${suggested.search.steps.length} of ${candidates.length - 2}`,
    pick.name,
    pick.verdict,
    best.name,
    against(pick),
    seconds(suggested.timings),
    seconds(timings),
    (suggested.timings.wallMs / timings.wallMs).toFixed(2),
    `${plain.verdict}, recall ${plain.recall.toFixed(2)}, work ${against(plain)}`,
  ];
}

function everyCandidate(options) {
  return withSandbox(options, async (sandbox) => {
    const project = await loadProject(options.config);
    const prepared = await sandbox.empty.withCopy((database) =>
      prepareProject(database, project, options.seed),
    );
    const { space } = await diagnoseBaseline(
      await BuildSnapshots.open(await Runner.open([prepared], { builds: 1, jobs: 1, progress() {} })),
    );
    return draftAllDesigns(space).flatMap((draft) => parseIfAllowed(draft, space.project) ?? []);
  });
}
