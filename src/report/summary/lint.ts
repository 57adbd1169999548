// The summary of `advisor lint`.
import { count, list, type LintReport } from '../../core/index.js';
import { doc, type DocumentContent } from '../document.js';
import type { Room } from '../screen.js';
import { caveatsInBrief } from './caveats.js';
import { afterLint, ending, type Invocation } from './next.js';
import { countBySeverity, findingsInBrief, listInBrief } from './parts.js';

type LintedQuery = LintReport['queries'][number];

const BASIS = 'This rests on the schema and the plans alone. No rows were searched.';

export function summariseLint(report: LintReport, room: Room, invocation: Invocation): DocumentContent {
  const { findings, caveats, queries } = report;
  const hasError = findings.some(({ severity }) => severity === 'error');
  const isFine = ({ indexes, exactOnPurpose }: LintedQuery) => Number(exactOnPurpose || indexes.length > 0);
  const uses = queries.toSorted((a, b) => isFine(a) - isFine(b)).map(describeUsableIndexes);
  const names = queries.map(({ name }) => name);
  const isCut = findings.length > room.findings || queries.length > room.items + 1;
  return [
    doc.group(
      doc.heading(1, countBySeverity(findings).join(', ') || 'No findings', hasError ? 'red' : 'green'),
      listInBrief(uses, Math.max(1, room.items)),
    ),
    findingsInBrief(findings, room, { showsFixes: true }),
    doc.group(doc.paragraph(BASIS), caveatsInBrief(caveats, names, room)),
    ending(afterLint(report, invocation), room, isCut && 'every finding and query'),
  ];
}

function describeUsableIndexes({ name, indexes, exactOnPurpose, indexUseUnknown }: LintedQuery): string {
  if (exactOnPurpose) return `Query ${name} is an exact search on purpose.`;
  if (indexes.length === 0 && indexUseUnknown) {
    return `Query ${name} could not be checked: its plan does not show whether it can use a vector index.`;
  }
  if (indexes.length === 0) {
    return `Query ${name} has no vector index that it can use, so it is an exact search.`;
  }
  return `Query ${name} can use ${indexes.length > 3 ? count(indexes.length, 'vector index', 'vector indexes') : list(indexes)}.`;
}
