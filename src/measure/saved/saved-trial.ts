// A trial as plain data, and back.
import { at } from '../../core/index.js';
import type { PreparedProject } from '../../corpus/index.js';
import { sampleInput } from '../../postgres/index.js';
import type { Candidate } from '../../project/index.js';
import { applyCandidate } from '../apply.js';
import { reviewSyntax, type ReviewSyntax } from '../review.js';
import { isCandidateError } from '../runner/build.js';
import { readSubject } from '../subject.js';
import type { QueryTrial, Trial } from '../trial.js';

export interface SavedTrial extends Omit<Trial, 'queries'> {
  readonly queries: readonly Omit<QueryTrial, keyof ReviewSyntax>[];
}

const UNPARSED: ReviewSyntax = { search: undefined, restate: undefined, lateFilters: [] };

/** No report needs the probes, and they are made from the user's vectors. */
export function stripped(trial: Trial): SavedTrial {
  return {
    ...trial,
    queries: trial.queries.map((query) => ({
      ...query,
      ...UNPARSED,
      slices: query.slices.map((result) => ({
        ...result,
        slice: { ...result.slice, probes: [] },
        readings: [],
      })),
    })),
  };
}

export function restored(trial: SavedTrial, statements: ReadonlyMap<string, ReviewSyntax>): Trial {
  return {
    ...trial,
    queries: trial.queries.map((each) => ({ ...each, ...(statements.get(each.query) ?? UNPARSED) })),
  };
}

/** Parses a candidate's statements again, against its schema. Undefined if it does not apply without rows. */
export async function readTrialStatements(
  candidate: Candidate,
  { project, schema, empty, queries }: PreparedProject,
): Promise<Map<string, ReviewSyntax> | undefined> {
  try {
    return await empty.withCopy(async (database) => {
      const { catalog } = await applyCandidate(database, candidate, at(queries, 0), schema.vectorSchema);
      const site = { database, catalog, candidate, files: project.schema.sources };
      const statements = new Map<string, ReviewSyntax>();
      for (const query of queries) {
        const { scope } = await sampleInput(database, query);
        statements.set(query.name, reviewSyntax(await readSubject(site, query, scope)));
      }
      return statements;
    });
  } catch (error) {
    if (isCandidateError(error)) return undefined;
    throw error;
  }
}
