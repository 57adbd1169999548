// A scope that is searched exactly today may reach the threshold of a candidate's for-each later.
import { sum } from '../../core/index.js';
import type { Query, Scope } from '../../postgres/index.js';
import type { Candidate } from '../../project/index.js';
import type { Build } from '../runner/build.js';
import { countScopeRows } from '../runner/snapshots.js';

/** Who has an index of their own, once a rung's table has grown by a factor. */
export interface OwnIndexCoverage {
  hasOwn(scope: Scope, factor: number): boolean;
  /** The rows that those scopes have on the rung itself. */
  coveredRows(factor: number): number;
}

export async function readOwnIndexCoverage(
  build: Build,
  { ddl }: Candidate,
  query: Query,
): Promise<OwnIndexCoverage | undefined> {
  for (const { sql, column } of query.scopes) {
    const forEach = ddl.find(
      ({ node, forEach }) => 'IndexStmt' in node && column && forEach?.columns.join() === column.name,
    )?.forEach;
    if (!forEach || !column) continue;
    const largest = (await countScopeRows(build, query, column)).slice(0, forEach.maxScopes);
    const sizes = new Map(largest.map(({ value, rows }) => [value, rows]));
    return {
      hasOwn: (scope, factor) => factor * (sizes.get(scope[sql] ?? '') ?? 0) >= forEach.minRows,
      coveredRows: (factor) => sum([...sizes.values()].filter((rows) => factor * rows >= forEach.minRows)),
    };
  }
  return undefined;
}
