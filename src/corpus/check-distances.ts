import { at } from '../collections.js';
import type { Query } from '../query/query.js';
import { enter } from '../query/session.js';
import { blame } from '../sandbox/blame.js';
import type { Database } from '../sandbox/database.js';
import { SelfCheckError } from '../self-check.js';
import { identifier } from '../sql/quote.js';
import type { ProbeDraft } from './probes.js';
import { keyOf, type StoredRow } from './stored-rows.js';
import { distanceBetween, toleranceBetween } from './points.js';
import { spaceOf } from './space.js';

const DISTANCES_CHECKED = 32;

/** The truth is only true if the statement's operator computes what the tool does. */
export async function checkDistances(
  database: Database,
  query: Query,
  stored: readonly StoredRow[],
  probe: ProbeDraft,
) {
  const { table, column, key, operator } = query;
  const name = identifier(column.name);
  const text = `SELECT ${name} ${operatorSql(query)} $1::${column.sqlType}, ${key.map((part) => identifier(part.column)).join(', ')}
    FROM ${table.sqlName} WHERE ${name} IS NOT NULL LIMIT ${DISTANCES_CHECKED}`;
  const { rows } = await database
    .tentatively(
      () => database.queryText({ text, values: [spaceOf(column.type).text(probe.vector)] }),
      enter({ settings: query.session.settings }, probe.scope),
    )
    .catch(blame(query.source, 'give the corpus vectors of one width', null));

  for (const [theirs, ...parts] of rows) {
    const vector = stored.find((row) => row.key === keyOf(parts))?.vector;
    const ours = vector ? distanceBetween(operator, probe.vector, vector) : NaN;
    const agree = Number.isNaN(ours)
      ? theirs === 'NaN'
      : Math.abs(Number(theirs) - ours) <=
        10 * toleranceBetween(operator, probe.vector, vector ?? probe.vector);
    if (agree) continue;
    const found = `Postgres gives ${theirs ?? 'NULL'} for ${operator} where advisor computes ${ours}`;
    throw new SelfCheckError(
      'distances',
      found,
      `check that ${operator} is pgvector's own operator on this search path`,
      query.source.file,
    );
  }
}

/** The operator as the statement spells it, schema and all. */
function operatorSql({ search, operator }: Query): string {
  const { tokens } = search.script;
  const index = tokens.findIndex(({ text }) => text === operator);
  return tokens[index - 1]?.text === '.' ? `OPERATOR(${at(tokens, index - 2).text}.${operator})` : operator;
}
