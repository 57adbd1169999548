import type { BoundQuery } from '../query/query.js';
import { enter, type Input } from '../query/session.js';
import { isVectorIndex } from '../sandbox/catalog.js';
import type { History, IndexRecord, SchemaStep } from '../sandbox/history.js';
import { PostgresError } from '../sandbox/protocol.js';
import { explainHere, FORCE_INDEX } from './explain.js';
import { searchedColumns } from './index-use.js';
import type { Subject } from './subject.js';

export interface DroppedIndex extends IndexRecord {
  readonly droppedIn: SchemaStep;
  /** Whether its old definition still applies. */
  readonly restorable: boolean;
}

/** The last vector index to be dropped of those that a statement could use. Each is put back to find that out. */
export async function findDroppedIndex(
  subject: Subject<BoundQuery>,
  history: History,
  input: Input,
): Promise<DroppedIndex | undefined> {
  const { table } = subject;
  const columns = searchedColumns(subject);
  for (const record of history.indexes.toReversed()) {
    const { droppedIn } = record;
    const wasOnTable = record.table === table.oid || record.tableName === table.name;
    if (
      !droppedIn ||
      !wasOnTable ||
      !isVectorIndex(record) ||
      !record.columns.some((name) => columns.includes(name))
    ) {
      continue;
    }
    const usable = await isUsableAgain(subject, record, input);
    if (usable !== false) return { ...record, droppedIn, restorable: usable === true };
  }
  return undefined;
}

/** Undefined where it cannot be built any more, as when its column has become too wide. */
async function isUsableAgain(subject: Subject<BoundQuery>, { definition }: IndexRecord, input: Input) {
  const { database, table, statement } = subject;
  const { whole, source, innerSession } = statement;
  try {
    return await database.tentatively(async () => {
      // On an empty table the build costs nothing.
      await database.query(`TRUNCATE ${table.sqlName} CASCADE`);
      await database.query(
        `CREATE INDEX ON ${table.sqlName} ${definition.slice(definition.indexOf(' USING '))}`,
      );
      await database.query(enter(innerSession, input.scope, FORCE_INDEX));
      return (await explainHere(subject, whole?.script.source ?? source, input, {})).scansByDistance;
    });
  } catch (error) {
    if (error instanceof PostgresError) return undefined;
    throw error;
  }
}
