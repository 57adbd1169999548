// What a size sweep of 3,000 to 12,000 rows projects, against real runs at the sizes that it names.
// Usage: node bench/growth.js (--pg-bin DIR | --server URL) [--seed N]
import { withSandbox } from '../dist/commands/run.js';
import { formatInteger } from '../dist/core/words.js';
import { prepareProject } from '../dist/corpus/prepare.js';
import { measureSizeSteps } from '../dist/measure/growth/size-sweep.js';
import { summariseGrowth } from '../dist/measure/growth/summarise-growth.js';
import { loadProject } from '../dist/project/project.js';
import { notesProject } from './notes.js';
import { inProject, optionsFor, printTable } from './support.js';

const SWEEP_SIZES = [3000, 6000, 12_000];
const LARGE = 192_000;
/** Real runs go out from the projected size by this factor, until one is on the other side of the turn. */
const BRACKET_FACTORS = { 'plan-flips': 1.1, 'budget-runs-out': 1.5 };

const BTREE = 'CREATE INDEX ON notes (tenant);';
const ITERATIVE = 'SET LOCAL hnsw.iterative_scan = relaxed_order;';
const files = {
  ...notesProject({ rows: SWEEP_SIZES[0], scopes: 100 }),
  'candidates/btree.sql': BTREE,
  'candidates/iterative.sql': ITERATIVE,
  'candidates/exact.sql': `${BTREE} DROP INDEX notes_hnsw;`,
  'candidates/tiered.sql': `-- advisor: for-each tenant min-rows=1000
    CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops) WHERE tenant = :'tenant';
    ${BTREE} DROP INDEX notes_hnsw;`,
};

await inProject(files, (root) => {
  const options = optionsFor(root);
  return withSandbox(options, async (sandbox) => {
    const project = { ...(await loadProject(options.config)), productionRows: LARGE };
    const prepared = await sandbox.empty.withCopy((database) =>
      prepareProject(database, project, options.seed),
    );
    const [query] = prepared.queries;

    /** Each candidate's growth over some sizes. */
    async function measure(names, sizes) {
      const steps = [];
      await measureSizeSteps(prepared, {
        query,
        corpora: sizes.map((rows) => ({ ...project.corpora[0], rows })),
        candidates: project.candidates.filter(({ name }) => names.includes(name)),
        jobs: 2,
        progress: options.onProgress,
        onSizeDone: (more) => steps.push(...more),
      });
      steps.sort((a, b) => a.rows - b.rows);
      return names.map((name) => {
        const own = steps.filter(({ candidate }) => candidate.name === name);
        return { ...summariseGrowth(own, query, project, 0), top: own.at(-1) };
      });
    }

    async function hasTurned(candidate, { kind, scope }, rows) {
      const [{ measured, top }] = await measure([candidate], [SWEEP_SIZES[0], Math.round(rows)]);
      if (kind === 'plan-flips') return top.costs.find((each) => each.scope === scope).usesIndex;
      return measured.turns.some((turn) => turn.kind === kind);
    }

    async function bracket(candidate, turn) {
      const isPast = await hasTurned(candidate, turn, turn.rows);
      const step = BRACKET_FACTORS[turn.kind] ** (isPast ? -1 : 1);
      let rows = turn.rows;
      while ((await hasTurned(candidate, turn, rows * step)) === isPast) rows *= step;
      return [rows, rows * step].sort((a, b) => a - b);
    }

    const [btree, ...fixes] = await measure(['btree', 'iterative', 'exact', 'tiered'], SWEEP_SIZES);
    const percent = (projected, real) =>
      `${projected >= real ? '+' : ''}${Math.round(100 * (projected / real - 1))}%`;
    const turns = [];
    const foreseen = (growth, kind) =>
      growth.projected.turns
        .filter((turn) => turn.kind === kind && turn.rows <= LARGE)
        .map((turn) => [growth.candidate, turn]);
    for (const [candidate, turn] of [
      ...foreseen(btree, 'plan-flips'),
      ...foreseen(fixes[0], 'budget-runs-out'),
    ]) {
      const [before, after] = await bracket(candidate, turn);
      turns.push([
        `${candidate}: ${turn.kind} ${turn.scope ?? ''}`,
        formatInteger(turn.rows),
        `${formatInteger(before)} to ${formatInteger(after)}`,
        `${percent(turn.rows, after)} to ${percent(turn.rows, before)}`,
      ]);
    }
    printTable(['Turn', 'Projected', 'Measured', 'Error'], turns);

    const real = await measure(
      fixes.map(({ candidate }) => candidate),
      [SWEEP_SIZES[0], LARGE],
    );
    printTable(
      [`Work at ${formatInteger(LARGE)} rows`, 'Projected', 'Measured', 'Error', 'Miss'],
      fixes.map(({ candidate, projected }, index) => {
        const { work, miss } = real[index].measured.rungs.at(-1);
        return [
          candidate,
          formatInteger(projected.work),
          formatInteger(work),
          percent(projected.work, work),
          miss ?? '',
        ];
      }),
    );
    console.error(JSON.stringify([btree, ...fixes].map(({ projected }) => projected.turns)));
  });
});
