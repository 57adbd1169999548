// What the terminal and Markdown both say of the ladder of sizes.
import {
  at,
  count,
  describePageCost,
  describeTurningPoint,
  groupBy,
  integer,
  unique,
  type Growth,
  type SuggestReport,
} from '../../core/index.js';
import type { TextTable } from '../tables.js';
import { passesAtLargestSize, rankingWarning } from './overtaken.js';

/** Measured and projected figures never share one. */
export interface GrowthSection {
  readonly title: string;
  readonly tables: readonly TextTable[];
  readonly key: string;
  readonly lines: readonly string[];
}

/** Every candidate is in the tables. Only those that are `told` get lines. */
export function growthSections(
  report: SuggestReport,
  isTold: (candidate: string) => boolean,
): GrowthSection[] {
  const { growth } = report;
  const ladders = groupBy(growth, ({ query, randomPageCost }) => JSON.stringify([query, randomPageCost]));
  const hasSeveral = unique(growth.map(({ query }) => query)).length > 1;
  const lines = (linesOf: (each: Growth) => string[]) =>
    groupBy(
      growth.filter(({ candidate }) => isTold(candidate)),
      ({ candidate, query }) => JSON.stringify([candidate, query]),
    ).flatMap((variants) => {
      const subject = `${variants[0].candidate}${hasSeveral ? `, ${variants[0].query}` : ''}`;
      const isCommon = (text: string) => variants.every((each) => linesOf(each).includes(text));
      const said = variants.flatMap((each) =>
        linesOf(each).map((text) => `${subject}${isCommon(text) ? '' : describePageCost(each)}: ${text}.`),
      );
      return unique(said);
    });
  const warnings = ladders.flatMap((ladder) => rankingWarning(ladder, report) ?? []);
  const warned = (isProjected: boolean) =>
    unique(warnings.filter((each) => each.isProjected === isProjected).map(({ text }) => text));

  const sections: GrowthSection[] = [
    {
      title: 'As the table grows: measured',
      tables: tablesOf(ladders, measuredTable),
      key: 'Work for one search, on one build at each size.',
      lines: [...lines(measuredLines), ...warned(false)],
    },
    {
      title: 'As the table grows: projected, not measured',
      tables: tablesOf(ladders, projectedTable),
      key: 'A limit is a flip, a scan budget or an exact search that breaks a bar, or a cap. Each scope is taken to keep its share of the table. Recall is not projected, and can fall as a graph grows.',
      lines: [...lines((each) => projectedLines(each, report)), ...warned(true)],
    },
  ];
  return sections.filter(({ tables, lines }) => tables.length + lines.length > 0);
}

/** Its first miss, and each turn. */
function measuredLines({ measured: { rungs, turns } }: Growth): string[] {
  const missed = rungs.find(({ miss }) => miss !== null);
  const events = [
    ...turns.map((turn) => ({
      rows: turn.rows,
      text: `by ${count(turn.rows, 'row')}, ${describeTurningPoint(turn)}`,
    })),
    ...(missed ? [{ rows: missed.rows, text: `at ${count(missed.rows, 'row')}, ${missed.miss ?? ''}` }] : []),
  ];
  return events.sort((a, b) => a.rows - b.rows).map(({ text }) => text);
}

/** One for each statement, and for each planner setting where that makes a difference. */
function tablesOf(
  ladders: readonly [Growth, ...Growth[]][],
  gridOf: (ladder: readonly Growth[]) => TextTable,
): TextTable[] {
  const all = ladders
    .map((ladder) => ({ first: ladder[0], ...gridOf(ladder) }))
    .filter(({ rows }) => rows.length > 0);
  return groupBy(all, ({ first, rows }) => JSON.stringify([first.query, rows])).map((alike) => {
    const [{ first, header, rows }] = alike;
    const costs = alike.flatMap((each) => each.first.randomPageCost ?? []).join(' or ');
    return {
      header: [`${first.query} on ${first.corpus}${costs && `, random_page_cost ${costs}`}`, ...header],
      rows,
    };
  });
}

function measuredTable(ladder: readonly Growth[]): TextTable {
  return {
    header: at(ladder, 0).measured.rungs.map(({ rows }) => count(rows, 'row')),
    rows: ladder.map(({ candidate, measured }) => [
      candidate,
      ...measured.rungs.map(({ miss, work }) => (miss === null ? integer(work) : 'fails')),
    ]),
  };
}

function projectedTable(ladder: readonly Growth[]): TextTable {
  const known = ladder
    .filter(passesAtLargestSize)
    .flatMap(({ candidate, projected }) => (projected ? { candidate, ...projected } : []));
  return {
    header: [`work at ${count(known[0]?.rows ?? 0, 'row')}`, 'first limit'],
    rows: known.map(({ candidate, work, turns, horizonRows }) => {
      const end = turns.find(({ breaks }) => breaks);
      return [
        candidate,
        `~${integer(work)}`,
        end ? `~${count(end.rows, 'row')}` : `none by ${count(horizonRows, 'row')}`,
      ];
    }),
  };
}

function projectedLines(growth: Growth, { bars }: SuggestReport): string[] {
  const { projected, measured } = growth;
  if (!projected) return [];
  const last = measured.rungs.at(-1);
  // Work in proportion to the rows is the mark of an exact search.
  const isLinear =
    last && passesAtLargestSize(growth) && projected.work / last.work > (0.8 * projected.rows) / last.rows;
  return [
    ...projected.turns.map((turn) => `at ~${count(turn.rows, 'row')}, ${describeTurningPoint(turn)}`),
    ...(isLinear && bars.p95Ms === undefined
      ? ['it slows with every row. Set bars.p95Ms to see at what size that is too slow']
      : []),
  ];
}
