// The pages of the manual, and their fenced blocks by the test that covers each.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { configSchema } from '../../src/project/config/keys.js';
import { ROOT } from '../support/cli.js';

const FENCE = /^( *)```(\w*)\n(.*?)^\1```$/gms;
/** A sentence of output can start with "advisor" too, so only the name of a command after it counts. */
const COMMAND_LINE =
  /^(\$ |npm |npx |node |advisor (audit|init|capture|lint|evaluate|suggest|generate|check|report|replay)\b)/m;
const CONFIG_KEY = new RegExp(`^(${Object.keys(configSchema.shape).join('|')}):`, 'm');

/** The first that fits is a block's kind. A new sort of example needs a kind here, and a test of it. */
const KINDS = {
  shell: ({ language }) => language === 'sh',
  // Output and diagrams hold nothing to run.
  picture: ({ language, text }) => language === 'text' && !COMMAND_LINE.test(text),
  // The first two are run by check/action.test.ts.
  recipe: ({ language, page }, index) => language === 'yaml' && page === 'docs/ci.md' && index < 2,
  // These steps extend the GitHub recipe. commands.test.ts checks that the action has the outputs that they read.
  steps: ({ language, text }) => language === 'yaml' && text.startsWith('- uses: OWNER/advisor'),
  config: ({ language, text }) => language === 'yaml' && CONFIG_KEY.test(text),
  candidate: ({ language, page }) => language === 'sql' && page === 'docs/candidates.md',
  search: ({ language, text }) => language === 'sql' && /^SELECT .*<=>/s.test(text),
  roles: ({ language, text }) => language === 'sql' && text.startsWith('SELECT rolname'),
  library: ({ language, text }) => language === 'js' && text.includes("from 'advisor'"),
  source: ({ language, page }, index) =>
    language === 'python' && page === 'docs/statements.md' && index === 0,
  realQuery: ({ language, text }) => language === 'json' && text.includes('"embedding"'),
};

export function readPage(page) {
  const text = readFileSync(join(ROOT, page), 'utf8');
  const blocks = [...text.matchAll(FENCE)].map(({ 2: language, 3: body, index }) => ({
    page,
    language,
    text: body,
    place: `${page}:${text.slice(0, index).split('\n').length}`,
  }));
  const kindOf = (block) => {
    const index = blocks.filter(({ language }) => language === block.language).indexOf(block);
    return Object.keys(KINDS).find((kind) => KINDS[kind](block, index));
  };
  return {
    page,
    prose: text.replace(FENCE, ''),
    blocks: blocks.map((block) => ({ ...block, kind: kindOf(block) })),
  };
}

const names = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
export const PAGES = ['README.md', ...names.map((name) => `docs/${name}`)].map(readPage);
export const BLOCKS = PAGES.flatMap(({ blocks }) => blocks);

export function blocksOf(kind) {
  const found = BLOCKS.filter((block) => block.kind === kind);
  if (found.length === 0) throw new Error(`the manual has no block of the kind ${kind}`);
  return found;
}

/** Each line of a shell block, without its comment. */
export const SHELL_LINES = blocksOf('shell').flatMap(({ place, text }) =>
  text
    .split('\n')
    .map((line) => ({ place, line: line.replace(/(^|\s)#.*/, '').trim() }))
    .filter(({ line }) => line !== ''),
);
