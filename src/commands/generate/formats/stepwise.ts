// The formats for tools that send a whole file as one query. Postgres runs a query of several statements in a
// transaction, so these formats write a series of migrations, with one for each CONCURRENTLY statement.
import { at, joinSections, lastOf } from '../../../core/index.js';
import { MIGRATION_SQL, NUMBERED_SQL } from '../../../project/index.js';
import { printSql, type MigrationStep } from '../steps/step.js';
import type { GeneratedMigration, MigrationDraft, MigrationFile, MigrationFormat } from './formats.js';
import { checkSortsLast, DATE_AND_TIME, lastVersion, versionsAfter } from './numbering.js';
import { sqlHeader } from './scripts.js';

/** One migration of the series. */
interface SeriesPart {
  readonly stem: string;
  readonly header: string;
  readonly up: string;
  readonly down: string;
}

type Steps = readonly MigrationStep[];

/** The name of a series' first up file, and the header of its last. */
export const FIRST_PART_NAME = /_prepare(\.up|\/migration)?\.sql$/;
export const LAST_PART_HEADER = /^-- Part (\d+) of \1\./;

const SERIES_NOTE =
  'Apply the files in one run: the first sets the timeouts for the rest. An interrupted build fails loudly, and its file says how to go on.';

export const golangMigrateFormat: MigrationFormat = {
  id: 'golang-migrate',
  isStepwise: true,
  notes: [
    SERIES_NOTE,
    'Leave x-multi-statement off. After a failure, clear the dirty flag with migrate force and the version before.',
  ],
  write: (draft) =>
    writeSeries(draft, lastVersion(draft.neighbours.names), ({ stem, header, up, down }) => [
      { name: `${stem}.up.sql`, text: joinSections([header, up]) },
      { name: `${stem}.down.sql`, text: joinSections([down]), isSupporting: true },
    ]),
};

export const dbmateFormat: MigrationFormat = {
  id: 'dbmate',
  isStepwise: true,
  notes: [SERIES_NOTE],
  write(draft) {
    const migration = writeSeries(
      draft,
      lastVersion(draft.neighbours.names),
      ({ stem, header, up, down }) => {
        const sections = [
          `-- migrate:up transaction:false\n${up}`,
          `-- migrate:down transaction:false\n${down}`,
        ];
        return [{ name: `${stem}.sql`, text: joinSections([header, ...sections]) }];
      },
    );
    return checkSortsLast(migration, draft.neighbours, NUMBERED_SQL);
  },
};

export const prismaFormat: MigrationFormat = {
  id: 'prisma',
  isStepwise: true,
  notes: [
    SERIES_NOTE,
    'After a failure, run prisma migrate resolve --rolled-back. Prisma does not run down.sql: use prisma db execute. prisma migrate dev may propose to drop an index that schema.prisma lacks, so read what it writes.',
  ],
  write(draft) {
    const { names } = draft.neighbours;
    const migration = writeSeries(draft, lastVersion(names, /^\d{14}(?=_)/), ({ stem, header, up, down }) => [
      { name: `${stem}/migration.sql`, text: joinSections([header, up]) },
      { name: `${stem}/down.sql`, text: joinSections([down]), isSupporting: true },
    ]);
    return checkSortsLast(migration, draft.neighbours, MIGRATION_SQL);
  },
};

function writeSeries(
  draft: MigrationDraft,
  last: string | undefined,
  partFiles: (part: SeriesPart) => MigrationFile[],
): GeneratedMigration {
  const pairs = splitIntoParts(draft);
  const versions = versionsAfter(last ?? DATE_AND_TIME, pairs.length, draft.now);
  const parts = pairs.map(({ title, up, down }, index) => ({
    stem: [at(versions, index), ...draft.words, ...(pairs.length > 1 ? [title] : [])].join('_'),
    header:
      index === 0
        ? sqlHeader(draft)
        : `-- Part ${index + 1} of ${pairs.length}. The first part has the evidence.`,
    up: printSql(up, draft.up),
    down: printSql(down, draft.down),
  }));
  return {
    files: parts.flatMap(partFiles),
    down: parts
      .toReversed()
      .map(({ stem, down }) => ({ sql: { file: stem, text: down }, transaction: 'implicit' })),
  };
}

/** Gives each build and drop a part of its own, and joins the steps between them. A part's down is its mirror in the down migration. */
function splitIntoParts({ up, down }: MigrationDraft) {
  const parts = [{ title: 'prepare', up: [...up.opening], down: [...down.closing] }];
  const addEach = (title: string, steps: Steps, undoing: Steps) => {
    for (const [index, step] of steps.entries()) {
      parts.push({ title, up: [step], down: [at(undoing, undoing.length - 1 - index)] });
    }
  };
  const addJoined = (title: string, steps: Steps, undoing: Steps) => {
    if (['build', 'drop'].includes(lastOf(parts).title)) parts.push({ title, up: [], down: [] });
    lastOf(parts).up.push(...steps);
    lastOf(parts).down.unshift(...undoing);
  };
  addEach('build', up.builds, down.drops);
  addJoined('confirm', up.handover, down.handover);
  addEach('drop', up.drops, down.builds);
  addJoined('finish', up.closing, down.opening);
  return parts;
}
