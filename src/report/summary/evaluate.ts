// The summary of `advisor evaluate` and `advisor suggest`: what is wrong, the fix, what it rests on, and what to run next.
import {
  BASELINE,
  count,
  formatInteger,
  groupBy,
  isGeneratedCorpus,
  list,
  unique,
  type CandidateReport,
  type Change,
  type Report,
  type Verdict,
} from '../../core/index.js';
import { doc, type DocumentContent } from '../document.js';
import {
  describeExpectation,
  EVIDENCE_NAMES,
  recommendationHeadline,
  recommendationOptions,
  recommendedSql,
} from '../figures.js';
import { heightOfCode, type Room } from '../screen.js';
import { castsDoubt, caveatsInBrief } from './caveats.js';
import { afterEvaluation, ending, type Invocation } from './next.js';
import { countOtherFindings, nameSome } from './parts.js';
import { describeProblem, describeWorstSearch, isWorthCounting } from './problem.js';

/** What `suggest` adds to the summary. */
interface SearchNotes {
  /** A sentence on how much was tried. */
  readonly effort?: string;
  readonly warnings?: readonly string[];
}

/** How to say each verdict of one candidate and of several, best first. */
const VERDICT_WORDS: Record<Verdict, readonly [string, string]> = {
  pass: ['also passes', 'also pass'],
  unproven: ['is unproven', 'are unproven'],
  ineligible: ['is not allowed', 'are not allowed'],
  flaky: ['fails in some builds', 'fail in some builds'],
  fail: ['fails', 'fail'],
  invalid: ['has an error', 'have errors'],
};

const CHANGE_WORDS: Record<Change, string> = {
  setting: 'a setting',
  statement: 'new SQL in the application',
  index: 'a change of index',
  'per-scope-index': 'an index for each large tenant',
  partition: 'partitioning the table',
};

const DO_NOT_PASTE = '-- Do not run this as it is: advisor generate puts it in a safe order.';

export function summariseEvaluation(
  report: Report,
  room: Room,
  invocation: Invocation,
  { effort, warnings = [] }: SearchNotes = {},
): DocumentContent {
  const names = report.corpora.flatMap(({ name, query }) => [name, query]);
  // The summary names the cheaper candidate anyway.
  const { cheaper } = report.recommendation;
  const isNews = (warning: string) => room.isVerbose ?? !warning.includes(` ${cheaper ?? ''} `);
  return [
    describeProblem(report, room),
    describeFix(report, room),
    doc.group(
      doc.paragraph([effort, describeBasis(report)].filter(Boolean).join(' ')),
      caveatsInBrief([...report.caveats, ...warnings.filter(isNews)], names, room),
    ),
    ending(afterEvaluation(report, invocation), room, 'every finding, and the figures of each candidate'),
  ];
}

function describeFix(report: Report, room: Room): DocumentContent {
  const { recommendation, candidates, findings } = report;
  const winner = candidates.find(({ name }) => name === recommendation.candidate);
  const isChange = winner !== undefined && winner.name !== BASELINE;
  const sql = fixInBrief(recommendedSql(report), room);
  const sentences = [
    isChange && winner.verdict === 'unproven' && `It passes on the rows measured, but ${winner.reason}.`,
    isChange &&
      sql === '' &&
      `It takes ${list(describeChanges(winner))}: see ${winner.file ?? 'the report'}.`,
    isChange && winner.verdict === 'pass' && describeGain(winner, report),
    !isChange && winner?.verdict === 'pass' && describeExpectation(winner, report),
  ].filter(Boolean);
  const others = candidates.filter(
    (each) => each !== winner && ![BASELINE, recommendation.cheaper].includes(each.name),
  );
  const isInDoubt = winner !== undefined && report.caveats.some(castsDoubt);
  const style = !winner ? 'red' : recommendation.proven === false || isInDoubt ? 'yellow' : 'green';
  return doc.group(
    doc.heading(2, recommendationHeadline(report) + (isInDoubt ? ' (but see the caveats)' : ''), style),
    sentences.length > 0 && doc.paragraph(sentences.join(' '), { isIndented: true }),
    doc.code('sql', sql),
    doc.paragraph(recommendationOptions(report, { isBrief: room.items === 0 }).join(' '), {
      isIndented: true,
    }),
    isChange &&
      countOtherFindings(
        findings.filter((each) => each.candidate === winner.name && isWorthCounting(each, room)),
        { isIndented: true },
      ),
    describeOthers(others, report, room),
  );
}

function describeChanges({ changes }: CandidateReport): string[] {
  const isImplied = (change: Change) => change === 'index' && changes.includes('per-scope-index');
  return changes.filter((change) => !isImplied(change)).map((change) => CHANGE_WORDS[change]);
}

