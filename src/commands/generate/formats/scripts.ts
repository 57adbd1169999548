// Runners that send a file's statements one by one, outside a transaction.
import { posix } from 'node:path';
import { at, joinSections } from '../../../core/index.js';
import { NUMBERED_SQL, type MigrationSection } from '../../../project/index.js';
import type { GeneratedMigration, MigrationDraft, MigrationFormat } from './format.js';
import { checkSortsLast, DATE_AND_TIME, lastVersion, lastVersionOrDate, versionAfter } from './numbering.js';
import { commentBlock, printStages } from './print.js';

const STATIC = { canLookUp: false, isStepwise: false };

export const plainSqlFormat: MigrationFormat = {
  id: 'sql',
  layout: 'sql',
  ...STATIC,
  notes: [
    'Its statements must be sent one by one and outside a transaction, and an error must stop it, as under psql -v ON_ERROR_STOP=1 -f.',
  ],
  write: (draft) => twoScripts(draft, lastVersionOrDate(draft.neighbours.names) ?? DATE_AND_TIME),
};

export const psqlFormat: MigrationFormat = {
  id: 'psql',
  layout: 'sql',
  ...STATIC,
  canLookUp: true,
  notes: [
    'Run it with psql -f, without --single-transaction. To have advisor count it in, list it under schema.after.',
  ],
  write: (draft) =>
    twoScripts(
      draft,
      lastVersionOrDate(draft.neighbours.names) ?? DATE_AND_TIME,
      '\\set ON_ERROR_STOP on\n\\encoding UTF8',
    ),
};

export const supabaseFormat: MigrationFormat = {
  id: 'supabase',
  layout: 'supabase',
  ...STATIC,
  notes: [
    'It needs a Supabase CLI that runs CONCURRENTLY outside its transaction. An older one stops with an error: then run the file with psql -v ON_ERROR_STOP=1 -f, and record it with supabase migration repair.',
  ],
  write(draft) {
    const { names } = draft.neighbours;
    const migration = twoScripts(draft, lastVersion(names) ?? DATE_AND_TIME);
    checkSortsLast(
      [at(migration.files, 0).name],
      names.filter((name) => NUMBERED_SQL.test(name)),
    );
    return migration;
  },
};

export const gooseFormat: MigrationFormat = {
  id: 'goose',
  layout: 'goose',
  ...STATIC,
  notes: [],
  write({ words, header, up, down, neighbours, now }) {
    // Left to itself, goose ends a statement at any line that ends with a semicolon before any --.
    const enclose = (statement: string) =>
      /;.|--/s.test(statement) ? `-- +goose StatementBegin\n${statement}\n-- +goose StatementEnd` : statement;
    const [forth, back] = [printStages(up, enclose), printStages(down, enclose)];
    const version = versionAfter(lastVersion(neighbours.names) ?? DATE_AND_TIME, now);
    const name = `${version}_${words.join('_')}.sql`;
    const text = joinSections([
      commentBlock('--', header),
      '-- +goose NO TRANSACTION\n-- +goose Up',
      forth,
      '-- +goose Down',
      back,
    ]);
    return { files: [{ name, text }], down: [section(name, back)] };
  },
};

export const flywayFormat: MigrationFormat = {
  id: 'flyway',
  layout: 'flyway',
  ...STATIC,
  notes: [
    "Set flyway.postgresql.transactional.lock=false, or the build will wait for Flyway's own transaction for ever. After a failure, run flyway repair before the next try.",
  ],
  write({ words, header, up, down, neighbours, now }) {
    const pattern = /(?<=(?:^|\/)[VB])\d+(?:[._]\d+)*(?=__|\.[sS][qQ][lL]$)/;
    const dotted = neighbours.names.map((name) =>
      name.replace(pattern, (found) => found.replaceAll('_', '.')),
    );
    const last = lastVersion(dotted, pattern);
    const neighbour = neighbours.names[dotted.findIndex((name) => pattern.exec(name)?.[0] === last)] ?? '';
    const version = versionAfter(pattern.exec(neighbour)?.[0] ?? '0', now);
    const named = (prefix: string) =>
      posix.join(posix.dirname(neighbour), `${prefix}${version}__${words.join('_')}.sql`);

    const back = { name: named('U'), text: joinSections([printStages(down)]) };
    const scripts = [
      { name: named('V'), text: joinSections([commentBlock('--', header), printStages(up)]) },
      back,
    ];
    const conf = 'executeInTransaction=false\nplaceholderReplacement=false\n';
    return {
      files: scripts.flatMap((script) => [script, { name: `${script.name}.conf`, text: conf }]),
      down: [section(back.name, back.text)],
    };
  },
};

/** The way back goes where the project keeps such files, or else in a folder that no runner looks in. */
function twoScripts(
  { words, header, up, down, neighbours: { names }, now }: MigrationDraft,
  last: string,
  start = '',
): GeneratedMigration {
  const separator =
    names
      .findLast((name) => name.startsWith(last))
      ?.slice(last.length)
      .match(/^[-_]/)?.[0] ?? '_';
  const stem = [versionAfter(last, now), ...words].join(separator);
  const endings = endingsOfHalves(names);
  const name = stem + (endings?.up ?? '.sql');

  const back = {
    name: endings ? stem + endings.down : `down/${name}`,
    text: joinSections([commentBlock('--', [`This undoes ${name}.`]), start, printStages(down)]),
  };
  return {
    files: [{ name, text: joinSections([commentBlock('--', header), start, printStages(up)]) }, back],
    down: [section(back.name, back.text)],
  };
}

/** How the project's newest pair of files tells its two halves apart. */
function endingsOfHalves(names: readonly string[]): { up: string; down: string } | undefined {
  const pairs = names.flatMap((name) => {
    const [, stem = '', down = '', mark = ''] =
      /^(.*)(([._-])(?:down|undo|rollback|revert)\.sql)$/.exec(name) ?? [];
    const up = [`${mark}up.sql`, '.sql'].find((ending) => names.includes(stem + ending));
    return up ? { up, down } : [];
  });
  return pairs.at(-1);
}

function section(file: string, text: string): MigrationSection {
  return { sql: { file, text }, transaction: 'never' };
}
