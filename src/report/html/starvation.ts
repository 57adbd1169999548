// Why the baseline starved, in words and as a picture of the nearest rows.
import { capitalised, count, groupBy, integer, type Report, type Starvation } from '../../core/index.js';
import { folded, html, note, paragraph, section, type HtmlContent } from './markup.js';
import { dotsOf, layOut } from './nearest-rows.js';
import { responsiveChart } from './plot.js';
import { isOnAdversarialCorpus } from './shown.js';

const FILTER =
  "A vector index does not know about the statement's filter. It hands over the nearest rows that it holds, and stops. Only then does the filter throw away those that are out of scope, such as another tenant's. Rows in scope that lie beyond the stop are never seen.";

const EXPLANATIONS: Record<Starvation['kind'], string> = {
  filter: FILTER,
  budget: FILTER,
  'scan-too-short':
    'A vector index hands over a set number of the nearest rows, and stops. Here that is fewer than the statement asks for.',
  'dead-rows':
    'A vector index hands over a set number of the nearest rows, and stops. Until the table is vacuumed, deleted rows count towards that number.',
  'strict-order':
    'A vector index finds rows only roughly in order. Told to keep a strict order, it drops those that it finds late.',
  unreachable:
    'A vector index finds rows by following links between neighbours. Here no chain of links leads to enough of the rows in scope.',
};

export function starvationSection(report: Report): HtmlContent {
  const { starvation = [] } = report;
  // What happens today goes before what will, and lifelike rows before those that were placed to starve.
  const weight = (each: Starvation) => 2 * Number(each.forced) + Number(isOnAdversarialCorpus(each, report));
  const byQuery = groupBy(
    starvation.toSorted((a, b) => weight(a) - weight(b)),
    ({ query }) => query,
  );
  return (
    starvation.length > 0 &&
    section(
      'starvation',
      'Why rows go missing',
      byQuery.map(([first, ...others]) => [
        byQuery.length > 1 && html`<h3>${first.query}</h3>`,
        account(first),
        others.map((each) => folded(`On ${each.corpus}`, account(each))),
      ]),
    )
  );
}

function account(starvation: Starvation): HtmlContent {
  const { corpus, slice, scope, indexes, forced, kind, cause, rows, trueRows } = starvation;
  const outcome = `${forced ? 'With the index forced, a' : 'A'} search${scope && ` for ${scope}`} returned ${integer(rows)} of ${count(trueRows, 'row')}: ${cause}.`;
  const through =
    indexes.length === 1
      ? indexes.join()
      : `the scans of ${count(indexes.length, 'index', 'indexes')}, added up`;
  const source = `From "${slice}" of ${corpus}, through ${through}.`;
  return [
    paragraph(EXPLANATIONS[kind]),
    html`<p><strong>${outcome}</strong></p>`,
    // No query can see where deleted rows lie.
    kind === 'dead-rows' ? note(source) : picture(starvation, outcome, source),
  ];
}

function picture(
  { scannedRows, places, offset, rows, trueRows }: Starvation,
  label: string,
  source: string,
): HtmlContent {
  const layout = layOut(scannedRows, places);
  const { rowsPerDot, total } = layout;
  const beyond = places.filter((place) => place > total * rowsPerDot);
  const before = places.filter((place) => place <= scannedRows).length;
  const remarks = [
    `Each dot is ${rowsPerDot === 1 ? 'a row' : `${count(rowsPerDot, 'row')}, filled if one of them is in scope`}. They read like text, from the nearest.`,
    offset > 0 && `OFFSET skips the first ${integer(offset)} in scope.`,
    Math.min(trueRows, Math.max(0, before - offset)) !== rows &&
      `The dots are in true order, with ${integer(before)} in scope before the stop. The index is approximate, and handed over other rows in the place of some.`,
    beyond.length > 0 &&
      `${capitalised(count(beyond.length, 'row'))} in scope ${beyond.length === 1 ? 'lies' : 'lie'} past the picture, as far out as row ${integer(beyond.at(-1) ?? 0)}.`,
    source,
  ];
  return [
    responsiveChart(label, (width) => dotsOf(layout, width)),
    html`<p class="note key">
      <span><span class="good">●</span> in scope</span><span>○ out of scope</span>
    </p>`,
    note(remarks.filter(Boolean).join(' ')),
  ];
}
