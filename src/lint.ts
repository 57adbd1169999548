import { findingOf, schemaFaults, statementFaults } from './advise/findings.js';
import { groupBy, unique } from './collections.js';
import { reviewOf, usableIndexes, type Review } from './measure/review.js';
import { subjectOf, type Site } from './measure/subject.js';
import { baseline } from './project/candidate.js';
import { loadWithoutRows } from './project/project.js';
import { bindStatement } from './query/bind.js';
import { computedScanSettings, follow } from './query/follow.js';
import type { BoundQuery } from './query/query.js';
import { sampleInput } from './query/sample.js';
import type { LintReport } from './report/report.js';
import { checkWaivers } from './rules/waivers.js';
import { withSandbox, type RunOptions } from './run.js';
import { warmUp } from './sandbox/apply-files.js';
import type { Column, Table } from './sandbox/catalog.js';
import { applySchema, type Schema } from './sandbox/schema.js';
import { list } from './words.js';

export type LintOptions = RunOptions;

/**
 * Checks that each statement can use its vector index. It applies the schema, and seeds nothing.
 *
 * @throws AdvisorError when it cannot check.
 */
export async function lint(options: LintOptions = {}): Promise<LintReport> {
  const project = await loadWithoutRows(options.config ?? 'advisor.yaml');
  checkWaivers(project);

  warmUp(project.schema);
  return withSandbox(options, (sandbox) =>
    sandbox.empty.withCopy(async (database) => {
      options.onProgress?.('applying the schema');
      const schema = await applySchema(database, project.schema);
      const site = { database, catalog: schema.catalog, candidate: baseline, files: project.schema.sources };
      const reviews: Review[] = [];
      const caveats = [
        ...project.caveats,
        ...schema.perScope.map(
          ({ standIn, ddl }) => `${standIn} stands for the per-scope indexes that ${ddl.source.file} builds.`,
        ),
      ];
      for (const each of project.queries) {
        const query = await bindStatement(database, each, project, schema);
        reviews.push(await review(site, query, schema));
        for (const other of otherSearchesOf(query, site)) {
          // A fix would hold this search alone, and not the statement.
          reviews.push({ ...(await review(site, other, schema)), restate: undefined });
        }
        caveats.push(...query.caveats, ...uncheckedIn(query));
      }

      const faults = [
        ...statementFaults(reviews, project),
        ...(await schemaFaults(schema, reviews, project)),
      ];
      return {
        version: 1,
        findings: faults.map((fault) => findingOf(fault, baseline)),
        queries: groupBy(reviews, ({ query }) => query).map((own) => ({
          name: own[0].query,
          indexes: unique(own.flatMap(usableIndexes).map(({ index }) => index)),
          exactOnPurpose: own.every(({ exactOnPurpose }) => exactOnPurpose),
        })),
        caveats,
      };
    }),
  );
}

async function review(site: Site, query: BoundQuery, { history }: Schema): Promise<Review> {
  const input = await sampleInput(site.database, query);
  return reviewOf(await subjectOf(site, query, input.scope), { inputs: [input], added: new Map(), history });
}

/** Each further search of a statement, as a query with the same parameters. */
function otherSearchesOf(query: BoundQuery, { catalog, files }: Site): BoundQuery[] {
  const { innerSession: session, innerPath: searchPath, known } = query;
  return query.others.flatMap((source) => {
    const followed = source && follow(source, { catalog, session, searchPath, known, files });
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
