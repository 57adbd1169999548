// What the terminal and Markdown both say of a search.
import { count, integer, list, type SuggestReport } from '../../core/index.js';

const SHOWN_SCOPES = 12;

export function searchSummary({ search, candidates }: SuggestReport): string {
  const finalists = candidates.length - 1;
  const capped = search.steps.filter(({ outcome }) => outcome === 'capped');
  return [
    `Tried ${integer(search.steps.length)} of ${count(search.space, 'possible candidate')}.`,
    search.ruledOut > 0 && `allow rules out ${integer(search.ruledOut)} more.`,
    capped[0] &&
      `The caps ruled out ${integer(capped.length)}, such as ${capped[0].name}: ${capped[0].reason}.`,
    finalists > 0 && `${count(finalists, 'finalist')} went on to fresh builds and probes.`,
    search.breakEvenRows !== null &&
      `An exact search of about ${count(search.breakEvenRows, 'row')} is as much work as one pass through a graph.`,
  ]
    .filter(Boolean)
    .join(' ');
}

export function ownIndexLines({ search, productionRows }: SuggestReport): string[] {
  return search.ownIndexes.map(({ corpus, column, scopes, otherScopes, scopesInProduction }) => {
    const named = scopes.slice(0, SHOWN_SCOPES).map(({ value, rows }) => `${value} (${count(rows, 'row')})`);
    const more = scopes.length > SHOWN_SCOPES ? [`${integer(scopes.length - SHOWN_SCOPES)} more`] : [];
    const share = `${integer(scopes.length)} of ${count(scopes.length + otherScopes, 'value')} of ${column}`;
    const later =
      scopesInProduction === null
        ? ''
        : ` Projected to ${count(productionRows ?? 0, 'row')}, that is ${count(scopesInProduction, 'value')}.`;
    return `In ${corpus}, ${share} ${scopes.length === 1 ? 'gets its' : 'get their'} own graph: ${list([...named, ...more])}.${later}`;
  });
}
