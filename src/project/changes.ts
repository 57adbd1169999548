import type { Node } from 'libpg-query';
import { CHANGES, findIndexMethod, type Change } from '../core/index.js';
import { findNodes } from '../sql/index.js';
import type { Candidate } from './candidate.js';

/** The kinds of change that a candidate's text makes, with any `observed` that only running it could show. */
export function classifyChanges(
  { ddl, settings, fallback, replacements }: Candidate,
  observed: readonly Change[] = [],
): Change[] {
  const partialVectorIndexes = new Set(
    findNodes(ddl, 'IndexStmt').filter(
      ({ whereClause, accessMethod }) => whereClause && findIndexMethod(accessMethod),
    ),
  );
  const kinds = ddl.flatMap(({ node, forEach }): Change[] => {
    if (isHousekeeping(node)) return [];
    if ('CreateStmt' in node && (node.CreateStmt.partspec ?? node.CreateStmt.partbound)) return ['partition'];
    const oneOfSeveral =
      'IndexStmt' in node && partialVectorIndexes.size > 1 && partialVectorIndexes.has(node.IndexStmt);
    return [forEach || oneOfSeveral ? 'per-scope-index' : 'index'];
  });
  if (settings.length > 0) kinds.push('setting');
  if (fallback || replacements.size > 0) kinds.push('statement');
  return CHANGES.filter((change) => kinds.includes(change) || observed.includes(change));
}

/** A plain VACUUM or ANALYZE. VACUUM FULL rebuilds indexes. */
export function isHousekeeping(node: Node): boolean {
  return 'VacuumStmt' in node && !findNodes(node, 'DefElem').some(({ defname }) => defname === 'full');
}
