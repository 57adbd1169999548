// Describes the report of `advisor generate`. The short form shows the migration's text only for a dry run.
import { extname } from 'node:path';
import {
  count,
  formatDuration,
  formatScore,
  type ApplicationChange,
  type GenerateReport,
} from '../../core/index.js';
import type { DocumentContent, DocumentForm, ReportDocument } from '../document.js';

export function describeGenerateReport(report: GenerateReport, { isLong }: DocumentForm): ReportDocument {
  const { outcome, files, migration, application, notes, caveats, findings } = report;
  const isFailed = outcome === 'failed';
  const migrationTexts = migration.map(({ file, text }): DocumentContent => [
    { type: 'heading', level: 2, text: file },
    { type: 'code', language: extname(file).slice(1), text: text.trimEnd() },
  ]);
  const headline: DocumentContent = [
    { type: 'heading', level: 1, text: describeOutcome(report), style: isFailed ? 'red' : 'green' },
    !isLong && files.map((file) => ({ type: 'paragraph', text: file, isIndented: true })),
  ];
  return {
    conclusion: [
      { type: 'group', content: headline },
      [describeRehearsal(report), ...notes].map((text) => ({ type: 'paragraph', text })),
      !isFailed &&
        application.map((change) => [
          { type: 'paragraph', text: instruction(change), style: 'bold' },
          { type: 'code', language: 'sql', text: change.sql },
        ]),
    ],
    body: [
      !isLong && outcome === 'dry-run' && migrationTexts,
      { type: 'findings', findings },
      { type: 'caveats', items: caveats },
      isLong && migrationTexts,
    ],
  };
}

function describeOutcome({ outcome, candidate, format, application }: GenerateReport): string {
  const migration = `the ${format ?? ''} migration for ${candidate}`;
  switch (outcome) {
    case 'written':
      return `Wrote ${migration}`;
    case 'dry-run':
      return `Dry run: ${migration} was not written`;
    case 'failed':
      return `Nothing was written: ${migration} failed its rehearsal`;
    case 'no-migration':
      return `No migration is needed: ${candidate} changes ${application.length > 0 ? 'only the application' : 'nothing'}`;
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
  return `${source} Rehearsed on ${count(builds, 'fresh build')} of each corpus: up, measure, down, up again. Verdict: ${verdict}${reason && `, ${reason}`}.${figures}`;
}

function instruction({ kind, query, file }: ApplicationChange): string {
  const where = `${query} (${file})`;
  if (kind === 'setting') return `In the application, run this before ${where}, in the same transaction:`;
  if (kind === 'statement') return `In the application, replace ${where} with:`;
  return `In the application, when ${where} returns fewer rows than its LIMIT, run:`;
}
