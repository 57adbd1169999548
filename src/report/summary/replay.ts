// The summary of `advisor replay`. Only the verbose form has the whole query vector, so that its script can be run.
import {
  BASELINE,
  count,
  describeScore,
  formatInteger,
  type ReplayedPass,
  type ReplayReport,
} from '../../core/index.js';
import { doc, type DocumentContent } from '../document.js';
import type { Room } from '../screen.js';
import { caveatsInBrief } from './caveats.js';
import { advisorCommand, ending, type Invocation } from './next.js';
import { scopeAsSubject } from './parts.js';

export function summariseReplay(report: ReplayReport, room: Room, invocation: Invocation): DocumentContent {
  const { passes, caveats, query, corpus, fill, leaks } = report;
  const step =
    fill < 1 || leaks > 0
      ? { purpose: 'search for a fix', command: advisorCommand(['suggest'], invocation) }
      : {
          purpose: 'since one search proves little, measure many',
          command: advisorCommand(['evaluate'], invocation),
        };
  return [
    doc.group(
      doc.heading(1, describeResult(report)),
      doc.paragraph(describeSearch(report), { isIndented: true }),
      room.isVerbose &&
        doc.paragraph(`It is probe ${report.probe} of the slice "${report.slice}".`, { isIndented: true }),
    ),
    passes.map((pass, index) => [
      room.isVerbose && doc.code('sql', pass.sql),
      doc.group(
        doc.paragraph(describePass(pass, index === 0 ? 'statement' : 'fallback')),
        doc.code('text', room.isVerbose ? pass.plan : planInBrief(pass.plan, room.codeLines / passes.length)),
      ),
    ]),
    caveatsInBrief(caveats, [query, corpus], room),
    ending(step, room, 'the whole plan, and a script that repeats the search in psql'),
  ];
}

function describeResult({ query, scope, rows, trueRows, recall, k, leaks }: ReplayReport): string {
  const leaked = leaks > 0 ? ` ${count(leaks, 'row')} came back that the filter should keep out.` : '';
  return `In ${query}, ${scopeAsSubject(scope)} gets ${formatInteger(rows)} of ${count(trueRows, 'row')}, and ${describeScore('recall', recall, k)}.${leaked}`;
}

function describeSearch({ candidate, corpus, forced }: ReplayReport): string {
  const change = candidate === BASELINE ? 'no fix applied' : `the candidate ${candidate}`;
  return `This is one search on the test rows "${corpus}", with ${change}${forced ? ', and with the vector index forced' : ''}.`;
}

function describePass({ rows, scannedRows, buffers }: ReplayedPass, subject: string): string {
  const scan = scannedRows > 0 ? `, of ${formatInteger(scannedRows)} from a vector index` : '';
  return `The ${subject} returned ${count(rows, 'row')}${scan}, and touched ${count(buffers, 'buffer')}:`;
}

/** The plan's nodes and filters without their estimates, each cut to the width of a screen. */
function planInBrief(plan: string, mostLines: number): string {
  const lines = plan
    .split('\n')
    .filter((line) => !/^\s*[\w ]+:/.test(line) || /Filter:|Cond:/.test(line))
    .map((line) => line.replace(/cost=\S+ /, ''))
    .map((line) => (line.length > 76 ? `${line.slice(0, 73)}...` : line));
  const most = Math.max(1, Math.floor(mostLines));
  return [...lines.slice(0, most), ...(lines.length > most ? ['...'] : [])].join('\n');
}
