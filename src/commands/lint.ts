// The `lint` command: its job, which the library exports too, and its command line.
import { setFlagsFromString } from 'node:v8';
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
  lacksVectorIndex,
  type StatementReview,
} from '../measure/index.js';
import { applySchema, masked, preloadMigrationRunner } from '../postgres/index.js';
import {
  baseline,
  checkCoverage,
  findCodeIndexCaveats,
  listSchemaUses,
  loadWithoutCorpora,
  withUncovered,
} from '../project/index.js';
import { EXIT_CODE, runCliCommand, type CliCommand } from './cli/command.js';
import { addSharedFlags, type SharedFlags } from './cli/options.js';
import { withSandbox, type RunOptions } from './run.js';

export type LintOptions = RunOptions;

/**
 * Checks that each statement can use its vector index. It applies the schema, and loads no rows.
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
      const schema = await applySchema(database, project.schema, listSchemaUses(project));
      const configured = await withProductionSettings(database, project, schema);
      const { reviews, caveats } = await inspectStatements(database, configured, schema);
      const newFiles = await findUncommittedMigrations(project);
      const findings = [
        ...statementFindings(reviews, project),
        ...schemaFindings({ schema, reviews, newFiles }, project),
      ];
      return {
        version: 1,
        kind: 'lint',
        findings: findings.map((finding) => toFinding(finding, baseline)),
        queries: groupBy(reviews, ({ query }) => query).map((queryReviews) => ({
          name: queryReviews[0].query,
          indexes: unique(queryReviews.flatMap(usableIndexes).map(({ index }) => index)),
          exactOnPurpose: queryReviews.every(({ exactOnPurpose }) => exactOnPurpose),
          ...(queryReviews.some(isIndexUseUnknown) && { indexUseUnknown: true }),
        })),
        caveats: [...(await findCodeIndexCaveats(project, schema.catalog)), ...project.caveats, ...caveats],
      };
    }),
  );
  return withUncovered(report, uncovered);
}

/** Whether the planner was neither seen to use a vector index nor seen to refuse them all. */
function isIndexUseUnknown(review: StatementReview): boolean {
  return !review.exactOnPurpose && usableIndexes(review).length === 0 && !lacksVectorIndex(review);
}

export const lintCommand: CliCommand = {
  name: 'lint',
  description: 'check that each statement can use its vector index, without seeding any rows',
  examples: [
    { purpose: 'Find the statements that cannot use their vector index', line: 'lint' },
    { purpose: 'Give the findings to a script', line: 'lint --format json' },
  ],
  configure(command, signal) {
    addSharedFlags(command).action((flags: SharedFlags) => {
      // This keeps V8 from spending a second on optimising the embedded engine, which so short a run never earns back.
      setFlagsFromString('--wasm-tiering-budget=100000000');
      return runCliCommand(flags, signal, {
        work: masked(lint),
        finish: ({ findings }) =>
          findings.some(({ severity }) => severity === 'error') ? EXIT_CODE.no : EXIT_CODE.yes,
      });
    });
  },
};
