// A check as JUnit XML.
import type { CheckReport, Finding } from '../../core/index.js';
import {
  checkHeadline,
  failureLines,
  findingAsPlainText,
  repositoryPosition,
  type AnyCheck,
  type FailedCheck,
} from '../describe/check.js';

interface TestCase {
  readonly name: string;
  /** The XML of the case's `failure`, `error` and `system-out` elements. */
  readonly content: string;
}

/** Each statement is a test case, and the schema is one more, so that the cases keep their names from run to run. */
export function renderJunit(check: AnyCheck): string {
  const cases =
    check.outcome === 'error'
      ? [errorCase(check)]
      : [null, ...check.queries].map((query) => testCase(query, check));
  const countWith = (tag: string) => cases.filter(({ content }) => content.startsWith(`<${tag}`)).length;
  const totals = {
    name: 'advisor check',
    tests: cases.length,
    failures: countWith('failure'),
    errors: countWith('error'),
    time: check.outcome === 'error' ? 0 : check.timings.wallMs / 1000,
  };
  const lines = cases.map(({ name, content }) =>
    element('testcase', { classname: check.config, name }, content),
  );
  const suite = element('testsuite', totals, `\n${lines.join('\n')}\n`);
  return `<?xml version="1.0" encoding="UTF-8"?>\n${element('testsuites', totals, `\n${suite}\n`)}\n`;
}

function errorCase(check: FailedCheck): TestCase {
  const text = escapeXml(`${failureLines(check)}\nhelp: ${check.error.help}`);
  return { name: 'schema', content: element('error', { message: checkHeadline(check) }, text) };
}

/** The case of one query, or the schema's case if `query` is null. */
function testCase(query: string | null, report: CheckReport): TestCase {
  // A statement that the pull request removes has no case, so its findings go to the schema's.
  const findings = report.findings.filter(
    (each) => (report.queries.find((name) => name === each.query) ?? null) === query,
  );
  const describe = (finding: Finding) =>
    `${finding.severity} ${finding.rule} ${repositoryPosition(report, finding)}\n${findingAsPlainText(report, finding)}`;
  const errors = findings.filter(({ severity }) => severity === 'error');
  const remarks = findings.filter(({ severity }) => severity !== 'error').map(describe);
  if (query === null) remarks.push(...report.caveats);

  let content = '';
  if (errors[0]) {
    const { rule, message } = errors[0];
    content += element('failure', { type: rule, message }, escapeXml(errors.map(describe).join('\n\n')));
  }
  if (remarks.length > 0) content += element('system-out', {}, escapeXml(remarks.join('\n\n')));
  return { name: query === null ? 'schema' : `query ${query}`, content };
}

function element(tag: string, attributes: Record<string, string | number>, content: string): string {
  const written = Object.entries(attributes).map(([name, value]) => ` ${name}="${escapeXml(String(value))}"`);
  return `<${tag}${written.join('')}>${content}</${tag}>`;
}

/** XML cannot hold most control characters, even escaped, so they become spaces. */
function escapeXml(text: string): string {
  return text
    .replace(/[^\P{Cc}\n\t]|[\p{Cs}\uFFFE\uFFFF]/gu, ' ')
    .replace(/[<>&"]/g, (character) => `&#${character.charCodeAt(0)};`);
}
