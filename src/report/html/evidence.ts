// The sections that let a reader verify the result: findings, every figure and plan with the command that
// replays it, the self-checks, the provenance, and the proof that a statement can use each partial index.

import { posix } from 'node:path';
import {
  count,
  formatPosition,
  groupBy,
  list,
  shellFlags,
  shellWord,
  unique,
  type CandidateReport,
  type Finding,
  type IndexUse,
  type PlanReport,
  type ProofStep,
  type Report,
  type SliceReport,
} from '../../core/index.js';
import type { TextTable } from '../document.js';
import { corpusTable, planTitle, provenanceLines, sliceTable } from '../figures.js';
import { withSymbol } from './charts.js';
import {
  bullets,
  code,
  folded,
  html,
  note,
  paragraph,
  section,
  table,
  type HtmlContent,
  type Markup,
} from './markup.js';

const SEVERITY_CLASSES = { error: 'bad', warning: 'doubt', note: 'soft' };

/** Shows the findings about the baseline and the winner. Those about other candidates are in `evidenceSection`. */
export function findingsSection({ findings, candidates, recommendation }: Report): HtmlContent {
  const shown = findings.filter(({ candidate }) =>
    [candidates[0]?.name, recommendation.candidate].includes(candidate),
  );
  return shown.length > 0 && section('findings', 'Findings', bullets(shown.map(findingMarkup)));
}

export function evidenceSection(report: Report): Markup {
  const { candidates, selfChecks, provenance } = report;
  return section(
    'evidence',
    'Check every number',
    paragraph(
      "Each plan comes with a command that replays its probe, and prints the SQL and the plan. Run it in the config's folder.",
    ),
    candidates.map((candidate) => candidateDetails(candidate, report)),
    folded(
      'Self-checks',
      paragraph('Every figure has passed these.'),
      bullets(selfChecks.map(({ description }) => description)),
    ),
    folded(
      'Provenance',
      bullets(provenanceLines(report)),
      table(corpusTable(report)),
      table({ header: ['planner setting', 'value'], rows: Object.entries(provenance.plannerSettings) }),
      table({
        header: ['input', 'SHA-256'],
        rows: Object.entries(provenance.inputs).map(([file, hash]) => [file, html`<code>${hash}</code>`]),
      }),
    ),
  );
}

function candidateDetails(candidate: CandidateReport, report: Report): Markup {
  const { name, verdict, sql, slices } = candidate;
  const plans = slices.flatMap((slice) =>
    slice.plans.map((plan) =>
      folded(
        planTitle(slice, plan),
        code(plan.text),
        plan.probe === undefined &&
          note("This report does not number its probes, so this replays the slice's first."),
        code(replayCommandLine(report, candidate, slice, plan)),
      ),
    ),
  );
  return folded(
    [name, ' ', withSymbol(verdict)],
    sql && code(sql.trim()),
    bullets(report.findings.filter((each) => each.candidate === name).map(findingMarkup)),
    splitTable(sliceTable(slices), 'plan').map(table),
    slices.length > 0 &&
      note(
        'Figures are of the worst build, but for latency and work. Those in brackets are the change from the baseline.',
      ),
    plans,
  );
}

/** The command that replays the probe behind a plan. It must be run in the config's folder. */
export function replayCommandLine(
  { provenance, candidates }: Report,
  { name }: CandidateReport,
  slice: SliceReport,
  { kind, probe }: PlanReport,
): string {
  const { config = 'advisor.yaml', profile = 'standard', seed } = provenance;
  const folder = posix.dirname(candidates.find(({ file }) => file !== null)?.file ?? 'candidates/*');
  const flags = shellFlags({
    config: config === 'advisor.yaml' ? undefined : config,
    candidates: folder === 'candidates' ? undefined : folder,
    query: slice.query,
    corpus: slice.corpus,
    slice: slice.name,
    probe,
    profile: profile === 'standard' ? undefined : profile,
    seed,
  });
  if (kind === 'forced') flags.push('--forced');
  const words = name.startsWith('-') ? [...flags, '--', shellWord(name)] : [shellWord(name), ...flags];
  return `advisor replay ${words.join(' ')}`;
}

/** Splits a table that is too wide for the page into two, before the named column. Both parts have the first column. */
function splitTable({ header, rows }: TextTable, column: string): TextTable[] {
  const cut = header.indexOf(column);
  return [
    (cells: readonly string[]) => cells.slice(0, cut),
    (cells: readonly string[]) => cells.toSpliced(1, cut - 1),
  ].map((part) => ({ header: part(header), rows: rows.map(part) }));
}