function describeGain(winner: CandidateReport, report: Report): string {
  const [baseline] = report.candidates;
  const share = (winner.atSize?.work ?? winner.work ?? 0) / (baseline?.atSize?.work ?? baseline?.work ?? 1);
  const saving =
    baseline?.verdict === 'pass' ? `A search costs ${share.toFixed(2)} times what it does today. ` : '';
  return saving + (describeExpectation(winner, report) ?? 'It passes on the rows that were measured.');
}

/** The SQL without its comments and blank lines. If that is too long it is left out, and the summary names its file. */
function fixInBrief(sql: string, { codeLines, isVerbose }: Room): string {
  if (isVerbose) return sql;
  const lines = sql.split('\n').filter((line) => !/^\s*(?:$|--(?! ?advisor:| When ))/.test(line));
  const dropsIndex = lines.some((line) => /^\s*DROP\s+INDEX/i.test(line));
  const brief = [...(dropsIndex ? [DO_NOT_PASTE] : []), ...lines].join('\n');
  return heightOfCode(brief) <= codeLines ? brief : '';
}

/** Gives each of the other candidates a line if there is room, and otherwise only names them by their verdicts. */
function describeOthers(others: readonly CandidateReport[], report: Report, room: Room): DocumentContent {
  const rank = ({ name, verdict }: CandidateReport) =>
    name === report.recommendation.closest ? -1 : Object.keys(VERDICT_WORDS).indexOf(verdict);
  const ranked = others.toSorted((a, b) => rank(a) - rank(b));
  const isClosest = ranked[0]?.name === report.recommendation.closest;
  const explained = ranked.length <= room.items ? ranked : ranked.slice(0, Number(isClosest));
  const rest = groupBy(ranked.slice(explained.length), ({ verdict }) => verdict).map((alike) => {
    const [one, several] = VERDICT_WORDS[alike[0].verdict];
    const names = alike.map(({ name }) => name);
    return `${nameSome(names, 2)} ${alike.length === 1 ? one : several}`;
  });
  const explain = (each: CandidateReport) => {
    const { name, verdict, reason } = each;
    const isMiss = verdict === 'fail' || verdict === 'flaky';
    const leaks = report.findings.some(({ candidate, rule }) => candidate === name && rule === 'scope-leak');
    const why = (isMiss && !leaks ? describeWorstSearch(each, report) : undefined) ?? reason;
    return `${name} ${VERDICT_WORDS[verdict][0]}${verdict === 'pass' ? ', but' : ':'} ${why}.`;
  };
  return [
    doc.list(explained.map(explain), { isIndented: true }),
    rest.length > 0 && doc.paragraph(`Of the others, ${rest.join('; ')}.`, { isIndented: true }),
  ];
}

/** Says which rows were measured, how often, and to what size the result is projected. */
function describeBasis(report: Report): string {
  const { corpora, provenance, evidence, judgedRows, candidates, recommendation } = report;
  // A candidate whose verdict is settled early gets fewer builds than were planned.
  const deciding = candidates.find(({ name }) => name === (recommendation.candidate ?? BASELINE));
  const builds = Math.max(1, ...(deciding?.slices ?? []).map((slice) => slice.builds.length));
  const standing = corpora.filter((each) => each.judgedRows !== undefined);
  const counted = standing.length > 0 ? standing : corpora;
  const rows = Math.max(0, ...counted.map((each) => each.rows));
  const isGenerated = evidence ? evidence === 'generated' : corpora.every(isGeneratedCorpus);
  const origins = unique(counted.map(({ name }) => name));
  const measured = isGenerated
    ? `${count(rows, 'generated row')} (not your data)`
    : `${evidence ? EVIDENCE_NAMES[evidence] : list(origins)} (${count(rows, 'row')})`;
  const projected =
    judgedRows !== undefined && judgedRows > rows
      ? `, and is projected to ${formatInteger(judgedRows)} rows`
      : '';
  return `This rests on ${count(builds, 'index build')} on ${measured}${projected}.${describeReuse(provenance.cached ?? [], candidates)}`;
}

function describeReuse(cached: readonly string[], candidates: readonly CandidateReport[]): string {
  if (cached.length === 0) return '';
  const fresh = candidates.map(({ name }) => name).filter((name) => !cached.includes(name));
  if (fresh.length === 0) return ' All results are reused from an earlier run, which --no-cache prevents.';
  if (fresh.length === 1) return ` Apart from ${list(fresh)}, results are reused from an earlier run.`;
  return ` Earlier results are reused for ${cached.length === 1 ? list(cached) : count(cached.length, 'candidate')}.`;
}
