// `advisor generate --drop-old`: writes the drop that an earlier migration left until the application had changed.
// It is written only now, so that no runner can apply it too early, and so that it follows whatever came in between.
import { list, type GenerateReport } from '../../core/index.js';
import {
  loadCorpora,
  loadWithoutCorpora,
  parseCandidate,
  readDropLaterComments,
  withProfile,
} from '../../project/index.js';
import { resolveRunOptions, withPreparedProject } from '../run.js';
import { buildMemories, measureIndexSizes } from './build-cost.js';
import { composeMigration } from './compose.js';
import { findDestination, type Destination } from './destination.js';
import type { GenerateOptions } from './generate.js';
import { planMigration } from './plan/from-candidate.js';
import { openRehearsal, rehearse } from './rehearse.js';
import { emptyResult, rehearsalPassed, summariseRehearsal } from './result.js';
import { hasSignature, migrationSignature, readSignedReport } from './signature.js';
import { qualifiedName, splitQualifiedName } from './sql-text.js';
import { deliverMigration } from './write.js';

export interface PendingDrops {
  readonly destination: Destination;
  /** The earlier migration's file, and the id of its report. */
  readonly file: string;
  readonly report: string;
  /** The indexes' names, with their schema and quoted for SQL. */
  readonly indexes: readonly string[];
}

const TITLE = 'drop-old-indexes';
const SUBJECT = 'The drop of the old indexes';

/** Finds the migration that left a drop for later, if none has made that drop since. */
export async function findPendingDrops(options: GenerateOptions): Promise<PendingDrops | undefined> {
  const destination = await findDestination(
    await loadWithoutCorpora(options.config ?? 'advisor.yaml'),
    options,
  );
  const { files } = destination.neighbours;
  const pending = files.flatMap(({ name, text }) => {
    const indexes = readDropLaterComments(text);
    const report = indexes.length > 0 ? readSignedReport(text) : undefined;
    if (report === undefined) return [];
    const isDone = files.some((each) => hasSignature(each.text, migrationSignature(SUBJECT, report)));
    return isDone ? [] : { destination, file: name, report, indexes };
  });
  return pending.at(-1);
}

/** Measures the config's statements without the old indexes, and writes their drop if that meets the bars. */
export async function generateLaterDrop(
  { destination, file, report, indexes }: PendingDrops,
  options: GenerateOptions,
): Promise<GenerateReport> {
  const { config, profile, effort, runnerOptions } = resolveRunOptions(options);
  const project = withProfile(await loadCorpora(await loadWithoutCorpora(config)), profile);
  const { format } = destination;
  const result = emptyResult(TITLE, report);

  return withPreparedProject(options, project, effort.seed, async (prepared) => {
    const present = prepared.schema.catalog.indexes.filter(({ sqlName }) =>
      indexes.includes(qualifiedName(splitQualifiedName(sqlName))),
    );
    if (present.length === 0) return { ...result, notes: [`The schema no longer has ${list(indexes)}.`] };
    const text = present.map(({ sqlName }) => `DROP INDEX ${sqlName};`).join('\n');
    const candidate = parseCandidate(TITLE, { file, text }, []);
    const { plan } = await planMigration(
      { candidate, storedChanges: [] },
      { prepared, format, report, tableRows: 0 },
    );

    const runner = await openRehearsal(prepared, runnerOptions);
    const memories = buildMemories(await measureIndexSizes(runner, candidate, plan), candidate);
    const header = [
      `${migrationSignature(SUBJECT, report)} ${file} kept them until the application had changed. Apply this only after that migration, and once no older version of the application is running.`,
    ];
    const migration = composeMigration(plan, destination, { title: TITLE, header }, memories);
    const outcome = await rehearse(runner, {
      candidate,
      format,
      prepared,
      later: migration,
      stored: [],
      changesApplication: false,
      sizedSets: [],
    });
    const measured = {
      ...result,
      ...summariseRehearsal(outcome, effort.builds),
      format: format.id,
      proven: outcome.result.verdict === 'pass',
    };
    if (rehearsalPassed(outcome, options.force ?? false)) {
      return deliverMigration(measured, migration, destination, options.dryRun);
    }
    const note = `This measured the queries as ${config} has them. If the application's change has shipped, make it there too: a rewritten statement in its file, SET LOCAL under settings, and a fallback under fallback.`;
    return { ...measured, outcome: 'failed', notes: [note] };
  });
}