export function findingMarkup({
  severity,
  rule,
  candidate,
  message,
  help,
  waived,
  ...position
}: Finding): Markup {
  const tone = SEVERITY_CLASSES[severity];
  const place = [candidate, formatPosition(position)].filter(Boolean).join(', ');
  return html`<strong class="${tone}">${severity}: ${rule}</strong> <small>${place}</small><br />
    ${message.replace(/\.?$/, '.')}<br /><span class="soft"
      >${waived === undefined ? `Help: ${help}` : `Waived: ${waived}`}</span
    >`;
}

type CandidateIndexUse = IndexUse & { readonly candidate: string };

const MAX_UNFOLDED_PROOFS = 6;
const MAX_NAMED_CANDIDATES = 4;

const IMPLIED_LABELS = {
  always: [withSymbol('pass', ''), ' always'],
  'custom-plan': [withSymbol('flaky', ''), ' given the value'],
  never: [withSymbol('fail', ''), ' no'],
};
const PLANNER_SENTENCES = {
  always: "Postgres's planner can use it.",
  'custom-plan':
    "Postgres's planner can use it when it sees the parameters' values, and not in a generic plan.",
  never: "Postgres's planner cannot use it.",
};

/** Shows each condition of a partial index's predicate beside the part of the statement that implies it. */
export function proofsSection({ candidates, queries = [] }: Report): HtmlContent {
  const uses = candidates.flatMap(({ name, indexes }) =>
    indexes.filter(({ predicate }) => predicate).map((use) => ({ ...use, candidate: name })),
  );
  // The indexes of a for-each differ only in their scope's values, so they share one proof.
  const proofs = groupBy(uses, (use) =>
    JSON.stringify([
      use.query,
      use.planner,
      proofSteps(use).map((step) => ({ ...step, condition: withoutValues(step) })),
    ]),
  ).map(proofTable);
  if (proofs.length === 0) return undefined;
  return section(
    'proofs',
    'Can the statement use each partial index?',
    paragraph(
      "A partial index holds only some rows. Postgres uses it only if the statement's own filter proves that no other row is wanted.",
    ),
    queries.map(({ name, file, sql }) => folded(`The statement ${name}, in ${file}`, code(sql))),
    proofs.slice(0, MAX_UNFOLDED_PROOFS),
    proofs.length > MAX_UNFOLDED_PROOFS &&
      folded(`${proofs.length - MAX_UNFOLDED_PROOFS} more`, proofs.slice(MAX_UNFOLDED_PROOFS)),
  );
}

/** The proof for a group of indexes that share it. */
function proofTable(alike: readonly [CandidateIndexUse, ...CandidateIndexUse[]]): Markup {
  const [first] = alike;
  const others = unique(alike.map(({ index }) => index)).length - 1;
  const named = unique(alike.map(({ candidate }) => candidate));
  if (named.length > MAX_NAMED_CANDIDATES) {
    const unnamed = named.splice(MAX_NAMED_CANDIDATES - 1);
    named.push(`${unnamed.length} more`);
  }
  const row = ({ condition, implied, from }: ProofStep) =>
    html`<tr>
      <td><code>${condition}</code></td>
      <td>
        ${from.length > 0 ? html`<code>${from.join(' AND ')}</code>` : html`<span class="soft">${implied === 'never' ? 'nothing that implies it' : 'not recorded'}</span>`}
      </td>
      <td>${IMPLIED_LABELS[implied]}</td>
    </tr>`;
  const steps = proofSteps(first);
  const hasOtherCause = first.planner === 'never' && first.implied !== null && first.implied !== 'never';
  const use = first.planner
    ? PLANNER_SENTENCES[first.planner]
    : 'Whether the planner can use it could not be told.';
  return html`<h3>${first.index}${others > 0 && `, and ${count(others, 'index', 'indexes')} like it`}</h3>
    ${note(`In ${list(named)}, for the statement ${first.query}. ${use}${hasOtherCause ? ' Its predicate is not the reason.' : ''}`)}
    ${
      steps.length === 0
        ? code(first.predicate ?? '')
        : html`<table class="proof">
            <thead>
              <tr>
                <th>The index holds rows where</th>
                <th>The statement says</th>
                <th>Proved</th>
              </tr>
            </thead>
            <tbody>
              ${steps.map(row)}
            </tbody>
          </table>`
    }`;
}

/** A report of an earlier release has no `proof`, so its steps are made from the overall result. */
function proofSteps({ proof, predicate, implied, missing }: IndexUse): readonly ProofStep[] {
  if (proof || implied === null) return proof ?? [];
  const conditions = implied === 'never' ? missing : [predicate ?? ''];
  return conditions.map((condition) => ({ condition, implied, from: [] }));
}

function withoutValues({ condition, implied }: ProofStep): string {
  return implied === 'always' ? condition : condition.replace(/'(?:[^']|'')*'|\b\d+\b/g, '');
}
