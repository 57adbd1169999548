// What `advisor generate --url` reads of the live database. It only ever reads.
import { count, list, unique } from '../../core/index.js';
import type { PreparedProject } from '../../corpus/index.js';
import {
  LiveSession,
  liveValues,
  MAX_TIMEOUT_SECONDS,
  readProductionFacts,
  type ProductionFacts,
} from '../../postgres/index.js';
import { withoutScopeLabel } from '../../sql/index.js';
import { liveSessionOptions } from '../observed/connect.js';
import { checkWholeNumber, type RunOptions } from '../run.js';
import type { IndexDefinition } from './plan/definitions.js';
import { compareScopes, readLiveIndexes, type ScopeDifference } from './plan/live-scopes.js';
import type { IndexPerScope, MigrationPlan } from './plan/plan.js';
import type { ScopeSet } from './plan/scope-sets.js';

export interface Production extends Pick<ProductionFacts, 'tableRows' | 'vectorSchema'> {
  readonly url: string;
  readonly indexes: readonly IndexDefinition[];
  /** The sets of per-scope indexes that generated migrations have built there. */
  readonly sets: readonly ScopeSet[];
  compareScopes(set: IndexPerScope): Promise<ScopeDifference>;
}

const DEFAULT_TIMEOUT_SECONDS = 600;

/** Each reading has a short session of its own, so that none stays open while the migration is rehearsed. */
export async function readProduction(url: string, options: RunOptions): Promise<Production> {
  const { timeoutSeconds = DEFAULT_TIMEOUT_SECONDS, signal, onProgress } = options;
  const seconds = checkWholeNumber('timeout', timeoutSeconds, 1, MAX_TIMEOUT_SECONDS);
  const connection = liveSessionOptions('generate', url, seconds, signal);
  liveValues()?.expectLiveValues();
  onProgress?.('reading the live database');
  const found = await LiveSession.run(connection, async (session) => ({
    ...(await readProductionFacts(session)),
    ...(await readLiveIndexes(session)),
  }));
  return {
    ...found,
    url,
    compareScopes(set) {
      onProgress?.(`counting the tenants of ${set.table.sqlName}`);
      return LiveSession.run(connection, (session) => compareScopes(session, set, found.indexes));
    },
  };
}

/** Says so if production has vector indexes on a searched table that were not measured, since the planner may use those. */
export function findUnmeasuredIndexes(
  { indexes }: Production,
  { schema, queries }: PreparedProject,
  { builds, scopeSets }: MigrationPlan,
): string | undefined {
  const known = new Set([...schema.catalog.indexes, ...builds].map(({ name }) => name));
  const unknown = indexes.filter(
    ({ name, table, isVector, isValid }) =>
      isVector &&
      isValid &&
      queries.some((query) => query.table.sqlName === table) &&
      !known.has(name) &&
      !scopeSets.some((set) => withoutScopeLabel(set.name, name)),
  );
  if (unknown.length === 0) return undefined;
  const tables = list(unique(unknown.map(({ table }) => table)));
  return `production has ${count(unknown.length, 'vector index', 'vector indexes')} on ${tables} that the project's schema lacks`;
}

/** Has a project judged at the size of the live table, if that has outgrown `judgedRows`. */
export function atLiveSize(
  prepared: PreparedProject,
  production: Production | undefined,
  judgedRows: number | undefined,
): { prepared: PreparedProject; judgedRows: number | undefined } {
  const liveRows = Math.max(
    ...prepared.queries.map(({ table }) => production?.tableRows.get(table.sqlName) ?? 0),
  );
  if (liveRows <= (judgedRows ?? 0)) return { prepared, judgedRows };
  return {
    prepared: { ...prepared, project: { ...prepared.project, productionRows: liveRows } },
    judgedRows: liveRows,
  };
}
