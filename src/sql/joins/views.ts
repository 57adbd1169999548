// Lets seeding see the conditions inside the views that a statement joins.
import type { SelectStmt } from 'libpg-query';
import { findTable, tableFinder, type Catalog } from '../catalog.js';
import { replaceRelation } from '../search/rewrite.js';
import { findSearches, type Search } from '../search/search.js';
import { aggregatesIn, findNodes, parseExpression, parseScript } from '../syntax/parse.js';
import { positionAt, syntheticSource } from '../syntax/source.js';

const MAX_EXPANDED_VIEWS = 16;

/**
 * Writes out the views that a search joins or tests, so that their conditions can be read. The result is only for
 * analysis, because a view may run as its owner.
 */
export function expandViews(search: Search, catalog: Catalog, searchPath: readonly string[]): Search {
  const path = [...searchPath, 'public'];
  const place = ({ script, column }: Search) =>
    JSON.stringify([positionAt(script.source, column.use.node.location ?? 0), column.use.table.name]);
  let { script } = search;
  for (let expanded = 0; expanded < MAX_EXPANDED_VIEWS; expanded++) {
    const ctes = findNodes(script.statements, 'CommonTableExpr').map(({ ctename }) => ctename);
    const [use] = findNodes(script.statements, 'RangeVar').flatMap((node) => {
      const { schemaname, relname = '' } = node;
      if (ctes.includes(relname) || findTable(catalog, searchPath, schemaname, relname)) return [];
      return (schemaname === undefined ? path : [schemaname])
        .flatMap((schema) => catalog.views.filter((each) => each.schema === schema && each.name === relname))
        .map(({ body }) => ({ node, sql: `(${body.replace(/;$/, '')})` }))
        .filter(({ sql }) => isPlainSelect(sql));
    });
    if (!use) break;
    const subquery = syntheticSource(script.source, use.node.location ?? 0, use.sql);
    script = parseScript(replaceRelation(script, use.node, subquery));
  }
  if (script === search.script) return search;
  const searches = findSearches(script.source, tableFinder(catalog, path));
  return searches.find((each) => place(each) === place(search)) ?? search;
}

/** A view that groups, limits or unites rows cannot be seeded through. It keeps its name, which messages then show. */
function isPlainSelect(subquery: string): boolean {
  const [select] = findNodes(parseExpression(subquery).node, 'SelectStmt');
  return select !== undefined && keepsEachRow(select) && aggregatesIn(select).length === 0;
}

/** Whether a SELECT passes its tables' rows on one by one, without a set operation, grouping or limit. */
export function keepsEachRow({
  larg,
  groupClause,
  havingClause,
  limitCount,
  limitOffset,
}: SelectStmt): boolean {
  return !(larg ?? groupClause ?? havingClause ?? limitCount ?? limitOffset);
}
