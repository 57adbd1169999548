import { count, type CheckReport, type Finding, type SliceChange } from '../../core/index.js';
import { fixSql } from '../lint.js';
import {
  codeBlock,
  codeSpan,
  escapeMarkdown,
  markdownDetails,
  markdownList,
  markdownTable,
} from '../markdown-syntax.js';
import {
  CHECK_COLUMN_KEY,
  checkHeadline,
  describeBase,
  failureLines,
  messageIn,
  repositoryPosition,
  tableOf,
  type AnyCheck,
  type FailedCheck,
} from './wording.js';

/** GitHub takes 65,536 characters in a comment. The rest is room for the mark by which ours is found again. */
export const MAX_COMMENT_LENGTH = 64_000;

/** How much is shown. Each is tried in turn, and the last fits however much escaping adds. */
const BUDGETS = [
  { items: Infinity, plans: Infinity, text: Infinity },
  { items: 200, plans: 6, text: 4000 },
  { items: 40, plans: 2, text: 2000 },
  { items: 10, plans: 0, text: 600 },
  { items: 4, plans: 0, text: 300 },
];
type Budget = (typeof BUDGETS)[number];

/** A pull request's comment. */
export function renderCheckMarkdown(check: AnyCheck): string {
  const heading = `## advisor check: ${checkHeadline(check).replace(':', ',').toLowerCase()}`;
  let text = '';
  for (const budget of BUDGETS) {
    const body = check.outcome === 'error' ? failureSections(check, budget) : sections(check, budget);
    text = `${paragraphs(heading, ...body)}\n`;
    if (text.length <= MAX_COMMENT_LENGTH) break;
  }
  return text;
}

function failureSections(check: FailedCheck, budget: Budget): string[] {
  return [
    codeBlock('text', clipped(failureLines(check), budget)),
    `Help: ${escapeMarkdown(clipped(check.error.help, budget))}`,
  ];
}

function sections(report: CheckReport, budget: Budget): string[] {
  const { findings, slices, caveats, command, outcome } = report;
  const clip = (text: string) => clipped(text, budget);
  const [fresh, existing] = [
    findings.filter((each) => !each.existing),
    findings.filter((each) => each.existing),
  ];
  const listed = (some: Finding[]) =>
    paragraphs(...some.map((each) => findingSection(report, each, some, budget)));
  const gravestFirst = slices.toSorted((a, b) => gravity(b) - gravity(a));
  const plans = gravestFirst.slice(0, budget.plans).map((slice) => clip(plansOf(slice)));

  return [
    escapeMarkdown(clip(describeBase(report))),
    withinBudget(fresh, 'finding', budget, listed),
    withinBudget(slices.length > budget.items ? gravestFirst : slices, 'slice', budget, (shown) => {
      const [header = [], ...rows] = tableOf(shown, ' → ').map((row) => row.map(clip));
      return paragraphs(markdownTable(header, rows), `<sub>${CHECK_COLUMN_KEY}</sub>`);
    }),
    withinBudget(caveats, 'caveat', budget, (shown) => markdownList(shown.map(clip))),
    existing.length > 0
      ? markdownDetails(
          `${count(existing.length, 'fault')} that the base has too`,
          withinBudget(existing, 'fault', budget, listed),
        )
      : '',
    plans.length > 0 ? markdownDetails('Plans', codeBlock('text', paragraphs(...plans))) : '',
    outcome === 'unchanged' ? '' : paragraphs('To run this again:', codeBlock('sh', clip(command))),
  ];
}

function findingSection(
  report: CheckReport,
  finding: Finding,
  all: readonly Finding[],
  budget: Budget,
): string {
  const { severity, rule, file, help, waived, existing } = finding;
  const clip = (text: string) => clipped(text, budget);
  const fix = fixSql(finding);
  // Half a statement is no fix, and one migration may mend several statements.
  const showsFix =
    fix && !existing && fix.length <= budget.text && all.find((each) => fixSql(each) === fix) === finding;
  return paragraphs(
    `**${severity} ${rule}**${file ? ` in ${codeSpan(clip(repositoryPosition(report, finding)))}` : ''}`,
    escapeMarkdown(clip(messageIn(report, finding))),
    `${waived === undefined ? 'Help' : 'Waived'}: ${escapeMarkdown(clip(waived ?? help))}`,
    showsFix ? codeBlock('sql', fix) : '',
  );
}

function plansOf({ query, corpus, name, base, head }: SliceChange): string {
  const plans = Object.entries({ base, head }).flatMap(([side, figures]) =>
    (figures?.plans ?? []).map(
      ({ scope, text }) => `-- ${side}: ${query}, ${corpus}, ${name}${scope && `, for ${scope}`}\n${text}`,
    ),
  );
  return paragraphs(...plans);
}

function gravity({ standing }: SliceChange): number {
  return standing === 'fell' ? 2 : Number(standing === 'open');
}

function withinBudget<T>(
  items: readonly T[],
  noun: string,
  { items: most }: Budget,
  render: (shown: T[]) => string,
): string {
  const rest =
    items.length > most ? `And ${count(items.length - most, `more ${noun}`)}, which the log has.` : '';
  return items.length > 0 ? paragraphs(render(items.slice(0, most)), rest) : '';
}

function clipped(text: string, budget: Budget): string {
  return text.length > budget.text ? `${text.slice(0, budget.text).replace(/\p{Cs}$/u, '')}...` : text;
}

function paragraphs(...texts: string[]): string {
  return texts.filter(Boolean).join('\n\n');
}
