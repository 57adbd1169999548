// Small projects under the migration runners of ORMs and query builders, and the commands that run them.
import { alembic, django } from './stacks/python.js';
import { drizzle } from './stacks/drizzle.js';
import { knex, kysely, typeorm } from './stacks/node.js';
import { rails } from './stacks/rails.js';

export { linkModules } from './stacks/programs.js';

/**
 * Each stack, by the id of its format. `files(names)` gives a project whose first migration creates the table.
 * `up` applies all that is pending, and `down` reverts the last migration. `diff` resolves to what the ORM
 * would change to match its model, or to the empty string, and changes nothing itself.
 */
export const STACKS = { knex, kysely, typeorm, drizzle, alembic, django, rails };

/** Whether a stack's runner is on this machine. In CI a missing one is an error. */
export function isInstalled(id) {
  const { isPresent, help } = STACKS[id].runtime;
  if (isPresent()) return true;
  if (process.env.CI) throw new Error(`In CI the runner of ${id} must be there: ${help}.`);
  return false;
}
