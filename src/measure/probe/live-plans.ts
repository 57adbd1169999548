// Asks a live database's planner how it would search each scope. A sample shrinks every scope, so the sandbox's planner
// sorts scopes exactly that production's sends to the vector index. Nothing is run there but EXPLAIN.
import { at, uniqueBy } from '../../core/index.js';
import type { Workload } from '../../corpus/index.js';
import {
  PostgresError,
  setupSql,
  type Session,
  type SettingOverrides,
  type StatementInput,
} from '../../postgres/index.js';
import type { Index, Source } from '../../sql/index.js';
import { isProjectError } from '../runner/build.js';
import { explainInTransaction, FORCE_INDEX } from './explain.js';
import type { Subject } from './subject.js';

/**
 * For each scope, as JSON, the live planner's cost for the index plan over its cost for the exact one. It is 0 where
 * that planner chooses the index.
 */
export type LivePlans = ReadonlyMap<string, number>;

/** Beside the scopes of the slices, this many of the largest are asked about. The plans of all others are projected. */
const MAX_ASKED_SCOPES = 50;

const LIVE_INDEXES = `
  SELECT pg_get_indexdef(indexrelid) AS definition FROM pg_index
  WHERE indisvalid AND coalesce(pg_partition_root(indrelid)::oid, indrelid) = to_regclass($1)`;

/** Returns undefined if there is no live database, or if its plans would not be those of this statement on these indexes. */
export async function askLivePlanner(subject: Subject, workload: Workload): Promise<LivePlans | undefined> {
  const { live, scale, slices, scopeProbes } = workload;
  const { statement, catalog, table, exactOnPurpose } = subject;
  const source = statement.unfollowed ? undefined : statement.whole?.script.source;
  if (!live || !scale || scale.judgedRows < live.rows || !source || exactOnPurpose) return undefined;

  const liveIndexes = await live.ask(`indexes of ${table.sqlName}`, (session) =>
    session.query<Pick<Index, 'definition'>>(LIVE_INDEXES, [table.sqlName]),
  );
  const own = catalog.indexes.filter((index) => index.table === table.oid && index.valid);
  if (describeIndexes(own) !== describeIndexes(liveIndexes)) return undefined;

  const inputs = uniqueBy(
    [
      ...slices.flatMap(({ probes }): readonly StatementInput[] => probes),
      ...(scopeProbes?.scopes.slice(0, MAX_ASKED_SCOPES).map((scope) => scopeProbes.inputFor(scope)) ?? []),
    ],
    ({ scope }) => JSON.stringify(scope),
  );
  const key = JSON.stringify([
    source.text,
    setupSql(statement.innerSetup, {}),
    inputs.map(({ scope }) => scope),
  ]);
  // The live database may lack the application's role, or a column or a setting that the statement needs.
  return live.ask(key, (session) => explainOnLive(session, subject, source, inputs).catch(ignoreRefusal));
}

/** Whether a definition names a schema depends on the search path, so schemas are left out. */
function describeIndexes(indexes: readonly Pick<Index, 'definition'>[]): string {
  return JSON.stringify(
    indexes.map(({ definition }) => definition.replace(/(\w+|"[^"]+")\.(?=\D)/g, '')).sort(),
  );
}

async function explainOnLive(
  session: Session,
  subject: Subject,
  source: Source,
  inputs: readonly StatementInput[],
): Promise<LivePlans> {
  const { query, statement } = subject;
  // The OID of a type such as vector differs from one database to the next.
  const types = await session.query<{ oid: number }>(
    'SELECT name::regtype::oid AS oid FROM unnest($1::text[]) WITH ORDINALITY AS given (name, position) ORDER BY position',
    [query.parameters.map(({ sqlType }) => sqlType)],
  );
  const parameters = query.parameters.map((each, index) => ({ ...each, typeOid: at(types, index).oid }));
  const onLive = { ...subject, database: session, query: { ...query, parameters } };

  const ratios = new Map<string, number>();
  for (const input of inputs) {
    const plan = (overrides: SettingOverrides) =>
      session.inRolledBackTransaction(
        () => explainInTransaction(onLive, source, input),
        setupSql(statement.innerSetup, input.scope, overrides),
      );
    const chosen = await plan({});
    const forced = chosen.vectorIndexes.length > 0 ? undefined : await plan(FORCE_INDEX);
    const ratio = forced?.vectorIndexes.length ? forced.cost / chosen.cost : Infinity;
    ratios.set(JSON.stringify(input.scope), forced ? ratio : 0);
  }
  return ratios;
}

function ignoreRefusal(error: unknown): undefined {
  if (error instanceof PostgresError || isProjectError(error)) return undefined;
  throw error;
}
