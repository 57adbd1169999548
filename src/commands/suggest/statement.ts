// What a design asks of the application's statement.
import { list } from '../../core/index.js';
import type { Query } from '../../postgres/index.js';
import {
  editedStatement,
  exactSql,
  isExactOnPurpose,
  literal,
  resortedSql,
  restorePlaceholders,
  type Search,
} from '../../sql/index.js';
import type { Design } from './design.js';
import { shrunkSql } from './graph.js';
import type { CandidatePart } from './parts.js';
import type { SearchTarget } from './target.js';

/** Undefined where the statement cannot take the shape that the design needs. */
export function statementFor(
  { graph, mode }: Design,
  target: SearchTarget,
  efSearch: number,
): CandidatePart[] | undefined {
  const reasons = target.repairs.map((cause) => `Mends what lint found: ${cause}.`);
  let search: Search | undefined = target.search;
  let sql = editedStatement(search, []);
  const rewrite = (text: string, why: string) => {
    [sql, search] = [text, target.read(text)];
    reasons.push(why);
  };

  if (graph === 'halfvec' || graph === 'binary') {
    const shrunk = shrunkSql(target, graph, efSearch);
    if (!shrunk) return undefined;
    rewrite(
      shrunk,
      graph === 'binary'
        ? `Draw a shortlist of ${efSearch} rows by the bits, and rank it by the full vectors. For a larger LIMIT than the config's, raise both that and ef_search.`
        : 'Sort by the expression that the index is on.',
    );
  }
  if (mode === 'exact' && !isExactOnPurpose(target.search)) {
    rewrite(
      exactSql(target.search),
      'Apply the filter first and rank every row that passes, so that no vector index is involved.',
    );
  }
  const resorted = mode === 'relaxed' && graph !== 'binary' && resortedSql(search);
  if (resorted) {
    rewrite(
      resorted,
      'A relaxed scan is only roughly in order, so sort again. Without + 0 the planner would drop that sort.',
    );
  }

  const fallback = {
    why: 'When the result is short, search the scope exactly.',
    directive: 'advisor: fallback exact',
  };
  return [
    ...(reasons.length > 0 ? replacementParts(target.query, sql, reasons.join(' ')) : []),
    ...(mode === 'fallback' ? [fallback] : []),
  ];
}

/** `sql` has the query's functions and views written out, so it needs the settings that they made. */
export function replacementParts(query: Query, sql: string, why: string): CandidatePart[] {
  const routines = list(query.routines.map(({ name }) => name));
  const path = {
    why: `As inside ${routines}.`,
    directive: `advisor: only ${query.name}`,
    sql: `SET LOCAL search_path = ${query.innerPath.map(literal).join(', ')}`,
  };
  return [
    ...(query.innerSettings.has('search_path') ? [path] : []),
    {
      why: routines ? `${why} It writes out ${routines}; you can make the same change there instead.` : why,
      directive: `advisor: replaces ${query.name}`,
      sql: restorePlaceholders(sql, query.placeholders),
    },
  ];
}
