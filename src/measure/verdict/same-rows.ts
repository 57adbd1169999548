import { AdvisorError } from '../../core/index.js';
import type { PreparedProject } from '../../corpus/index.js';
import { baseline, type Candidate } from '../../project/index.js';
import { findFilterChanges } from '../review/filter-changes.js';
import { filterNarrowed } from '../rules/statement/filter-narrowed.js';
import { filterWidened } from '../rules/statement/filter-widened.js';
import { applyWaiver } from '../rules/waivers.js';
import { inspectWithoutRows } from '../runner/build.js';
import { isError } from './findings.js';

/**
 * Refuses a candidate that is not proved to ask for the same rows as each statement, unless a waiver allows the change.
 * A stored report may come from a version of advisor that let a changed filter pass, so generate repeats the proof.
 */
export async function checkSameRows(candidate: Candidate, prepared: PreparedProject): Promise<void> {
  const readFindings = async (each: Candidate) => {
    const findings = await inspectWithoutRows(each, prepared, (subject) => {
      const review = { query: subject.query.name, filterChanges: findFilterChanges(subject) };
      return [...filterWidened(review), ...filterNarrowed(review)].map((finding) =>
        applyWaiver({ ...finding, query: review.query }, prepared.project.waivers),
      );
    });
    return findings.flat();
  };
  // The application's own fallback may differ from its statement already. The candidate is not blamed for that.
  const existing = await readFindings(baseline);
  const finding = (await readFindings(candidate))
    .filter(isError)
    .find(({ query, cause }) => !existing.some((old) => old.query === query && old.cause === cause));
  if (!finding) return;
  throw new AdvisorError(`${candidate.name} cannot be written, even with --force: ${finding.cause}`, finding);
}
