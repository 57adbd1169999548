// The parts that the summaries of several commands share.
import {
  capitalised,
  count,
  formatInteger,
  formatPosition,
  list,
  unique,
  type Finding,
} from '../../core/index.js';
import { doc, type DocumentContent, type LabelledFinding } from '../document.js';
import type { Room } from '../screen.js';

const SEVERITIES = ['error', 'warning', 'note'] as const;
const RULES_ABOUT_ROWS = ['scope-leak', 'starvation', 'low-recall', 'latent-starvation'];
const MAX_NAMES = 3;

/** Shows the gravest findings in full, gives the next ones a line each, and counts the rest. */
export function findingsInBrief(
  findings: readonly LabelledFinding[],
  room: Room,
  { showsFixes = false } = {},
): DocumentContent {
  const ranked = gravestFirst(findings);
  const errors = findings.filter(({ severity }) => severity === 'error').length;
  const shown = ranked.slice(0, Math.max(room.findings, Math.min(errors, room.errors)));
  const listed = ranked.slice(shown.length, shown.length + room.items);
  const heading = (each: Finding) => `${each.severity}  ${each.rule}  ${formatPosition(each)}`.trim();
  return [
    shown.map((finding) => [
      doc.findings([finding]),
      showsFixes &&
        fixSql(finding) !== '' &&
        doc.overflow(doc.code('sql', `-- With the fix:\n${fixSql(finding)}`)),
    ]),
    doc.group(
      listed.map((each) => doc.paragraph(heading(each))),
      countOtherFindings(ranked.slice(shown.length + listed.length)),
    ),
  ];
}

/** Among findings of one severity, those about the rows that came back go first, since they say who is hurt. */
function gravestFirst<T extends Finding>(findings: readonly T[]): T[] {
  const isAboutRows = ({ rule }: Finding) => Number(RULES_ABOUT_ROWS.includes(rule));
  const ordered = findings.toSorted((a, b) => isAboutRows(b) - isAboutRows(a));
  return SEVERITIES.flatMap((wanted) => ordered.filter(({ severity }) => severity === wanted));
}

/** A line for the findings that are not shown, such as "Also 2 errors and 1 note: a, b and c." */
export function countOtherFindings(
  findings: readonly Finding[],
  { isIndented = false } = {},
): DocumentContent {
  if (findings.length === 0) return undefined;
  const rules = nameSome(unique(gravestFirst(findings).map(({ rule }) => rule)));
  // A note is easily passed over, so if it is the only finding, its help is given too.
  const help =
    findings.length === 1 && findings[0]?.severity === 'note' && findings[0].waived === undefined
      ? ` (${findings[0].help})`
      : '';
  return doc.paragraph(`Also ${list(countBySeverity(findings))}: ${rules}${help}.`, { isIndented });
}

export function countBySeverity(findings: readonly Finding[]): string[] {
  return SEVERITIES.flatMap((severity) => {
    const { length } = findings.filter((finding) => finding.severity === severity);
    return length > 0 ? count(length, severity) : [];
  });
}

/** The SQL that fixes a finding, or '' if there is none to show. A fix that is only a setting is already in the help. */
export function fixSql({ fix, waived }: Finding): string {
  return waived === undefined ? (fix?.statement ?? fix?.migration ?? '') : '';
}

/** Lists as many items as there is room for, and counts the others. */
export function listInBrief(items: readonly string[], most: number): DocumentContent {
  // A line that says "and 1 more" is no shorter than the item itself.
  if (items.length <= most + 1) return doc.list(items, { isIndented: true });
  const rest = `and ${formatInteger(items.length - most)} more`;
  return doc.list([...items.slice(0, most), rest], { isIndented: true });
}

/** Writes "a, b and c", or "a, b and 7 others". */
export function nameSome(names: readonly string[], most = MAX_NAMES): string {
  if (names.length <= most) return list(names);
  return list([...names.slice(0, most - 1), count(names.length - most + 1, 'other')]);
}

/** Writes "2.1 of 10". Means are rounded down, so that a short result never prints as a full one. */
export function rowsOutOf(returned: number, wanted: number): string {
  const tenths = (rows: number) => (Math.floor(rows * 10 + 1e-6) / 10).toLocaleString('en-US');
  return `${tenths(returned)} of ${tenths(wanted)}`;
}

/** Turns a report's scope, such as "tenant_id = 17", into the subject of a sentence. */
export function scopeAsSubject(scope: string): string {
  return scope === '' ? 'a search' : `a search with ${scope}`;
}

/** Ends text with a full stop, and capitalises its first word unless that looks like the name of a setting or a column. */
export function asSentence(text: string): string {
  return withFullStop(/^[a-z]+[ ,]/.test(text) ? capitalised(text) : text);
}

export function withFullStop(text: string): string {
  return text === '' || /[.?!]$/.test(text) ? text : `${text}.`;
}
