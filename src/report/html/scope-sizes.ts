// Recall against the size of the scope, for each candidate.
import * as Plot from '@observablehq/plot';
import { count, meetsBar, type CandidateReport, type Report } from '../../core/index.js';
import { sliceTitle } from '../tables.js';
import { BAR_LINE, dotMarks, legend, withSymbol, type Dot } from './marks.js';
import { html, note, paragraph, section, type HtmlContent } from './markup.js';
import { chartPanel, logAxis, SCORE_AXIS } from './plot.js';
import { barPercent, chartedCandidates, omittedNote, scorePercent } from './shown.js';

export function scopeSizesSection(report: Report): HtmlContent {
  const { bars } = report;
  const panels = chartedCandidates(report).map((candidate) => ({
    candidate,
    points: pointsOf(candidate, bars.recall),
  }));
  const sizes = panels.flatMap(({ points }) => points.map(({ x }) => x));
  if (sizes.length === 0) return undefined;
  const x = logAxis('rows in the scope', sizes, 5);
  return section(
    'scope-sizes',
    'Large scopes and small',
    paragraph(
      'How many of the nearest rows were found, against how many rows the filter lets through. A fix that suits large scopes can fail small ones, and the other way round.',
    ),
    html`<div class="panels">
      ${panels.map(({ candidate: { name, verdict }, points }) =>
        chartPanel([name, ' ', withSymbol(verdict)], `Recall of ${name} against the size of the scope`, {
          ...{ height: 190, marginTop: 12, marginLeft: 42, marginBottom: 38 },
          x,
          y: { ...SCORE_AXIS, label: null, insetBottom: 8 },
          marks: [Plot.ruleY([bars.recall], BAR_LINE), dotMarks(points, 3.25)],
        }),
      )}
    </div>`,
    legend({ pass: `at or above the bar of ${barPercent(bars.recall)}`, fail: 'below it' }),
    note(
      "Each dot is one scope in one slice, over all builds, under the plan that Postgres chose. It may rest on few probes: verdicts go by a slice's mean, and not by single dots.",
    ),
    omittedNote(report),
  );
}

function pointsOf({ slices }: CandidateReport, bar: number): Dot[] {
  return slices.flatMap((slice) =>
    (slice.scopes ?? []).map(({ scope, rows, probes, recall }) => ({
      x: Math.max(1, rows),
      y: recall,
      look: meetsBar(recall, bar) ? 'pass' : 'fail',
      title: `${scope && `${scope}: `}${count(rows, 'row')}, recall ${scorePercent(recall)} over ${count(probes, 'probe')}, in ${sliceTitle(slice)}`,
    })),
  );
}
