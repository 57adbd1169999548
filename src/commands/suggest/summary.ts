import { CHANGES, groupBy, sum, uniqueBy, type OwnIndexes, type SearchReport } from '../../core/index.js';
import type { Design } from './design.js';
import type { BaselineDiagnosis } from './diagnosis.js';
import { maxOwnScopes } from './indexes.js';
import type { DesignSearchResult } from './search.js';
import { allProposals } from './space.js';

/** `chosen` is the design of the recommended candidate. */
export function searchReport(
  diagnosis: BaselineDiagnosis,
  findings: DesignSearchResult,
  chosen: Design | undefined,
): SearchReport {
  const { attempts, ranOutOfTime, breakEvenRows } = findings;
  const { space } = diagnosis;
  const allowed = allProposals(space);
  const isAllAllowed = CHANGES.every((change) => space.project.allow.includes(change));
  const all = isAllAllowed
    ? allowed
    : allProposals({ ...space, project: { ...space.project, allow: CHANGES } });
  return {
    space: new Set([...allowed, ...attempts].map(({ candidate }) => candidate.name)).size,
    ruledOut: all.length - allowed.length,
    steps: attempts.map(({ candidate: { name }, outcome, reason, work }) => ({
      name,
      outcome,
      reason,
      work: Number.isFinite(work) ? work : null,
    })),
    ranOutOfTime,
    breakEvenRows: breakEvenRows ?? null,
    ownIndexes: chosen ? ownIndexesOf(chosen, diagnosis) : [],
  };
}

/** An adversarial corpus says nothing of anyone's tenants. */
function ownIndexesOf(design: Design, { space, scopes }: BaselineDiagnosis): OwnIndexes[] {
  const { layout } = design;
  const { productionRows } = space.project;
  if (!('minRows' in layout)) return [];
  const lifelike = scopes.filter(({ corpus }) => corpus.kind !== 'adversarial');
  return groupBy(lifelike, ({ corpus, column }) => JSON.stringify([corpus.name, column.name])).flatMap(
    (alike) => {
      const [{ corpus, column }] = alike;
      // Statements that share a table each have a list of its scopes.
      const all = uniqueBy(alike, ({ value }) => value);
      const target = space.targets.find(({ splitBy }) => splitBy === column);
      const ownAt = (factor: number) =>
        all
          .filter(({ rows }) => factor * rows >= layout.minRows)
          .slice(0, target && maxOwnScopes(design, target, space));
      const own = ownAt(1).map(({ value, rows }) => ({ value, rows }));
      const scopesInProduction = productionRows
        ? ownAt(productionRows / sum(all.map(({ rows }) => rows))).length
        : null;
      return own.length === 0
        ? []
        : {
            corpus: corpus.name,
            column: column.name,
            scopes: own,
            otherScopes: all.length - own.length,
            scopesInProduction,
          };
    },
  );
}
