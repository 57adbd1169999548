// Compares the per-scope indexes of a live database with its scopes as they are today. It only ever reads.
import { AdvisorError, groupBy, minBy } from '../../../core/index.js';
import { INSUFFICIENT_PRIVILEGE, liveValues, PostgresError, type Session } from '../../../postgres/index.js';
import { identifier, scopeIndexPattern, withoutScopeLabel } from '../../../sql/index.js';
import type { IndexPerScope, PlannedTable, SingleIndex } from './plan.js';
import {
  PORTABLE_OUTPUT,
  partitionsSql,
  readIndexDefinitions,
  toSingleIndex,
  type IndexDefinition,
} from './definitions.js';
import {
  chooseScopes,
  indexForScope,
  parseScopeSetLabel,
  scopesIndexedBy,
  type ScopeSet,
  type ScopeSize,
} from './scope-sets.js';

/** What a live database lacks of a set of per-scope indexes, and what it has too many of. */
export interface ScopeDifference {
  /** The table as the live database has it. */
  readonly table: PlannedTable;
  readonly tableRows: number;
  /** The scopes that need an index, with the largest first. */
  readonly grown: readonly ScopeSize[];
  /** The indexes of scopes that have gone, have shrunk, or have to make room. */
  readonly unneeded: readonly SingleIndex[];
  /** How many of the set's indexes serve a scope that has no rows at all, and how many the set has. */
  readonly vacant: number;
  readonly present: number;
  /** How many scopes have an index once those changes are made. */
  readonly indexed: number;
  /** The rows of the largest scope that then has none, or 0. */
  readonly largestUnindexed: number;
  /** The space that a row takes in the set's present indexes, or 0 if there are none. */
  readonly bytesPerRow: number;
}

/** This is ten times the most scopes that can have an index, so no scope beyond it is a contender. */
const COUNTED_SCOPES = 20_000;
export const NAME_PRODUCTION = 'check that --url names production, and not a copy of its schema';
const BYTES_PER_ROW = `SELECT sum(relpages::float8) * current_setting('block_size')::int / sum(reltuples) AS bytes
  FROM pg_class WHERE relkind = 'i' AND reltuples > 0 AND relname ~ $1`;

/** Reads every index of a live database, and the sets that their comments declare. */
export async function readLiveIndexes(
  session: Session,
): Promise<{ indexes: IndexDefinition[]; sets: ScopeSet[] }> {
  const indexes = await readIndexDefinitions(session);
  const labelled = groupBy(indexes, ({ comment }) => comment).flatMap((alike) =>
    parseScopeSetLabel(alike[0].name, alike[0].comment ?? '').filter((set) =>
      alike.some(({ name }) => withoutScopeLabel(set.name, name)),
    ),
  );
  // An interrupted update may have labelled only some of the indexes.
  const latest = groupBy(labelled, ({ name }) => name).map((alike) => minBy(alike, ({ update }) => -update));
  // A report's id starts with its time. The newest report's rules for a table replace those of the others.
  const sets = latest.filter((set) =>
    latest.every(({ table, report }) => table.sqlName !== set.table.sqlName || report <= set.report),
  );
  return { indexes, sets };
}

/** Counts the rows of each scope, which scans the table or an index on the scope's columns once. */
export async function compareScopes(
  session: Session,
  set: IndexPerScope,
  indexes: readonly IndexDefinition[],
): Promise<ScopeDifference> {
  const { table, tableRows, scopes } = await countLiveScopes(session, set);
  const members = indexes.filter(
    (index) => index.table === table.sqlName && index.isValid && withoutScopeLabel(set.name, index.name),
  );
  const hasIndex = scopesIndexedBy(
    set,
    members.map(({ name }) => name),
  );
  const chosen = chooseScopes(set, scopes, hasIndex);
  const wanted = chosen.map(({ values }) => ({ values, name: indexForScope(set, values).name }));
  liveValues()?.noteScopeIndexes(set.columns, [...wanted, ...members.map(({ name }) => ({ name }))]);

  const needed = new Set(wanted.map(({ name }) => withoutScopeLabel(set.name, name)));
  const isChosen = new Set(chosen);
  const [size] = await session.query<{ bytes: number | null }>(BYTES_PER_ROW, [scopeIndexPattern(set.name)]);
  return {
    table,
    tableRows,
    grown: chosen.filter(({ values }) => !hasIndex(values)),
    unneeded: members
      .filter(({ name }) => !needed.has(withoutScopeLabel(set.name, name)))
      .map((index) => ({
        ...toSingleIndex(index),
        comment: undefined,
        scopeSet: set.name,
        retired: { isOnlyCopy: false },
      })),
    vacant: members.length - scopes.filter(({ values }) => hasIndex(values)).length,
    present: members.length,
    indexed: chosen.length,
    bytesPerRow: size?.bytes ?? 0,
    largestUnindexed: scopes.find((scope) => !isChosen.has(scope))?.rows ?? 0,
  };
}

async function countLiveScopes(session: Session, { table: { sqlName }, columns }: IndexPerScope) {
  const listed = columns.map((column) => `scope.${identifier(column)}`).join(', ');
  const read = async () => {
    const [found] = await session.query<{ sqlName: string; partitions: PlannedTable['partitions'] | null }>(
      `SELECT t.oid::regclass::text AS "sqlName", CASE WHEN t.relkind = 'p' THEN ${partitionsSql('t.oid')} END AS partitions
       FROM pg_class t WHERE t.oid = to_regclass($1)`,
      [sqlName],
    );
    if (!found) {
      throw new AdvisorError(`the live database has no table ${sqlName}`, { help: NAME_PRODUCTION });
    }
    const { rows } = await session.queryText({
      text: `SELECT count(*), sum(count(*)) OVER (), ${listed} FROM ${sqlName} AS scope WHERE (${listed}) IS NOT NULL
        GROUP BY ${listed} ORDER BY 1 DESC, ${listed} LIMIT ${COUNTED_SCOPES}`,
    });
    if (rows.length === 0) {
      throw new AdvisorError(`${sqlName} has no rows in the live database`, { help: NAME_PRODUCTION });
    }
    return {
      table: { sqlName: found.sqlName, partitions: found.partitions ?? undefined },
      tableRows: Number(rows[0]?.[1] ?? 0),
      scopes: rows.map(([size, , ...values]) => ({ rows: Number(size), values: values.map(String) })),
    };
  };
  // With row_security off, a policy that would hide rows is an error. Otherwise their scopes would seem to have gone.
  return session
    .inRolledBackTransaction(read, `SET LOCAL row_security = off; ${PORTABLE_OUTPUT}`)
    .catch((error: unknown) => {
      if (!(error instanceof PostgresError && error.code === INSUFFICIENT_PRIVILEGE)) throw error;
      throw new AdvisorError(`the tenants of ${sqlName} cannot be counted: ${error.message}`, {
        help: 'connect as a role that may SELECT every row, which under row-level security takes BYPASSRLS',
      });
    });
}
