// Partitioning is measured by moving the sandbox's rows. In production that move is a procedure, and no migration.
import { count, range, unique } from '../../core/index.js';
import { formatForEachDirective } from '../../project/index.js';
import { isVectorIndex, printName, type Catalog, type Column } from '../../sql/index.js';
import type { IndexLayout } from './design.js';
import type { CandidatePart } from './parts.js';
import type { SearchTarget } from './target.js';

const HASH_PARTITIONS = 16;

interface Partitioning {
  readonly layout: IndexLayout;
  readonly target: SearchTarget;
  readonly splitBy: Column;
  readonly maxScopes: number;
  readonly catalog: Catalog;
}

/** Whether a copy of the table can take its place with nothing else changed: no policy, grant, view or key stays behind. */
export function canPartition({ query, splitBy }: SearchTarget, { tables }: Catalog): boolean {
  const { table, session, routines } = query;
  return (
    splitBy?.notNull === true &&
    !splitBy.generated &&
    table.partitions.length === 1 &&
    table.key !== null &&
    table.unique.length === 1 &&
    table.policies.length === 0 &&
    session.role === undefined &&
    routines.length === 0 &&
    !tables.some(({ foreignKeys }) => foreignKeys.some(({ parent }) => parent === table.oid))
  );
}

export function partitionParts(
  partitioning: Partitioning,
  newIndexes: readonly CandidatePart[],
): CandidatePart[] {
  const { layout, target, splitBy, catalog } = partitioning;
  const { table } = target.query;
  const [old, home] = [printName(`${table.name}_unpartitioned`), printName(`${table.name}_partitions`)];
  const source = `${printName(table.schema)}.${old}`;
  const columns = table.columns
    .filter(({ generated }) => !generated)
    .map(({ name }) => printName(name))
    .join(', ');
  const key = unique([...(table.key ?? []), splitBy.name])
    .map(printName)
    .join(', ');
  const others = catalog.indexes.filter(
    (index) => index.table === table.oid && !index.enforcesConstraint && !target.indexes.includes(index),
  );

  return [
    {
      why: 'This file moves every row under a lock, which suits only the sandbox, so advisor generate refuses it. In production:',
    },
    {
      why: `1. Create the new table, its partitions and its primary key as below, under another name. Give it the foreign keys, triggers and grants of ${table.name}.`,
    },
    {
      why: `2. Add a trigger to ${table.name} that repeats each insert, update and delete on the new table.`,
    },
    { why: '3. Copy the old rows in batches by key, with ON CONFLICT DO NOTHING. Compare the two tables.' },
    {
      why: `4. Build each index ON ONLY the new table, then CONCURRENTLY on each partition${others.some(isVectorIndex) ? '' : ', the graphs last'}. Attach them, and ANALYZE.`,
    },
    {
      why: '5. In one short transaction, drop the trigger, swap the names, and hand over the sequences at their current values.',
    },
    {
      why: `The key must include ${splitBy.name}, so it no longer keeps the rest of it unique across scopes.`,
      sql: `ALTER TABLE ${table.sqlName} RENAME TO ${old}`,
    },
    {
      sql: `CREATE TABLE ${table.sqlName} (LIKE ${source} INCLUDING ALL EXCLUDING INDEXES, PRIMARY KEY (${key}))
  PARTITION BY ${layout.kind.toUpperCase()} (${printName(splitBy.name)})`,
    },
    { sql: `CREATE SCHEMA ${home}` },
    ...partitionsOf(partitioning, home),
    {
      why: 'Move the rows.',
      sql: `INSERT INTO ${table.sqlName} (${columns})\n  OVERRIDING SYSTEM VALUE SELECT ${columns} FROM ${source}`,
    },
    ...others.map(({ definition }) => ({
      sql: `CREATE INDEX ON ${table.sqlName}${definition.slice(definition.indexOf(' USING '))}`,
    })),
    ...newIndexes,
  ];
}

function partitionsOf({ layout, target, splitBy, maxScopes }: Partitioning, home: string): CandidatePart[] {
  const of = `PARTITION OF ${target.query.table.sqlName}`;
  if (layout.kind !== 'list') {
    const modulus = Math.min(HASH_PARTITIONS, maxScopes + 1);
    return range(modulus).map((remainder) => ({
      sql: `CREATE TABLE ${home}.part_${remainder} ${of} FOR VALUES WITH (MODULUS ${modulus}, REMAINDER ${remainder})`,
    }));
  }
  return [
    {
      why: `A partition for each ${splitBy.name} of ${count(layout.minRows, 'row')} or more, and one for all others.`,
      directive: formatForEachDirective({
        columns: [printName(splitBy.name)],
        minRows: layout.minRows,
        maxScopes,
      }),
      sql: `CREATE TABLE ${home}.:"${splitBy.name}" ${of} FOR VALUES IN (:'${splitBy.name}')`,
    },
    { sql: `CREATE TABLE ${home}."(others)" ${of} DEFAULT` },
  ];
}
