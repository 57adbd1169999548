// The details of `advisor suggest`: those of an evaluation, plus the search and what happens as the table grows.
import {
  at,
  BASELINE,
  count,
  describePageCost,
  describeTurningPoint,
  formatInteger,
  groupBy,
  list,
  unique,
  WORK_TIE_FACTOR,
  type Growth,
  type SuggestReport,
} from '../../core/index.js';
import { doc, type DocumentContent, type DocumentForm, type TextTable } from '../document.js';
import { formatFigure } from '../figures.js';
import { describeEvaluateReport } from './evaluate.js';

/** A section holds either measured figures or projected ones, never both. */
interface GrowthSection {
  readonly title: string;
  readonly tables: readonly TextTable[];
  /** Explains the tables. */
  readonly key: string;
  readonly lines: readonly string[];
}

/** The growth of every candidate, for one statement at one value of random_page_cost. */
type SizeSweep = readonly Growth[];

interface WorkAtSize {
  readonly candidate: string;
  readonly rows: number;
  readonly work: number;
}

const MAX_NAMED_SCOPES = 12;
const SET_PRODUCTION_ROWS = 'Set productionRows in the config to rank for your size.';

export function describeSuggestReport(report: SuggestReport, form: DocumentForm): DocumentContent {
  const { isLong } = form;
  const summary = doc.paragraph(searchSummary(report));
  const growth = growthSections(report, form).map(({ title, tables, key, lines }) =>
    doc.group(
      doc.heading(2, title),
      tables.map((table) => doc.table({ ...table, firstFigureColumn: 1 })),
      doc.paragraph(key, { style: 'dim' }),
      doc.list(lines),
    ),
  );
  const ownIndexes = doc.list(ownIndexLines(report));
  const folded = [
    doc.details('As the table grows', growth),
    doc.details('What was tried, on one build', [summary, ownIndexes, doc.table(searchStepTable(report))]),
  ];
  return describeEvaluateReport(report, form, isLong ? folded : [summary, growth, ownIndexes]);
}

/** Says how much was tried. The search passes over most designs, because a measured one rules them out. */
export function describeEffort({ search, candidates }: SuggestReport): string {
  const finalists = candidates.length - 1;
  const tried = `advisor tried ${count(search.steps.length, 'fix', 'fixes')}${search.ranOutOfTime ? ' before its time ran out' : ''}`;
  if (search.steps.length === 0) return `${tried}.`.replace('0 fixes', 'no fix');
  return `${tried}${finalists > 0 ? `, and measured the best ${finalists === 1 ? 'one' : formatInteger(finalists)} again` : ''}.`;
}

/** Each warning that another candidate would win at a larger size. */
export function rankingWarnings(report: SuggestReport): string[] {
  const sweeps = groupBy(report.growth, ({ query, randomPageCost }) =>
    JSON.stringify([query, randomPageCost]),
  );
  return unique(sweeps.flatMap((sweep) => rankingWarning(sweep, report)?.text ?? []));
}

export function searchSummary(report: SuggestReport): string {
  const { search } = report;
  const capped = search.steps.filter(({ outcome }) => outcome === 'capped');
  const sentences = [
    describeEffort(report),
    search.ruledOut > 0 &&
      'Some kinds of fix were not tried, because allow or --no-migration rules them out.',
    capped[0] &&
      `The caps ruled out ${formatInteger(capped.length)}, such as ${capped[0].name}: ${capped[0].reason}.`,
    search.breakEvenRows !== null &&
      `An exact search of about ${count(search.breakEvenRows, 'row')} costs as much as one pass through a vector index.`,
  ];
  return sentences.filter(Boolean).join(' ');
}

export function searchStepTable({ search }: SuggestReport): TextTable {
  const rows = search.steps.map(({ name, outcome, work, reason }) => [
    name,
    outcome,
    formatFigure(work, formatInteger),
    reason,
  ]);
  return { header: ['candidate', 'outcome', 'work', 'why'], rows };
}

