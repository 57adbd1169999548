// `advisor generate --url` on a database that has per-scope indexes: writes the migration that gives an index to each
// scope that has grown, and drops those that are no longer needed. The rule was measured when the indexes were first
// built, so the rehearsal only checks that the migration applies to a copy of the live schema and can be undone.
import { AdvisorError, at, count, list, uniqueBy, type GenerateReport } from '../../core/index.js';
import { applySchema, DEFAULT_MAX_SCOPES, SchemaRoles } from '../../postgres/index.js';
import { withoutScopeLabel } from '../../sql/index.js';
import { withSandbox } from '../run.js';
import { composeMigration } from './compose.js';
import {
  checkNotWritten,
  findDestination,
  liveProject,
  loadDestinationProject,
  type Destination,
} from './destination.js';
import type { GenerateOptions } from './generate.js';
import type { ScopeDifference } from './plan/live-scopes.js';
import { EMPTY_PLAN, indexBody, type MigrationPlan } from './plan/plan.js';
import { declareScopeSet, indexForScope, parseScopeSets, type ScopeSet } from './plan/scope-sets.js';
import type { Production } from './production.js';
import { applyBothWays } from './rehearse.js';
import { emptyResult } from './result.js';
import { hasSignature, migrationSignature, readSignedReport } from './signature.js';
import { splitQualifiedName } from './sql-text.js';
import { deliverMigration } from './write.js';

export interface ScopeUpkeep {
  readonly production: Production;
  readonly destination: Destination;
  readonly sets: readonly ScopeSet[];
}

const TITLE = 'update-scope-indexes';

/**
 * Finds the sets of per-scope indexes that there are to keep up to date. The comments on the live indexes declare them.
 * A set that has no index yet, or that the first release built, is declared only by its migration.
 */
export async function findScopeUpkeep(
  production: Production,
  options: GenerateOptions,
): Promise<ScopeUpkeep | undefined> {
  const tables = production.sets.map(({ table }) => splitQualifiedName(table.sqlName).name);
  const destination = await findDestination(await loadDestinationProject(options.config), options, tables);
  const { files } = destination.neighbours;
  const declared = files.toReversed().flatMap(({ name, text }) => {
    const report = text.includes('advisor: for-each') ? readSignedReport(text) : undefined;
    if (report === undefined) return [];
    let update = 0;
    while (files.some((each) => hasSignature(each.text, updateSignature(update + 1, report)))) update++;
    return parseScopeSets({ file: name, text }).map((set) => ({ ...set, report, update }));
  });
  // An older rule for the same table has been replaced.
  const all = uniqueBy([...production.sets, ...declared], ({ name }) => name);
  const sets = all.filter(
    (set) =>
      production.sets.includes(set) ||
      all.find(({ table }) => table.sqlName === set.table.sqlName)?.report === set.report,
  );
  return sets.length > 0 ? { production, destination, sets } : undefined;
}

export async function generateScopeUpdate(
  { production, destination, sets: found }: ScopeUpkeep,
  options: GenerateOptions,
): Promise<GenerateReport> {
  const update = Math.max(...found.map((set) => set.update)) + 1;
  const changes: (ScopeDifference & { set: ScopeSet })[] = [];
  for (const declared of found) {
    // The first release's rule may have no limit. Its indexes then stay, but do not become more.
    const present = production.indexes.filter(({ name }) => withoutScopeLabel(declared.name, name)).length;
    const set = {
      ...declared,
      update,
      maxScopes: declared.maxScopes ?? Math.max(DEFAULT_MAX_SCOPES, present),
    };
    const difference = await production.compareScopes(set);
    if (difference.tableRows === 0) {
      throw new AdvisorError(`${set.table.sqlName} has no rows in the database at --url`, {
        help: 'check that the URL names production, and not a copy of its schema',
      });
    }
    changes.push({ ...difference, set: { ...set, table: difference.table } });
  }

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
      'apply it to this database, or delete it to have it written anew',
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
      declarations: changes.flatMap(({ set, indexed }) => (indexed === 0 ? declareScopeSet(set) : [])),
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
    `That makes ${count(indexed, 'index', 'indexes')}, and the largest scope without one has ${count(largestUnindexed, 'row')}.`,
  ].join(' ');
}
