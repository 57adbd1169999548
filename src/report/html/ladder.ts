// What advisor suggest adds: the ladder of sizes, and the search.
import * as Plot from '@observablehq/plot';
import {
  count,
  describePageCost,
  groupBy,
  integer,
  unique,
  type Growth,
  type SuggestReport,
} from '../../core/index.js';
import { formatFigure } from '../figures.js';
import { growthSections } from '../suggestion/growth.js';
import { passesAtLargestSize, rankingWarning } from '../suggestion/overtaken.js';
import { ownIndexLines, searchSummary } from '../suggestion/search.js';
import { dotMarks, legend, type Dot } from './marks.js';
import {
  bullets,
  folded,
  grid,
  html,
  note,
  paragraph,
  section,
  table,
  type HtmlContent,
  type Markup,
} from './markup.js';
import { chartPanel, logAxis } from './plot.js';

const TITLE = 'As the table grows';

export function noSizeSweepSection(): Markup {
  return section(
    'ladder',
    TITLE,
    paragraph(
      html`This run measured one size of each corpus. <code>advisor suggest</code> also measures a ladder of
        sizes, and projects past it.`,
    ),
  );
}

export function sizeSweepSection(report: SuggestReport): Markup {
  const ladders = groupBy(report.growth, titleOf);
  const byQuery = groupBy(ladders, ([{ query }]) => query);
  return section(
    'ladder',
    TITLE,
    ladders.length === 0
      ? paragraph('No other size was measured.')
      : [
          paragraph(
            'The work for one search, against the rows in the table. A solid line was measured. A dashed one is a projection, and the faint ones are the other candidates.',
          ),
          legend({
            pass: 'meets the bars at that size',
            fail: 'misses one',
            forced: 'is projected to miss one from here on',
          }),
        ],
    byQuery.map(([first, ...others]) => [
      html`<h3>${titleOf(first[0])}</h3>`,
      panels(first),
      others.map((ladder) => folded(titleOf(ladder[0]), panels(ladder))),
    ]),
    growthSections(report, () => true).map(({ title, tables, key, lines }) =>
      folded(title, tables.map(grid), note(key), bullets(lines)),
    ),
  );
}

/** Where a larger table may call for another candidate. */
export function growthWarnings(report: SuggestReport): string[] {
  return unique(
    groupBy(report.growth, titleOf).flatMap((ladder) => rankingWarning(ladder, report)?.text ?? []),
  );
}

function titleOf(growth: Growth): string {
  return `Statement ${growth.query}, corpus ${growth.corpus}${describePageCost(growth)}`;
}

export function searchSection(report: SuggestReport): Markup {
  const steps = report.search.steps.map(({ name, outcome, work, reason }) => [
    name,
    outcome,
    formatFigure(work, integer),
    reason,
  ]);
  return section(
    'search',
    'The search',
    paragraph(searchSummary(report)),
    bullets(ownIndexLines(report)),
    steps.length > 0 &&
      folded('What was tried, on one build', table(['candidate', 'outcome', 'work', 'why'], steps)),
  );
}

function panels(ladder: readonly Growth[]): HtmlContent {
  const courses = ladder.map((growth) => ({ name: growth.candidate, ...courseOf(growth) }));
  const points = courses.flatMap(({ measured, projected }) => [...measured, ...projected]);
  if (points.length === 0) return undefined;
  const axes = {
    x: logAxis(
      'rows in the table',
      points.map(({ x }) => x),
      4,
    ),
    y: logAxis(
      'work',
      points.map(({ y }) => y),
      5,
    ),
  };
  const line = (course: readonly { x: number; y: number }[], stroke: string, strokeDasharray?: string) =>
    Plot.line(course, { x: 'x', y: 'y', stroke, strokeDasharray, strokeWidth: 1.5 });
  const others = courses.flatMap(({ measured, projected }) => [
    line(measured, 'var(--line)'),
    line(projected, 'var(--line)', '4 4'),
  ]);
  return html`<div class="panels">
    ${courses.map(({ name, measured, projected, limit }) =>
      chartPanel(name, `The work of ${name} as the table grows. The tables below have the figures.`, {
        ...{ height: 200, marginTop: 24, marginLeft: 42, marginBottom: 38 },
        ...axes,
        marks: [
          others,
          line(measured, 'var(--ink)'),
          line(projected, 'var(--ink)', '4 4'),
          dotMarks([...measured, ...limit], 4),
        ],
      }),
    )}
  </div>`;
}

/** The projection stops where a bar is to break. Between its ends it is drawn straight, as a power of the rows. */
function courseOf(growth: Growth) {
  const measured = growth.measured.rungs.map(({ rows, work, miss }): Dot => ({
    x: Math.max(1, rows),
    y: Math.max(1, work),
    look: miss === null ? 'pass' : 'fail',
    title: `${count(rows, 'row')}: work ${integer(work)}${miss === null ? '' : `, ${miss}`}`,
  }));
  const [last, { projected }] = [measured.at(-1), growth];
  if (!last || !projected || !passesAtLargestSize(growth) || projected.rows <= last.x) {
    return { measured, projected: [], limit: [] };
  }

  const power = Math.log(Math.max(1, projected.work) / last.y) / Math.log(projected.rows / last.x);
  const breaking = projected.turns.find(({ breaks, rows }) => breaks && rows <= projected.rows);
  const x = breaking?.rows ?? projected.rows;
  const end = { x, y: last.y * (x / last.x) ** power };
  const limit: Dot[] = breaking
    ? [{ ...end, look: 'forced', title: `projected to miss a bar at about ${count(x, 'row')}` }]
    : [];
  return { measured, projected: [last, end], limit };
}