/** Says which scopes the recommended candidate gives an index of their own. */
export function ownIndexLines({ search, productionRows }: SuggestReport): string[] {
  return search.ownIndexes.map(({ corpus, column, scopes, otherScopes, scopesInProduction }) => {
    const named = scopes.map(({ value, rows }) => `${value} (${count(rows, 'row')})`);
    const unnamed = named.splice(MAX_NAMED_SCOPES).length;
    if (unnamed > 0) named.push(`${formatInteger(unnamed)} more`);
    const share = `${formatInteger(scopes.length)} of ${count(scopes.length + otherScopes, 'value')} of ${column}`;
    const projection =
      scopesInProduction === null || scopesInProduction === scopes.length
        ? ''
        : ` Projected to ${count(productionRows ?? 0, 'row')}, that is ${count(scopesInProduction, 'value')}.`;
    return `In ${corpus}, ${share} ${scopes.length === 1 ? 'gets its' : 'get their'} own graph: ${list(named)}.${projection}`;
  });
}

/** The tables have every candidate. In the short form, the lines under them are about the baseline and the winner only. */
export function growthSections(report: SuggestReport, { isLong }: DocumentForm): GrowthSection[] {
  const { growth, recommendation } = report;
  const sweeps = groupBy(growth, ({ query, randomPageCost }) => JSON.stringify([query, randomPageCost]));
  const hasSeveralQueries = unique(growth.map(({ query }) => query)).length > 1;
  const described = groupBy(
    growth.filter(
      ({ candidate }) => isLong || candidate === BASELINE || candidate === recommendation.candidate,
    ),
    ({ candidate, query }) => JSON.stringify([candidate, query]),
  );
  // A line names its random_page_cost only if it does not hold at every value that was tried.
  const lines = (describe: (each: Growth) => string[]) =>
    described.flatMap((variants) => {
      const subject = `${variants[0].candidate}${hasSeveralQueries ? `, ${variants[0].query}` : ''}`;
      const isCommon = (text: string) => variants.every((each) => describe(each).includes(text));
      const sentences = variants.flatMap((each) =>
        describe(each).map((text) => `${subject}${isCommon(text) ? '' : describePageCost(each)}: ${text}.`),
      );
      return unique(sentences);
    });
  const allWarnings = sweeps.flatMap((sweep) => rankingWarning(sweep, report) ?? []);
  const warnings = (isProjected: boolean) =>
    unique(allWarnings.filter((each) => each.isProjected === isProjected).map(({ text }) => text));

  const sections: GrowthSection[] = [
    {
      title: 'As the table grows: measured',
      tables: distinctTables(sweeps, measuredTable),
      key: 'The cost of one search, in about microseconds, on one build at each size.',
      lines: [...lines(measuredLines), ...warnings(false)],
    },
    {
      title: 'As the table grows: projected, not measured',
      tables: distinctTables(sweeps, projectedTable),
      key: 'A limit is the size at which it fails: the plan changes, the scan stops early, an exact search is too slow, or a cap is passed. Each scope is taken to keep its share of the table. The fall of recall is not among these limits.',
      lines: [...lines((each) => projectedLines(each, report)), ...warnings(true)],
    },
  ];
  return sections.filter(({ tables, lines }) => tables.length + lines.length > 0);
}

/**
 * Warns if another candidate would win at the largest measured size, or else at the projected size.
 * It is left out if the config gives `productionRows`, since the ranking is then for the size that the user cares about.
 */
