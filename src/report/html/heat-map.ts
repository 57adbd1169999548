// Candidates by slices. It is a table, so that long names wrap and a screen reader can walk it.
import {
  count,
  groupBy,
  integer,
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
  type ScoreName,
} from '../standing.js';
import { sliceTitle } from '../tables.js';
import { legend, withSymbol } from './marks.js';
import { html, note, paragraph, section, type Markup } from './markup.js';
import { chartedCandidates, omittedNote, scorePercent } from './shown.js';

export function heatMapSection(report: Report): Markup {
  const candidates = chartedCandidates(report);
  const slices = uniqueBy(
    candidates.flatMap((each) => each.slices),
    sliceTitle,
  );
  const groups = groupBy(slices, ({ query, corpus }) => JSON.stringify([query, corpus]));
  const hasSeveral = slices.some(({ query }) => query !== slices[0]?.query);
  const row = (slice: SliceReport) =>
    html`<tr>
      <th scope="row">${slice.name}</th>
      ${candidates.map((each) => cell(each, sliceTitle(slice), report))}
    </tr>`;
  const body = (group: (typeof groups)[number]) => {
    const [{ query, corpus }] = group;
    const rows = report.corpora.find((each) => each.name === corpus && each.query === query)?.rows;
    const title = `${hasSeveral ? `Statement ${query}, corpus` : 'Corpus'} ${corpus}${rows === undefined ? '' : ` (${count(rows, 'row')})`}`;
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
      fail: 'misses a bar in every build',
      flaky: 'in some builds',
      forced: 'the score once Postgres takes the index, which has to meet the bars too',
    }),
    note(
      'Each cell is the lower of recall and fill in the worst build. One that holds nothing else met every bar in every build.',
    ),
    omittedNote(report),
  );
}

/** What a miss of these is called, since the score does not show it. */
const OTHER_MISSES: Partial<Record<string, string>> = { 'slow-query': 'slow', 'scope-leak': 'leak' };

function cell({ name, slices }: CandidateReport, title: string, { bars, findings }: Report): Markup {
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
  const worstOf = (score: ScoreName) =>
    isLatentWaived
      ? Math.min(...builds.map((build) => scoreIfFlipped(build, score)))
      : Math.min(slice[score], lowestFailingForcedScore(builds, score));
  const [lowest, forced] = [Math.min(recall, fill), Math.min(...SCORE_NAMES.map(worstOf))];
  const standing = sliceStanding(slice);
  const tip = `recall ${scorePercent(recall)}, fill ${scorePercent(fill)}, work ${integer(work)}`;
  if (standing === 'pass' && SCORE_NAMES.every((score) => meetsBar(worstOf(score), bars[score]))) {
    return html`<td class="met" title="${tip}">${scorePercent(lowest)}</td>`;
  }
  const remarks = [
    ...(forced < lowest ? [`◇ ${scorePercent(forced)}`] : []),
    ...unique(builds.flatMap(({ misses }) => misses.flatMap(({ rule }) => OTHER_MISSES[rule] ?? []))),
    ...(standing === 'pass' ? ['waived'] : []),
  ];
  return html`<td class="missed" style="--depth: ${Math.round(100 - 75 * forced)}%" title="${tip}">
    ${standing !== 'pass' && withSymbol(standing, '')}
    ${scorePercent(lowest)}${remarks.map((each) => html`<small>${each}</small>`)}
  </td>`;
}
