// `advisor generate --url` on a database that has per-scope indexes: writes the migration that gives an index to each
// scope that has grown, and drops those that are no longer needed. The rule was measured when the indexes were first
// built, so the rehearsal only checks that the migration applies to a copy of the live schema and can be undone.
import { join } from 'node:path';
import { AdvisorError, at, count, list, uniqueBy, type GenerateReport } from '../../core/index.js';
import { applySchema, DEFAULT_MAX_SCOPES, SchemaRoles } from '../../postgres/index.js';
import { errorIn } from '../../project/index.js';
import { withoutScopeLabel } from '../../sql/index.js';
import { withSandbox } from '../run.js';
import { composeMigration } from './compose.js';
import {
  checkNotWritten,
  displayPath,
  findDestination,
  liveProject,
  loadDestinationProject,
  type Destination,
} from './destination.js';
import type { GenerateOptions } from './generate.js';
import { NAME_PRODUCTION, type ScopeDifference } from './plan/live-scopes.js';
import { EMPTY_PLAN, indexBody, type MigrationPlan } from './plan/plan.js';
import { describeCoverage, indexForScope, parseScopeSets, type ScopeSet } from './plan/scope-sets.js';
import type { Production } from './production.js';
import { applyBothWays } from './rehearse.js';
import { emptyResult } from './result.js';
import { migrationSignature, readSignedReport } from './signature.js';
import { splitQualifiedName } from './sql-text.js';
import { deliverMigration } from './write.js';

export interface ScopeUpkeep {
  readonly production: Production;
  readonly destination: Destination;
  readonly sets: readonly ScopeSet[];
  /** The migration that declares the sets, if the live database does not. */
  readonly file?: string;
}

const TITLE = 'update-scope-indexes';

/**
 * Finds the sets of per-scope indexes that there are to keep up to date. The comments on the live indexes declare them.
 * If there are none, a migration may: the first release wrote no comments, and a lookup may have found no scope.
 */
export async function findScopeUpkeep(
  production: Production,
  options: GenerateOptions,
): Promise<ScopeUpkeep | undefined> {
  const tables = production.sets.map(({ table }) => splitQualifiedName(table.sqlName).name);
  const destination = await findDestination(await loadDestinationProject(options.config), options, tables);
  if (production.sets.length > 0) return { production, destination, sets: production.sets };
  const declaring = destination.neighbours.files.flatMap(({ name: file, text }) => {
    const report = readSignedReport(text);
    if (report === undefined) return [];
    const sets = parseScopeSets({ file, text }).map((set) => ({ ...set, report, update: 0 }));
    return sets.length > 0 ? { production, destination, sets, file } : [];
  });
  return declaring.at(-1);
}

