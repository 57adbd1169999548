import { extname } from 'node:path';
import {
  count,
  formatDuration,
  joinSections,
  score,
  type ApplicationChange,
  type GenerateReport,
} from '../core/index.js';
import { oneLine } from './figures.js';
import { codeBlock, escapeMarkdown, markdownList } from './markdown-syntax.js';
import { findingItem } from './markdown.js';
import { Terminal, type TextOptions } from './terminal.js';

export function renderGenerateText(report: GenerateReport, options: TextOptions): string {
  const { outcome, files, migration, application, notes, caveats, findings } = report;
  const terminal = new Terminal(options);
  return joinSections([
    ...(outcome === 'dry-run' ? migration : []).map(
      ({ file, text }) => `${terminal.paint('bold', oneLine(file))}\n\n${terminal.code(text.trimEnd())}`,
    ),
    ...findings.map((finding) => terminal.finding(finding, finding.query)),
    ...caveats.map((caveat) => terminal.caveat(caveat)),
    [
      terminal.styled(outcome === 'failed' ? 'red' : 'green', headline(report)),
      ...files.map((file) => `  ${oneLine(file)}`),
    ].join('\n'),
    terminal.paragraph(rehearsalOf(report)),
    ...notes.map((note) => terminal.paragraph(note)),
    ...(outcome === 'failed' ? [] : application).map(
      (change) => `${terminal.styled('bold', instruction(change))}\n\n${terminal.code(change.sql)}`,
    ),
  ]);
}

export function renderGenerateMarkdown(report: GenerateReport): string {
  const { outcome, migration, application, notes, caveats, findings } = report;
  return joinSections([
    `# ${escapeMarkdown(headline(report))}`,
    escapeMarkdown(rehearsalOf(report)),
    findings.map(findingItem).join('\n'),
    markdownList([...notes, ...caveats]),
    ...(outcome === 'failed' ? [] : application).flatMap((change) => [
      escapeMarkdown(instruction(change)),
      codeBlock('sql', change.sql),
    ]),
    ...migration.flatMap(({ file, text }) => [
      `## ${escapeMarkdown(file)}`,
      codeBlock(extname(file).slice(1), text.trimEnd()),
    ]),
  ]);
}

function headline({ outcome, candidate, format, application }: GenerateReport): string {
  const what = `the ${format ?? ''} migration for ${candidate}`;
  switch (outcome) {
    case 'written':
      return `Wrote ${what}`;
    case 'dry-run':
      return `Dry run: ${what} was not written`;
    case 'failed':
      return `Nothing was written: ${what} failed its rehearsal`;
    case 'no-migration':
      return `No migration is needed: ${candidate} changes ${application.length > 0 ? 'only the application' : 'nothing'}`;
  }
}

function rehearsalOf({ report, rehearsal }: GenerateReport): string {
  const source = `From report ${report}.`;
  if (!rehearsal) return source;
  const { verdict, reason, builds, recall, fill, p95Ms } = rehearsal;
  const figures =
    recall === null || fill === null || p95Ms === null
      ? ''
      : ` Recall ${score(recall)}, fill ${score(fill)}, p95 ${formatDuration(p95Ms)}.`;
  return `${source} Rehearsed on ${count(builds, 'fresh build')} of each corpus: up, measure, down, up again. Verdict: ${verdict}${reason && `, ${reason}`}.${figures}`;
}

function instruction({ kind, query, file }: ApplicationChange): string {
  const where = `${query} (${file})`;
  if (kind === 'setting') return `In the application, run this before ${where}, in the same transaction:`;
  if (kind === 'statement') return `In the application, replace ${where} with:`;
  return `In the application, when ${where} returns fewer rows than its LIMIT, run:`;
}
