// What the terminal and Markdown both say of a search and its ladder.
import { TIE } from '../../advise/recommend.js';
import { groupBy, minBy, unique } from '../../collections.js';
import { count, integer, list } from '../../words.js';
import type { Growth, SuggestReport, Turn } from './report.js';

export interface Grid {
  readonly header: readonly string[];
  readonly rows: readonly (readonly string[])[];
}

/** Measured and projected figures never share one. */
export interface Section {
  readonly title: string;
  readonly tables: readonly Grid[];
  readonly key: string;
  readonly lines: readonly string[];
}

const SHOWN_SCOPES = 12;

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

/** Every candidate is in the tables. Only those that are `told` get lines. */
export function growthSections(report: SuggestReport, isTold: (candidate: string) => boolean): Section[] {
  const { growth } = report;
  const ladders = groupBy(growth, ({ query, randomPageCost }) => JSON.stringify([query, randomPageCost]));
  const titleOf = (each: Growth) => `${each.query} on ${each.corpus}${underPlanner(each)}`;
  const hasSeveral = unique(growth.map(({ query }) => query)).length > 1;
  const lines = (linesOf: (each: Growth) => string[]) =>
    groupBy(
      growth.filter(({ candidate }) => isTold(candidate)),
      ({ candidate, query }) => JSON.stringify([candidate, query]),
    ).flatMap((variants) => {
      const subject = `${variants[0].candidate}${hasSeveral ? `, ${variants[0].query}` : ''}`;
      const isCommon = (text: string) => variants.every((each) => linesOf(each).includes(text));
      const said = variants.flatMap((each) =>
        linesOf(each).map((text) => `${subject}${isCommon(text) ? '' : underPlanner(each)}: ${text}.`),
      );
      return unique(said);
    });

  const sections: Section[] = [
    {
      title: 'As the table grows: measured',
      tables: ladders.map((ladder) => ({
        header: [titleOf(ladder[0]), ...ladder[0].measured.rungs.map(({ rows }) => count(rows, 'row'))],
        rows: ladder.map(({ candidate, measured }) => [
          candidate,
          ...measured.rungs.map(({ miss, work }) => (miss === null ? integer(work) : 'fails')),
        ]),
      })),
      key: 'Work for one search, on one build at each size.',
      lines: [...lines(measuredLines), ...unique(ladders.flatMap((ladder) => overtaken(ladder, report)))],
    },
    {
      title: 'As the table grows: projected, not measured',
      tables: ladders.flatMap((ladder) => projectedTable(titleOf(ladder[0]), ladder.filter(isStanding))),
      key: 'Each scope is taken to keep its share of the table. Recall is not projected, and can fall as a graph grows.',
      lines: lines((each) => projectedLines(each, report)),
    },
  ];
  return sections.filter(({ tables, lines }) => tables.length + lines.length > 0);
}

export function describeTurn({ kind, scope, breaks }: Turn): string {
  if (kind === 'budget-runs-out') return "the iterative scan's budget runs out";
  if (kind === 'exact-too-slow') return 'an exact search takes longer than the p95 bar';
  return `the plan${scope ? ` for ${scope}` : ''} flips to the vector index${breaks ? ', which misses the bars' : ''}`;
}

export function underPlanner({ randomPageCost }: Growth): string {
  return randomPageCost === null ? '' : ` with random_page_cost ${randomPageCost}`;
}

function isStanding({ measured }: Growth): boolean {
  return measured.rungs.at(-1)?.miss === null;
}

/** Its first miss, and each turn. */
function measuredLines({ measured: { rungs, turns } }: Growth): string[] {
  const missed = rungs.find(({ miss }) => miss !== null);
  const events = [
    ...turns.map((turn) => ({
      rows: turn.rows,
      text: `by ${count(turn.rows, 'row')}, ${describeTurn(turn)}`,
    })),
    ...(missed ? [{ rows: missed.rows, text: `at ${count(missed.rows, 'row')}, ${missed.miss ?? ''}` }] : []),
  ];
  return events.sort((a, b) => a.rows - b.rows).map(({ text }) => text);
}

/** A warning, where the ranking is for the corpora and the top rung would choose another. */
function overtaken(ladder: readonly Growth[], { recommendation, productionRows }: SuggestReport): string[] {
  const tops = ladder
    .filter(isStanding)
    .flatMap(({ candidate, measured }) => measured.rungs.slice(-1).map((rung) => ({ candidate, ...rung })));
  if (productionRows !== null || recommendation.candidate === null || tops.length === 0) return [];
  const [own, best] = [
    tops.find(({ candidate }) => candidate === recommendation.candidate),
    minBy(tops, ({ work }) => work),
  ];
  if (own && own.work <= TIE * best.work) return [];
  const lead = own ? 'is less work than' : 'passes, unlike';
  return [
    `At ${count(best.rows, 'row')}, ${best.candidate} ${lead} ${recommendation.candidate}. Set productionRows in the config to rank for your size.`,
  ];
}

function projectedTable(title: string, standing: readonly Growth[]): Grid[] {
  const known = standing.flatMap(({ candidate, projected }) =>
    projected ? { candidate, ...projected } : [],
  );
  const rows = known.map(({ candidate, work, turns, horizonRows }) => {
    const end = turns.find(({ breaks }) => breaks);
    return [
      candidate,
      `~${integer(work)}`,
      end ? `~${count(end.rows, 'row')}` : `past ${count(horizonRows, 'row')}`,
    ];
  });
  return known
    .slice(0, 1)
    .map((first) => ({ header: [title, `work at ${count(first.rows, 'row')}`, 'holds until'], rows }));
}

function projectedLines(growth: Growth, { bars }: SuggestReport): string[] {
  const { projected, measured } = growth;
  if (!projected) return [];
  const last = measured.rungs.at(-1);
  // Work in proportion to the rows is the mark of an exact search.
  const isLinear =
    last && isStanding(growth) && projected.work / last.work > (0.8 * projected.rows) / last.rows;
  return [
    ...projected.turns.map((turn) => `at ~${count(turn.rows, 'row')}, ${describeTurn(turn)}`),
    ...(isLinear && bars.p95Ms === undefined
      ? ['it slows with every row. Set bars.p95Ms to see at what size that is too slow']
      : []),
  ];
}
