// Connects to the live database that a corpus is sampled from, and checks what the sampling role may read there.
import { AdvisorError, at, list, messageOf } from '../../core/index.js';
import {
  LiveSession,
  parseServerAddress,
  PostgresError,
  type LiveSessionOptions,
  type ServerAddress,
} from '../../postgres/index.js';
import type { DatabaseCorpus, Project } from '../../project/index.js';
import { printName, type Column, type Table } from '../../sql/index.js';
import type { TableSampling } from './plan.js';
import type { SmallScope } from './sample.js';

/** The live database of a corpus. */
export interface SampleSource {
  readonly session: LiveSession;
  /** Makes the error that says why this database cannot be sampled. */
  readonly refuse: (message: string, help: string) => AdvisorError;
}

/** The live table that a corpus was sampled from. */
export interface LiveTableAccess {
  readonly rows: number;
  readonly smallScopes: readonly SmallScope[];
  /** Runs `work` on a read-only session. It runs only once for each `key`, and one at a time. */
  ask<T>(key: string, work: (session: LiveSession) => Promise<T>): Promise<T>;
}

/** What to read of one live table, and what the sampling role can see of it. */
export interface LiveTable extends TableSampling {
  /** The live type of each column that the role may select. */
  readonly types: ReadonlyMap<string, string>;
  /** The columns that the role may not select. */
  readonly denied: readonly string[];
  /** The role's name, quoted if it needs to be. */
  readonly role: string;
  /** Whether row-level security applies to the role on this table. */
  readonly isFiltered: boolean;
  /** The table's row count according to its statistics, which no policy affects. Null if it has no statistics. */
  readonly estimate: number | null;
}

interface Relation extends Pick<LiveTable, 'role' | 'isFiltered' | 'estimate'> {
  readonly isSampleable: boolean;
  readonly mayUseSchema: boolean;
  readonly columns: readonly { name: string; type: string; maySelect: boolean }[];
}

/** Sampling gives up after this long rather than queue behind a migration's lock. */
const LOCK_WAIT_MS = 10_000;
/** The connection outlives `statement_timeout` by this much, so that the server itself cancels a single slow statement. */
const GRACE_MS = 1000;

/**
 * These settings make values print in a form that the sandbox reads back unchanged, and rows come in a repeatable
 * order, whatever the role's own settings are.
 */
const SAMPLING_SETTINGS = `
  SET LOCAL client_encoding = 'UTF8'; SET LOCAL DateStyle = 'ISO, MDY'; SET LOCAL IntervalStyle = postgres;
  SET LOCAL TimeZone = 'UTC'; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex;
  SET LOCAL synchronize_seqscans = off; SET LOCAL row_security = on`;

/** Looks the table up by its name, since a cast to regclass fails if the role has no USAGE on the schema. */
const RELATION = `
  SELECT quote_ident(current_user) AS role, c.relkind IN ('r', 'p', 'm') AS "isSampleable",
    has_schema_privilege(n.oid, 'USAGE') AS "mayUseSchema", row_security_active(c.oid) AS "isFiltered",
    (SELECT sum(reltuples::float8) FROM pg_class WHERE relkind <> 'p' AND reltuples > 0
       AND (oid = c.oid OR oid IN (SELECT relid FROM pg_partition_tree(c.oid)))) AS estimate,
    (SELECT coalesce(json_agg(json_build_object('name', attname, 'type', typname,
       'maySelect', has_column_privilege(c.oid, attnum, 'SELECT'))), '[]')
     FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
     WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) AS columns
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE n.nspname = $1 AND c.relname = $2`;

/** Parses the URL in the corpus's environment variable. */
export function corpusDatabaseAddress({ name, urlEnv }: DatabaseCorpus, project: Project): ServerAddress {
  const refuse = (message: string, help: string) =>
    project.configError(['corpora', name, 'urlEnv'], message, help);
  const url = process.env[urlEnv]?.trim();
  if (!url) throw refuse(`${urlEnv} is not set`, 'set it to the URL of the database that is to be sampled');
  try {
    return parseServerAddress(url);
  } catch (error) {
    throw error instanceof AdvisorError ? refuse(`${urlEnv}: ${error.message}`, error.help) : error;
  }
}

