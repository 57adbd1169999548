// The summary of the comparison of two stored reports.
import { count, list, shellWord } from '../../core/index.js';
import { candidateTitle, describeComparedRuns, diffHeadline } from '../describe/diff.js';
import type { CandidateDiff, DiffReport } from '../diff.js';
import { doc, type DocumentContent } from '../document.js';
import type { Room } from '../screen.js';
import { ending, type Invocation } from './next.js';
import { listInBrief } from './parts.js';

const CHANGES = { worse: 'worse', mixed: 'both better and worse', better: 'better' } as const;

export function summariseDiff(diff: DiffReport, room: Room, { report }: Invocation): DocumentContent {
  const most = Math.max(3, room.items);
  const isSame = (each: CandidateDiff) => Number(each.before === each.after && countChanges(each) === '');
  const lines = diff.candidates
    .toSorted((a, b) => isSame(a) - isSame(b))
    .map((each) => candidateTitle(each) + countChanges(each));
  const command = `advisor report ${shellWord(report ?? '')}`;
  return [
    doc.group(doc.heading(1, diffHeadline(diff)), listInBrief(lines, most)),
    doc.group(doc.paragraph(describeComparedRuns(diff)), listInBrief(diff.differences, most)),
    ending(
      report === undefined ? undefined : { purpose: 'read what the later run recommends', command },
      room,
      'the figures before and after',
    ),
  ];
}

function countChanges({ slices }: CandidateDiff): string {
  const counts = Object.entries(CHANGES).flatMap(([wanted, words]) => {
    const { length } = slices.filter(({ change }) => change === wanted);
    return length > 0 ? `${count(length, 'kind of search is', 'kinds of search are')} ${words}` : [];
  });
  return counts.length > 0 ? `; ${list(counts)}` : '';
}
