// A stored report may come from a version that passed a changed filter, so the proof is made again.
import { AdvisorError, at } from '../core/index.js';
import type { PreparedProject } from '../corpus/index.js';
import { sampleInput } from '../postgres/index.js';
import { baseline, type Candidate } from '../project/index.js';
import { applyCandidate } from './apply.js';
import { findFilterChanges } from './filter-changes.js';
import { filterNarrowed } from './rules/filter-narrowed.js';
import { filterWidened } from './rules/filter-widened.js';
import type { FindingDraft } from './rules/rule.js';
import { applyWaiver } from './rules/waivers.js';
import { readSubject } from './subject.js';

/** Refuses a candidate that is not proved to ask for each statement's own rows, unless it narrows them under a waiver. */
export async function checkSameRows(candidate: Candidate, prepared: PreparedProject): Promise<void> {
  // The application's own fallback may differ already, and that is not the candidate's doing.
  const existing = await filterFaults(baseline, prepared);
  const fault = (await filterFaults(candidate, prepared)).find(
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
  { project, schema, queries, empty }: PreparedProject,
): Promise<FindingDraft[]> {
  return empty.withCopy(async (database) => {
    const { catalog } = await applyCandidate(database, candidate, at(queries, 0), schema.vectorSchema);
    const site = { database, catalog, candidate, files: project.schema.sources };
    const faults = [];
    for (const query of queries) {
      const { scope } = await sampleInput(database, query);
      const review = {
        query: query.name,
        filterChanges: findFilterChanges(await readSubject(site, query, scope)),
      };
      faults.push(...filterWidened(review), ...filterNarrowed(review));
    }
    return faults.map((fault) => applyWaiver(fault, project.waivers));
  });
}
