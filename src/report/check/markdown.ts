import { formatPosition } from '../../errors.js';
import { count } from '../../words.js';
import { fixSql } from '../lint.js';
import { bullets, codeBlock, escape, folded, table } from '../markdown-syntax.js';
import { findingItem } from '../markdown.js';
import type { CheckFinding, CheckReport, SliceChange } from '../report.js';
import {
  COLUMN_KEY,
  describeBase,
  headline,
  messageIn,
  pathOf,
  tableOf,
  type AnyCheck,
  type FailedCheck,
} from './wording.js';

/** GitHub takes 65,536 characters in a comment. The rest is room for the mark by which ours is found again. */
export const MAX_MARKDOWN = 64_000;

/** How much is shown. Each is tried in turn, until one fits. */
const BUDGETS = [
  { items: Infinity, plans: Infinity, text: Infinity },
  { items: 200, plans: 6, text: 4000 },
  { items: 40, plans: 2, text: 2000 },
  { items: 10, plans: 0, text: 300 },
];
type Budget = (typeof BUDGETS)[number];

/** A pull request's comment. */
export function renderCheckMarkdown(check: AnyCheck): string {
  let text = '';
  for (const budget of BUDGETS) {
    const body = check.outcome === 'error' ? failureSections(check, budget) : sections(check, budget);
    text = `${[`## advisor check: ${headline(check).replace(':', ',').toLowerCase()}`, ...body].filter(Boolean).join('\n\n')}\n`;
    if (text.length <= MAX_MARKDOWN) break;
  }
  return text;
}

function failureSections(check: FailedCheck, budget: Budget): string[] {
  const { message, help, position } = check.error;
  const place = position ? `${formatPosition({ ...position, file: pathOf(check, position.file) })}\n` : '';
  return [codeBlock('text', clipped(place + message, budget)), escape(clipped(`Help: ${help}`, budget))];
}

function sections(report: CheckReport, budget: Budget): string[] {
  const { findings, slices, caveats, command, outcome } = report;
  const clip = (text: string) => clipped(text, budget);
  const some = <T>(items: readonly T[], noun: string, render: (shown: T[]) => string) =>
    [
      items.length > 0 && render(items.slice(0, budget.items)),
      items.length > budget.items &&
        `And ${count(items.length - budget.items, `more ${noun}`)}, which the log has.`,
    ]
      .filter(Boolean)
      .join('\n\n');
  const item = (finding: CheckFinding) =>
    findingItem({
      ...finding,
      file: finding.file && clip(pathOf(report, finding.file)),
      message: clip(messageIn(report, finding)),
      help: clip(finding.help),
      waived: finding.waived && clip(finding.waived),
    });
  // Half a statement is no fix.
  const fix = (finding: CheckFinding) =>
    fixSql(finding) && fixSql(finding).length <= budget.text ? [codeBlock('sql', fixSql(finding))] : [];

  const existing = findings.filter((finding) => finding.existing);
  const fallenFirst =
    slices.length > budget.items ? slices.toSorted((a, b) => gravity(b) - gravity(a)) : slices;
  const plans = slices
    .toSorted((a, b) => gravity(b) - gravity(a))
    .slice(0, budget.plans)
    .map((slice) => clip(plansOf(slice)));
  return [
    escape(clip(describeBase(report))),
    some(
      findings.filter((finding) => !finding.existing),
      'finding',
      (shown) => shown.flatMap((finding) => [item(finding), ...fix(finding)]).join('\n\n'),
    ),
    some(fallenFirst, 'slice', (shown) => {
      const [header = [], ...rows] = tableOf(shown, ' → ');
      return `${table(
        header,
        rows.map((row) => row.map(clip)),
      )}\n\n${COLUMN_KEY}`;
    }),
    some(caveats, 'caveat', (shown) => bullets(shown.map(clip))),
    existing.length > 0
      ? folded(
          `${count(existing.length, 'fault')} that the base has too`,
          some(existing, 'fault', (shown) => shown.map(item).join('\n')),
        )
      : '',
    plans.length > 0 ? folded('Plans', codeBlock('text', plans.join('\n\n'))) : '',
    outcome === 'unchanged' ? '' : `To run this again:\n\n${codeBlock('sh', clip(command))}`,
  ];
}

function plansOf({ query, corpus, name, base, head }: SliceChange): string {
  return Object.entries({ base, head })
    .flatMap(([side, figures]) =>
      (figures?.plans ?? []).map(
        ({ scope, text }) => `-- ${side}: ${query}, ${corpus}, ${name}${scope && `, for ${scope}`}\n${text}`,
      ),
    )
    .join('\n\n');
}

function gravity({ standing }: SliceChange): number {
  return standing === 'fell' ? 2 : Number(standing === 'open');
}

function clipped(text: string, budget: Budget): string {
  return text.length > budget.text ? `${text.slice(0, budget.text).replace(/\p{Cs}$/u, '')}...` : text;
}
