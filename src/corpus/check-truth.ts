// Self-checks of what the truth rests on.
import { count, formatInteger, list, SelfCheckError } from '../core/index.js';
import { bindParameters, rethrowAtSource, setupSql, type Database, type Query } from '../postgres/index.js';
import { identifier } from '../sql/index.js';
import type { Probe } from './answer-probes.js';
import { distanceBetween, distanceTolerance } from './points.js';
import { rowKey, type StoredRows } from './stored-rows.js';

const DISTANCES_CHECKED = 32;

/** The truth is only true if the statement's operator computes what the tool does. */
export async function checkDistances(database: Database, query: Query, stored: StoredRows, probe: Probe) {
  const { table, key, metric, innerSetup } = query;
  const { operator, operatorSql, storedSql, querySql } = metric;
  const text = `SELECT ${storedSql} ${operatorSql} ${querySql}, ${key.map(identifier).join(', ')}
    FROM ${table.sqlName} WHERE ${storedSql} IS NOT NULL LIMIT ${DISTANCES_CHECKED}`;
  const { rows } = await database
    .inRolledBackTransaction(
      () => database.queryText({ text, ...bindParameters(query, probe) }),
      setupSql({ settings: innerSetup.settings }, probe.scope),
    )
    .catch(rethrowAtSource(query.source, 'give the corpus vectors of one width', null));

  for (const [theirs, ...parts] of rows) {
    const row = stored.find(rowKey(parts));
    const vector = row && stored.rankedOf(row);
    const ours = vector ? distanceBetween(operator, probe.asked, vector) : NaN;
    const agree = Number.isNaN(ours)
      ? theirs === 'NaN'
      : Math.abs(Number(theirs) - ours) <=
        10 * distanceTolerance(operator, probe.asked, vector ?? probe.asked);
    if (agree) continue;
    throw new SelfCheckError(
      'distances',
      `Postgres gives ${theirs ?? 'NULL'} for ${operator} where advisor computes ${ours}`,
      `check that ${operator} is pgvector's own operator on this search path, and that the query vector is the same for each row`,
      query.source.file,
    );
  }
}

/** The truth comes from a function's query as advisor has read it, so the function itself must agree. */
export async function checkStandIn(database: Database, query: Query, probe: Probe): Promise<void> {
  const { source, whole, routines, session, innerSetup, keyOutputs = [] } = query;
  if (routines.length === 0) return;
  const help = 'give advisor the SELECT itself, in a .sql file';
  const exactly = (text: string, as: typeof session) =>
    database
      .inRolledBackTransaction(
        () => database.queryText({ text, ...bindParameters(query, probe) }),
        setupSql(as, probe.scope, { enable_indexscan: 'off' }),
      )
      .catch(rethrowAtSource(source, help, null));
  const real = await exactly(source.text, session);
  const written = await exactly(whole.script.source.text, innerSetup);

  const positions = keyOutputs.map((name) => real.columns.indexOf(name));
  const isEligible = (row: (typeof real.rows)[number]) =>
    probe.truth.eligible.has(rowKey(positions.map((position) => row[position] ?? null)));
  const names = list(routines.map(({ name }) => name));
  if (real.rowCount !== written.rowCount) {
    const cause = `${names} returned ${count(real.rowCount, 'row')}, and the query in it ${formatInteger(written.rowCount)}`;
    throw new SelfCheckError('stand-in', cause, help, source.file);
  }
  if (positions.length > 0 && !real.rows.every(isEligible)) {
    throw new SelfCheckError(
      'stand-in',
      `${names} returned rows that the query in it rules out`,
      help,
      source.file,
    );
  }
}