export function rankingWarning(
  sweep: SizeSweep,
  { recommendation: { candidate: winner }, productionRows, candidates }: SuggestReport,
): { text: string; isProjected: boolean } | undefined {
  if (productionRows !== null || winner === null) return undefined;
  // A candidate that has to be applied by hand takes the place of no other, at any size.
  const isWritable = (wanted: string) =>
    candidates.find(({ name }) => name === wanted)?.unwritable === undefined;
  const passing = sweep
    .filter(passesAtLargestSize)
    .filter(({ candidate }) => isWritable(candidate) || !isWritable(winner));

  const atLargest = passing.flatMap(({ candidate, measured }) =>
    measured.rungs.slice(-1).map((step) => ({ candidate, ...step })),
  );
  const rival = betterCandidate(winner, atLargest);
  if (rival) {
    const winnerPasses = atLargest.some(({ candidate }) => candidate === winner);
    const comparison = winnerPasses ? 'costs less than' : 'passes, unlike';
    const text = `At ${count(rival.rows, 'row')}, ${rival.candidate} ${comparison} ${winner}. ${SET_PRODUCTION_ROWS}`;
    return { text, isProjected: false };
  }

  const stillPassing = passing.flatMap(({ candidate, projected }) =>
    projected?.turns.every(({ breaks }) => !breaks) ? { candidate, ...projected } : [],
  );
  const laterRival = betterCandidate(winner, stillPassing);
  if (!laterRival) return undefined;
  const text = `By ${count(laterRival.rows, 'row')}, ${laterRival.candidate} is projected to be a better choice than ${winner}. ${SET_PRODUCTION_ROWS}`;
  return { text, isProjected: true };
}

export function passesAtLargestSize({ measured }: Growth): boolean {
  return measured.rungs.at(-1)?.miss === null;
}

/** The first candidate that ties for the least work. Undefined if the winner is among those that tie. */
function betterCandidate(winner: string, results: readonly WorkAtSize[]): WorkAtSize | undefined {
  const least = Math.min(...results.map(({ work }) => work));
  const tied = results.filter(({ work }) => work <= WORK_TIE_FACTOR * least);
  return tied.some(({ candidate }) => candidate === winner) ? undefined : tied[0];
}

/** Makes a table for each sweep, and merges a statement's tables if random_page_cost makes no difference to them. */
function distinctTables(
  sweeps: readonly [Growth, ...Growth[]][],
  makeTable: (sweep: SizeSweep) => TextTable,
): TextTable[] {
  const all = sweeps
    .map((sweep) => ({ first: sweep[0], ...makeTable(sweep) }))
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

function measuredTable(sweep: SizeSweep): TextTable {
  return {
    header: at(sweep, 0).measured.rungs.map(({ rows }) => count(rows, 'row')),
    rows: sweep.map(({ candidate, measured }) => [
      candidate,
      ...measured.rungs.map(({ miss, work }) => (miss === null ? formatInteger(work) : 'fails')),
    ]),
  };
}

function projectedTable(sweep: SizeSweep): TextTable {
  const projections = sweep
    .filter(passesAtLargestSize)
    .flatMap(({ candidate, projected }) => (projected ? { candidate, ...projected } : []));
  return {
    header: [`work at ${count(projections[0]?.rows ?? 0, 'row')}`, 'first limit'],
    rows: projections.map(({ candidate, work, turns, horizonRows }) => {
      const limit = turns.find(({ breaks }) => breaks);
      const where = limit ? `~${count(limit.rows, 'row')}` : `none by ${count(horizonRows, 'row')}`;
      return [candidate, `~${formatInteger(work)}`, where];
    }),
  };
}

/** A line for each turning point and for the first size that fails, in order of size. */
function measuredLines({ measured }: Growth): string[] {
  const events = measured.turns.map((turn) => ({
    rows: turn.rows,
    text: `by ${count(turn.rows, 'row')}, ${describeTurningPoint(turn)}`,
  }));
  const failed = measured.rungs.find(({ miss }) => miss !== null);
  if (failed) {
    events.push({ rows: failed.rows, text: `at ${count(failed.rows, 'row')}, ${failed.miss ?? ''}` });
  }
  return events.sort((a, b) => a.rows - b.rows).map(({ text }) => text);
}

function projectedLines(growth: Growth, { bars }: SuggestReport): string[] {
  const { projected, measured } = growth;
  if (!projected) return [];
  const lines = projected.turns.map(
    (turn) => `at ~${count(turn.rows, 'row')}, ${describeTurningPoint(turn)}`,
  );
  const last = measured.rungs.at(-1);
  // Work that grows about in proportion to the rows indicates an exact search.
  const isLinear =
    last && passesAtLargestSize(growth) && projected.work / last.work > (0.8 * projected.rows) / last.rows;
  if (isLinear && bars.p95Ms === undefined) {
    lines.push('it slows with every row. Set bars.p95Ms to see at what size that is too slow');
  }
  return lines;
}
