import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { init } from '../../src/index.js';
import { edit } from '../support/git.js';
import { inFolder } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

/** Deletes init's comment from each statement that it wrote, as a user does to confirm it. */
export function confirmStatements(root, folder) {
  for (const name of readdirSync(join(root, folder))) {
    edit(root, { [join(folder, name)]: (text) => text.replace(/^-- init .*\n/, '') });
  }
}

/** Runs init on some files. The result has the report, the config's keys and text, and what `then` gives. */
export function initOn(files, { config = 'advisor.yaml', then = () => undefined, engine = anyEngine } = {}) {
  return inFolder(files, async (root) => {
    const options = { ...engine, config: join(root, config) };
    const report = await init(options);
    const [text, ...starters] = report.files.map((file) => readFileSync(file, 'utf8'));
    const relative = (command) => command.replace(` --config ${options.config}`, '');
    return {
      report,
      next: report.next.map(relative),
      keys: parse(text) ?? {},
      text,
      starters,
      root,
      after: await then(options),
    };
  });
}
