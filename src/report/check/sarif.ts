import { asJson, unique, VERSION, type CheckReport, type Position } from '../../core/index.js';
import { findingAsPlainText, repositoryPath, type AnyCheck, type FailedCheck } from './wording.js';

const DRIVER = { name: 'advisor', version: VERSION };

/** SARIF 2.1.0, for code scanning. */
export function renderSarif(check: AnyCheck): string {
  const run = check.outcome === 'error' ? failedRun(check) : runOf(check);
  const log = { $schema: 'https://json.schemastore.org/sarif-2.1.0.json', version: '2.1.0', runs: [run] };
  return asJson(log);
}

function runOf(report: CheckReport) {
  const rules = unique(report.findings.map(({ rule }) => rule));
  const notes = report.caveats.map((caveat) => ({ level: 'note', message: messageOf(caveat) }));
  return {
    tool: { driver: { ...DRIVER, rules: rules.map((id) => ({ id })) } },
    invocations: [{ executionSuccessful: true, toolExecutionNotifications: notes }],
    columnKind: 'utf16CodeUnits',
    results: report.findings.map((finding) => ({
      ruleId: finding.rule,
      ruleIndex: rules.indexOf(finding.rule),
      level: finding.severity,
      message: messageOf(findingAsPlainText(report, finding)),
      locations: locationsOf(report, finding),
      baselineState: finding.existing ? 'unchanged' : 'new',
      suppressions: finding.waived === undefined ? [] : [{ kind: 'external', justification: finding.waived }],
    })),
  };
}

/** It has no list of results, since an empty one would say that the check ran and found nothing. */
function failedRun(check: FailedCheck) {
  const { message, help, position } = check.error;
  const failure = {
    level: 'error',
    message: messageOf(`${message}\nhelp: ${help}`),
    locations: locationsOf(check, position),
  };
  return {
    tool: { driver: DRIVER },
    invocations: [{ executionSuccessful: false, toolExecutionNotifications: [failure] }],
  };
}

/** In a message, `[text](target)` would be a link. */
function messageOf(text: string) {
  return { text: text.replace(/\[([^[\]]*)\](?=\()/g, '\\[$1\\]') };
}

/** GitHub drops a result that has no place, so such a one stands at the config. */
function locationsOf(check: AnyCheck, { file, line = 1, column }: Partial<Position> = {}) {
  const uri = repositoryPath(check, file).split('/').map(encodeURIComponent).join('/');
  return [
    { physicalLocation: { artifactLocation: { uri }, region: { startLine: line, startColumn: column } } },
  ];
}
