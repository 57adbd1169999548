import { findingOf, schemaFaults, statementFaults } from './advise/findings.js';
import { reviewOf, usableIndexes } from './measure/review.js';
import { subjectOf } from './measure/subject.js';
import { baseline } from './project/candidate.js';
import { loadWithoutRows } from './project/project.js';
import { bindStatement } from './query/bind.js';
import { sampleInput } from './query/sample.js';
import type { LintReport } from './report/report.js';
import { checkWaivers } from './rules/waivers.js';
import { withSandbox, type RunOptions } from './run.js';
import { warmUp } from './sandbox/apply-files.js';
import { applySchema } from './sandbox/schema.js';
import { sortsByAnotherDistance } from './sql/answer.js';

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
      const reviews = [];
      const caveats = [...project.caveats];
      for (const each of project.queries) {
        const query = await bindStatement(database, each, project, schema);
        const input = await sampleInput(database, query);
        const subject = await subjectOf(site, query, input.scope);
        reviews.push(await reviewOf(subject, { inputs: [input], added: new Map(), history: schema.history }));
        caveats.push(...query.caveats);
        if (sortsByAnotherDistance(query.whole)) {
          caveats.push(`${query.name} has more than one vector search, and only the first was checked.`);
        }
      }

      const faults = [
        ...statementFaults(reviews, project),
        ...(await schemaFaults(schema, reviews, project)),
      ];
      return {
        version: 1,
        findings: faults.map((fault) => findingOf(fault, baseline)),
        queries: reviews.map((review) => ({
          name: review.query,
          indexes: usableIndexes(review).map(({ index }) => index),
          exactOnPurpose: review.exactOnPurpose,
        })),
        caveats,
      };
    }),
  );
}
