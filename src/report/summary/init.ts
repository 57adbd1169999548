// The summary of `advisor init`: what it found and wrote, and what to run next.
import type { InitReport } from '../../core/index.js';
import { doc, type DocumentContent } from '../document.js';
import type { Room } from '../screen.js';
import { ending } from './next.js';
import { findingsInBrief, listInBrief, nameSome } from './parts.js';

export function summariseInit(report: InitReport, room: Room): DocumentContent {
  const { findings, files, vectorColumns, queries, advice, next } = report;
  const found = [
    ...queries.map(({ name, sql }) => `Query ${name}: ${sql}`),
    ...vectorColumns.map((column) => `Vector column: ${column}`),
  ];
  const isCut = findings.length > room.findings || found.length > room.items + 1;
  const step = next.length > 0 ? { purpose: 'run', command: next.join('\n') } : undefined;
  return [
    doc.group(
      doc.heading(1, `Wrote ${nameSome(files, room.isVerbose ? Infinity : undefined)}.`),
      listInBrief(found, Math.max(1, room.items)),
    ),
    findingsInBrief(findings, room),
    doc.paragraph(advice.replace(/ Then run:$/, '').replace(/:$/, '.')),
    ending(step, room, isCut && 'every finding and query'),
  ];
}
