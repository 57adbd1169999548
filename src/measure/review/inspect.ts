// Reviews all statements of a project on its empty schema, as lint and check do.
import { list } from '../../core/index.js';
import {
  bindStatement,
  computedScanSettings,
  inlineRoutines,
  sampleInput,
  toSearchPart,
  type BoundQuery,
  type Database,
  type Schema,
} from '../../postgres/index.js';
import { baseline, type Project } from '../../project/index.js';
import { extractChannel, tableFinder, type Search, type Source } from '../../sql/index.js';
import { readSubject, type CandidateDatabase } from '../probe/subject.js';
import { reviewStatement, type StatementReview } from './review.js';

export interface Inspection {
  readonly queries: readonly BoundQuery[];
  /** There is one review for each vector search of each statement. */
  readonly reviews: readonly StatementReview[];
  readonly caveats: readonly string[];
}

export async function inspectStatements(
  database: Database,
  project: Project,
  schema: Schema,
): Promise<Inspection> {
  const { catalog, history } = schema;
  const target = { database, catalog, candidate: baseline, files: project.schema.sources };
  const review = async (query: BoundQuery) => {
    const input = await sampleInput(database, query);
    const subject = await readSubject(target, query, input.scope);
    return reviewStatement(subject, { inputs: [input], added: new Map(), history });
  };

  const queries: BoundQuery[] = [];
  const reviews: StatementReview[] = [];
  for (const each of project.queries) {
    const query = await bindStatement(database, each, project, schema);
    queries.push(query);
    reviews.push(await review(query));
    for (const other of otherSearches(query, target)) {
      // No rewritten statement is offered as a fix, because it would hold only this search.
      reviews.push({ ...(await review(other)), restate: undefined });
    }
  }
  const caveats = [
    ...schema.caveats,
    ...schema.perScope.map(
      ({ standIn, ddl }) =>
        `${ddl.source.file} builds an index for each large tenant. This report calls them all ${standIn}.`,
    ),
    ...queries.flatMap((query) => [...query.caveats, ...describeUnchecked(query)]),
  ];
  return { queries, reviews, caveats };
}

/** Turns each further vector search of a statement into a query of its own, with the same parameters. */
function otherSearches(query: BoundQuery, { catalog, files }: CandidateDatabase): BoundQuery[] {
  const { innerSetup: setup, innerPath: searchPath, known } = query;
  return query.others.flatMap((other) => {
    const source = standaloneSource(query, other);
    const inlined = source && inlineRoutines(source, { catalog, setup, searchPath, known, files });
    const search = inlined?.whole;
    if (!search) return [];
    return { ...toSearchPart(query, search).query, ...inlined, setup, searchPath, fallback: undefined };
  });
}

function standaloneSource({ catalog, innerPath }: BoundQuery, search: Search): Source | undefined {
  return extractChannel(search, tableFinder(catalog, innerPath))?.search.script.source;
}

function describeUnchecked(query: BoundQuery): string[] {
  const { name, others, unfollowed } = query;
  const computed = computedScanSettings(query);
  const caveats = [];
  if (unfollowed) caveats.push(`advisor checked only which indexes ${name} uses: ${unfollowed}.`);
  if (others.some((other) => !standaloneSource(query, other))) {
    caveats.push(
      `${name} has another vector search that cannot be run apart from the rest of the statement, so that search was not checked.`,
    );
  }
  if (computed.length > 0) {
    caveats.push(
      `${name} computes ${list(computed)} in a function, so advisor could not check that the scan is long enough for its LIMIT.`,
    );
  }
  return caveats;
}
