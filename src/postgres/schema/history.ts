import type { Source } from '../../sql/index.js';
import type { Session } from '../session.js';

/** One step in the making of a schema. */
export interface SchemaStep {
  /**
   * A `script` is a hand-written file. A `dump` is anything that shows the result and not how it
   * came about: pg_dump's output, a live schema, or another runner's whole run.
   */
  readonly kind: 'script' | 'migration' | 'dump';
  /** The whole file, where there is one. */
  readonly source?: Source;
}

/** An index, as one step left it. */
export interface IndexRecord {
  readonly oid: number;
  readonly name: string;
  readonly method: string;
  readonly definition: string;
  /** Those that it reads, by the names that they had then. */
  readonly columns: readonly { readonly number: number; readonly name: string }[];
  readonly table: number;
  readonly tableName: string;
  /** Whether writes to the table had to wait for its build. */
  readonly blocking: boolean;
}

export interface SchemaHistory {
  /** The step that made each table and index, by OID. */
  readonly madeIn: ReadonlyMap<number, SchemaStep>;
  /** Every index that there has been, oldest first. */
  readonly indexes: readonly (IndexRecord & { readonly droppedIn?: SchemaStep })[];
  readonly rebuilds: readonly Rebuild[];
}

/** An index that a step built again in its place. REINDEX CONCURRENTLY is none: it makes a new index. */
export interface Rebuild {
  readonly index: IndexRecord;
  readonly step: SchemaStep;
  /** Whether that was part of a rewrite of the table. */
  readonly withItsTable: boolean;
}

const RELATIONS = `SELECT oid, relfilenode AS file FROM pg_catalog.pg_class WHERE oid >= 16384 AND relkind IN ('r', 'p', 'm', 'i', 'I')`;

// Only a concurrent build changes its row of pg_index in a later transaction than the one that made the index.
const NEW_INDEXES = `
  SELECT c.oid, c.relname AS name, am.amname AS method, pg_get_indexdef(c.oid) AS definition,
    to_json(ARRAY(SELECT DISTINCT jsonb_build_object('number', a.attnum, 'name', a.attname) FROM pg_depend d
                  JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
                  WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.refobjid = i.indrelid)) AS columns,
    t.oid AS table, t.relname AS "tableName",
    c.relkind = 'i' AND i.xmin = (SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum = 1) AS blocking
  FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_class t ON t.oid = i.indrelid
  JOIN pg_am am ON am.oid = c.relam
  WHERE c.oid = ANY ($1) AND t.relkind <> 't' ORDER BY c.oid`;

/** Watches the catalog between steps, since an index can come and go inside a DO block or with its column. */
export class HistoryRecorder implements SchemaHistory {
  readonly madeIn = new Map<number, SchemaStep>();
  readonly indexes: (IndexRecord & { droppedIn?: SchemaStep })[] = [];
  readonly rebuilds: Rebuild[] = [];
  /** The file that held each relation after the last step. */
  private files = new Map<number, number>();

  /** Call it after each step. `known` is what the catalog would tell wrongly of the new indexes. */
  async record(database: Session, step: SchemaStep, known: Partial<IndexRecord> = {}): Promise<void> {
    const relations = await database.query<{ oid: number; file: number }>(RELATIONS);
    const [former, present] = [this.files, new Map(relations.map(({ oid, file }) => [oid, file]))];
    this.files = present;
    const hasMoved = (oid: number) => former.get(oid) !== present.get(oid);
    for (const index of this.indexes) {
      if (!present.has(index.oid)) index.droppedIn ??= step;
      else if (hasMoved(index.oid)) this.rebuilds.push({ index, step, withItsTable: hasMoved(index.table) });
    }

    const made = [...present.keys()].filter((oid) => !this.madeIn.has(oid));
    for (const oid of made) this.madeIn.set(oid, step);
    const indexes = made.length > 0 ? await database.query<IndexRecord>(NEW_INDEXES, [made]) : [];
    // Widening a varchar makes its indexes anew around their old files, and builds nothing.
    const kept = new Set(former.values());
    for (const index of indexes) {
      const blocking = index.blocking && !kept.has(present.get(index.oid) ?? 0);
      this.indexes.push({ ...index, blocking, ...known });
    }
  }
}
