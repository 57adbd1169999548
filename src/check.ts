import { existsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { uncommittedMigrations } from './advise/findings.js';
import type { Change } from './compare/change.js';
import { withCheckout } from './compare/checkout.js';
import { compare, type Terms } from './compare/compare.js';
import { differencesOf } from './compare/differences.js';
import { changedFiles } from './compare/edits.js';
import { findMergeBase } from './compare/merge-base.js';
import { openBeside, openSide, refusal, renamedLike, type Side } from './compare/side.js';
import { findUntouched, isSameQuery, isSameSchema, isSameSetup } from './compare/unchanged.js';
import { AdvisorError } from './errors.js';
import { loadWithoutRows, withRows, type ConfiguredProject } from './project/project.js';
import { assembleCheck, commandFor, type Result } from './report/check/assemble.js';
import type { CheckReport } from './report/report.js';
import { CALLOUT_RULES } from './rules/index.js';
import { checkWaivers, waived } from './rules/waivers.js';
import { effortOf, withSandbox, type RunOptions } from './run.js';
import { warmUp } from './sandbox/apply-files.js';
import { list } from './words.js';

export interface CheckOptions extends RunOptions {
  /** A git ref. The working tree is compared with the commit at which it and HEAD parted. */
  readonly base: string;
  /** Fresh builds of each corpus to start with. More follow where a difference is within the noise. Default: 3. */
  readonly builds?: number;
  readonly jobs?: number;
  readonly seed?: number;
}

/** The project at the merge base: absent if it has no config, and an error if it cannot be read. */
type Base = ConfiguredProject | AdvisorError | undefined;

/**
 * Compares the working tree with a git ref, and fails on what is new. It changes no file.
 *
 * @throws AdvisorError when it cannot tell.
 */
export async function check(options: CheckOptions): Promise<CheckReport> {
  const started = performance.now();
  const { config = 'advisor.yaml', onProgress: progress = () => undefined } = options;
  const effort = effortOf(options, { builds: 3, seed: 1 });
  const head = await loadWithoutRows(config);
  checkWaivers(head);
  const mergeBase = await findMergeBase(head.root, options.base);
  const path = mergeBase.prefix + basename(config);
  const command = commandFor(mergeBase, path, options);
  const report = (result?: Result) =>
    assembleCheck({ mergeBase, config: path, command, head, started }, result);

  const untouched = await findUntouched(head, mergeBase);
  if (untouched.inputs && untouched.corpora && untouched.surroundings) return report();

  progress('reading the base');
  return withCheckout(mergeBase, async (top) => {
    const base: Base = existsSync(join(top, path))
      ? await loadWithoutRows(join(top, path)).then((project) => renamedLike(project, head), refusal)
      : undefined;
    const read = base instanceof AdvisorError ? undefined : base;
    const sameSchema = read !== undefined && untouched.surroundings && isSameSchema(read.schema, head.schema);
    const isAllElseSame = sameSchema && untouched.corpora && isSameSetup(read, head);
    const isSame = (query: ConfiguredProject['queries'][number]) =>
      isAllElseSame && read.queries.some((old) => old.name === query.name && isSameQuery(old, query));
    const queries = head.queries.filter((query) => !isSame(query)).map(({ name }) => name);
    const callouts = read
      ? CALLOUT_RULES.flatMap((rule) => rule(read, head)).map((fault) => waived(fault, head.waivers))
      : [];
    if (queries.length + callouts.length === 0) return report();

    const unmerged = await uncommittedMigrations(head, mergeBase.commit);
    const sides = { head: await withRows(head), base, sameSchema };
    return withSides(sides, options, async (now, old) => {
      const doubt = old instanceof AdvisorError ? old : undefined;
      const change = changeOf(now, old instanceof AdvisorError ? undefined : old, unmerged);
      const terms: Terms = { ...effort, queries, doubt, progress };
      const { charges, contrasts, caveats } = await compare(change, terms);
      return report({
        compared: change.base !== undefined,
        charges: [...charges, ...callouts],
        contrasts,
        caveats: [...scopeOfCheck(head, base, queries, path), ...caveats, ...head.caveats, ...now.caveats],
      });
    });
  });
}

/** The head must apply. A base that does not is handed on as its error, since the change may be what mends it. */
function withSides<T>(
  { head, base, sameSchema }: { head: ConfiguredProject; base: Base; sameSchema: boolean },
  options: RunOptions,
  work: (head: Side, base: Side | AdvisorError | undefined) => Promise<T>,
): Promise<T> {
  warmUp(head.schema);
  return withSandbox(options, async (sandbox) => {
    options.onProgress?.('applying the schema');
    const now = await openSide(sandbox, head);
    if (!base || base instanceof AdvisorError) return work(now, base);
    if (sameSchema) return work(now, await openBeside(now, base).catch(refusal));
    // Roles belong to a whole cluster, so the base gets one of its own.
    return withSandbox({ ...options, onProgress: undefined }, async (other) => {
      options.onProgress?.("applying the base's schema");
      return work(now, await openSide(other, base).catch(refusal));
    });
  });
}

function changeOf(head: Side, base: Side | undefined, unmerged: ReadonlySet<string>): Change {
  if (!base) return { head, base, files: [], newFiles: unmerged, differencesIn: () => [] };
  const files = changedFiles(base.project.schema.sources, head.project.schema.sources);
  const differences = new Map(head.queries.map(({ name }) => [name, differencesOf(name, base, head, files)]));
  return {
    head,
    base,
    files,
    newFiles: new Set(files.filter(({ isNew }) => isNew).map(({ file }) => file)),
    differencesIn: (query) => differences.get(query ?? '') ?? [],
  };
}

/** Says what was not compared. */
function scopeOfCheck(
  head: ConfiguredProject,
  base: Base,
  measured: readonly string[],
  config: string,
): string[] {
  if (!base) {
    return [`The base has no ${config}, so the head was judged alone, and every fault counts as new.`];
  }
  if (base instanceof AdvisorError) return [];
  const names = head.queries.map(({ name }) => name);
  const added = names.filter((name) => !base.queries.some((old) => old.name === name));
  const skipped = names.filter((name) => !measured.includes(name));
  return [
    ...(added.length > 0 ? [`The base lacks ${list(added)}, so every fault there counts as new.`] : []),
    ...(skipped.length > 0
      ? [`The change cannot bear on ${list(skipped)}, so no rows were seeded for that.`]
      : []),
  ];
}
