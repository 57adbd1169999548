import { unique } from '../../collections.js';
import type { Position } from '../../errors.js';
import { VERSION } from '../../version.js';
import type { CheckFinding } from '../report.js';
import { inPlainText, pathOf, type AnyCheck } from './wording.js';

/** SARIF 2.1.0, for code scanning. */
export function renderSarif(check: AnyCheck): string {
  const findings = check.outcome === 'error' ? [] : check.findings;
  const rules = unique(findings.map(({ rule }) => rule));
  const notifications =
    check.outcome === 'error'
      ? [
          {
            level: 'error',
            message: messageOf(`${check.error.message}\nhelp: ${check.error.help}`),
            locations: locationsOf(check, check.error.position),
          },
        ]
      : check.caveats.map((caveat) => ({ level: 'note', message: messageOf(caveat) }));

  const resultOf = (finding: CheckFinding) => ({
    ruleId: finding.rule,
    ruleIndex: rules.indexOf(finding.rule),
    level: finding.severity,
    message: messageOf(inPlainText(finding)),
    locations: locationsOf(check, finding),
    baselineState: finding.existing ? 'unchanged' : 'new',
    suppressions: finding.waived === undefined ? [] : [{ kind: 'external', justification: finding.waived }],
  });
  const run = {
    tool: { driver: { name: 'advisor', version: VERSION, rules: rules.map((id) => ({ id })) } },
    invocations: [
      { executionSuccessful: check.outcome !== 'error', toolExecutionNotifications: notifications },
    ],
    columnKind: 'utf16CodeUnits',
    // An empty list would say that the check ran and found nothing.
    results: check.outcome === 'error' ? undefined : findings.map(resultOf),
  };
  const log = { $schema: 'https://json.schemastore.org/sarif-2.1.0.json', version: '2.1.0', runs: [run] };
  return `${JSON.stringify(log, null, 2)}\n`;
}

/** In a message, `[text](target)` would be a link. */
function messageOf(text: string) {
  return { text: text.replace(/\[([^[\]]*)\](?=\()/g, '\\[$1\\]') };
}

/** GitHub drops a result that has no place, so such a one stands at the config. */
function locationsOf(check: AnyCheck, { file, line = 1, column }: Partial<Position> = {}) {
  const uri = pathOf(check, file).split('/').map(encodeURIComponent).join('/');
  return [
    { physicalLocation: { artifactLocation: { uri }, region: { startLine: line, startColumn: column } } },
  ];
}