/** Connects for as long as `work` runs. The connection is closed early at the corpus's timeout, or if the run is aborted. */
export async function withSampleSource<T>(
  corpus: DatabaseCorpus,
  project: Project,
  signal: AbortSignal,
  work: (source: SampleSource) => Promise<T>,
): Promise<T> {
  const { name, urlEnv, timeoutSeconds } = corpus;

  const refuse: SampleSource['refuse'] = (message, help) =>
    project.configError(['corpora', name], `the database at ${urlEnv} cannot be sampled: ${message}`, help);
  const timeoutMs = 1000 * timeoutSeconds;
  const options: LiveSessionOptions = {
    address: corpusDatabaseAddress(corpus, project),
    signal,
    timeouts: {
      statementMs: timeoutMs,
      lockMs: Math.min(LOCK_WAIT_MS, timeoutMs / 2),
      sessionMs: timeoutMs + GRACE_MS,
    },
    setup: SAMPLING_SETTINGS,
    explainFailure(error, timeout) {
      if (error instanceof AdvisorError) return refuse(error.message, error.help);
      if (timeout === 'lock') {
        const help = 'try again once that migration has finished';
        return refuse('another session holds a lock on a table', help);
      }
      if (timeout === 'duration') {
        const help = 'raise timeoutSeconds, or sample a smaller copy';
        return refuse(`it took more than ${timeoutSeconds} s`, help);
      }
      const help = 'check that the server stays up, and that this role can select from the tables';
      return refuse(messageOf(error), help);
    },
  };
  return LiveSession.run(options, (session) => work({ session, refuse }));
}

/**
 * Reads the role's access to each table.
 *
 * @throws AdvisorError if a needed table or column cannot be read. The one error lists every missing grant.
 */
export async function readLiveTables(
  live: SampleSource,
  plans: readonly TableSampling[],
): Promise<LiveTable[]> {
  const tables: LiveTable[] = [];
  const unreadable: string[] = [];
  const grants = new Set<string>();
  for (const plan of plans) {
    const { schema, sqlName } = plan.table;
    const needed = [plan.vector ?? [], plan.needed].flat();
    const { columns, mayUseSchema, role, isFiltered, estimate } = await readRelation(
      live,
      plan.table,
      needed,
    );
    const denied = columns.flatMap(({ name, maySelect }) => (maySelect ? [] : name));
    const maySelect = denied.length < columns.length && !needed.some(({ name }) => denied.includes(name));
    if (!mayUseSchema) grants.add(`GRANT USAGE ON SCHEMA ${printName(schema)} TO ${role};`);
    if (!maySelect) grants.add(`GRANT SELECT ON ${sqlName} TO ${role};`);
    if (!mayUseSchema || !maySelect) unreadable.push(sqlName);
    const types = new Map(columns.flatMap(({ name, type, maySelect }) => (maySelect ? [[name, type]] : [])));
    tables.push({ ...plan, types, denied, role, isFiltered, estimate });
  }
  if (unreadable.length === 0) return tables;
  const help = `run ${[...grants].join(' ')}`;
  throw live.refuse(`${at(tables, 0).role} may not read ${list(unreadable)}`, help);
}

/**
 * Counts the rows that the role can see, and stops at `limit`.
 *
 * @throws AdvisorError if the searched table is empty, or if row-level security hides every row of a table.
 */
export async function countVisibleRows(
  live: SampleSource,
  target: LiveTable,
  limit?: number,
): Promise<number> {
  const { vector, role, isFiltered, estimate } = target;
  const { sqlName } = target.table;
  const from = limit === undefined ? sqlName : `(SELECT FROM ${sqlName} LIMIT ${limit}) AS first`;
  const counted = await live.session
    .query<{ rows: number }>(`SELECT count(*)::float8 AS rows FROM ${from}`)
    .catch((error: unknown) => {
      if (!(error instanceof PostgresError) || !isFiltered) throw error;
      // A policy that reads one of the application's settings may raise an error when that setting is missing.
      throw live.refuse(error.message, `if a policy is the cause, run ALTER ROLE ${role} BYPASSRLS`);
    });
  const { rows } = at(counted, 0);
  if (rows > 0) return rows;
  if (isFiltered && (vector ?? estimate) !== null) {
    throw live.refuse(`row-level security hides every row of ${sqlName} from ${role}`, bypassRlsHelp(target));
  }
  if (vector) throw live.refuse(`${sqlName} is empty there`, 'sample a database that has rows');
  return rows;
}

/** Tells the user how to let the sampling role see every row of a table. */
export function bypassRlsHelp({ table, role }: LiveTable): string {
  return `run ALTER ROLE ${role} BYPASSRLS, or CREATE POLICY advisor ON ${table.sqlName} FOR SELECT TO ${role} USING (true)`;
}

async function readRelation(live: SampleSource, table: Table, needed: readonly Column[]): Promise<Relation> {
  const [relation] = await live.session.query<Relation>(RELATION, [table.schema, table.name]);
  if (!relation) {
    const help = "check that the URL names the application's database";
    throw live.refuse(`it has no table ${table.sqlName}`, help);
  }
  if (!relation.isSampleable) {
    throw live.refuse(
      `${table.sqlName} is a view or a foreign table there, and a table in the schema`,
      'sample the database that holds the table itself',
    );
  }
  const missing = needed.find((column) => !relation.columns.some(({ name }) => name === column.name));
  if (!missing) return relation;
  throw live.refuse(
    `${table.sqlName} has no column ${missing.name} there`,
    `migrate that database, or give the column's values in the config, as in columns: { ${table.name}.${missing.name}: "EXPRESSION" }`,
  );
}
