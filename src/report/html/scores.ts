// The sections that break each candidate's recall and fill down: by slice, by build and by the size of the scope.
import * as Plot from '@observablehq/plot';
import {
  count,
  formatInteger,
  groupBy,
  meetsBar,
  unique,
  uniqueBy,
  type CandidateReport,
  type Report,
  type SliceReport,
} from '../../core/index.js';
import {
  lowestFailingForcedScore,
  SCORE_NAMES,
  scoreIfFlipped,
  sliceStanding,
  sliceTitle,
  type ScoreName,
} from '../figures.js';
import {
  BAR_LINE,
  barPercent,
  chartedCandidates,
  chartPanel,
  dotMarks,
  LABEL_HALO,
  legend,
  logAxis,
  omittedNote,
  SCORE_AXIS,
  scorePercent,
  shortenName,
  withSymbol,
  type Dot,
} from './charts.js';
import { html, note, paragraph, section, type HtmlContent, type Markup } from './markup.js';

const LABEL_PIXELS = 24;
const DOT_PIXELS = 9;
const MAX_LANE_PIXELS = 90;
const SCOPE_PANEL = { height: 190, marginTop: 12, marginLeft: 42, marginBottom: 38 };
const BUILD_MARGINS = { marginTop: 4, marginRight: 18, marginBottom: 24, marginLeft: 12 };

/** The heat map of candidates by slices. It is an HTML table, so that long names wrap and a screen reader can read it. */
export function heatMapSection(report: Report): Markup {
  const candidates = chartedCandidates(report);
  const slices = uniqueBy(
    candidates.flatMap((each) => each.slices),
    sliceTitle,
  );
  const groups = groupBy(slices, ({ query, corpus }) => JSON.stringify([query, corpus]));
  const hasSeveralQueries = slices.some(({ query }) => query !== slices[0]?.query);
  const row = (slice: SliceReport) =>
    html`<tr>
      <th scope="row">${slice.name}</th>
      ${candidates.map((each) => heatMapCell(each, sliceTitle(slice), report))}
    </tr>`;
  const body = (group: (typeof groups)[number]) => {
    const [{ query, corpus }] = group;
    const rows = report.corpora.find((each) => each.name === corpus && each.query === query)?.rows;
    const title = `${hasSeveralQueries ? `Statement ${query}, corpus` : 'Corpus'} ${corpus}${rows === undefined ? '' : ` (${count(rows, 'row')})`}`;
    return html`<tbody>
      <tr>
        <th colspan="${candidates.length + 1}">${title}</th>
      </tr>
      ${group.map(row)}
    </tbody>`;
  };
  return section(
    'heat-map',
    'Where each one holds',
    paragraph(
      'A corpus is a set of test rows, and each line under it is a slice: one kind of search. A scope is what one search may see, such as a tenant. A near query is about what its scope holds, and a far one about something else.',
    ),
    html`<div class="scroll" tabindex="0">
      <table class="heat">
        <thead>
          <tr>
            <th></th>
            ${candidates.map(({ name }) => html`<th scope="col"><span>${name}</span></th>`)}
          </tr>
        </thead>
        ${groups.map(body)}
      </table>
    </div>`,
    legend({
      fail: 'fails in every build',
      flaky: 'in some builds',
      forced: 'the score once Postgres takes the index, which has to pass too',
    }),
    note(
      'Each cell is the lower of recall and fill in the worst build. A cell with no mark passed in every build.',
    ),
    omittedNote(report),
  );
}

/** Labels for the rules that a slice can break without its recall or fill showing it. */
const MISS_LABELS: Partial<Record<string, string>> = { 'slow-query': 'slow', 'scope-leak': 'leak' };

function heatMapCell({ name, slices }: CandidateReport, title: string, { bars, findings }: Report): Markup {
  const slice = slices.find((each) => sliceTitle(each) === title);
  if (!slice) return html`<td title="not measured">-</td>`;
  const { query, recall, fill, work, builds } = slice;
  const isLatentWaived = findings.some(
    (each) =>
      each.rule === 'latent-starvation' &&
      each.candidate === name &&
      each.query === query &&
      each.waived !== undefined,
  );
  const worstScore = (score: ScoreName) =>
    isLatentWaived
      ? Math.min(...builds.map((build) => scoreIfFlipped(build, score)))
      : Math.min(slice[score], lowestFailingForcedScore(builds, score));
  const lowest = Math.min(recall, fill);
  const forced = Math.min(...SCORE_NAMES.map(worstScore));
  const standing = sliceStanding(slice);
  const tip = `recall ${scorePercent(recall)}, fill ${scorePercent(fill)}, work ${formatInteger(work)}`;
  if (standing === 'pass' && SCORE_NAMES.every((score) => meetsBar(worstScore(score), bars[score]))) {
    return html`<td class="met" title="${tip}">${scorePercent(lowest)}</td>`;
  }
  const remarks = [
    ...(forced < lowest ? [`◇ ${scorePercent(forced)}`] : []),
    ...unique(builds.flatMap(({ misses }) => misses.flatMap(({ rule }) => MISS_LABELS[rule] ?? []))),
    ...(standing === 'pass' ? ['waived'] : []),
  ];
  return html`<td class="missed" style="--depth: ${Math.round(100 - 75 * forced)}%" title="${tip}">
    ${standing !== 'pass' && withSymbol(standing, '')}
    ${scorePercent(lowest)}${remarks.map((each) => html`<small>${each}</small>`)}
  </td>`;
}