export async function generateScopeUpdate(
  { production, destination, sets: found, file }: ScopeUpkeep,
  options: GenerateOptions,
): Promise<GenerateReport> {
  const update = Math.max(...found.map((set) => set.update)) + 1;
  const changes: (ScopeDifference & { set: ScopeSet })[] = [];
  for (const declared of found) {
    // The first release's rule may have no limit. Its indexes then stay, but do not become more.
    const present = production.indexes.filter(({ name }) => withoutScopeLabel(declared.name, name)).length;
    const maxScopes = declared.maxScopes ?? Math.max(DEFAULT_MAX_SCOPES, present);
    const difference = await production.compareScopes({ ...declared, maxScopes });
    const { table } = difference;
    changes.push({
      ...difference,
      set: { ...declared, table, maxScopes, update, previous: { ...declared, table } },
    });
  }
  if (!options.force) checkIsProduction(changes, file && displayPath(join(destination.folder, file)));

  const plan: MigrationPlan = {
    ...EMPTY_PLAN,
    builds: changes.flatMap(({ set, grown }) => grown.map(({ values }) => indexForScope(set, values))),
    drops: changes.flatMap(({ unneeded }) => unneeded),
    scopeSets: changes.map(({ set }) => set),
    tables: uniqueBy(changes, ({ table }) => table.sqlName).map(({ table }) => table),
    vectorSchema: production.vectorSchema ?? 'public',
  };
  const { report } = at(found, 0);
  const reasons = changes.map(describeChange);
  const result = { ...emptyResult(TITLE, report), notes: reasons };
  if (plan.builds.length + plan.drops.length === 0) return result;

  const signature = updateSignature(update, report);
  if (!options.dryRun) {
    checkNotWritten(
      destination,
      signature,
      'apply it to this database, or delete it to have it written again',
    );
  }
  const scans = `Each build scans the whole table twice, so this makes ${count(2 * plan.builds.length, 'scan')}.`;
  // The largest new index decides how much memory the builds need.
  const memories = changes.flatMap(({ table, tableRows, bytesPerRow, grown: [largest] }) =>
    largest && bytesPerRow > 0 ? { table, bytesPerRow: (bytesPerRow * largest.rows) / tableRows } : [],
  );
  const migration = composeMigration(
    plan,
    destination,
    {
      title: TITLE,
      header: [[signature, ...reasons].join(' ')],
      notes: plan.builds.length > 0 ? [scans] : [],
    },
    { up: memories, down: [] },
  );

  const { schema } = await liveProject();
  const live = { ...schema, database: { urlEnv: '--url', url: production.url } };
  const texts = plan.scopeSets.map((set) => `${set.table.sqlName} ${indexBody(set)}`);
  const progress = (step: string) => options.onProgress?.(`rehearsing ${step}`);
  await withSandbox(options, ({ empty }) =>
    empty.withCopy(async (database) => {
      await applySchema(database, live, { texts, roles: [] });
      const roles = new SchemaRoles(database.host.isShared);
      await applyBothWays(database, { format: destination.format, migration, roles, progress });
    }),
  );
  const next = 'Once it is applied, run advisor audit.';
  return deliverMigration({ ...result, notes: [...reasons, next] }, migration, destination, options.dryRun);
}

/** Refuses a database whose state suggests that it is not the one for which the indexes were meant. */
function checkIsProduction(changes: readonly ScopeDifference[], declaredIn: string | undefined): void {
  if (declaredIn !== undefined && changes.every(({ present }) => present === 0)) {
    const help =
      'apply it first. If it ran before any scope was large enough, give --force to build them now';
    throw errorIn(
      { file: declaredIn },
      "the live database has none of this migration's per-scope indexes",
      help,
    );
  }
  const deserted = changes.find(({ present, vacant }) => present > 1 && vacant === present);
  if (deserted) {
    throw new AdvisorError(
      `in ${deserted.table.sqlName}, none of the scopes that have an index has any rows`,
      {
        help: `${NAME_PRODUCTION}. If they have all gone, give --force`,
      },
    );
  }
}

function updateSignature(update: number, report: string): string {
  return migrationSignature(`Update ${update} of the per-scope indexes`, report);
}

function describeChange(change: ScopeDifference & { set: ScopeSet }): string {
  const { set, grown, unneeded, indexed, largestUnindexed, tableRows } = change;
  const { columns, minRows, maxScopes = 0, table } = set;
  const changed = [
    grown.length > 0 ? `${count(grown.length, 'scope has', 'scopes have')} grown to need one` : [],
    unneeded.length > 0 ? `${count(unneeded.length, 'index is', 'indexes are')} no longer needed` : [],
  ].flat();
  return [
    `In ${table.sqlName}, each ${columns.join(', ')} of ${count(minRows, 'row')} or more gets an index, up to ${count(maxScopes, 'index', 'indexes')}.`,
    `At today's ${count(tableRows, 'row')}, ${changed.length > 0 ? list(changed) : 'those are up to date'}.`,
    describeCoverage(indexed, largestUnindexed),
  ].join(' ');
}
