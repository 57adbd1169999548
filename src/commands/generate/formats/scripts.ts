// The formats for tools that send a file's statements one by one, outside a transaction.
import { posix } from 'node:path';
import { joinSections } from '../../../core/index.js';
import { NUMBERED_SQL, type MigrationSection } from '../../../project/index.js';
import { commentBlock, commentLines, printStages } from '../steps/step.js';
import type { GeneratedMigration, MigrationDraft, MigrationFormat } from './formats.js';
import {
  checkSortsLast,
  DATE_AND_TIME,
  lastVersion,
  lastVersionOrDate,
  nextStem,
  versionAfter,
} from './numbering.js';

const PSQL_PREAMBLE = '\\set ON_ERROR_STOP on\n\\encoding UTF8';

export const plainSqlFormat: MigrationFormat = {
  id: 'sql',
  notes: [
    'Its statements must be sent one by one and outside a transaction, and an error must stop it, as under psql -v ON_ERROR_STOP=1 -f.',
  ],
  write: (draft) => upAndDownScripts(draft, lastVersionOrDate(draft.neighbours.names)),
};

export const psqlFormat: MigrationFormat = {
  id: 'psql',
  canRunQueryResults: true,
  notes: [
    'Run it with psql -f, without --single-transaction. To have advisor count it in, list it under schema.after.',
  ],
  write: (draft) => upAndDownScripts(draft, lastVersionOrDate(draft.neighbours.names), PSQL_PREAMBLE),
};

export const supabaseFormat: MigrationFormat = {
  id: 'supabase',
  notes: [
    'It needs a Supabase CLI that runs CONCURRENTLY outside its transaction. An older one stops with an error: then run the file with psql -v ON_ERROR_STOP=1 -f, and record it with supabase migration repair.',
  ],
  write(draft) {
    const migration = upAndDownScripts(draft, lastVersion(draft.neighbours.names));
    return checkSortsLast(migration, draft.neighbours, NUMBERED_SQL);
  },
};

export const gooseFormat: MigrationFormat = {
  id: 'goose',
  notes: [],
  write(draft) {
    const { words, up, down, neighbours, now } = draft;
    // Without these markers, goose ends a statement at any line that ends with a semicolon, ignoring what follows --.
    const enclose = (statement: string) =>
      /;.|--/s.test(statement) ? `-- +goose StatementBegin\n${statement}\n-- +goose StatementEnd` : statement;
    const downSql = printStages(down, enclose);
    const version = versionAfter(lastVersion(neighbours.names) ?? DATE_AND_TIME, now);
    const name = `${version}_${words.join('_')}.sql`;
    const text = joinSections([
      sqlHeader(draft),
      '-- +goose NO TRANSACTION\n-- +goose Up',
      printStages(up, enclose),
      '-- +goose Down',
      downSql,
    ]);
    return { files: [{ name, text }], down: [outsideTransaction(name, downSql)] };
  },
};

export const flywayFormat: MigrationFormat = {
  id: 'flyway',
  notes: [
    "Set flyway.postgresql.transactional.lock=false, or the build will wait for Flyway's own transaction for ever. After a failure, run flyway repair before the next try.",
  ],
  write(draft) {
    const { words, up, down, neighbours, now } = draft;
    const pattern = /(?<=(?:^|\/)[VB])\d+(?:[._]\d+)*(?=__|\.[sS][qQ][lL]$)/;
    // Flyway reads _ and . in a version alike, so they must sort alike.
    const dotted = neighbours.names.map((name) =>
      name.replace(pattern, (found) => found.replaceAll('_', '.')),
    );
    const last = lastVersion(dotted, pattern);
    const neighbour = neighbours.names[dotted.findIndex((name) => pattern.exec(name)?.[0] === last)] ?? '';
    const version = versionAfter(pattern.exec(neighbour)?.[0] ?? '0', now);
    const named = (prefix: string) =>
      posix.join(posix.dirname(neighbour), `${prefix}${version}__${words.join('_')}.sql`);

    const downFile = { name: named('U'), text: joinSections([printStages(down)]), isSupporting: true };
    const scripts = [{ name: named('V'), text: joinSections([sqlHeader(draft), printStages(up)]) }, downFile];
    const conf = 'executeInTransaction=false\nplaceholderReplacement=false\n';
    return {
      files: scripts.flatMap((script) => [
        script,
        { name: `${script.name}.conf`, text: conf, isSupporting: true },
      ]),
      down: [outsideTransaction(downFile.name, downFile.text)],
    };
  },
};

/** The opening comment of an SQL file. */
export function sqlHeader({ header, summary, declarations, notes }: MigrationDraft): string {
  const statements = ['Between its guards, it runs:', ...summary.map((line) => `  ${line}`)].join('\n');
  return [commentBlock('--', [...header, statements, ...notes]), ...commentLines('--', declarations)].join(
    '\n',
  );
}

/** The down script is named as the project names its own. If the project has none, it goes in down/, where no tool looks. */
function upAndDownScripts(draft: MigrationDraft, last = DATE_AND_TIME, preamble = ''): GeneratedMigration {
  const { words, up, down, neighbours, now } = draft;
  const stem = nextStem(words, neighbours, last, now);
  const endings = upAndDownEndings(neighbours.names);
  const name = stem + (endings?.up ?? '.sql');

  const downFile = {
    name: endings ? stem + endings.down : `down/${name}`,
    text: joinSections([commentBlock('--', [`This undoes ${name}.`]), preamble, printStages(down)]),
    isSupporting: true,
  };
  return {
    files: [{ name, text: joinSections([sqlHeader(draft), preamble, printStages(up)]) }, downFile],
    down: [outsideTransaction(downFile.name, downFile.text)],
  };
}

/** The file endings of the project's newest pair of up and down scripts, such as .up.sql and .down.sql. */
function upAndDownEndings(names: readonly string[]): { up: string; down: string } | undefined {
  const pairs = names.flatMap((name) => {
    const [, stem = '', down = '', mark = ''] =
      /^(.*)(([._-])(?:down|undo|rollback|revert)\.sql)$/.exec(name) ?? [];
    const up = [`${mark}up.sql`, '.sql'].find((ending) => names.includes(stem + ending));
    return up ? { up, down } : [];
  });
  return pairs.at(-1);
}

function outsideTransaction(file: string, text: string): MigrationSection {
  return { sql: { file, text }, transaction: 'never' };
}
