// Holds advisor's verdicts, from generated rows and from a tenth of the table, against full-size tables of real vectors.
// Usage: node bench/full-size.js --server URL --pg-bin DIR --data DIR [--builds N] [--only WORDS]
//
// The full-size tables are made on --server, and advisor's own sandboxes with --pg-bin. The tables stay, and each result
// is kept under results/ in the data folder, so that a run can be resumed. --only takes sets and steps, with commas.
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { evaluate, suggest } from '../dist/index.js';
import { loadProject } from '../dist/project/project.js';
import { ensureLoaded, measureAtFullSize, productionUrl } from './full-size/production.js';
import { projectFiles, URL_VARIABLE } from './full-size/project.js';
import { printCells, printPicks, printSummary } from './full-size/tables.js';
import { LAYOUTS, SETS } from './full-size/vectors.js';
import { flags, inProject, optionsFor } from './support.js';

const EVIDENCE = ['generated', 'sample'];
const folder = join(flags.data, 'results');
mkdirSync(folder, { recursive: true });

/** Keeps the names that --only gives, or all of them if it gives none. */
function wanted(names) {
  const named = names.filter((name) => flags.only?.split(',').includes(name));
  return named.length > 0 ? named : names;
}
const steps = wanted(['truth', 'evaluate', 'suggest']);

const pathFor = (...parts) => join(folder, `${parts.join('-')}.json`);
const readResult = (path) => JSON.parse(readFileSync(path, 'utf8'));

/** Measures the candidates at full size, unless that has been done. The results are keyed by name. */
async function readTruth(set, layout, candidates) {
  const pathOf = ({ source }) => {
    const hash = createHash('sha256').update(source?.text ?? '');
    return pathFor('truth', set.name, layout.column, hash.digest('hex').slice(0, 12));
  };
  const missing = candidates.filter((each) => !existsSync(pathOf(each)));
  for (const [candidate, result] of await measureAtFullSize(set, layout, missing)) {
    writeFileSync(pathOf(candidate), JSON.stringify({ name: candidate.name, ...result }));
  }
  return new Map(candidates.map((each) => [each.name, readResult(pathOf(each))]));
}

/** Runs a command, unless that has been done. */
async function readReport(command, root, ...names) {
  const path = pathFor(command.name, ...names);
  if (!existsSync(path)) {
    const started = performance.now();
    const report = await command.run({ ...optionsFor(root), server: undefined, names: true });
    writeFileSync(path, JSON.stringify(report));
    console.error(`${path}: ${Math.round((performance.now() - started) / 1000)} s`);
  }
  return readResult(path);
}

const cells = [];
const picks = [];
for (const set of SETS.filter(({ name }) => wanted(SETS.map((each) => each.name)).includes(name))) {
  await ensureLoaded(set);
  process.env[URL_VARIABLE] = productionUrl(set);
  for (const layout of LAYOUTS) {
    for (const evidence of wanted(EVIDENCE)) {
      await inProject(projectFiles(set, layout, evidence), async (root) => {
        const config = join(root, 'advisor.yaml');
        const truth = await readTruth(set, layout, (await loadProject(config)).candidates);
        // Generated rows know nothing of the layout, so the first layout's report serves for both.
        const { column } = evidence === 'generated' ? LAYOUTS[0] : layout;
        const run = (name, job) => readReport({ name, run: job }, root, set.name, column, evidence);
        if (steps.includes('evaluate')) {
          for (const judged of (await run('evaluate', evaluate)).candidates) {
            cells.push({ set, layout, evidence, judged, truth: truth.get(judged.name) });
          }
        }
        if (!steps.includes('suggest')) return;
        const { recommendation, candidates } = await run('suggest', suggest);
        const judged = candidates.find(({ name }) => name === recommendation.candidate);
        mkdirSync(join(root, 'pick'));
        if (judged.sql) {
          writeFileSync(
            join(root, 'pick', `${judged.name}.sql`),
            judged.sql.replaceAll(column, layout.column),
          );
        }
        const pick = (await loadProject(config, join(root, 'pick'))).candidates.slice(-1);
        const [own] = (await readTruth(set, layout, pick)).values();
        picks.push({ set, layout, evidence, judged, truth: own, rivals: [...truth.values()] });
      });
    }
  }
}
if (cells.length > 0) printCells(cells);
if (cells.length > 0) printSummary(cells);
if (picks.length > 0) printPicks(picks);
