// A check as SARIF 2.1.0, the format of GitHub's code scanning.
import { asJson, unique, VERSION, type CheckReport, type Position } from '../../core/index.js';
import { findingAsPlainText, repositoryPath, type AnyCheck, type FailedCheck } from '../describe/check.js';

const DRIVER = { name: 'advisor', version: VERSION };

export function renderSarif(check: AnyCheck): string {
  const run = check.outcome === 'error' ? failedRun(check) : completedRun(check);
  const log = { $schema: 'https://json.schemastore.org/sarif-2.1.0.json', version: '2.1.0', runs: [run] };
  return asJson(log);
}

function completedRun(report: CheckReport) {
  const rules = unique(report.findings.map(({ rule }) => rule));
  const notes = report.caveats.map((caveat) => ({ level: 'note', message: sarifMessage(caveat) }));
  return {
    tool: { driver: { ...DRIVER, rules: rules.map((id) => ({ id })) } },
    invocations: [{ executionSuccessful: true, toolExecutionNotifications: notes }],
    columnKind: 'utf16CodeUnits',
    results: report.findings.map((finding) => ({
      ruleId: finding.rule,
      ruleIndex: rules.indexOf(finding.rule),
      level: finding.severity,
      message: sarifMessage(findingAsPlainText(report, finding)),
      locations: sarifLocations(report, finding),
      baselineState: finding.existing ? 'unchanged' : 'new',
      suppressions: finding.waived === undefined ? [] : [{ kind: 'external', justification: finding.waived }],
    })),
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
