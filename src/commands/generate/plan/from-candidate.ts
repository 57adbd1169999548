// Works out the plan of the migration for a candidate, and which scopes get an index of their own.
import { count, formatInteger, list, newestFeatureIn } from '../../../core/index.js';
import type { PreparedProject } from '../../../corpus/index.js';
import { DEFAULT_MAX_SCOPES, MAX_SCOPES, type ScopeValues } from '../../../postgres/index.js';
import { errorIn, type Candidate } from '../../../project/index.js';
import { isDeclared, isScopeIndexName } from '../../../sql/index.js';
import { layoutForFormat, type MigrationFormat } from '../formats/formats.js';
import type { Production } from '../production.js';
import { evaluateAgainHelp } from '../source-report.js';
import type { PlacedCandidate } from './placement.js';
import {
  indexBody,
  isPerScope,
  isSingleIndex,
  type IndexPerScope,
  type IndexSet,
  type MigrationPlan,
  type SingleIndex,
} from './plan.js';
import { findSchemaChanges } from './schema-changes.js';
import { describeCoverage, indexForScope, scopesIndexedBy, type ScopeSet } from './scope-sets.js';
import { checkPerScopeIndexIsNew, listedScopes, readExportedScopes } from './scopes.js';

export interface PlanInputs {
  readonly prepared: PreparedProject;
  readonly format: MigrationFormat;
  /** The id of the report, and how many per-scope indexes it found a table can safely have. */
  readonly report: string;
  readonly safeScopes?: number;
  /** The rows of production's table. */
  readonly tableRows: number;
  readonly production?: Production;
}

/** A set whose scopes are chosen by size. In production, its limit may leave out any scope of under `sureFrom` rows. */
export type SizedScopeSet = ScopeSet & { readonly sureFrom: number };

export interface PlannedMigration {
  readonly plan: MigrationPlan;
  readonly sizedSets: readonly SizedScopeSet[];
  /** What the user should read before running the migration. */
  readonly notes: readonly string[];
}

/** How one set of per-scope indexes is built. */
interface ResolvedScopes {
  readonly builds: readonly IndexSet[];
  readonly drops?: readonly SingleIndex[];
  /** It is absent if the scopes were not chosen by size. */
  readonly sureFrom?: number;
  readonly note: string;
}

export async function planMigration(
  { candidate, storedChanges }: PlacedCandidate,
  inputs: PlanInputs,
): Promise<PlannedMigration> {
  const { prepared, production, report } = inputs;
  const { schema } = prepared;
  const { vectorSchema } = schema;
  const { renamed, ...changes } = await findSchemaChanges(candidate, prepared);

  const resolved = new Map<IndexSet, ResolvedScopes & { set: ScopeSet }>();
  for (const given of changes.builds.filter(isPerScope)) {
    checkPerScopeIndexIsNew(given, schema);
    const previous = production?.sets.find(({ name }) => name === given.name);
    const set = { ...given, maxScopes: limitScopes(given, changes, inputs), report, update: 0, previous };
    resolved.set(given, { ...(await resolveScopes(set, candidate, inputs)), set });
  }
  const sets = [...resolved.values()];
  // Generated names hold a hash of the definition, so an index of the same name is the same index, from an earlier migration.
  const existing = changes.builds
    .filter(isSingleIndex)
    .filter((index) => indexNamesOn(index, prepared).includes(index.name));
  const isInProduction = (set: IndexSet) =>
    production?.indexes.some((each) => each.name === set.name && each.schema === set.schema && each.isValid);
  const builds = changes.builds.flatMap((set) => {
    if (set.kind === 'per-scope') return resolved.get(set)?.builds ?? [];
    return existing.includes(set) ? [] : { ...set, isInProduction: isInProduction(set) };
  });
  const adopted = builds.filter((set) => set.kind === 'one' && set.isInProduction);

  const sizedSets = sets.flatMap(({ set, sureFrom }) => (sureFrom === undefined ? [] : { ...set, sureFrom }));
  const plan = {
    ...changes,
    builds,
    drops: [...changes.drops, ...sets.flatMap(({ drops = [] }) => drops)],
    settings: storedChanges,
    scopeSets: sizedSets,
    requires: [],
    vectorSchema,
  };
  const names = (some: readonly IndexSet[]) => list(some.map(({ name }) => name));
  return {
    plan: { ...plan, needs: requiredPgvector(plan, candidate) },
    sizedSets,
    notes: [
      renamed.map(
        ({ from, to }) =>
          `${to} takes the place of ${from}, under a name of its own so that both can exist at once.`,
      ),
      sets.map(({ note }) => note),
      existing.length > 0 ? `The schema already has ${names(existing)}.` : [],
      adopted.length > 0
        ? `Production already has ${names(adopted)}, and keeps it as it is. Other databases get it from this migration.`
        : [],
    ].flat(),
  };
}

