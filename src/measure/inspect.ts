import { list } from '../core/index.js';
import {
  bindStatement,
  computedScanSettings,
  inlineRoutines,
  sampleInput,
  type BoundQuery,
  type Database,
  type Schema,
} from '../postgres/index.js';
import { baseline, type Project } from '../project/index.js';
import type { Column, Table } from '../sql/index.js';
import { reviewStatement, type StatementReview } from './review.js';
import { readSubject, type CandidateDatabase } from './subject.js';

export interface Inspection {
  readonly queries: readonly BoundQuery[];
  /** One for each search of each statement. */
  readonly reviews: readonly StatementReview[];
  readonly caveats: readonly string[];
}

/** Reviews a project's statements on its empty schema. */
export async function inspectStatements(
  database: Database,
  project: Project,
  schema: Schema,
): Promise<Inspection> {
  const site = { database, catalog: schema.catalog, candidate: baseline, files: project.schema.sources };
  const queries: BoundQuery[] = [];
  const reviews: StatementReview[] = [];
  for (const each of project.queries) {
    const query = await bindStatement(database, each, project, schema);
    queries.push(query);
    reviews.push(await review(site, query, schema));
    for (const other of otherSearchesOf(query, site)) {
      // A fix would hold this search alone, and not the statement.
      reviews.push({ ...(await review(site, other, schema)), restate: undefined });
    }
  }
  const caveats = [
    ...schema.caveats,
    ...schema.perScope.map(
      ({ standIn, ddl }) => `${standIn} stands for the per-scope indexes that ${ddl.source.file} builds.`,
    ),
    ...queries.flatMap((query) => [...query.caveats, ...uncheckedIn(query)]),
  ];
  return { queries, reviews, caveats };
}

async function review(
  site: CandidateDatabase,
  query: BoundQuery,
  { history }: Schema,
): Promise<StatementReview> {
  const input = await sampleInput(site.database, query);
  return reviewStatement(await readSubject(site, query, input.scope), {
    inputs: [input],
    added: new Map(),
    history,
  });
}

/** Each further search of a statement, as a query with the same parameters. */
function otherSearchesOf(query: BoundQuery, { catalog, files }: CandidateDatabase): BoundQuery[] {
  const { innerSetup: session, innerPath: searchPath, known } = query;
  return query.others.flatMap((source) => {
    const followed = source && inlineRoutines(source, { catalog, session, searchPath, known, files });
    const search = followed?.whole;
    if (!search) return [];
    const [table, column] = [search.column.use.table as Table, search.column.column as Column];
    return {
      ...query,
      ...followed,
      whole: search,
      search,
      session,
      searchPath,
      table,
      column,
      fallback: undefined,
    };
  });
}

function uncheckedIn(query: BoundQuery): string[] {
  const { name, others } = query;
  const computed = computedScanSettings(query);
  return [
    ...(others.includes(undefined)
      ? [`${name} has a further vector search that cannot stand by itself, and was not checked.`]
      : []),
    ...(computed.length > 0
      ? [`${name} computes ${list(computed)} in a function, so its LIMIT was not checked against that.`]
      : []),
  ];
}
