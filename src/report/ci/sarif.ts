// A check as SARIF 2.1.0, the format of GitHub's code scanning.
//
// GitHub files each run under a category, and closes every alert of that category which the run does not repeat. A
// check skips what the change cannot affect. So each query's measurements have a category of their own, the findings
// that need no rows share another, and a category that was not examined gets no run.
//
// Results have no fingerprints. GitHub reads only a hash of the source line, which its upload-sarif action computes,
// and that action warns about any other value.
import { asJson, unique, VERSION, type CheckReport, type Finding, type Position } from '../../core/index.js';
import { findingAsPlainText, repositoryPath, type AnyCheck, type FailedCheck } from '../describe/check.js';
import { RULE_DESCRIPTIONS } from './rule-descriptions.js';

const DRIVER = { name: 'advisor', version: VERSION };

/** GitHub rejects a file that has more runs. */
const MAX_RUNS = 20;

/** The queries whose measurements are filed under one category. */
interface QueryCategory {
  readonly name: string;
  readonly queries: readonly string[];
}

export function renderSarif(check: AnyCheck): string {
  const runs = check.outcome === 'error' ? [failedRun(check)] : completedRuns(check);
  return asJson({ $schema: 'https://json.schemastore.org/sarif-2.1.0.json', version: '2.1.0', runs });
}

function completedRuns(report: CheckReport) {
  if (!wasSchemaExamined(report)) return [];
  const measured = queryCategories(report.queries).filter(({ queries }) =>
    queries.every((name) => report.slices.some(({ query }) => query === name)),
  );
  // A finding about a query whose category has no run is filed with the schema's, so that it still raises an alert.
  const categoryOf = ({ rule, query }: Finding) =>
    RULE_DESCRIPTIONS[rule]?.needsRows &&
    measured.find(({ queries }) => queries.some((name) => name === query));
  const findingsIn = (category?: QueryCategory) =>
    report.findings.filter((finding) => categoryOf(finding) === category);
  return [
    completedRun(report, 'schema', findingsIn(undefined), report.caveats),
    ...measured.map((category) => completedRun(report, category.name, findingsIn(category), [])),
  ];
}

/** A check whose inputs are unchanged does not apply the schema, though it may find that the captured files are stale. */
function wasSchemaExamined({ outcome, slices, findings }: CheckReport): boolean {
  const isOnlyStale = findings.length > 0 && findings.every(({ rule }) => rule === 'capture-stale');
  return outcome !== 'unchanged' && (slices.length > 0 || !isOnlyStale);
}

/** Each query has its own category. If there are too many for one file, the last ones share a category. */
function queryCategories(queries: readonly string[]): QueryCategory[] {
  const own = queries.slice(0, MAX_RUNS - 2).map((name) => ({ name: `query/${name}`, queries: [name] }));
  const others = queries.slice(own.length);
  return others.length > 0 ? [...own, { name: 'other-queries', queries: others }] : own;
}

function completedRun(
  report: CheckReport,
  category: string,
  findings: readonly Finding[],
  caveats: readonly string[],
) {
  // GitHub ignores `suppressions`, and would raise an alert for a waived result. Such a finding is a notification.
  const alerts = findings.filter(({ waived }) => waived === undefined);
  const waived = findings.filter((finding) => !alerts.includes(finding));
  const rules = unique(alerts.map(({ rule }) => rule));
  const notes = [...caveats, ...waived.map((each) => `${each.rule}: ${findingAsPlainText(report, each)}`)];
  return {
    tool: { driver: { ...DRIVER, rules: rules.map(sarifRule) } },
    // The category is whatever comes before the last slash.
    automationDetails: { id: `advisor/${report.config}/${category}/` },
    invocations: [
      {
        executionSuccessful: true,
        toolExecutionNotifications: notes.map((note) => ({ level: 'note', message: sarifMessage(note) })),
      },
    ],
    columnKind: 'utf16CodeUnits',
    results: alerts.map((finding) => ({
      ruleId: finding.rule,
      ruleIndex: rules.indexOf(finding.rule),
      level: finding.severity,
      message: sarifMessage(findingAsPlainText(report, finding)),
      locations: sarifLocations(report, finding),
      baselineState: finding.existing ? 'unchanged' : 'new',
    })),
  };
}

/** A report that a later version wrote may have a rule that is not described here. */
function sarifRule(id: string) {
  const { title = id, description = title, help = description } = RULE_DESCRIPTIONS[id] ?? {};
  return {
    id,
    shortDescription: { text: title },
    fullDescription: { text: description },
    help: { text: help },
  };
}

/** A failed run has no `results`, because an empty list would say that the check ran and found nothing. */
function failedRun(check: FailedCheck) {
  const { message, help, position } = check.error;
  const failure = {
    level: 'error',
    message: sarifMessage(`${message}\nhelp: ${help}`),
    locations: sarifLocations(check, position),
  };
  return {
    tool: { driver: DRIVER },
    invocations: [{ executionSuccessful: false, toolExecutionNotifications: [failure] }],
  };
}

/** SARIF reads `[text](target)` in a message as a link, so such brackets are escaped. */
function sarifMessage(text: string) {
  return { text: text.replace(/\[([^[\]]*)\](?=\()/g, '\\[$1\\]') };
}

/** GitHub drops a result that has no location, so a finding without a file is placed on the config's first line. */
function sarifLocations(check: AnyCheck, { file, line = 1, column }: Partial<Position> = {}) {
  const uri = repositoryPath(check, file).split('/').map(encodeURIComponent).join('/');
  return [
    { physicalLocation: { artifactLocation: { uri }, region: { startLine: line, startColumn: column } } },
  ];
}