/** The most scopes that a set may index. The sets of one table share the report's limit, and the config's cap. */
function limitScopes(
  set: IndexPerScope,
  { builds, drops }: Pick<MigrationPlan, 'builds' | 'drops'>,
  { prepared, safeScopes, production }: PlanInputs,
): number {
  const onTable = ({ table }: IndexSet) => table.sqlName === set.table.sqlName;
  const others =
    indexNamesOn(set, prepared).length +
    builds.filter(isSingleIndex).filter(onTable).length -
    drops.filter(onTable).length;
  const safe = safeScopes ?? (set.maxScopes ? MAX_SCOPES : DEFAULT_MAX_SCOPES);
  // The indexes of an earlier set that the candidate does not drop count against the limit too.
  const live = production?.indexes.filter(({ table }) => table === set.table.sqlName).map(({ name }) => name);
  const kept = (live ?? indexNamesOn(set, prepared)).filter(
    (name) => isScopeIndexName(name) && ![...drops, ...builds].some((each) => name.startsWith(each.name)),
  );
  const room = Math.min(safe - kept.length, (prepared.project.caps.indexes ?? Infinity) - others);
  const share = Math.floor(room / builds.filter(isPerScope).filter(onTable).length);
  return Math.max(1, Math.min(share, set.maxScopes ?? Infinity));
}

/**
 * Decides which scopes get an index. Those of a live database come first, and then those that the config lists.
 * Otherwise the migration looks them up when it runs, if its format can. Failing that, they are read from a corpus of
 * exported rows.
 */
async function resolveScopes(
  set: IndexPerScope & { readonly maxScopes: number },
  { source }: Candidate,
  { prepared, format, production, tableRows }: PlanInputs,
): Promise<ResolvedScopes> {
  const { project, schema } = prepared;
  const { columns, minRows, maxScopes } = set;
  const hasIndex = scopesIndexedBy(set, indexNamesOn(set, prepared));
  const indexesFor = (scopes: readonly ScopeValues[]) =>
    scopes.filter((values) => !hasIndex(values)).map((values) => indexForScope(set, values));
  const rule = `each ${columns.join(', ')} that has ${count(minRows, 'row')} or more, up to the ${formatInteger(maxScopes)} largest`;
  const upkeep = 'As tenants come, grow and leave, run advisor generate --url to update the indexes.';

  if (production) {
    const { grown, unneeded, indexed, largestUnindexed } = await production.compareScopes(set);
    return {
      builds: indexesFor(grown.map(({ values }) => values)),
      drops: unneeded,
      sureFrom: Math.max(minRows, largestUnindexed + 1),
      note: `It indexes ${rule}. ${describeCoverage(indexed, largestUnindexed)} ${upkeep}`,
    };
  }
  const listed = listedScopes(set, project);
  if (listed) {
    const excess =
      listed.length > maxScopes ? ` That is more than the safe limit of ${formatInteger(maxScopes)}.` : '';
    const note = `It indexes ${count(listed.length, 'scope')} from generate.scopes, and no other.${excess}`;
    return { builds: indexesFor(listed), note };
  }
  // If the limit is reached, a scope that is left out has at most this share of the table.
  const sureFrom = Math.max(minRows, Math.ceil(tableRows / (maxScopes + 1)));
  // A lookup finds no scopes in an empty sandbox. So later runs see its indexes only if advisor reads the file itself.
  if (format.canRunQueryResults && layoutForFormat(format) !== undefined) {
    return { builds: [set], sureFrom, note: `When it runs, it indexes ${rule}. ${upkeep}` };
  }

  const table = schema.catalog.tables.find(({ sqlName }) => sqlName === set.table.sqlName);
  const exported = await readExportedScopes(set, project, table?.columns ?? []);
  if (exported) {
    const note = `It indexes ${count(exported.scopes.length, 'scope')} from ${exported.file}. ${upkeep}`;
    return { builds: indexesFor(exported.scopes), sureFrom, note };
  }
  const cause = `the ${format.id} format must name each ${columns.join(', ')}, and the scopes that were measured are not known to be production's`;
  const help = `give production's address with --url, or --as psql for a script that looks them up, or list the real ones under generate.scopes in the config and ${evaluateAgainHelp(source?.file)}`;
  throw errorIn({ file: source?.file ?? '' }, cause, help);
}

/** The names of the indexes that the project's schema has on the table of an index. */
function indexNamesOn({ table }: IndexSet, { schema: { catalog } }: PreparedProject): string[] {
  const oid = catalog.tables.find(({ sqlName }) => sqlName === table.sqlName)?.oid;
  return catalog.indexes.filter((index) => index.table === oid && isDeclared(index)).map(({ name }) => name);
}

/** Settings that the application makes count too, because the indexes were measured with them. */
function requiredPgvector(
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
