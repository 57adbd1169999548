// Each build as a dot of its own, so that flakiness shows.
import * as Plot from '@observablehq/plot';
import { count, groupBy, integer, meetsBar, type CandidateReport, type Report } from '../../core/index.js';
import { lowestFailingForcedScore, type ScoreName } from '../standing.js';
import { BAR_LINE, dotMarks, LABEL_HALO, legend, type Dot } from './marks.js';
import { html, note, paragraph, section, type Markup } from './markup.js';
import { chartPanel, SCORE_AXIS, shortenName } from './plot.js';
import { barPercent, chartedCandidates, omittedNote, scorePercent } from './shown.js';

const LABEL_PIXELS = 24;
const DOT_PIXELS = 9;
const MOST_LANE_PIXELS = 90;
const MARGINS = { marginTop: 4, marginRight: 18, marginBottom: 24, marginLeft: 12 };

export function buildsSection(report: Report): Markup {
  const candidates = chartedCandidates(report);
  const { bars } = report;
  const isLatent = candidates.some(({ slices }) =>
    slices.some(({ builds }) => lowestFailingForcedScore(builds, 'fill') < Infinity),
  );
  const panelOf = (score: ScoreName, title: string) =>
    chartPanel(
      `${title}, against a bar of ${barPercent(bars[score])}`,
      `The ${score} of each build`,
      chart(candidates, score, bars[score]),
    );
  return section(
    'builds',
    'Does it hold every time?',
    paragraph(
      `A vector index comes out differently each time it is built. ${report.provenance.builds > 1 ? 'Where builds of the same rows fall on both sides of the bar, a pass is luck.' : 'This run made one build of each corpus, so it cannot tell a pass from luck.'}`,
    ),
    html`<div class="panels pair">
      ${panelOf('recall', 'Nearest rows found')}${panelOf('fill', 'Rows returned')}
    </div>`,
    legend({
      pass: 'reaches the bar',
      fail: 'misses it',
      ...(isLatent && { forced: 'once Postgres takes the index' }),
    }),
    note(
      'Each dot is the worst slice of one build of one corpus. A search that reads no vector index is the same on every build, and is measured on one.',
    ),
    omittedNote(report),
  );
}

/** A lane for each candidate, in pixels from the top. */
function chart(candidates: readonly CandidateReport[], score: ScoreName, bar: number): Plot.PlotOptions {
  const labels = [];
  const all: Dot[] = [];
  let top = 0;
  for (const { name, slices } of candidates) {
    const builds = groupBy(
      slices.flatMap(({ corpus, builds }) => builds.map((each) => ({ ...each, corpus }))),
      ({ corpus, build }) => JSON.stringify([corpus, build]),
    );
    const passed = builds.filter((build) => build.every(({ misses }) => misses.length === 0)).length;
    labels.push({
      top,
      text: `${shortenName(name, 22)}: ${integer(passed)} of ${count(builds.length, 'build')} pass`,
    });
    const step = Math.min(DOT_PIXELS, MOST_LANE_PIXELS / builds.length);
    for (const [index, build] of builds.entries()) {
      const [y, forced] = [top + LABEL_PIXELS + step * (index + 0.5), lowestFailingForcedScore(build, score)];
      const x = Math.min(...build.map(({ chosen }) => chosen[score]));
      const title = `${name}, ${build[0].corpus}, build ${build[0].build}`;
      all.push({ x, y, look: meetsBar(x, bar) ? 'pass' : 'fail', title: `${title}: ${scorePercent(x)}` });
      if (forced < x)
        all.push({ x: forced, y, look: 'forced', title: `${title}, forced: ${scorePercent(forced)}` });
    }
    top += LABEL_PIXELS + step * builds.length + 6;
  }
  return {
    ...MARGINS,
    width: 340,
    height: top + MARGINS.marginTop + MARGINS.marginBottom,
    x: { ...SCORE_AXIS, label: null },
    y: { domain: [top, 0], axis: null },
    marks: [
      Plot.ruleY(labels, { y: 'top', stroke: 'var(--line)' }),
      Plot.ruleX([bar], BAR_LINE),
      Plot.text(labels, { ...LABEL_HALO, y: 'top', text: 'text', dy: 12, frameAnchor: 'left' }),
      dotMarks(all, 3),
    ],
  };
}
