// The sections that `advisor suggest` adds: work as the table grows, and the search for candidates.
import * as Plot from '@observablehq/plot';
import {
  count,
  describePageCost,
  formatInteger,
  groupBy,
  type Growth,
  type SuggestReport,
} from '../../core/index.js';
import {
  growthSections,
  ownIndexLines,
  passesAtLargestSize,
  searchStepTable,
  searchSummary,
} from '../describe/suggest.js';
import { chartPanel, dotMarks, legend, logAxis, type ChartPoint, type Dot } from './charts.js';
import {
  bullets,
  folded,
  html,
  note,
  paragraph,
  section,
  table,
  type HtmlContent,
  type Markup,
} from './markup.js';

const TITLE = 'As the table grows';
const SWEEP_PANEL = { height: 200, marginTop: 24, marginLeft: 42, marginBottom: 38 };

export function noSizeSweepSection(): Markup {
  return section(
    'ladder',
    TITLE,
    paragraph(
      html`This run measured one size of each corpus. <code>advisor suggest</code> also measures a series of
        sizes, and projects past it.`,
    ),
  );
}

export function sizeSweepSection(report: SuggestReport): Markup {
  const sweeps = groupBy(report.growth, sweepTitle);
  const byQuery = groupBy(sweeps, ([{ query }]) => query);
  return section(
    'ladder',
    TITLE,
    sweeps.length === 0
      ? paragraph('No other size was measured.')
      : [
          paragraph(
            'The cost of one search, against the rows in the table. A solid line was measured. A dashed one is a projection, and the faint ones are the other candidates.',
          ),
          legend({
            pass: 'passes at that size',
            fail: 'fails',
            forced: 'is projected to fail from here on',
          }),
        ],
    byQuery.map(([first, ...others]) => [
      html`<h3>${sweepTitle(first[0])}</h3>`,
      sweepPanels(first),
      others.map((sweep) => folded(sweepTitle(sweep[0]), sweepPanels(sweep))),
    ]),
    growthSections(report, { isLong: true }).map(({ title, tables, key, lines }) =>
      folded(title, tables.map(table), note(key), bullets(lines)),
    ),
  );
}

function sweepTitle(growth: Growth): string {
  return `Statement ${growth.query}, corpus ${growth.corpus}${describePageCost(growth)}`;
}

export function searchSection(report: SuggestReport): Markup {
  return section(
    'search',
    'The search',
    paragraph(searchSummary(report)),
    bullets(ownIndexLines(report)),
    report.search.steps.length > 0 && folded('What was tried, on one build', table(searchStepTable(report))),
  );
}

function sweepPanels(sweep: readonly Growth[]): HtmlContent {
  const curves = sweep.map((growth) => ({ name: growth.candidate, ...growthCurve(growth) }));
  const points = curves.flatMap(({ measured, projected }) => [...measured, ...projected]);
  if (points.length === 0) return undefined;
  const axes = { x: logAxis('rows in the table', points, 'x', 4), y: logAxis('work', points, 'y', 5) };
  const line = (curve: readonly ChartPoint[], stroke: string, strokeDasharray?: string) =>
    Plot.line(curve, { x: 'x', y: 'y', stroke, strokeDasharray, strokeWidth: 1.5 });
  const others = curves.flatMap(({ measured, projected }) => [
    line(measured, 'var(--line)'),
    line(projected, 'var(--line)', '4 4'),
  ]);
  return html`<div class="panels">
    ${curves.map(({ name, measured, projected, limit }) =>
      chartPanel(name, `The cost of ${name} as the table grows. The tables below have the figures.`, {
        ...SWEEP_PANEL,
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

/** The projected line ends where a bar would be missed. It takes work to be a power of the rows, so it is straight on log axes. */
function growthCurve(growth: Growth) {
  const measured = growth.measured.rungs.map(({ rows, work, miss }): Dot => ({
    x: Math.max(1, rows),
    y: Math.max(1, work),
    style: miss === null ? 'pass' : 'fail',
    title: `${count(rows, 'row')}: work ${formatInteger(work)}${miss === null ? '' : `, ${miss}`}`,
  }));
  const last = measured.at(-1);
  const { projected } = growth;
  if (!last || !projected || !passesAtLargestSize(growth) || projected.rows <= last.x) {
    return { measured, projected: [], limit: [] };
  }

  const power = Math.log(Math.max(1, projected.work) / last.y) / Math.log(projected.rows / last.x);
  const breaking = projected.turns.find(({ breaks, rows }) => breaks && rows <= projected.rows);
  const x = breaking?.rows ?? projected.rows;
  const end = { x, y: last.y * (x / last.x) ** power };
  const limit: Dot[] = breaking
    ? [{ ...end, style: 'forced', title: `projected to fail at about ${count(x, 'row')}` }]
    : [];
  return { measured, projected: [last, end], limit };
}
