// Keeps the schema that a command's searches ran against. It is read in the searching client's own session, right after
// the search, because tests drop their tables, or never commit them.
import { AdvisorError, groupBy } from '../../core/index.js';
import type { Relay } from '../bridge/relay.js';
import type { SchemaObject } from '../dump/object.js';
import { readSchemaObjects } from '../dump/read.js';
import { selectNeeded } from '../dump/select.js';
import type { Database } from '../sandbox/database.js';

type ReadOptions = Parameters<typeof readSchemaObjects>[1];

/** A client's own timeouts must not cancel the reading, and another client's lock must not hold it up for long. */
const SETUP = `SELECT pg_catalog.set_config('search_path', '', true), pg_catalog.set_config('statement_timeout', '0', true),
  pg_catalog.set_config('lock_timeout', '2s', true)`;

/** Any change of a definition writes a new row version in one of these catalogs. */
const CATALOG_VERSION = `SELECT md5(string_agg(version, ',')) FROM (${Object.entries({
  pg_class: 'oid',
  pg_attribute: 'attrelid',
  pg_index: 'indexrelid',
  pg_constraint: 'oid',
  pg_proc: 'oid',
  pg_policy: 'oid',
  pg_rewrite: 'oid',
  pg_db_role_setting: 'setdatabase',
})
  .map(([catalog, oid]) => `SELECT ctid::text || xmin::text FROM ${catalog} WHERE ${oid} >= 16384`)
  .join(' UNION ALL ')}) AS versions (version)`;

/** Migration runners keep their history in a table with one of these names. */
const HISTORY_TABLE = /migrat|alembic_version|schema_(?:version|history)|db_version|databasechangelog/i;

class UnreadableSchema extends Error {}

export class SchemaKeeper {
  /** The tables that were searched with different vector indexes at different times. */
  readonly changedTables = new Set<string>();
  /** The tables with a vector column, whether or not they were searched. */
  readonly vectorTables = new Set<string>();
  hasMigrationHistory = false;
  /** Set if a search needs an object that cannot be written as SQL. */
  failure: AdvisorError | undefined;
  /** Each table, function or other object, with all that comes with it, by its key. */
  private readonly kept = new Map<string, readonly SchemaObject[]>();
  private readonly latest = new WeakMap<
    Database,
    { version: string; objects: readonly SchemaObject[]; seen: Set<string> }
  >();
  private readonly statements = new Set<string>();
  private readonly roles = new Set<string>();

  /** `otherSql` is the project's own SQL, whose tables and functions are kept too. */
  constructor(
    private readonly options: ReadOptions,
    private readonly otherSql: readonly string[],
  ) {}

  get objects(): SchemaObject[] {
    return this.select([...this.kept.values()].flat());
  }

  /** Keeps what a search needs, as its client sees it now. `roles` are those that the client logged in and acted as. */
  async addSearch(database: Database, relay: Relay, sql: string, roles: readonly string[]): Promise<void> {
    this.statements.add(sql);
    for (const role of roles) this.roles.add(role);
    const schema = await this.read(database, relay);
    const key = JSON.stringify([sql, roles]);
    if (!schema || schema.seen.has(key)) return;
    schema.seen.add(key);
    this.keep(this.select(schema.objects, [sql]), false);
  }

  /** Adds what the command left behind, such as an index that it built after its last search. */
  async addFinalState(database: Database, relay: Relay): Promise<void> {
    const schema = await this.read(database, relay);
    if (schema) this.keep(this.select(schema.objects), true);
  }

  private select(objects: readonly SchemaObject[], statements = [...this.statements]): SchemaObject[] {
    try {
      return selectNeeded(objects, [...statements, ...this.otherSql], [...this.roles]);
    } catch (error) {
      if (!(error instanceof AdvisorError)) throw error;
      this.failure ??= error;
      return [];
    }
  }

  /** Returns undefined if the client's transaction has failed, or a lock is in the way. */
  private async read(database: Database, relay: Relay) {
    const version = await relay.tryRead(SETUP, CATALOG_VERSION);
    if (version === undefined) return undefined;
    if (this.latest.get(database)?.version === version) return this.latest.get(database);
    // Each call is a transaction of its own, so it repeats the earlier statements, which make settings.
    const statements = [SETUP];
    const run = async (sql: string) => {
      statements.push(sql);
      const json = await relay.tryRead(...statements);
      if (json === undefined) throw new UnreadableSchema();
      return json;
    };
    const objects = await readSchemaObjects(run, this.options).catch((error: unknown) => {
      if (error instanceof AdvisorError) this.failure ??= error;
      else if (!(error instanceof UnreadableSchema)) throw error;
    });
    if (!objects) return undefined;
    for (const { name, hasVectorColumn } of objects) if (hasVectorColumn) this.vectorTables.add(name);
    this.hasMigrationHistory ||= objects.some(
      ({ kind, name }) => kind === 'table' && HISTORY_TABLE.test(name),
    );
    const schema = { version, objects, seen: new Set<string>() };
    this.latest.set(database, schema);
    return schema;
  }

  /**
   * A later version of a table replaces an earlier one, unless it has fewer vector indexes: a test may drop the index to
   * compare with an exact search. The final state may be half torn down, so it must have more.
   */
  private keep(objects: readonly SchemaObject[], isFinal: boolean): void {
    const vectorIndexes = (group: readonly SchemaObject[]) => group.filter((each) => each.isVectorIndex);
    const describe = (group: readonly SchemaObject[]) =>
      vectorIndexes(group)
        .map(({ sql }) => sql)
        .sort()
        .join();
    for (const group of groupBy(objects, ({ key, partOf }) => partOf ?? key)) {
      const key = group[0].partOf ?? group[0].key;
      const earlier = this.kept.get(key);
      const gained = vectorIndexes(group).length - vectorIndexes(earlier ?? []).length;
      if (!earlier || gained >= Number(isFinal)) this.kept.set(key, group);
      if (earlier && !isFinal && describe(earlier) !== describe(group)) {
        this.changedTables.add(group.find((each) => each.key === key)?.name ?? key);
      }
    }
  }
}
