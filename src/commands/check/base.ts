// The project as it was at the merge base, and how far the change reaches.
import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { distance } from 'fastest-levenshtein';
import { AdvisorError, list } from '../../core/index.js';
import { applyWaiver, type FindingDraft } from '../../measure/index.js';
import { loadWithoutCorpora, type ConfiguredProject, type ProjectQuery } from '../../project/index.js';
import type { Checkout } from './checkout.js';
import { barLoosened } from './rules/bar-loosened.js';
import { coverageReduced } from './rules/coverage-reduced.js';
import { migrationEdited } from './rules/migration-edited.js';
import { waiverAdded } from './rules/waiver-added.js';
import { catchProjectError } from './side.js';
import { isSameQuery, isSameSchema, isSameSetup, type UnchangedInputs } from './unchanged.js';

export interface BaseProject {
  /** Absent where it has no config, or a `failure` to read it. */
  readonly project?: ConfiguredProject;
  readonly failure?: AdvisorError;
  readonly sameSchema: boolean;
  /** The names of the head's queries that the change can bear on. */
  readonly affected: readonly string[];
  /** The head's migrations that no file of the base is named like. */
  readonly unmerged: ReadonlySet<string>;
  readonly callouts: readonly FindingDraft[];
  /** What will not be compared. */
  readonly caveats: readonly string[];
}

/** `config` is the head's, from the top of the repository. */
export async function readBase(
  checkout: Checkout,
  config: string,
  head: ConfiguredProject,
  known: UnchangedInputs,
): Promise<BaseProject> {
  const names = head.queries.map(({ name }) => name);
  const alone = {
    sameSchema: false,
    affected: names,
    unmerged: unmergedIn(head, checkout),
    callouts: [],
    caveats: [],
  };
  const path = formerPath(config, checkout);
  if (path === undefined) {
    return {
      ...alone,
      caveats: [`The base has no ${config}, so the head was judged alone, and every fault counts as new.`],
    };
  }
  const read = await loadWithoutCorpora(join(checkout.top, path)).catch(catchProjectError);
  if (read instanceof AdvisorError) return { ...alone, failure: read };
  if (read.schema.command) await checkout.detach();

  const project = renamedLike(read, head);
  const sameSchema = known.sameSurroundings && isSameSchema(project.schema, head.schema);
  const isAllElseSame = sameSchema && known.sameCorpora && isSameSetup(project, head);
  const versionOf = ({ name }: ProjectQuery) => project.queries.find((old) => old.name === name);
  const added = head.queries.filter((query) => !versionOf(query)).map(({ name }) => name);
  const spared = head.queries
    .filter((query) => isAllElseSame && isSameQuery(versionOf(query), query))
    .map(({ name }) => name);
  return {
    ...alone,
    project,
    sameSchema,
    affected: names.filter((name) => !spared.includes(name)),
    callouts: CALLOUT_RULES.flatMap((rule) => rule(project, head)).map((fault) =>
      applyWaiver(fault, head.waivers),
    ),
    caveats: [
      ...(path === config ? [] : [`The base has its config at ${path}.`]),
      ...(added.length > 0 ? [`The base lacks ${list(added)}, so every fault there counts as new.`] : []),
      ...(spared.length > 0
        ? [`The change cannot bear on ${list(spared)}, so no rows were seeded for that.`]
        : []),
    ],
  };
}

/** If just one config is gone from the working tree, this one has been moved from there. */
function formerPath(config: string, { top, workingTree, files }: Checkout): string | undefined {
  if (existsSync(join(top, config))) return config;
  const isConfig = (name: string) => name === posix.basename(config) || /^\.?advisor\.ya?ml$/.test(name);
  const gone = files.filter((file) => isConfig(posix.basename(file)) && !existsSync(join(workingTree, file)));
  return gone.length === 1 ? gone[0] : undefined;
}

/** By their names within the folder, which may have moved. */
function unmergedIn({ schema: { migrations } }: ConfiguredProject, { files }: Checkout): Set<string> {
  const names = migrations?.list.map(({ file }) => file.file) ?? [];
  const endings = new Set(
    files.flatMap((file) => file.split('/').map((_, depth, parts) => parts.slice(depth).join('/'))),
  );
  return new Set(names.filter((name) => !endings.has(posix.relative(migrations?.folder.file ?? '', name))));
}

/** The base, with each statement that the head has renamed under its new name. */
function renamedLike(base: ConfiguredProject, head: ConfiguredProject): ConfiguredProject {
  const arrivals = head.queries.filter(({ name }) => !base.queries.some((each) => each.name === name));
  const isIt = (old: ProjectQuery, now: ProjectQuery) =>
    isMuchAlike(old.source.text, now.source.text) ||
    base.config.queries[old.name]?.sql === head.config.queries[now.name]?.sql;

  const names = new Map<string, string>();
  for (const old of base.queries.filter(({ name }) => !head.queries.some((each) => each.name === name))) {
    const free = arrivals.filter((each) => isIt(old, each) && ![...names.values()].includes(each.name));
    const now = free.find(({ source }) => source.text === old.source.text) ?? free[0];
    if (now) names.set(old.name, now.name);
  }
  return {
    ...base,
    queries: base.queries.map((query) => ({ ...query, name: names.get(query.name) ?? query.name })),
    waivers: base.waivers.map((each) =>
      each.query ? { ...each, query: names.get(each.query) ?? each.query } : each,
    ),
  };
}

function isMuchAlike(a: string, b: string): boolean {
  return distance(a, b) <= Math.max(a.length, b.length) / 4;
}

const CALLOUT_RULES: readonly ProjectChangeRule[] = [
  barLoosened,
  waiverAdded,
  coverageReduced,
  migrationEdited,
];

/** Calls out what a change does to the check itself. It needs no database. */
export type ProjectChangeRule = (base: ConfiguredProject, head: ConfiguredProject) => FindingDraft[];
