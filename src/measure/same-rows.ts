// A stored report may come from a version that passed a changed filter, so the proof is made again.
import { at } from '../collections.js';
import type { Groundwork } from '../corpus/groundwork.js';
import { AdvisorError } from '../errors.js';
import { applyCandidate } from './apply.js';
import { findFilterChanges } from './filter-changes.js';
import { subjectOf } from './subject.js';
import { baseline, type Candidate } from '../project/candidate.js';
import { sampleInput } from '../query/sample.js';
import { filterNarrowed } from '../rules/filter-narrowed.js';
import { filterWidened } from '../rules/filter-widened.js';
import type { Fault } from '../rules/rule.js';
import { waived } from '../rules/waivers.js';

/** Refuses a candidate that is not proved to ask for each statement's own rows, unless it narrows them under a waiver. */
export async function checkSameRows(candidate: Candidate, groundwork: Groundwork): Promise<void> {
  // The application's own fallback may differ already, and that is not the candidate's doing.
  const existing = await filterFaults(baseline, groundwork);
  const fault = (await filterFaults(candidate, groundwork)).find(
    ({ severity, query, cause }) =>
      severity === 'error' && !existing.some((old) => old.query === query && old.cause === cause),
  );
  if (!fault) return;
  const { cause, help, file, line, column } = fault;
  throw new AdvisorError(`${candidate.name} cannot be written, even with --force: ${cause}`, {
    help,
    position: file === undefined ? undefined : { file, line, column },
  });
}

function filterFaults(
  candidate: Candidate,
  { project, schema, queries, empty }: Groundwork,
): Promise<Fault[]> {
  return empty.withCopy(async (database) => {
    const { catalog } = await applyCandidate(database, candidate, at(queries, 0), schema.vectorSchema);
    const site = { database, catalog, candidate, files: project.schema.sources };
    const faults = [];
    for (const query of queries) {
      const { scope } = await sampleInput(database, query);
      const review = {
        query: query.name,
        filterChanges: findFilterChanges(await subjectOf(site, query, scope)),
      };
      faults.push(...filterWidened(review), ...filterNarrowed(review));
    }
    return faults.map((fault) => waived(fault, project.waivers));
  });
}
