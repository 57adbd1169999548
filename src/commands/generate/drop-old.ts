// `advisor generate --drop-old`: writes the drop that an earlier migration left until the application had changed.
// It is written only now, so that no runner can apply it too early, and so that it follows whatever came in between.
import { join } from 'node:path';
import { list, type GenerateReport } from '../../core/index.js';
import {
  errorIn,
  loadCorpora,
  loadWithoutCorpora,
  parseCandidate,
  parseLaterDrop,
  withProfile,
  type LaterDrop,
} from '../../project/index.js';
import { resolveRunOptions, withPreparedProject } from '../run.js';
import { buildMemories, measureIndexSizes } from './build-cost.js';
import { composeMigration } from './compose.js';
import { displayPath, findDestination, type Destination } from './destination.js';
import type { GenerateOptions } from './generate.js';
import { describeWarnings } from './header.js';
import { EMPTY_PLAN } from './plan/plan.js';
import { findSchemaChanges } from './plan/schema-changes.js';
import { atLiveSize, type Production } from './production.js';
import { openRehearsal, rehearse } from './rehearse.js';
import { emptyResult, findDoubt, rehearsalPassed, summariseRehearsal } from './result.js';
import { hasSignature, migrationSignature, readSignedReport } from './signature.js';
import { qualifiedName, splitQualifiedName } from './sql-text.js';
import { deliverMigration } from './write.js';

export interface PendingDrops extends LaterDrop {
  readonly destination: Destination;
  /** The earlier migration's file, and the id of its report. */
  readonly file: string;
  readonly report: string;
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
    const later = parseLaterDrop(text);
    const report = later.drops.length > 0 ? readSignedReport(text) : undefined;
    if (report === undefined) return [];
    const isDone = files.some((each) => hasSignature(each.text, migrationSignature(SUBJECT, report)));
    return isDone ? [] : { ...later, destination, file: name, report };
  });
  return pending.at(-1);
}

/** Measures the config's statements without the old indexes, and writes their drop if that meets the bars. */
export async function generateLaterDrop(
  pending: PendingDrops,
  options: GenerateOptions,
  production: Production | undefined,
): Promise<GenerateReport> {
  const { destination, file, report, drops, requires } = pending;
  const { config, profile, effort, runnerOptions } = resolveRunOptions(options);
  const project = withProfile(await loadCorpora(await loadWithoutCorpora(config)), profile);
  const { format } = destination;
  const result = emptyResult(TITLE, report);
  const live = production?.indexes.filter(({ isValid }) => isValid).map(qualifiedName);
  if (live) checkHasReplacements(pending, live, 'the live database', 'apply this migration first');

  return withPreparedProject(options, project, effort.seed, async (initial) => {
    const { prepared } = atLiveSize(initial, production, project.productionRows);
    const inSchema = prepared.schema.catalog.indexes.map(({ sqlName }) =>
      qualifiedName(splitQualifiedName(sqlName)),
    );
    checkHasReplacements(
      pending,
      inSchema,
      'the schema',
      `bring the schema that ${config} names up to date with it`,
    );
    const present = drops.filter((name) => inSchema.includes(name));
    if (present.length === 0) return { ...result, notes: [`The schema no longer has ${list(drops)}.`] };
    const text = present.map((name) => `DROP INDEX ${name};`).join('\n');
    const candidate = parseCandidate(TITLE, { file, text }, []);
    const { vectorSchema } = prepared.schema;
    const plan = { ...EMPTY_PLAN, ...(await findSchemaChanges(candidate, prepared)), requires, vectorSchema };

    const runner = await openRehearsal(prepared, runnerOptions);
    const memories = buildMemories(await measureIndexSizes(runner, candidate, plan), candidate);
    const reason = `${migrationSignature(SUBJECT, report)} ${file} kept them until the application had changed. Apply this only once no older version of the application is running.`;
    const compose = (warnings: readonly string[]) =>
      composeMigration(plan, destination, { title: TITLE, header: [...warnings, reason] }, memories);
    const outcome = await rehearse(runner, { candidate, format, prepared, later: compose([]) });
    const { result: rehearsed } = outcome;
    const measured = {
      ...result,
      ...summariseRehearsal(outcome, effort.builds),
      format: format.id,
      proven: rehearsed.verdict === 'pass',
    };
    if (!rehearsalPassed(outcome, options.force ?? false)) {
      const note = `This measured the queries as ${config} has them. If the application's change has shipped, make it there too: a rewritten statement in its file, SET LOCAL under settings, and a fallback under fallback.`;
      return { ...measured, outcome: 'failed', notes: [note] };
    }
    const warnings =
      rehearsed.verdict === 'ineligible' ? [] : describeWarnings(rehearsed, findDoubt(rehearsed));
    return deliverMigration({ ...measured, notes: warnings }, compose(warnings), destination, options.dryRun);
  });
}

/** Without the earlier migration's indexes, the drop would leave another state than the one that was measured. */
function checkHasReplacements(
  { destination, file, requires }: PendingDrops,
  indexes: readonly string[],
  where: string,
  help: string,
): void {
  const missing = requires.filter((name) => !indexes.includes(name));
  if (missing.length === 0) return;
  const path = displayPath(join(destination.folder, file));
  throw errorIn({ file: path }, `${where} lacks ${list(missing)}, which this migration builds`, help);
}
