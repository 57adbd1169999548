// What a sceptic opens: every figure and plan, the self-checks, and where it all came from.
import { formatPosition, type CandidateReport, type Finding, type Report } from '../../core/index.js';
import { replayCommandLine } from '../replay.js';
import { corpusTable, planTitle, provenanceLines, sliceTable, type TextTable } from '../tables.js';
import { withSymbol } from './marks.js';
import {
  bullets,
  code,
  folded,
  grid,
  html,
  note,
  paragraph,
  section,
  table,
  type HtmlContent,
  type Markup,
} from './markup.js';

const TONES = { error: 'bad', warning: 'doubt', note: 'soft' };

/** Those of the baseline and the winner. Each of the others has its own under its name. */
export function findingsSection({ findings, candidates, recommendation }: Report): HtmlContent {
  const shown = findings.filter(({ candidate }) =>
    [candidates[0]?.name, recommendation.candidate].includes(candidate),
  );
  return shown.length > 0 && section('findings', 'Findings', bullets(shown.map(finding)));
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
      grid(corpusTable(report)),
      table(['planner setting', 'value'], Object.entries(provenance.plannerSettings)),
      table(
        ['input', 'SHA-256'],
        Object.entries(provenance.inputs).map(([file, hash]) => [file, html`<code>${hash}</code>`]),
      ),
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
    bullets(report.findings.filter((each) => each.candidate === name).map(finding)),
    inTwo(sliceTable(slices), 'plan').map(grid),
    slices.length > 0 &&
      note(
        'Figures are of the worst build, but for latency and work. Those in brackets are the change from the baseline.',
      ),
    plans,
  );
}

/** A table too wide for the page, cut before one column. Both parts keep the first. */
function inTwo({ header, rows }: TextTable, column: string): TextTable[] {
  const cut = header.indexOf(column);
  return [
    (cells: readonly string[]) => cells.slice(0, cut),
    (cells: readonly string[]) => cells.toSpliced(1, cut - 1),
  ].map((part) => ({ header: part(header), rows: rows.map(part) }));
}

function finding({ severity, rule, candidate, message, help, waived, ...position }: Finding): Markup {
  const place = [candidate, formatPosition(position)].filter(Boolean).join(', ');
  return html`<strong class="${TONES[severity]}">${severity}: ${rule}</strong> <small>${place}</small><br />
    ${message.replace(/\.?$/, '.')}<br /><span class="soft"
      >${waived === undefined ? `Help: ${help}` : `Waived: ${waived}`}</span
    >`;
}
