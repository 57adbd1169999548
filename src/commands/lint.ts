// The `lint` command: its job, which the library exports too, and its command line.
import { deserialize, serialize, setFlagsFromString } from 'node:v8';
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
  type CacheOptions,
  type StatementReview,
} from '../measure/index.js';
import {
  applySchema,
  hashWithOwnCode,
  masked,
  preloadMigrationRunner,
  pruneCached,
  readCached,
  writeCached,
} from '../postgres/index.js';
import {
  baseline,
  checkCoverage,
  findCodeIndexCaveats,
  listSchemaUses,
  loadWithoutCorpora,
  mayReadOtherInputs,
  withUncovered,
  type Project,
} from '../project/index.js';
import type { Catalog } from '../sql/index.js';
import { EXIT_CODE, runCliCommand, type CliCommand } from './cli/command.js';
import { addSharedFlags, NO_CACHE_OPTION, type SharedFlags } from './cli/options.js';
import { withSandbox, type RunOptions } from './run.js';

export type LintOptions = RunOptions & Pick<CacheOptions, 'cache'>;

/** The part of a report that takes a database. */
interface SchemaReview extends Pick<LintReport, 'findings' | 'queries' | 'caveats'> {
  readonly catalog: Catalog;
}

const CACHE_FOLDER = 'lint';
const KEEP = { files: 100, days: 1 };

/**
 * Checks that each statement can use its vector index. It applies the schema, and loads no rows.
 *
 * @throws AdvisorError when it cannot check.
 */
export async function lint(options: LintOptions = {}): Promise<LintReport> {
  const project = await loadWithoutCorpora(options.config ?? 'advisor.yaml');
  checkWaivers(project);
  const [uncovered, newFiles] = await Promise.all([
    checkCoverage(project),
    findUncommittedMigrations(project),
  ]);

  const file = cacheFileFor(project, newFiles, options);
  const cached = file !== undefined && options.cache !== false ? await readCached(file) : undefined;
  const review = cached
    ? (deserialize(cached) as SchemaReview)
    : await reviewSchema(project, newFiles, options);
  if (file !== undefined && !cached) {
    await pruneCached(CACHE_FOLDER, /\.gz$/, KEEP);
    await writeCached(file, serialize(review));
  }

  const { findings, queries, catalog } = review;
  const caveats = [...(await findCodeIndexCaveats(project, catalog)), ...project.caveats, ...review.caveats];
  return withUncovered<LintReport>({ version: 1, kind: 'lint', findings, queries, caveats }, uncovered);
}

/** A review can be cached only if the project's files decide it. A server, a live database or a program may change unseen. */
function cacheFileFor(
  { root, inputs, schema, queries }: Project,
  newFiles: ReadonlySet<string>,
  { server = [], pgBin }: LintOptions,
): string | undefined {
  if (server.length > 0 || pgBin !== undefined || schema.database || mayReadOtherInputs(schema)) {
    return undefined;
  }
  // A migration may go by the date, as when it creates this month's partition.
  const today = new Date().toDateString();
  const statements = queries.map(({ source, fallback }) => [source.text, fallback]);
  return `${CACHE_FOLDER}/${hashWithOwnCode([root, inputs, statements, [...newFiles], today])}.gz`;
}

function reviewSchema(
  project: Project,
  newFiles: ReadonlySet<string>,
  options: LintOptions,
): Promise<SchemaReview> {
  preloadMigrationRunner(project.schema);
  return withSandbox(options, (sandbox) =>
    sandbox.empty.withCopy(async (database) => {
      options.onProgress?.('applying the schema');
      const schema = await applySchema(database, project.schema, listSchemaUses(project));
      const configured = await withProductionSettings(database, project, schema);
      const { reviews, caveats } = await inspectStatements(database, configured, schema);
      const findings = [
        ...statementFindings(reviews, project),
        ...schemaFindings({ schema, reviews, newFiles }, project),
      ];
      return {
        findings: findings.map((finding) => toFinding(finding, baseline)),
        queries: groupBy(reviews, ({ query }) => query).map((queryReviews) => ({
          name: queryReviews[0].query,
          indexes: unique(queryReviews.flatMap(usableIndexes).map(({ index }) => index)),
          exactOnPurpose: queryReviews.every(({ exactOnPurpose }) => exactOnPurpose),
          ...(queryReviews.some(isIndexUseUnknown) && { indexUseUnknown: true }),
        })),
        caveats,
        catalog: schema.catalog,
      };
    }),
  );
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
    addSharedFlags(command)
      .option(...NO_CACHE_OPTION)
      .action((flags: SharedFlags & LintOptions) => {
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
