// Says what is wrong with the project as it stands, and for whom, in rows.
import {
  at,
  BASELINE,
  count,
  describeScore,
  formatInteger,
  formatPosition,
  groupBy,
  isGeneratedCorpus,
  minBy,
  type CandidateReport,
  type Finding,
  type Report,
  type Starvation,
} from '../../core/index.js';
import { doc, findingAdvice, type DocumentContent } from '../document.js';
import type { Room } from '../screen.js';
import { asSentence, countOtherFindings, nameSome, rowsOutOf, scopeAsSubject } from './parts.js';

/** What each rule about results says of a statement, gravest first. Any other error comes after these. */
const SYMPTOMS: Readonly<Record<string, string>> = {
  'scope-leak': 'returns rows that its own filter should keep out',
  starvation: 'returns too few rows',
  'low-recall': 'returns enough rows, but not the nearest',
  'latent-starvation': 'goes wrong once Postgres uses the index',
  'slow-query': 'is too slow',
};

export function describeProblem(report: Report, room: Room): DocumentContent {
  const baseline = at(report.candidates, 0);
  const findings = report.findings.filter(({ candidate }) => candidate === BASELINE);
  const errors = findings.filter(({ severity }) => severity === 'error');
  const worstOfEach = groupBy(errors, ({ query }) => query ?? '')
    .map((own) => minBy(own, gravity))
    .sort((a, b) => gravity(a) - gravity(b));
  const shown = worstOfEach.slice(0, Math.max(room.findings, room.errors));
  const otherQueries = worstOfEach.slice(shown.length).flatMap(({ query }) => query ?? []);
  return doc.group(
    shown.map((finding) => describeError(finding, report)),
    shown.length === 0 && describeWithoutError(baseline, report),
    otherQueries.length > 0 &&
      indented(
        `${count(otherQueries.length, 'more query fails', 'more queries fail')}: ${nameSome(otherQueries)}.`,
      ),
    countOtherFindings(
      findings.filter((each) => !shown.includes(each) && isWorthCounting(each, room)),
      { isIndented: true },
    ),
  );
}

/** A note is counted only if there is room, unless it is an error that the config waives. */
export function isWorthCounting({ severity, waived }: Finding, room: Room): boolean {
  return severity !== 'note' || waived !== undefined || room.items > 0;
}

/** Says in a few words how a candidate's worst search did, if it failed for the rows that it returned. */
export function describeWorstSearch({ slices }: CandidateReport, { bars }: Report): string | undefined {
  return (['starvation', 'low-recall', 'latent-starvation'] as const).flatMap((rule) => {
    const worst = findWorstMiss(slices, rule);
    if (!worst) return [];
    const outcome = `a search ${describeScores(worst.scores, rule, bars)}`;
    return rule === 'latent-starvation' ? `once Postgres uses the index, ${outcome}` : outcome;
  })[0];
}

function gravity({ rule }: Finding): number {
  const rank = Object.keys(SYMPTOMS).indexOf(rule);
  return rank < 0 ? Object.keys(SYMPTOMS).length : rank;
}

function describeError(finding: Finding, report: Report): DocumentContent {
  const { rule, query, message, file } = finding;
  const inRows = describeInRows(finding, report);
  const isProjected = inRows === undefined && (rule === 'starvation' || rule === 'low-recall');
  const symptom = (isProjected ? 'goes wrong in a larger table' : SYMPTOMS[rule]) ?? 'has an error';
  const source = [rule, file && formatPosition(finding)].filter(Boolean).join(', ');
  const hasNoFix = report.recommendation.candidate === null;
  return [
    doc.heading(2, `${query === null ? 'The schema' : `The query "${query}"`} ${symptom} (${source})`, 'red'),
    indented(inRows ?? message),
    inRows === undefined && hasNoFix && indented(findingAdvice(finding)),
  ];
}

