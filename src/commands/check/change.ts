import { AdvisorError } from '../../core/index.js';
import { preloadMigrationRunner } from '../../postgres/index.js';
import { changedFiles, type ChangedFile, type ConfiguredProject } from '../../project/index.js';
import { withSandbox, type RunOptions } from '../run.js';
import type { BaseProject } from './base.js';
import { findDifferences, type Difference } from './differences.js';
import { catchProjectError, openBeside, openSide, type Side } from './side.js';

/** A pull request, as far as it can be known without any rows. */
export interface PullRequest {
  readonly head: Side;
  /** Absent where the head is judged alone. */
  readonly base?: Side;
  /** Why there is no base, where there should have been one. */
  readonly doubt?: AdvisorError;
  /** Of the schema. */
  readonly files: readonly ChangedFile[];
  /** The migrations that the base lacks. */
  readonly newFiles: ReadonlySet<string>;
  readonly differencesIn: (query: string | null) => readonly Difference[];
}

/** Applies both schemas for as long as `work` runs. The base's may fail, since the change may be what mends it. */
export function withPullRequest<T>(
  project: ConfiguredProject,
  base: BaseProject,
  options: RunOptions,
  work: (change: PullRequest) => Promise<T>,
): Promise<T> {
  const { project: former, failure, sameSchema, unmerged } = base;
  preloadMigrationRunner(project.schema);
  return withSandbox(options, async (sandbox) => {
    options.onProgress?.('applying the schema');
    const head = await openSide(sandbox, project);
    const alone = (doubt?: AdvisorError) =>
      work({ head, doubt, files: [], newFiles: unmerged, differencesIn: () => [] });
    const against = async (opening: Promise<Side>) => {
      const side = await opening.catch(catchProjectError);
      return side instanceof AdvisorError ? alone(side) : work(changeBetween(side, head));
    };
    if (!former) return alone(failure);
    if (sameSchema) return against(openBeside(head, former));

    options.onProgress?.("applying the base's schema");
    // Roles belong to a whole cluster, so the base gets one of its own.
    return withSandbox({ ...options, onProgress: undefined }, (other) =>
      against(openSide(other, former, project)),
    );
  });
}

function changeBetween(base: Side, head: Side): PullRequest {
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
