// The format for Django: a migration after the app's last one, with `atomic = False`. Django's diff ignores indexes that
// it did not make, so only a dropped index that it knows is taken out of its state.
import { basename, dirname } from 'node:path';
import { AdvisorError, list } from '../../../core/index.js';
import { pythonString } from '../literals.js';
import { findDjangoStateIndexes } from '../models/index.js';
import { allSteps } from '../steps/step.js';
import { CodePrinter, RUN_EACH_ROW } from './code.js';
import type { MigrationFormat, Neighbours } from './formats.js';
import { lastVersion, versionAfter } from './numbering.js';
import { joinDefinitions, PYTHON, stringsIn } from './python.js';

const MIGRATION_CLASS = /^class Migration\(/m;

export const djangoFormat: MigrationFormat = {
  id: 'django',
  canRunQueryResults: true,
  model: 'django',
  recognises: { file: /\.py$/, text: MIGRATION_CLASS },
  notes: [],
  write(draft) {
    const { words, up, down, neighbours, change, now } = draft;
    const code = new CodePrinter(draft, PYTHON);
    const earlier = neighbours.files
      .filter(({ name, text }) => /^[^/]+\.py$/.test(name) && MIGRATION_CLASS.test(text))
      .map(({ name, text }) => ({ name: name.slice(0, -'.py'.length), text }));
    const parent = findParent(earlier, neighbours);
    const removals = findDjangoStateIndexes(
      earlier.map(({ text }) => text),
      change.drops.map(({ name }) => name),
    ).map(
      ({ model, name }) =>
        `            migrations.RemoveIndex(model_name=${pythonString(model)}, name=${pythonString(name)}),\n`,
    );
    const forgets = `        migrations.SeparateDatabaseAndState(state_operations=[\n${removals.join('')}        ]),\n`;

    const text = joinDefinitions([
      `${code.header}\nfrom django.db import migrations`,
      `def forwards(apps, schema_editor):\n    run(schema_editor, ${code.list(allSteps(up), 1)})`,
      `def backwards(apps, schema_editor):\n    run(schema_editor, ${code.list(allSteps(down), 1)})`,
      `class Migration(migrations.Migration):
    # CONCURRENTLY cannot run in a transaction.
    atomic = False

    dependencies = [${parent ? `(${parent.map(pythonString).join(', ')})` : ''}]

    operations = [
        migrations.RunPython(forwards, backwards),
${removals.length > 0 ? forgets : ''}    ]`,
      code.notes(),
      `def run(schema_editor, statements):
    if schema_editor.connection.vendor != "postgresql":
        return
    with schema_editor.connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
            if statement.strip().startswith("${RUN_EACH_ROW}"):
                for (each,) in cursor.fetchall():
                    cursor.execute(each)`,
      code.constants(),
    ]);
    const version = versionAfter(lastVersion(earlier.map(({ name }) => name)) ?? '0000', now);
    return { files: [{ name: `${version}_${words.join('_')}.py`, text }] };
  },
};

/** The app's label and its last migration. Undefined if the app has no migration yet. */
function findParent(earlier: Neighbours['files'], { folder }: Neighbours): [string, string] | undefined {
  const names = new Set(earlier.map(({ name }) => name));
  const references = earlier.flatMap(({ text }) =>
    ['dependencies', 'replaces'].flatMap((key) => listedPairs(key, text)),
  );
  // An app's label is its folder's name, unless apps.py says otherwise. The first migration names only other apps.
  const folderName = basename(dirname(folder));
  const own = references.filter(([, name]) => names.has(name));
  const labels = own
    .filter(([, name]) => name !== '0001_initial' || earlier.length === 2)
    .map(([app]) => app);
  const label = own.some(([app]) => app === folderName) ? folderName : (labels.at(-1) ?? folderName);

  const followed = new Set(own.flatMap(([app, name]) => (app === label ? name : [])));
  const leaves = earlier.filter(({ name }) => !followed.has(name));
  // A later migration may follow the last one that a squashed migration replaces, and not the squashed one itself.
  const unsquashed = leaves.filter(({ text }) => listedPairs('replaces', text).length === 0);
  const [last, other] = unsquashed.length > 0 ? unsquashed : leaves.slice(-1);
  if (!other) return last && [label, last.name];
  throw new AdvisorError(
    `${label} has more than one last migration: ${list(unsquashed.map(({ name }) => name))}`,
    {
      help: 'join them with manage.py makemigrations --merge',
    },
  );
}

/** The (app, migration) pairs in one of a migration's lists. */
function listedPairs(key: string, python: string): [string, string][] {
  const [, listed = ''] =
    new RegExp(String.raw`^\s+${key}\s*(?::[^=\n]+)?=\s*\[([^\]]*)`, 'm').exec(python) ?? [];
  return [...listed.replace(/#.*/g, '').matchAll(/\([^()]*\)/g)].flatMap(([pair]): [string, string][] => {
    const [app, name] = stringsIn(pair);
    return app !== undefined && name !== undefined ? [[app, name]] : [];
  });
}
