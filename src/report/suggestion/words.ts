// What the terminal and Markdown both say of a search and its ladder.
import { at, groupBy, unique } from '../../collections.js';
import { count, integer, list } from '../../words.js';
import type { Growth, SuggestReport, Turn } from './report.js';

const SHOWN_SCOPES = 12;

export const LADDER_KEY =
  'Work for one search, or the word fails where a bar was missed. One build at each size.';
export const PROJECTION_KEY =
  'Each scope is taken to keep its share of the table. Recall is not projected, and it can fall as a graph grows.';

export function searchSummary({ search, candidates }: SuggestReport): string {
  const finalists = candidates.length - 1;
  return [
    `Tried ${integer(search.steps.length)} of ${count(search.space, 'possible candidate')}.`,
    finalists > 0 && `${count(finalists, 'finalist')} went on to fresh builds and probes.`,
    search.breakEvenRows !== null &&
      `An exact search of about ${count(search.breakEvenRows, 'row')} is as much work as one pass through a graph.`,
  ]
    .filter(Boolean)
    .join(' ');
}

export function ownIndexLines({ search }: SuggestReport): string[] {
  return search.ownIndexes.map(({ corpus, column, scopes, otherScopes }) => {
    const named = scopes.slice(0, SHOWN_SCOPES).map(({ value, rows }) => `${value} (${count(rows, 'row')})`);
    const more = scopes.length > SHOWN_SCOPES ? [`${integer(scopes.length - SHOWN_SCOPES)} more`] : [];
    const share = `${integer(scopes.length)} of ${count(scopes.length + otherScopes, 'value')} of ${column}`;
    return `In ${corpus}, ${share} ${scopes.length === 1 ? 'gets its' : 'get their'} own graph: ${list([...named, ...more])}.`;
  });
}

/** One table for each statement and planner setting. */
export function ladderTables(growth: readonly Growth[]) {
  return groupBy(growth, ({ query, randomPageCost }) => JSON.stringify([query, randomPageCost])).map(
    (group) => ({
      header: [
        `${group[0].query} on ${group[0].corpus}${underPlanner(group[0])}`,
        ...group[0].measured.rungs.map(({ rows }) => count(rows, 'row')),
      ],
      rows: group.map(({ candidate, measured }) => [
        candidate,
        ...measured.rungs.map(({ miss, work }) => (miss === null ? integer(work) : 'fails')),
      ]),
    }),
  );
}

/** Its first miss, and each turn. */
export function measuredLines(growth: Growth, report: SuggestReport): string[] {
  const { rungs, turns } = growth.measured;
  const missed = rungs.find(({ miss }) => miss !== null);
  const events = [
    ...turns.map((turn) => ({
      rows: turn.rows,
      text: `by ${count(turn.rows, 'row')}, ${describeTurn(turn)}`,
    })),
    ...(missed ? [{ rows: missed.rows, text: `at ${count(missed.rows, 'row')}, ${missed.miss ?? ''}` }] : []),
  ];
  return events.sort((a, b) => a.rows - b.rows).map(({ text }) => `${subjectOf(growth, report)}: ${text}.`);
}

export function projectedLines(growth: Growth, report: SuggestReport): string[] {
  const { projected, measured } = growth;
  // What is left to say of a candidate that has already failed?
  if (!projected || at(measured.rungs, measured.rungs.length - 1).miss !== null) return [];
  const { horizonRows, work, turns } = projected;
  const limits =
    report.bars.p95Ms === undefined ? 'flip or scan budget' : 'flip, scan budget or exact search';
  return [
    ...turns.map((turn) => `at ~${count(turn.rows, 'row')}, ${describeTurn(turn)}`),
    ...(turns.some(({ breaks }) => breaks)
      ? []
      : [`no ${limits} breaks a bar up to ${count(horizonRows, 'row')}`]),
    ...(work === null ? [] : [`work is ~${integer(work)} at ${count(report.productionRows ?? 0, 'row')}`]),
  ].map((text) => `${subjectOf(growth, report)}: ${text}.`);
}

export function describeTurn({ kind, scope, breaks }: Turn): string {
  if (kind === 'budget-runs-out') return "the iterative scan's budget runs out";
  if (kind === 'exact-too-slow') return 'an exact search takes longer than the p95 bar';
  return `the plan${scope ? ` for ${scope}` : ''} flips to the vector index${breaks ? ', which misses the bars' : ''}`;
}

export function underPlanner({ randomPageCost }: Growth): string {
  return randomPageCost === null ? '' : ` with random_page_cost ${randomPageCost}`;
}

function subjectOf(growth: Growth, report: SuggestReport): string {
  const hasSeveral = unique(report.growth.map(({ query }) => query)).length > 1;
  return `${growth.candidate}${hasSeveral ? `, ${growth.query}` : ''}${underPlanner(growth)}`;
}