function describeWithoutError({ verdict, reason }: CandidateReport, report: Report): DocumentContent {
  if (verdict === 'pass' || verdict === 'unproven') {
    const isWaived = report.findings.some(({ candidate, waived }) => candidate === BASELINE && waived);
    const headline = isWaived
      ? 'Today, nothing is wrong but what the config waives'
      : 'Today, every search that was measured gets enough rows, and the right ones';
    if (verdict === 'pass') return doc.heading(2, headline, 'green');
    return [doc.heading(2, headline, 'yellow'), indented(`That is unproven for production: ${reason}.`)];
  }
  return [doc.heading(2, 'Today, the searches do not pass', 'red'), indented(asSentence(reason))];
}

/** Undefined if the finding is not about rows that were seen to be missing. */
function describeInRows({ rule, query }: Finding, report: Report): string | undefined {
  if (rule !== 'starvation' && rule !== 'low-recall' && rule !== 'latent-starvation') return undefined;
  const isLatent = rule === 'latent-starvation';
  const slices = at(report.candidates, 0).slices.filter((each) => each.query === query);
  // Rows that were placed to defeat the index are the example only if no others show the fault.
  const lifelike = slices.filter(({ corpus }) => !isAdversarial(corpus, report));
  const worst = findWorstMiss(lifelike, rule) ?? findWorstMiss(slices, rule);
  if (!worst) return undefined;

  const { slice, scores, cause } = worst;
  const trace = report.starvation?.find(
    (each) => each.query === query && each.corpus === slice.corpus && each.forced === isLatent,
  );
  const lowest = slice.scopes?.length ? minBy(slice.scopes, ({ recall }) => recall) : undefined;
  const where = describeRows(slice.corpus, report);
  let outcome = `a search ${describeScores(scores, rule, report.bars)} on average${where}${rule === 'starvation' ? `: ${cause}` : ''}.`;
  if (rule === 'low-recall' && lowest) {
    outcome = `${scopeAsSubject(lowest.scope)} gets ${describeScore('recall', lowest.recall, report.bars.k)}${where}.`;
  } else if (rule !== 'low-recall' && trace) {
    outcome = `${scopeAsSubject(trace.scope)} gets ${formatInteger(trace.rows)} of ${count(trace.trueRows, 'row')}${where}. ${explainShortfall(trace)}`;
  }
  return isLatent
    ? `It is correct only while Postgres sorts the rows exactly, as it did in this small table. Once it uses the index, ${outcome}`
    : asSentence(outcome);
}

function findWorstMiss(slices: CandidateReport['slices'], rule: string) {
  const misses = slices.flatMap((slice) =>
    slice.builds.flatMap(({ misses, chosen, forced }) => {
      const miss = misses.find((each) => each.rule === rule);
      const scores = rule === 'latent-starvation' ? (forced ?? chosen) : chosen;
      return miss ? { slice, scores, cause: miss.cause } : [];
    }),
  );
  return misses.length > 0 ? minBy(misses, ({ scores }) => scores.fill + scores.recall) : undefined;
}

function describeScores(
  { rows, trueRows, fill, recall }: { rows: number; trueRows: number; fill: number; recall: number },
  rule: string,
  bars: Report['bars'],
): string {
  if (rule === 'low-recall' || fill >= bars.fill) return `gets ${describeScore('recall', recall, bars.k)}`;
  // A fused result can be whole although its vector search came back short.
  return rows < trueRows
    ? `gets ${rowsOutOf(rows, trueRows)} rows`
    : `gets ${describeScore('fill', fill, bars.k)} from the vector index`;
}

function explainShortfall({ kind, cause, scannedRows }: Starvation): string {
  return kind === 'filter'
    ? `The index stops after ${count(scannedRows, 'row')}, and the filter is applied only to those.`
    : asSentence(cause);
}

/** Says that a tenant is one that advisor made up. The user's own rows need no such words. */
function describeRows(corpus: string, report: Report): string {
  if (isAdversarial(corpus, report)) return ', on rows generated as a worst case';
  return report.corpora.some((each) => each.name === corpus && isGeneratedCorpus(each))
    ? ', on generated rows'
    : '';
}

function isAdversarial(corpus: string, { corpora }: Report): boolean {
  return corpora.some(({ name, kind }) => name === corpus && kind === 'adversarial');
}

function indented(text: string): DocumentContent {
  return doc.paragraph(text, { isIndented: true });
}
