import { formatInteger } from '../../core/index.js';
import type { Ddl, ForEach } from '../../project/index.js';
import { applyEdits, errorAt, identifier, literal, type Source } from '../../sql/index.js';
import { rethrowAtSource } from '../blame.js';
import { liveValues } from '../mask/boundary.js';
import type { Session } from '../session.js';

/** Each index costs every query a lock and planning time, and near 6,000 the lock table runs out. */
export const MAX_SCOPES = 2000;

export type ForEachDdl = Ddl & { readonly forEach: ForEach };

/** One value for each column of a for-each. */
export type ScopeValues = readonly string[];

export function hasForEach(ddl: Ddl): ddl is ForEachDdl {
  return ddl.forEach !== undefined;
}

/** The scopes that are large enough for a for-each statement, largest first. */
export async function readForEachScopes(
  database: Session,
  { source, forEach }: ForEachDdl,
  table: string,
): Promise<ScopeValues[]> {
  const columns = forEach.columns.map(identifier).join(', ');
  const most = Math.min(forEach.maxScopes ?? Infinity, MAX_SCOPES + 1);
  const text = `SELECT ${columns} FROM ${table} WHERE (${columns}) IS NOT NULL
    GROUP BY ${columns} HAVING count(*) >= ${forEach.minRows} ORDER BY count(*) DESC, ${columns} LIMIT ${most}`;
  const { rows } = await database
    .queryText({ text })
    .catch(rethrowAtSource(source, 'for-each takes columns of the indexed table', null));
  if (rows.length > MAX_SCOPES) {
    const message = `for-each found more than the limit of ${formatInteger(MAX_SCOPES)} scopes`;
    throw errorAt(source, 0, message, 'raise min-rows');
  }
  const scopes = rows.map((row) => row.map((value) => value ?? ''));
  liveValues()?.noteForEach(forEach.columns, scopes);
  return scopes;
}

/** The statement for one scope. */
export function statementForScope({ source, forEach, variables }: ForEachDdl, values: ScopeValues): Source {
  const edits = variables.map((variable) => {
    const value = values[forEach.columns.indexOf(variable.column)] ?? '';
    // The space keeps an E'...' literal apart from a word before it.
    return { ...variable, text: ` ${variable.as === 'literal' ? literal(value) : identifier(value)}` };
  });
  return { ...source, text: applyEdits(source.text, edits) };
}

/** The table that a statement indexes, as it names it. */
export function indexedTable({ node }: Ddl): string | undefined {
  const relation = 'IndexStmt' in node ? node.IndexStmt.relation : undefined;
  return relation && [relation.schemaname ?? [], relation.relname ?? []].flat().map(identifier).join('.');
}
