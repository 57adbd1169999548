import type { Source } from '../../sql/index.js';
import { IS_VECTOR_INDEX } from '../catalog/catalog.js';
import type { Session } from '../session.js';

// Records which file created, rebuilt or dropped each table and index while a schema was applied.

/** One step in applying a schema, usually one file. */
export interface SchemaStep {
  /**
   * A `script` is an SQL file that is not a migration. A `dump` is anything that shows only the end result, and not
   * the steps to it: pg_dump's output, a live schema, or the whole run of `schema.command`.
   */
  readonly kind: 'script' | 'migration' | 'dump';
  /** The step's file, if it has one. */
  readonly source?: Source;
}

/** An index as it was at the end of the step that created it. */
export interface IndexRecord {
  readonly oid: number;
  readonly name: string;
  readonly method: string;
  readonly isVector: boolean;
  readonly definition: string;
  /** The columns that it depends on, under the names that they had then. */
  readonly columns: readonly { readonly number: number; readonly name: string }[];
  readonly table: number;
  readonly tableName: string;
  /** Whether writes to the table had to wait for its build. */
  readonly blocking: boolean;
}

export interface SchemaHistory {
  /** The step that made each table and index, by OID. */
  readonly madeIn: ReadonlyMap<number, SchemaStep>;
  /** Every index that has existed at the end of a step, oldest first. */
  readonly indexes: readonly (IndexRecord & { readonly droppedIn?: SchemaStep })[];
  readonly rebuilds: readonly Rebuild[];
}

/** A rebuild of an existing index by a step. REINDEX CONCURRENTLY does not count, because it creates a new index. */
interface Rebuild {
  readonly index: IndexRecord;
  readonly step: SchemaStep;
  /** Whether the rebuild was part of a rewrite of the table. */
  readonly withItsTable: boolean;
}

const RELATIONS = `SELECT oid, relfilenode AS file FROM pg_catalog.pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'm', 'i', 'I')`;

// A concurrent build updates its row of pg_index in a later transaction than the one that created the index.
// So if that row's xmin is still the creating transaction's, the build blocked writes.
const NEW_INDEXES = `
  SELECT c.oid, c.relname AS name, am.amname AS method, ${IS_VECTOR_INDEX} AS "isVector", pg_get_indexdef(c.oid) AS definition,
    to_json(ARRAY(SELECT DISTINCT jsonb_build_object('number', a.attnum, 'name', a.attname) FROM pg_depend d
                  JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
                  WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.refobjid = i.indrelid)) AS columns,
    t.oid AS table, t.relname AS "tableName",
    c.relkind = 'i' AND i.xmin = (SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum = 1) AS blocking
  FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_class t ON t.oid = i.indrelid
  JOIN pg_am am ON am.oid = c.relam
  WHERE c.oid = ANY ($1) AND t.relkind <> 't' ORDER BY c.oid`;

/**
 * Compares the catalog between steps. Reading the SQL would miss an index that a DO block creates, or that
 * goes with its column.
 */
export class HistoryRecorder implements SchemaHistory {
  readonly madeIn = new Map<number, SchemaStep>();
  readonly indexes: (IndexRecord & { droppedIn?: SchemaStep })[] = [];
  readonly rebuilds: Rebuild[] = [];
  /** Each relation's relfilenode after the last step, by OID. A rebuild or a rewrite changes it. */
  private files = new Map<number, number>();

  /** Must be called after each step. `overrides` replaces what the catalog says about the step's new indexes. */
  async record(session: Session, step: SchemaStep, overrides: Partial<IndexRecord> = {}): Promise<void> {
    const relations = await session.query<{ oid: number; file: number }>(RELATIONS);
    const former = this.files;
    const present = new Map(relations.map(({ oid, file }) => [oid, file]));
    this.files = present;
    const hasNewFile = (oid: number) => former.get(oid) !== present.get(oid);
    for (const index of this.indexes) {
      if (!present.has(index.oid)) index.droppedIn ??= step;
      else if (hasNewFile(index.oid)) {
        this.rebuilds.push({ index, step, withItsTable: hasNewFile(index.table) });
      }
    }

    const made = [...present.keys()].filter((oid) => !this.madeIn.has(oid));
    for (const oid of made) this.madeIn.set(oid, step);
    const indexes = made.length > 0 ? await session.query<IndexRecord>(NEW_INDEXES, [made]) : [];
    // Widening a varchar recreates its indexes, but they keep their old files, so nothing is built.
    const formerFiles = new Set(former.values());
    for (const index of indexes) {
      const blocking = index.blocking && !formerFiles.has(present.get(index.oid) ?? 0);
      this.indexes.push({ ...index, blocking, ...overrides });
    }
  }
}
