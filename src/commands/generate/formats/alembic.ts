// The format for Alembic: a revision after the present head, whose statements run in an autocommit block.
import { randomBytes } from 'node:crypto';
import { posix } from 'node:path';
import { AdvisorError, list } from '../../../core/index.js';
import { pythonString } from '../literals.js';
import { allSteps } from '../steps/step.js';
import { CodePrinter } from './code.js';
import type { MigrationFormat, Neighbours } from './formats.js';
import { lastVersionOrDate, versionAfter } from './numbering.js';
import { joinDefinitions, PYTHON, stringsIn } from './python.js';

interface Revision {
  readonly id: string;
  readonly file: string;
}

/** The statements are all written out, so that `alembic upgrade --sql` can print them. */
export const alembicFormat: MigrationFormat = {
  id: 'alembic',
  model: 'alembic',
  recognises: { file: /\.py$/, text: /^down_revision\b/m },
  notes: ['Its autocommit block commits the revisions that come before it in the same run.'],
  write(draft) {
    const { words, up, down, neighbours, now } = draft;
    const code = new CodePrinter(draft, PYTHON);
    const head = findHead(neighbours);
    const { id, file } = nextRevision(head, words.join('_'), now);
    const text = joinDefinitions([
      `${code.header}
"""advisor: ${words.join(' ')}"""

import sqlalchemy as sa
from alembic import op

revision = ${pythonString(id)}
down_revision = ${head ? pythonString(head.id) : 'None'}`,
      `def upgrade() -> None:\n    run(${code.list(allSteps(up), 1)})`,
      `def downgrade() -> None:\n    run(${code.list(allSteps(down), 1)})`,
      code.notes(),
      `def run(statements: list) -> None:
    if op.get_context().dialect.name != "postgresql":
        return
    # CONCURRENTLY cannot run in a transaction. Unlike text(), DDL() takes no :name for a parameter.
    with op.get_context().autocommit_block():
        for statement in statements:
            op.execute(sa.DDL(statement.replace("%", "%%")))`,
      code.constants(),
    ]);
    return { files: [{ name: file, text }] };
  },
};

/** The revision that no other follows. Undefined if there is no revision yet. */
function findHead({ files }: Neighbours): Revision | undefined {
  const revisions = files
    .filter(({ name }) => name.endsWith('.py'))
    .flatMap(({ name, text }) => {
      const [id] = assignedStrings('revision', text);
      return id === undefined ? [] : { id, file: name, parents: assignedStrings('down_revision', text) };
    });
  const followed = new Set(revisions.flatMap(({ parents }) => parents));
  const heads = revisions.filter(({ id }) => !followed.has(id));
  if (heads.length <= 1) return heads[0];
  throw new AdvisorError(`Alembic has more than one head: ${list(heads.map(({ id }) => id))}`, {
    help: 'join them with alembic merge heads, or write a script with --as psql',
  });
}

function assignedStrings(variable: string, python: string): string[] {
  const assignment = new RegExp(String.raw`^${variable}\s*(?::[^=\n]+)?=\s*([([][^)\]]*|.*)`, 'm');
  return stringsIn(assignment.exec(python)?.[1] ?? '');
}

/** Numbers and names the revision as the head is: with a counter, a date or Alembic's own random id. */
function nextRevision(head: Revision | undefined, slug: string, now: Date): Revision {
  const random = randomBytes(6).toString('hex');
  if (!head) return { id: random, file: `${random}_${slug}.py` };
  const isRandom = /^[0-9a-f]{12}$/.test(head.id);
  const counter = isRandom ? undefined : lastVersionOrDate([head.id]);
  const id = counter === undefined ? random : versionAfter(counter, now);

  const name = posix.basename(head.file);
  const place = name.indexOf(head.id);
  const start = place < 0 ? name : name.slice(0, place);
  const number = lastVersionOrDate([start]);
  const prefix = number === undefined ? '' : versionAfter(number, now) + start.charAt(number.length);
  const stem = place < 0 && prefix !== '' ? prefix + slug : `${prefix}${id}_${slug}`;
  return { id, file: `${stem}.py` };
}