/** Shows each build as a dot, so that a candidate which passes only in some builds stands out. */
export function buildsSection(report: Report): Markup {
  const candidates = chartedCandidates(report);
  const { bars } = report;
  const hasForcedMiss = candidates.some(({ slices }) =>
    slices.some(({ builds }) => lowestFailingForcedScore(builds, 'fill') < Infinity),
  );
  const scorePanel = (score: ScoreName, title: string) =>
    chartPanel(
      `${title}: must reach ${barPercent(bars[score])}`,
      `The ${score} of each build`,
      buildsChart(candidates, score, bars[score]),
    );
  return section(
    'builds',
    'Does it hold every time?',
    paragraph(
      `A vector index comes out differently each time it is built. ${report.provenance.builds > 1 ? 'Where builds of the same rows fall on both sides of the line, a pass is luck.' : 'This run made one build of each corpus, so it cannot tell a pass from luck.'}`,
    ),
    html`<div class="panels pair">
      ${scorePanel('recall', 'Nearest rows found')}${scorePanel('fill', 'Rows returned')}
    </div>`,
    legend({
      pass: 'reaches the line',
      fail: 'misses it',
      ...(hasForcedMiss && { forced: 'once Postgres takes the index' }),
    }),
    note(
      'Each dot is the worst slice of one build of one corpus. A search that reads no vector index is the same on every build, and is measured on one.',
    ),
    omittedNote(report),
  );
}

/** Each candidate gets a horizontal lane. The y values are pixels from the top. */
function buildsChart(
  candidates: readonly CandidateReport[],
  score: ScoreName,
  bar: number,
): Plot.PlotOptions {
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
      text: `${shortenName(name, 22)}: ${formatInteger(passed)} of ${count(builds.length, 'build')} pass`,
    });
    const step = Math.min(DOT_PIXELS, MAX_LANE_PIXELS / builds.length);
    for (const [index, build] of builds.entries()) {
      const y = top + LABEL_PIXELS + step * (index + 0.5);
      const forced = lowestFailingForcedScore(build, score);
      const x = Math.min(...build.map(({ chosen }) => chosen[score]));
      const title = `${name}, ${build[0].corpus}, build ${build[0].build}`;
      all.push({ x, y, style: meetsBar(x, bar) ? 'pass' : 'fail', title: `${title}: ${scorePercent(x)}` });
      if (forced < x) {
        all.push({ x: forced, y, style: 'forced', title: `${title}, forced: ${scorePercent(forced)}` });
      }
    }
    top += LABEL_PIXELS + step * builds.length + 6;
  }
  return {
    ...BUILD_MARGINS,
    width: 340,
    height: top + BUILD_MARGINS.marginTop + BUILD_MARGINS.marginBottom,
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

/** Charts recall against the size of the scope, for each candidate. */
export function scopeSizesSection(report: Report): HtmlContent {
  const { bars } = report;
  const panels = chartedCandidates(report).map((candidate) => ({
    candidate,
    points: scopeDots(candidate, bars.recall),
  }));
  const all = panels.flatMap(({ points }) => points);
  if (all.length === 0) return undefined;
  const x = logAxis('rows in the scope', all, 'x', 5);
  return section(
    'scope-sizes',
    'Large scopes and small',
    paragraph(
      'How many of the nearest rows were found, against how many rows the filter lets through. A fix that suits large scopes can fail small ones, and the other way round.',
    ),
    html`<div class="panels">
      ${panels.map(({ candidate: { name, verdict }, points }) =>
        chartPanel([name, ' ', withSymbol(verdict)], `Recall of ${name} against the size of the scope`, {
          ...SCOPE_PANEL,
          x,
          y: { ...SCORE_AXIS, label: null, insetBottom: 8 },
          marks: [Plot.ruleY([bars.recall], BAR_LINE), dotMarks(points, 3.25)],
        }),
      )}
    </div>`,
    legend({ pass: `at or above ${barPercent(bars.recall)}`, fail: 'below it' }),
    note(
      "Each dot is one scope in one slice, over all builds, under the plan that Postgres chose. It may rest on few probes: verdicts go by a slice's mean, and not by single dots.",
    ),
    omittedNote(report),
  );
}

function scopeDots({ slices }: CandidateReport, bar: number): Dot[] {
  return slices.flatMap((slice) =>
    (slice.scopes ?? []).map(({ scope, rows, probes, recall }) => ({
      x: Math.max(1, rows),
      y: recall,
      style: meetsBar(recall, bar) ? 'pass' : 'fail',
      title: `${scope && `${scope}: `}${count(rows, 'row')}, recall ${scorePercent(recall)} over ${count(probes, 'probe')}, in ${sliceTitle(slice)}`,
    })),
  );
}
