import type { Lab } from '../measure/lab.js';
import type { Candidate } from '../project/candidate.js';
import type { Query, Scope } from '../query/query.js';
import { printName } from '../sql/print.js';

/** Whether a scope has an index of its own once the table has grown by a factor. */
export type Outgrows = (scope: Scope, factor: number) => boolean;

/** A scope that is searched exactly today may reach the threshold of a candidate's for-each later. */
export async function outgrowers(lab: Lab, { ddl }: Candidate, query: Query): Promise<Outgrows> {
  for (const { sql, column } of query.scopes) {
    const tiers = ddl.find(
      ({ node, forEach }) =>
        'IndexStmt' in node && column && forEach?.columns.join() === printName(column.name),
    )?.forEach;
    if (!tiers || !column) continue;
    const largest = (await lab.scopeSizes(query, column)).slice(0, tiers.maxScopes);
    const sizes = new Map(largest.map(({ value, rows }) => [value, rows]));
    return (scope, factor) => factor * (sizes.get(scope[sql] ?? '') ?? 0) >= tiers.minRows;
  }
  return () => false;
}
