// The format for Drizzle: a custom SQL migration, with its entry in the journal and a snapshot of the edited model.
// Drizzle runs all migrations in one transaction and has no switch for that, so the SQL ends the transaction itself,
// and starts another for Drizzle to record the migration in.
import { z } from 'zod';
import { AdvisorError, joinSections } from '../../../core/index.js';
import { DRIZZLE_JOURNAL, MIGRATION_SQL } from '../../../project/index.js';
import { tryParseJson } from '../../../sql/index.js';
import { nextDrizzleSnapshot } from '../models/index.js';
import { allSteps, changeStep, commentBlock, printSql, printStages } from '../steps/step.js';
import type { MigrationDraft, MigrationFile, MigrationFormat } from './formats.js';
import { DATE_AND_TIME, lastVersion, versionAfter } from './numbering.js';
import { sqlHeader } from './scripts.js';

const BREAKPOINT = '--> statement-breakpoint';

const UNKNOWN_SNAPSHOT =
  'advisor cannot write a snapshot for this version of drizzle-kit. Run drizzle-kit generate now, and delete the statements from the migration that it writes.';

const journalSchema = z.looseObject({
  entries: z.array(
    z.looseObject({ tag: z.string(), idx: z.number().optional(), when: z.number().optional() }),
  ),
});
const EMPTY_JOURNAL = { version: '7', dialect: 'postgresql', entries: [] };

export const drizzleFormat: MigrationFormat = {
  id: 'drizzle',
  model: 'drizzle',
  recognises: { file: /^meta\/_journal\.json$/, text: /"entries"/ },
  notes: [
    "It commits Drizzle's transaction, with the migrations before it, and starts another at its end. That needs a driver that keeps one session, such as pg or postgres.js, and not an HTTP one. Apply it with migrate: drizzle-kit push would build the indexes while it blocks writes. Drizzle has no down migrations, so run the file in down/ with psql.",
  ],
  write(draft) {
    const { words, up, down, neighbours, change, now } = draft;
    const waives = { rule: 'transaction-nesting', reason: "the transaction is Drizzle's" };
    const steps = up.isLongRunning
      ? [
          changeStep('COMMIT', { why: 'CONCURRENTLY cannot run in a transaction.', waives }),
          ...allSteps(up),
          changeStep('BEGIN', { waives: { ...waives, rule: `${waives.rule}, ban-uncommitted-transaction` } }),
        ]
      : allSteps(up);
    if (steps.some(({ sql }) => sql.includes(BREAKPOINT))) {
      throw new AdvisorError(`Drizzle would split a statement that has "${BREAKPOINT}" in it`, {
        help: 'take that text out of the name or the function, or write a script with --as psql',
      });
    }
    const script = printSql(steps, up, (statement) => `${statement}\0`);
    const marked = joinSections([sqlHeader(draft), script.slice(0, -1)]);
    const text = marked.replaceAll(BREAKPOINT, '-- statement-breakpoint').replaceAll('\0', BREAKPOINT);

    const hasFolders = neighbours.names.some((name) => MIGRATION_SQL.test(name));
    const version = versionAfter(lastVersion(neighbours.names) ?? (hasFolders ? DATE_AND_TIME : ''), now);
    const tag = `${version || '0000'}_${words.join('_')}`;
    const name = hasFolders ? `${tag}/migration.sql` : `${tag}.sql`;
    const downFile = {
      name: `down/${tag}.sql`,
      text: joinSections([commentBlock('--', [`This undoes ${name}.`]), printStages(down)]),
      isSupporting: true,
    };
    const snapshot = hasFolders ? `${tag}/snapshot.json` : `meta/${version || '0000'}_snapshot.json`;
    const previous = neighbours.files.findLast((file) => file.name.endsWith('snapshot.json'));
    const next = previous && nextDrizzleSnapshot(previous.text, change);
    return {
      notes: previous && !next ? [UNKNOWN_SNAPSHOT] : [],
      files: [
        { name, text },
        downFile,
        ...(next ? [{ name: snapshot, text: next, isSupporting: true }] : []),
        ...(hasFolders ? [] : [writeJournal(tag, draft)]),
      ],
      up: [{ sql: { file: name, text }, transaction: 'always' }],
      down: [{ sql: { file: downFile.name, text: downFile.text }, transaction: 'never' }],
    };
  },
};

function writeJournal(tag: string, { neighbours, now }: MigrationDraft): MigrationFile {
  const before = neighbours.files.findLast(({ name }) => name === DRIZZLE_JOURNAL)?.text;
  const journal = before === undefined ? EMPTY_JOURNAL : tryParseJson(before);
  const { entries } = journalSchema.safeParse(journal).data ?? {};
  if (!entries) {
    throw new AdvisorError(`${DRIZZLE_JOURNAL} is not a Drizzle journal`, {
      help: 'look for a merge conflict in it',
    });
  }
  // Drizzle skips a migration that is dated before the last one that it has applied.
  const when = Math.max(now.getTime(), ...entries.map((entry) => (entry.when ?? 0) + 1));
  const idx = (entries.at(-1)?.idx ?? entries.length - 1) + 1;
  const entry = { idx, version: '7', when, tag, breakpoints: true };
  const { entries: written, ...rest } = journal as { entries: unknown[] };
  const text = JSON.stringify({ ...rest, entries: [...written, entry] }, null, 2);
  return { name: DRIZZLE_JOURNAL, text: before?.endsWith('\n') ? `${text}\n` : text, replaces: before };
}
