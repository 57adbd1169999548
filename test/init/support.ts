import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { edit } from '../support/git.js';

/** Deletes init's comment from each statement that it wrote, as a user does to confirm it. */
export function confirmStatements(root, folder) {
  for (const name of readdirSync(join(root, folder))) {
    edit(root, { [join(folder, name)]: (text) => text.replace(/^-- init .*\n/, '') });
  }
}
