// Describes the report of `advisor replay`. The short form abbreviates the query vector.
import { count, formatInteger, formatScore, type ReplayedPass, type ReplayReport } from '../../core/index.js';
import { doc, type DocumentForm, type ReportDocument } from '../document.js';

/** A long dense or sparse vector literal. The groups are its first characters and its end. */
const LONG_VECTOR = /'([[{][-+\d.,e:]{24})[-+\d.,e:]{40,}([\]}][/\d]*)'/g;

export function describeReplayReport(report: ReplayReport, { isLong }: DocumentForm): ReportDocument {
  const { passes, caveats } = report;
  const hasLongVector = passes.some(({ sql }) => sql.search(LONG_VECTOR) >= 0);
  const notes = hasLongVector ? [...caveats, '--format markdown prints the query vector whole.'] : caveats;
  return {
    body: [
      doc.heading(1, describeProbe(report)),
      passes.map((pass, index) => [
        doc.code('sql', isLong ? pass.sql : pass.sql.replace(LONG_VECTOR, "'$1...$2'")),
        doc.paragraph(describePass(pass, index === 0 ? 'statement' : 'fallback')),
        doc.code('text', pass.plan),
      ]),
      doc.paragraph(describeResult(report), { style: 'bold' }),
      isLong ? doc.caveats(caveats) : doc.paragraph(notes.join(' '), { style: 'dim' }),
    ],
  };
}

function describeProbe({ candidate, query, corpus, slice, probe, scope, forced }: ReplayReport): string {
  return `${candidate}: probe ${probe} of ${query} / ${corpus} / ${slice}${scope && `, for ${scope}`}${forced ? ', with the vector index forced' : ''}`;
}

function describePass({ rows, scannedRows, buffers }: ReplayedPass, subject: string): string {
  const scan = scannedRows > 0 ? `, of ${formatInteger(scannedRows)} from a vector index` : '';
  return `The ${subject} returned ${count(rows, 'row')}${scan}, and touched ${count(buffers, 'buffer')}:`;
}

function describeResult({ rows, trueRows, fill, recall, k, leaks }: ReplayReport): string {
  const leaked = leaks > 0 ? ` ${count(leaks, 'row')} came from outside the scope.` : '';
  return `${count(rows, 'row')}, where the true answer has ${formatInteger(trueRows)}: fill ${formatScore(fill)}, recall@${k} ${formatScore(recall)}.${leaked}`;
}
