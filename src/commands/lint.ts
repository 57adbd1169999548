import { groupBy, unique, type LintReport } from '../core/index.js';
import { withProductionSettings } from '../corpus/index.js';
import {
  checkWaivers,
  findUncommittedMigrations,
  inspectStatements,
  schemaFindings,
  statementFindings,
  toFinding,
  usableIndexes,
} from '../measure/index.js';
import { applySchema, preloadMigrationRunner } from '../postgres/index.js';
import { baseline, checkCoverage, loadWithoutCorpora, withUncovered } from '../project/index.js';
import { withSandbox, type RunOptions } from './run.js';

export type LintOptions = RunOptions;

/**
 * Checks that each statement can use its vector index. It applies the schema, and seeds nothing.
 *
 * @throws AdvisorError when it cannot check.
 */
export async function lint(options: LintOptions = {}): Promise<LintReport> {
  const project = await loadWithoutCorpora(options.config ?? 'advisor.yaml');
  checkWaivers(project);
  const uncovered = await checkCoverage(project);

  preloadMigrationRunner(project.schema);
  const report = await withSandbox<LintReport>(options, (sandbox) =>
    sandbox.empty.withCopy(async (database) => {
      options.onProgress?.('applying the schema');
      const schema = await applySchema(database, project.schema);
      const { reviews, caveats } = await inspectStatements(
        database,
        await withProductionSettings(database, project, schema),
        schema,
      );
      const newFiles = await findUncommittedMigrations(project);
      const faults = [
        ...statementFindings(reviews, project),
        ...schemaFindings({ schema, reviews, newFiles }, project),
      ];
      return {
        version: 1,
        kind: 'lint',
        findings: faults.map((fault) => toFinding(fault, baseline)),
        queries: groupBy(reviews, ({ query }) => query).map((own) => ({
          name: own[0].query,
          indexes: unique(own.flatMap(usableIndexes).map(({ index }) => index)),
          exactOnPurpose: own.every(({ exactOnPurpose }) => exactOnPurpose),
        })),
        caveats: [...project.caveats, ...caveats],
      };
    }),
  );
  return withUncovered(report, uncovered);
}
