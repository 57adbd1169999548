import type { CheckReport, Finding } from '../../core/index.js';
import {
  checkHeadline,
  failureLines,
  findingAsPlainText,
  repositoryPosition,
  type AnyCheck,
} from './wording.js';

type Attributes = Readonly<Record<string, string | number>>;

/** JUnit XML. Each statement is a test case, and so is the schema, so that a case keeps its name from run to run. */
export function renderJunit(check: AnyCheck): string {
  const cases =
    check.outcome === 'error'
      ? [
          {
            name: 'schema',
            children: [
              element(
                'error',
                { message: checkHeadline(check) },
                escape(`${failureLines(check)}\nhelp: ${check.error.help}`),
              ),
            ],
          },
        ]
      : [null, ...check.queries].map((query) => caseOf(query, check));
  const having = (tag: string) =>
    cases.filter(({ children }) => children.some((child) => child.startsWith(`<${tag}`))).length;
  const totals = {
    name: 'advisor check',
    tests: cases.length,
    failures: having('failure'),
    errors: having('error'),
    time: check.outcome === 'error' ? 0 : check.timings.wallMs / 1000,
  };
  const lines = cases.map(({ name, children }) =>
    element('testcase', { classname: check.config, name }, children.join('')),
  );
  const suite = element('testsuite', totals, `\n${lines.join('\n')}\n`);
  return `<?xml version="1.0" encoding="UTF-8"?>\n${element('testsuites', totals, `\n${suite}\n`)}\n`;
}

function caseOf(query: string | null, report: CheckReport) {
  // A statement that the change takes out has no case of its own.
  const own = report.findings.filter(
    (each) => (report.queries.find((name) => name === each.query) ?? null) === query,
  );
  const errors = own.filter(({ severity }) => severity === 'error');
  const told = (finding: Finding) =>
    `${finding.severity} ${finding.rule} ${repositoryPosition(report, finding)}\n${findingAsPlainText(report, finding)}`;
  const remarks = [
    ...own.filter((each) => !errors.includes(each)).map(told),
    ...(query === null ? report.caveats : []),
  ];
  const [first] = errors;
  return {
    name: query === null ? 'schema' : `query ${query}`,
    children: [
      ...(first
        ? [
            element(
              'failure',
              { type: first.rule, message: first.message },
              escape(errors.map(told).join('\n\n')),
            ),
          ]
        : []),
      ...(remarks.length > 0 ? [element('system-out', {}, escape(remarks.join('\n\n')))] : []),
    ],
  };
}

function element(tag: string, attributes: Attributes, content: string): string {
  const written = Object.entries(attributes).map(([name, value]) => ` ${name}="${escape(String(value))}"`);
  return `<${tag}${written.join('')}>${content}</${tag}>`;
}

/** XML has no way at all to write most control characters. */
function escape(text: string): string {
  return text
    .replace(/[^\P{Cc}\n\t]|[\p{Cs}\uFFFE\uFFFF]/gu, ' ')
    .replace(/[<>&"]/g, (character) => `&#${character.charCodeAt(0)};`);
}
