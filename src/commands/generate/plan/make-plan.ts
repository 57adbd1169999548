import { at, count, formatInteger, list, newestFeatureIn } from '../../../core/index.js';
import type { PreparedProject } from '../../../corpus/index.js';
import { loadPgvector, useSearchPath } from '../../../postgres/index.js';
import type { Candidate } from '../../../project/index.js';
import type { MigrationFormat } from '../formats/format.js';
import { checkNothingInvented } from './invented.js';
import { indexBody, type IndexPerScope, type IndexSet, type MigrationPlan } from './plan.js';
import { findSchemaChanges } from './schema-changes.js';
import { checkPerScopeIndexIsNew, listedScopes, noScopesError, readExportedScopes } from './scopes.js';
import { canBeStored, describeSettingEffect, planStoredSettings } from './settings.js';

/** The plan for a candidate, and what its reader should know of it. */
export async function planMigration(
  candidate: Candidate,
  prepared: PreparedProject,
  format: MigrationFormat,
): Promise<{ plan: MigrationPlan; notes: string[] }> {
  const { project, schema, queries, empty } = prepared;
  const { vectorSchema } = schema;
  checkNothingInvented(candidate, prepared);
  const { renamed, ...changes } = await empty.withCopy(async (database) => {
    await loadPgvector(database, vectorSchema);
    await useSearchPath(database, at(queries, 0).searchPath);
    return findSchemaChanges(database, candidate);
  });

  const wanted: IndexSet[] = [];
  const notes = renamed.map(
    ({ from, to }) =>
      `${to} takes the place of ${from}, under a name of its own so that both can exist at once.`,
  );
  for (const set of changes.builds) {
    if (set.kind === 'one') {
      wanted.push(set);
      continue;
    }
    const { sets, note } = await withScopes(set, candidate, prepared, format);
    wanted.push(...sets);
    notes.push(note);
  }
  const oidOf = (set: IndexSet) =>
    schema.catalog.tables.find(({ sqlName }) => sqlName === set.table.sqlName)?.oid;
  // These names follow from the definitions, so an earlier migration of ours has built the same.
  const isThere = (set: IndexSet) =>
    schema.catalog.indexes.some(({ name, table }) => name === set.name && table === oidOf(set));
  const builds = wanted.filter((set) => !isThere(set));
  if (builds.length < wanted.length) {
    notes.push(`The schema already has ${list(wanted.filter(isThere).map(({ name }) => name))}.`);
  }

  const stored = candidate.settings.filter((setting) => canBeStored(setting, project.queries));
  const settings = planStoredSettings(stored, queries, schema);
  const plan = { ...changes, builds, settings, vectorSchema };
  return {
    plan: { ...plan, needs: needsOf(plan, candidate) },
    notes: [...notes, ...settings.map(describeSettingEffect)],
  };
}

/** The config's word comes first, then the database that it runs on, then the user's exported rows. */
async function withScopes(
  set: IndexPerScope,
  candidate: Candidate,
  { project, schema }: PreparedProject,
  format: MigrationFormat,
) {
  checkPerScopeIndexIsNew(set, schema);
  const listed = listedScopes(set, project);
  if (!listed && format.canLookUp) {
    const most = set.maxScopes ? `, up to the ${formatInteger(set.maxScopes)} largest` : '';
    const which = `each ${set.columns.join(', ')} that has ${count(set.minRows, 'row')} or more when it runs${most}`;
    return {
      sets: [set],
      note: `It indexes ${which}. One that grows to that size later gets its index only when this is run again.`,
    };
  }
  const table = schema.catalog.tables.find(({ sqlName }) => sqlName === set.table.sqlName);
  const known = listed ?? (await readExportedScopes(set, project, table?.columns ?? []));
  if (!known) throw noScopesError(set, format.id, candidate.source?.file ?? '');
  return {
    sets: known.indexes,
    note: `It indexes ${count(known.indexes.length, 'scope')} from ${known.origin}, and no other.`,
  };
}

/** What the application is to set counts too: the indexes were measured with it. */
function needsOf(
  { builds, additions, replacements }: Omit<MigrationPlan, 'needs'>,
  { settings }: Candidate,
): MigrationPlan['needs'] {
  const words = [
    ...settings.map(({ name }) => name),
    ...builds.map(indexBody),
    ...[...additions, ...replacements].map(({ apply }) => apply.replaceAll('"', '')),
  ].join(' ');
  return newestFeatureIn(words);
}
