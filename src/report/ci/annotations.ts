import { count, groupBy, list, type Finding, type Position } from '../../core/index.js';
import { findingAsPlainText, repositoryPath, type AnyCheck } from '../describe/check.js';
import { RULE_DESCRIPTIONS } from './rule-descriptions.js';

/** GitHub shows the first ten annotations of each level that a step writes, and silently drops the rest. */
const MAX_PER_LEVEL = 10;

const RULES_BY_IMPORTANCE = Object.keys(RULE_DESCRIPTIONS);

/** The GitHub Actions commands that show each error and warning at its line in a pull request. */
export function renderAnnotations(check: AnyCheck): string {
  const annotation = (
    level: string,
    title: string,
    { file, line, column }: Partial<Position>,
    text: string,
  ) => workflowCommand(level, { file: file && repositoryPath(check, file), line, col: column, title }, text);
  if (check.outcome === 'error') {
    const { message, help, position = {} } = check.error;
    return annotation('error', 'advisor could not measure', position, `${message}\nhelp: ${help}`);
  }
  const levels = (['error', 'warning'] as const).map((level) => {
    const findings = mostImportantFirst(check.findings.filter(({ severity }) => severity === level));
    return { level, shown: findings.slice(0, MAX_PER_LEVEL), omitted: findings.length - MAX_PER_LEVEL };
  });
  const lines = levels
    .flatMap(({ shown }) => shown)
    .map((finding) =>
      annotation(finding.severity, finding.rule, finding, findingAsPlainText(check, finding)),
    );
  const leftOut = levels.flatMap(({ level, omitted }) =>
    omitted > 0 ? count(omitted, `more ${level}`) : [],
  );
  if (leftOut.length === 0) return lines.join('');

  // A notice has a limit of its own, so it takes no finding's place.
  const text = `advisor found ${list(leftOut)} than GitHub can show as annotations. The job's summary and this step's log list them.`;
  return [...lines, annotation('notice', 'advisor', {}, text)].join('');
}

/** Gives one finding of each rule, the most serious rule first, and then a second of each, so that no rule hides another. */
function mostImportantFirst(findings: readonly Finding[]): Finding[] {
  const rank = ({ rule }: Finding) => RULES_BY_IMPORTANCE.indexOf(rule);
  return groupBy(findings, ({ rule }) => rule)
    .flatMap((sameRule) => sameRule.map((finding, turn) => ({ finding, turn })))
    .sort((a, b) => a.turn - b.turn || rank(a.finding) - rank(b.finding))
    .map(({ finding }) => finding);
}

/** One line that the GitHub Actions runner reads as a command, such as `::error file=a.sql::text`. */
export function workflowCommand(
  name: string,
  properties: Record<string, string | number | undefined>,
  text: string,
): string {
  const written = Object.entries(properties).flatMap(([key, value]) =>
    value === undefined ? [] : `${key}=${String(value).replace(/[%\r\n:,]/g, encodeURIComponent)}`,
  );
  return `::${name} ${written.join(',')}::${text.replace(/[%\r\n]/g, encodeURIComponent)}\n`;
}
