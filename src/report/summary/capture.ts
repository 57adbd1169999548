// The summary of `advisor capture`: what it recorded and wrote, and what to run next.
import { count, list, type CapturedQuery, type CaptureReport } from '../../core/index.js';
import { doc, type DocumentContent } from '../document.js';
import type { Room } from '../screen.js';
import { advisorCommand, ending, type Invocation } from './next.js';
import { findingsInBrief, listInBrief } from './parts.js';

export function summariseCapture(report: CaptureReport, room: Room, { again }: Invocation): DocumentContent {
  const { outcome, findings, output = '', config, files, queries } = report;
  const searches = count(queries.filter(({ status }) => status !== 'removed').length, 'search', 'searches');
  const others = files.filter((file) => file !== config);
  const changed = [
    ...(files.includes(config) ? [config] : []),
    ...(others.length > 0 ? [count(others.length, 'captured file')] : []),
  ];
  const saved = changed.length > 0 ? `Changed ${list(changed)}.` : `${config} is up to date.`;
  const isWhole = outcome === 'captured';
  const step = isWhole
    ? { purpose: 'measure whether enough rows come back', command: advisorCommand(['evaluate'], { config }) }
    : {
        purpose: 'mend each error, and capture again',
        command: [advisorCommand(['capture'], { config }), ...(again ?? [])].join(' '),
      };
  const isCut = findings.length > room.findings || queries.length > room.items + 1;
  return [
    // The command's own last lines say why it failed, and may be many.
    output !== '' && doc.overflow(doc.code('text', output)),
    doc.group(
      doc.heading(
        1,
        `Captured ${searches}${isWhole ? '' : ', but the capture is incomplete'}.`,
        isWhole ? 'green' : 'red',
      ),
      listInBrief(queries.map(describeQuery), Math.max(1, room.items)),
      doc.paragraph(saved, { isIndented: true }),
    ),
    findingsInBrief(findings, room),
    ending(step, room, isCut && 'every finding and search'),
  ];
}

function describeQuery({ name, status, calls, scopes }: CapturedQuery): string {
  if (status === 'removed') return `${name} is not what the application sends, and was removed.`;
  const filter = scopes.length > 0 ? `for each ${list(scopes)}` : 'with no filter that varies';
  return `${name} searches ${filter} (${count(calls, 'call')}, ${status}).`;
}
