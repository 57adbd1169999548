// The project laid out on each server of a run.
import { AdvisorError, at, list, unique, type Provenance } from '../core/index.js';
import { prepareProject, type PreparedProject } from '../corpus/index.js';
import { loadPgvector, type Sandbox } from '../postgres/index.js';
import type { Project } from '../project/index.js';
import { readSchemaDigest } from './saved/schema-digest.js';
import { readProvenance, type RunFacts } from './summary/provenance.js';

/** What builds are made under, beside the project's files. */
export interface RunConditions {
  readonly provenance: Provenance;
  /** Of the schema, as it came out. */
  readonly digest: string;
}

/** It is among the settings that a report lists, but no plan depends on it. */
const NOT_FOR_PLANNING = 'shared_buffers';

/** @throws AdvisorError where two servers could give different answers. */
export async function prepareOnServers(
  sandboxes: readonly Sandbox[],
  project: Project,
  run: Omit<RunFacts, 'engine' | 'servers'>,
): Promise<{ preparedOnServers: PreparedProject[]; conditions: RunConditions }> {
  const laid = [];
  // In turn, since two URLs may lead to one cluster, and so to one set of roles.
  for (const [index, { empty, engine }] of sandboxes.entries()) {
    const next = await empty
      .withCopy(async (database) => {
        const prepared = await prepareProject(database, project, run.seed);
        await loadPgvector(database, prepared.schema.vectorSchema);
        const facts = { engine, servers: sandboxes.length, ...run };
        const provenance = await readProvenance(database, prepared.project, facts);
        return { prepared, conditions: { provenance, digest: await readSchemaDigest(database, prepared) } };
      })
      .catch(rethrowWithServer(index, sandboxes));
    laid.push(next);
    checkServersAlike(at(laid, 0).conditions.provenance, next.conditions.provenance, index + 1);
  }
  return { preparedOnServers: laid.map(({ prepared }) => prepared), conditions: at(laid, 0).conditions };
}

/** All that is known of a server and can change a plan or an answer. */
export function serverTraits({ versions, plannerSettings }: Provenance): Record<string, string> {
  return {
    // A packager's name for its build follows the number.
    Postgres: versions.postgres.replace(/ .*/, ''),
    pgvector: versions.pgvector,
    ...Object.fromEntries(Object.entries(plannerSettings).filter(([name]) => name !== NOT_FOR_PLANNING)),
  };
}

export function checkServersAlike(first: Provenance, other: Provenance, number: number): void {
  const [ours, theirs] = [serverTraits(first), serverTraits(other)];
  const names = unique([...Object.keys(ours), ...Object.keys(theirs)]).filter(
    (name) => ours[name] !== theirs[name],
  );
  if (names.length === 0) return;
  const told = names.map(
    (name) => `${name} (${ours[name] ?? 'the default'} against ${theirs[name] ?? 'the default'})`,
  );
  throw new AdvisorError(
    `servers 1 and ${number} differ in ${list(told)}, so their builds cannot be compared`,
    {
      help:
        names.includes('Postgres') || names.includes('pgvector')
          ? 'use servers with the same versions'
          : "put production's values under postgres.settings, which then holds on every server",
    },
  );
}

/** Says which of several servers an error is about. A URL may hold a password, so they go by number. */
export function rethrowWithServer(index: number, { length }: readonly unknown[]): (error: unknown) => never {
  return (error) => {
    if (length < 2 || !(error instanceof AdvisorError)) throw error;
    throw new AdvisorError(`on server ${index + 1} of ${length}: ${error.message}`, error);
  };
}
