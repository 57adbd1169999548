import { join } from 'node:path';
import { Random } from '../../src/corpus/random.js';
import { suggest } from '../../src/index.js';
import { expectPresentable, inFolder, projectFiles, RECALL } from './project.js';
import { anyEngine } from './schema.js';

/** A starving project. Its bar for recall is one that no build can miss by chance. */
export const starving = ({ config = {}, files = {}, ...rest } = {}) =>
  projectFiles({
    ...rest,
    config: { bars: { recall: 0.5 }, postgres: { settings: { random_page_cost: 1.1 } }, ...config },
    files: { 'recall.sql': RECALL.replace('LIMIT 50', 'LIMIT 20'), ...files },
  });

export const realistic = (rows, scopes) => ({ typical: { kind: 'realistic', rows, scopes } });

/** A project whose corpus is a file, which no size sweep outgrows. `sizes` are the rows of t0, t1 and so on. */
export function withRows(sizes, { config, files } = {}) {
  const random = new Random(1, 'rows');
  const lines = sizes.flatMap((size, tenant) =>
    Array.from(
      { length: size },
      () => `t${tenant},"[${[...random.normals(6), ...Array(26).fill(0)].join()}]"`,
    ),
  );
  return {
    config: { corpora: { own: { kind: 'file', path: 'rows.csv' } }, ...config },
    files: { 'rows.csv': `tenant,embedding\n${lines.join('\n')}`, ...files },
  };
}

export async function suggestIn(root, options = {}, engine = anyEngine) {
  const report = await suggest({
    ...engine,
    config: join(root, 'advisor.yaml'),
    builds: 1,
    jobs: 1,
    // The default budget depends on the machine's speed, and so would what the search finds.
    budgetSeconds: 3600,
    ...options,
  });
  await expectPresentable(report);
  return report;
}

export const suggestFor = (project, options) =>
  inFolder(starving(project), (root) => suggestIn(root, options));

export const winnerOf = ({ candidates, recommendation }) =>
  candidates.find(({ name }) => name === recommendation.candidate);

export const growthOf = ({ growth }, name) => growth.filter(({ candidate }) => candidate === name);
