// Describes the report of `advisor generate`. The short form shows the migration's text only for a dry run.
import { extname } from 'node:path';
import {
  count,
  formatDuration,
  formatScore,
  type ApplicationChange,
  type GenerateReport,
} from '../../core/index.js';
import { doc, type DocumentForm, type ReportDocument } from '../document.js';

export function describeGenerateReport(report: GenerateReport, { isLong }: DocumentForm): ReportDocument {
  const { outcome, files, migration, patches = [], application, notes, caveats, findings } = report;
  const isFailed = outcome === 'failed';
  const migrationTexts = migration.map(({ file, text }) => [
    doc.heading(2, file),
    // Drizzle's snapshot and journal repeat the whole schema and its history.
    !file.endsWith('.json') && doc.code(extname(file).slice(1), text.trimEnd()),
  ]);
  const unapplied = patches.filter(({ file }) => !files.includes(file));
  const diffs = (isLong ? patches : unapplied).map(({ file, diff }) => [
    doc.heading(2, `The edit to ${file}`),
    doc.code('diff', diff.trimEnd()),
  ]);
  const changes = application.map((change) => [
    doc.paragraph(instruction(change), { style: 'bold' }),
    doc.code('sql', change.sql),
  ]);
  return {
    conclusion: [
      doc.group(
        doc.heading(1, describeOutcome(report), isFailed ? 'red' : 'green'),
        !isLong && files.map((file) => doc.paragraph(file, { isIndented: true })),
      ),
      [describeRehearsal(report), ...notes].map((text) => doc.paragraph(text)),
      !isFailed && changes,
    ],
    body: [
      !isLong && outcome === 'dry-run' && migrationTexts,
      !isLong && diffs,
      doc.findings(findings),
      doc.caveats(caveats),
      isLong && [migrationTexts, diffs],
    ],
  };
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
  const source = `From report ${report}.`;
  if (!rehearsal) return source;
  const { verdict, reason, builds, recall, fill, p95Ms } = rehearsal;
  const figures =
    recall === null || fill === null || p95Ms === null
      ? ''
      : ` Recall ${formatScore(recall)}, fill ${formatScore(fill)}, p95 ${formatDuration(p95Ms)}.`;
  return `${source} Rehearsed on ${count(builds, 'fresh build')} of each corpus: up, down, up again, measure. Verdict: ${verdict}${reason && `, ${reason}`}.${figures}`;
}

function instruction({ kind, query, file }: ApplicationChange): string {
  const where = `${query} (${file})`;
  if (kind === 'setting') return `In the application, run this before ${where}, in the same transaction:`;
  if (kind === 'statement') return `In the application, replace ${where} with:`;
  return `In the application, when ${where} returns fewer rows than its LIMIT, run:`;
}
