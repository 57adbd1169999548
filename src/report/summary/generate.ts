// The summary of `advisor generate`. It has the migration's text only after a dry run, or in the verbose form.
import { extname } from 'node:path';
import {
  count,
  describeScore,
  formatDuration,
  groupBy,
  hundredths,
  type ApplicationChange,
  type GenerateReport,
} from '../../core/index.js';
import { doc, type DocumentContent } from '../document.js';
import type { Room } from '../screen.js';
import { caveatsInBrief } from './caveats.js';
import { afterGenerate, ending, type Invocation } from './next.js';
import { countOtherFindings, findingsInBrief, listInBrief, nameSome } from './parts.js';

export function summariseGenerate(
  report: GenerateReport,
  room: Room,
  invocation: Invocation,
): DocumentContent {
  const { outcome, files, migration, patches = [], application, notes, caveats, findings } = report;
  const isFailed = outcome === 'failed';
  const isDryRun = outcome === 'dry-run';
  const texts = migration.map(({ file, text }) => [
    doc.heading(2, file),
    // Drizzle's snapshot and journal repeat the whole schema and its history.
    !file.endsWith('.json') && doc.code(extname(file).slice(1), text.trimEnd()),
  ]);
  const diffs = patches
    .filter(({ file }) => room.isVerbose ?? !files.includes(file))
    .map(({ file, diff }) => [doc.heading(2, `The edit to ${file}`), doc.code('diff', diff.trimEnd())]);
  const changes = groupBy(application, ({ kind, sql }) => `${kind} ${sql}`).map((alike) =>
    doc.group(doc.paragraph(instruction(alike), { style: 'bold' }), doc.code('sql', alike[0].sql)),
  );
  const isShown = ({ severity }: { severity: string }) => room.isVerbose ?? severity !== 'note';
  const names = application.map(({ query }) => query);
  return [
    doc.overflow((isDryRun || room.isVerbose) && texts, diffs),
    doc.group(
      doc.heading(1, describeOutcome(report), isFailed ? 'red' : report.proven ? 'green' : 'yellow'),
      listInBrief(files, Math.max(3, room.items)),
    ),
    findingsInBrief(findings.filter(isShown), room),
    // The notes give the order of a deployment, so none is left out.
    doc.overflow(doc.list(notes, { isBulleted: true }), !isFailed && changes),
    doc.group(
      doc.paragraph(describeRehearsal(report)),
      countOtherFindings(findings.filter((each) => !isShown(each))),
      caveatsInBrief(caveats, names, room),
    ),
    ending(
      afterGenerate(report, invocation),
      room,
      outcome === 'written'
        ? "every finding, and the migration's text"
        : findings.length > 0 && 'every finding',
    ),
  ];
}

function describeOutcome({ outcome, candidate, format, application, later }: GenerateReport): string {
  const migration = `the ${format ?? ''} migration for ${candidate}`;
  switch (outcome) {
    case 'written':
      return `Wrote ${migration}`;
    case 'dry-run':
      return `Dry run: ${migration} was not written`;
    case 'failed':
      return `Nothing was written: ${migration} failed its rehearsal`;
    case 'no-migration':
      if (later) return `No migration is needed yet: ${candidate} changes the application first`;
      return `No migration is needed: ${application.length > 0 ? `${candidate} changes only the application` : 'there is nothing to change'}`;
  }
}

function describeRehearsal({ report, rehearsal }: GenerateReport): string {
  if (!rehearsal) return `This rests on report ${report}.`;
  const { verdict, reason, builds, recall, fill, p95Ms } = rehearsal;
  const figures =
    recall === null || fill === null || p95Ms === null
      ? ''
      : ` The worst search got ${describeScore('fill', fill)} and ${hundredths(recall)}% of the nearest (p95 ${formatDuration(p95Ms)}).`;
  return `Rehearsed up, down and up again on test rows, with ${count(builds, 'index build')}. Verdict: ${verdict}${reason && `, ${reason}`}.${figures}`;
}

function instruction(changes: readonly [ApplicationChange, ...ApplicationChange[]]): string {
  const [{ kind }] = changes;
  const where = nameSome(
    changes.map(({ query, file }) => `${query} (${file})`),
    Infinity,
  );
  if (kind === 'setting') return `In the application, run this before ${where}, in the same transaction:`;
  if (kind === 'statement') return `In the application, replace ${where} with:`;
  return `In the application, when ${where} returns fewer rows than its LIMIT, run:`;
}
