import { droppedOnPurpose } from '../project/directive.js';
import type { BoundQuery } from '../query/query.js';
import { enter, type Input } from '../query/session.js';
import { isVectorIndex } from '../sandbox/catalog.js';
import type { History, IndexRecord, SchemaStep } from '../sandbox/history.js';
import { PostgresError } from '../sandbox/protocol.js';
import { printName } from '../sql/print.js';
import { applyEdits } from '../sql/source.js';
import { tokensOf } from '../sql/tokens.js';
import { explainHere, FORCE_INDEX } from './explain.js';
import { searchedColumns } from './index-use.js';
import type { Subject } from './subject.js';

export interface DroppedIndex extends IndexRecord {
  readonly droppedIn: SchemaStep;
  /** Its definition from its name on, as it would be written now. Undefined if it no longer applies. */
  readonly restoration: string | undefined;
}

/** The last vector index to be dropped of those that a statement could use. Each is put back to find that out. */
export async function findDroppedIndex(
  subject: Subject<BoundQuery>,
  history: History,
  input: Input,
): Promise<DroppedIndex | undefined> {
  const { table } = subject;
  const columns = searchedColumns(subject);
  for (const { droppedIn, ...old } of history.indexes.toReversed()) {
    const wasOnTable = old.table === table.oid || old.tableName === table.name;
    if (!droppedIn || !wasOnTable || !isVectorIndex(old)) continue;
    if (droppedIn.source?.text.includes(`${droppedOnPurpose(old.name)}\n`)) continue;
    const names = await currentNames(subject, old);
    if (!columns.some((name) => [...names.values()].includes(name))) continue;

    const tokens = tokensOf(old.definition);
    const renamed = tokens.slice(tokens.findIndex(({ keyword }) => keyword === 'USING')).map((token) => {
      const name = names.get(token.text.replace(/^"|"$/g, ''));
      return name === undefined ? token : { ...token, text: printName(name) };
    });
    const method = applyEdits(old.definition, renamed).slice(renamed[0]?.start);
    const target = `ON ${table.sqlName} ${method}`;
    const usable = await isUsableAgain(subject, target, input);
    if (usable !== false) {
      return { ...old, droppedIn, restoration: usable && `${printName(old.name)} ${target}` };
    }
  }
  return undefined;
}

/** What each of an index's columns is called now. One that was dropped may have come back under its old name. */
async function currentNames({ database }: Subject<BoundQuery>, { table, columns }: IndexRecord) {
  const rows = await database.query<{ number: number; name: string }>(
    'SELECT attnum AS number, attname AS name FROM pg_attribute WHERE attrelid = $1 AND NOT attisdropped',
    [table],
  );
  return new Map(
    columns.map(({ number, name }) => [name, rows.find((row) => row.number === number)?.name ?? name]),
  );
}

/** Undefined where it cannot be built any more, as when its column has become too wide. */
async function isUsableAgain(subject: Subject<BoundQuery>, target: string, input: Input) {
  const { database, table, statement } = subject;
  const { whole, source, innerSession } = statement;
  try {
    return await database.tentatively(async () => {
      // On an empty table the build costs nothing.
      await database.query(`TRUNCATE ${table.sqlName} CASCADE`);
      await database.query(`CREATE INDEX ${target}`);
      await database.query(enter(innerSession, input.scope, FORCE_INDEX));
      return (await explainHere(subject, whole?.script.source ?? source, input, {})).scansByDistance;
    });
  } catch (error) {
    if (error instanceof PostgresError) return undefined;
    throw error;
  }
}
