import { groupBy } from '../collections.js';
import type { OwnIndexes, SearchReport } from '../report/suggestion/report.js';
import type { Design } from './design.js';
import type { Diagnosis } from './diagnosis.js';
import { maxScopesOf } from './indexes.js';
import type { Findings } from './search.js';
import { everyProposal } from './space.js';

/** `chosen` is the design of the recommended candidate. */
export function searchReport(
  diagnosis: Diagnosis,
  findings: Findings,
  chosen: Design | undefined,
): SearchReport {
  const { attempts, ranOutOfTime, breakEvenRows } = findings;
  const names = [...everyProposal(diagnosis.space), ...attempts].map(({ candidate }) => candidate.name);
  return {
    space: new Set(names).size,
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
function ownIndexesOf(design: Design, { space, scopes }: Diagnosis): OwnIndexes[] {
  const { layout } = design;
  if (!('minRows' in layout)) return [];
  const limits = { caps: space.project.caps, catalog: space.catalog };
  const lifelike = scopes.filter(({ corpus }) => corpus.kind !== 'adversarial');
  return groupBy(lifelike, ({ corpus, column }) => JSON.stringify([corpus.name, column.name])).flatMap(
    (all) => {
      const [{ corpus, column }] = all;
      const target = space.targets.find(({ splitBy }) => splitBy === column);
      const distinct = all.filter((each) => each.corpus === corpus);
      const own = distinct
        .filter(({ rows }) => rows >= layout.minRows)
        .slice(0, target && maxScopesOf(design, target, limits));
      return own.length === 0
        ? []
        : {
            corpus: corpus.name,
            column: column.name,
            scopes: own.map(({ value, rows }) => ({ value, rows })),
            otherScopes: distinct.length - own.length,
          };
    },
  );
}
