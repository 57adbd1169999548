// Describes what `advisor capture` recorded and wrote, and what to run next.
import { configFlag, count, list, type CapturedQuery, type CaptureReport } from '../../core/index.js';
import { doc, type ReportDocument } from '../document.js';

export function describeCaptureReport({
  outcome,
  findings,
  output = '',
  config,
  files,
  queries,
}: CaptureReport): ReportDocument {
  const searches = count(queries.filter(({ status }) => status !== 'removed').length, 'search', 'searches');
  const flag = configFlag(config);
  const others = files.filter((file) => file !== config);
  const changed = [
    ...(files.includes(config) ? [config] : []),
    ...(others.length > 0 ? [count(others.length, 'captured file')] : []),
  ];
  const saved = changed.length > 0 ? `Changed ${list(changed)}.` : `${config} is up to date.`;
  return {
    conclusion:
      outcome === 'captured'
        ? doc.group(
            doc.heading(1, `Captured ${searches}. Next, run:`),
            doc.code('sh', `advisor evaluate${flag}`),
          )
        : doc.heading(
            1,
            `Captured ${searches}, but the capture is incomplete. Mend the errors, and run it again.`,
            'red',
          ),
    body: [
      doc.code('text', output),
      doc.findings(findings),
      doc.list([...queries.map(describeQuery), saved]),
    ],
  };
}

function describeQuery({ name, status, calls, scopes }: CapturedQuery): string {
  if (status === 'removed') return `${name} is not what the application sends, and was removed.`;
  const filter = scopes.length > 0 ? `for each ${list(scopes)}` : 'with no scope';
  return `${name} searches ${filter} (${count(calls, 'call')}, ${status}).`;
}
