// Applies the schemas of the base and the head, and reviews their statements. No rows are seeded yet.
import { AdvisorError } from '../../core/index.js';
import { allowBuildMemory, withProductionSettings } from '../../corpus/index.js';
import {
  catchProjectError,
  inspectStatements,
  type Inspection,
  type StatementReview,
} from '../../measure/index.js';
import {
  applySchema,
  preloadMigrationRunner,
  prepareQuery,
  type Database,
  type Query,
  type Sandbox,
  type Schema,
  type Snapshot,
} from '../../postgres/index.js';
import { listSchemaUses, type ConfiguredProject, type SchemaUses } from '../../project/index.js';
import { withSandbox, type RunOptions } from '../run.js';
import type { BaseProject } from './base.js';
import { findDifferences, type Difference } from './differences.js';
import { readReachHashes } from './schema-reach.js';
import { changedFiles, type ChangedFile } from './text-diff.js';

/** The base or the head, with its schema applied and its statements reviewed. */
export interface Side extends Inspection {
  readonly project: ConfiguredProject;
  readonly schema: Schema;
  /** A snapshot of the schema with no rows. */
  readonly empty: Snapshot;
  /** The queries that can be measured. */
  readonly measurable: readonly Query[];
  /** For each other query, by name, the error that says why it cannot be. */
  readonly queryErrors: ReadonlyMap<string, AdvisorError>;
  /** For each query, a hash of the part of the schema that it can reach, if that is known and of use. */
  readonly reachHashes: ReadonlyMap<string, string>;
}

/** What is known about a pull request before any rows are seeded. */
export interface PullRequest {
  readonly head: Side;
  /** Absent if there is no base to compare with, so that the head is judged by the bars alone. */
  readonly base?: Side;
  /** Set if the base has a config, but that config or its schema failed. */
  readonly baseError?: AdvisorError;
  /** The schema files that the pull request adds, edits or deletes. */
  readonly files: readonly ChangedFile[];
  readonly addedCode: BaseProject['addedCode'];
  /** The migrations that the base lacks. */
  readonly newFiles: ReadonlySet<string>;
  readonly differencesIn: (query: string | null) => readonly Difference[];
}

/**
 * Keeps both sides open in sandboxes while `work` runs. A base that fails to open is no error in itself, since the pull
 * request may be what repairs it.
 */
export function withPullRequest<T>(
  project: ConfiguredProject,
  base: BaseProject,
  options: RunOptions,
  work: (change: PullRequest) => Promise<T>,
): Promise<T> {
  const { project: baseProject, failure, sameSchema, unmerged, addedCode } = base;
  preloadMigrationRunner(project.schema);
  return withSandbox(options, async (sandbox) => {
    options.onProgress?.('applying the schema');
    // Both sides get the same part of a live schema, so that they can share it and no difference comes from the copying.
    const uses = listSchemaUses(project, ...(baseProject ? [baseProject] : []));
    const head = await openSide(sandbox, project, project, uses, base.affectedOnlyBySchema);
    const withoutBase = (baseError?: AdvisorError) =>
      work({ head, baseError, files: [], addedCode, newFiles: unmerged, differencesIn: () => [] });
    const withBase = async (opening: Promise<Side>) => {
      const side = await opening.catch(catchProjectError);
      return side instanceof AdvisorError ? withoutBase(side) : work({ ...diffSides(side, head), addedCode });
    };
    if (!baseProject) return withoutBase(failure);
    if (sameSchema) return withBase(openOnHeadSchema(head, baseProject));

    options.onProgress?.("applying the base's schema");
    // Roles belong to a whole cluster, so the base gets a sandbox of its own.
    return withSandbox({ ...options, onProgress: undefined }, (other) =>
      withBase(openSide(other, baseProject, project, uses, base.affectedOnlyBySchema)),
    );
  });
}

/** Whether the pull request changes only parts of the schema that a statement cannot reach. */
export function isOutOfReach({ base, head, differencesIn }: PullRequest, query: string): boolean {
  const hash = head.reachHashes.get(query);
  const isSame = hash !== undefined && hash === base?.reachHashes.get(query);
  return isSame && differencesIn(query).every(({ kind }) => kind === 'schema');
}

/** Returns one side's review of each vector search in a statement. */
export function reviewsOf(side: Side | undefined, query: string): StatementReview[] {
  return side?.reviews.filter((review) => review.query === query) ?? [];
}

/** `head` is the project whose corpora both sides are measured on. */
function openSide(
  sandbox: Sandbox,
  project: ConfiguredProject,
  head: ConfiguredProject,
  uses: SchemaUses,
  queriesToHash: readonly string[],
): Promise<Side> {
  return sandbox.empty.withCopy(async (database) => {
    const schema = await applySchema(database, project.schema, uses);
    const reviewed = await reviewSide(database, project, schema, head);
    await allowBuildMemory(database, project);
    const queries = reviewed.measurable.filter(({ name }) => queriesToHash.includes(name));
    const reachHashes = await readReachHashes(database, { ...reviewed, queries }, head);
    return { ...reviewed, reachHashes, empty: await database.snapshot() };
  });
}

/** Opens a base that has the head's schema. Its statements are bound to the head's database, so the two can share builds. */
function openOnHeadSchema({ schema, empty, project: head }: Side, base: ConfiguredProject): Promise<Side> {
  return empty.withCopy(async (database) => ({
    ...(await reviewSide(database, base, schema, head)),
    reachHashes: new Map(),
    empty,
  }));
}

async function reviewSide(
  database: Database,
  given: ConfiguredProject,
  schema: Schema,
  head: ConfiguredProject,
) {
  const project = await withProductionSettings(database, given, schema, head);
  const inspection = await inspectStatements(database, project, schema);
  const measurable = [];
  const queryErrors = new Map<string, AdvisorError>();
  for (const query of inspection.queries) {
    const result = await prepareQuery(database, query).catch(catchProjectError);
    if (result instanceof AdvisorError) queryErrors.set(query.name, result);
    else measurable.push(result);
  }
  return { ...inspection, project, schema, measurable, queryErrors };
}

function diffSides(base: Side, head: Side): Omit<PullRequest, 'addedCode'> {
  const files = changedFiles(base.project.schema.sources, head.project.schema.sources);
  const differences = new Map(
    head.queries.map(({ name }) => [name, findDifferences(name, base, head, files)]),
  );
  return {
    head,
    base,
    files,
    newFiles: new Set(files.filter(({ isNew }) => isNew).map(({ file }) => file)),
    differencesIn: (query) => differences.get(query ?? '') ?? [],
  };
}
