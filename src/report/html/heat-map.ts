// Candidates by slices. It is a table, so that long names wrap and a screen reader can walk it.
import { groupBy, uniqueBy } from '../../collections.js';
import { count, integer } from '../../words.js';
import type { Report, SliceReport } from '../report.js';
import { forcedFloor, SCORES, standingOf } from '../standing.js';
import { sliceTitle } from '../tables.js';
import { legend, marked } from './marks.js';
import { html, note, paragraph, section, type Markup } from './markup.js';
import { charted, leftOut, share } from './shown.js';

export function heatMapSection(report: Report): Markup {
  const candidates = charted(report);
  const slices = uniqueBy(
    candidates.flatMap((each) => each.slices),
    sliceTitle,
  );
  const groups = groupBy(slices, ({ query, corpus }) => JSON.stringify([query, corpus]));
  const hasSeveral = slices.some(({ query }) => query !== slices[0]?.query);
  const row = (slice: SliceReport) =>
    html`<tr>
      <th scope="row">${slice.name}</th>
      ${candidates.map((each) => cell(each.slices.find((own) => sliceTitle(own) === sliceTitle(slice))))}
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
      'Each cell is the lower of recall and fill in the worst build. One without a sign met every bar in every build.',
    ),
    leftOut(report),
  );
}

function cell(slice: SliceReport | undefined): Markup {
  if (!slice) return html`<td title="not measured">-</td>`;
  const standing = standingOf(slice);
  const lowest = Math.min(slice.recall, slice.fill);
  const title = `recall ${share(slice.recall)}, fill ${share(slice.fill)}, work ${integer(slice.work)}`;
  if (standing === 'pass') return html`<td class="met" title="${title}">${share(lowest)}</td>`;
  const forced = Math.min(...SCORES.map((score) => forcedFloor(slice.builds, score)));
  const depth = Math.round(100 - 75 * Math.min(lowest, forced));
  return html`<td class="missed" style="--depth: ${depth}%" title="${title}">
    ${marked(standing, '')} ${share(lowest)}${forced < Infinity && html`<small>◇ ${share(forced)}</small>`}
  </td>`;
}
