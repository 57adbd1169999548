// Steps and comments as text.
import wrapAnsi from 'wrap-ansi';
import { oneLine } from '../../../report/index.js';
import { allSteps, type MigrationStages, type MigrationStep } from '../steps/step.js';

const WIDTH = 95;

/** A runner takes a comment that starts so for an order. */
const MARKER = /^(\+goose|migrate:|squawk-|advisor:|(up|down|undo|rollback)\b|pg-delta:)/i;

/** squawk takes a timeout of 0 for one that was forgotten. */
const NO_TIMEOUTS =
  '-- squawk-ignore-file require-lock-timeout, require-statement-timeout -- a timeout would abandon a concurrent build';

/** Paragraphs as a comment. Nothing in them can end it. */
export function commentBlock(mark: string, paragraphs: readonly string[]): string {
  const linesOf = (paragraph: string) =>
    paragraph.includes('\n')
      ? paragraph.split('\n').map(oneLine)
      : wrapAnsi(oneLine(paragraph), WIDTH).split('\n');
  return paragraphs
    .map((paragraph) =>
      linesOf(paragraph)
        .map((line) => `${mark} ${MARKER.test(line) ? '. ' : ''}${line}`.trimEnd())
        .join('\n'),
    )
    .join(`\n${mark}\n`);
}

/** Each step that is explained starts a paragraph. */
export function printSteps(
  mark: string,
  steps: readonly MigrationStep[],
  print: (step: MigrationStep) => string,
): string {
  return steps
    .flatMap((step, index) => [
      ...(step.why === undefined ? [] : [...(index > 0 ? [''] : []), commentBlock(mark, [step.why])]),
      ...(step.declaration ?? []).map((line) => `${mark} ${oneLine(line)}`),
      print(step),
    ])
    .join('\n');
}

export function printSql(
  steps: readonly MigrationStep[],
  { isLong }: Pick<MigrationStages, 'isLong'>,
  enclose = (statement: string) => statement,
): string {
  const statements = printSteps('--', steps, ({ sql, kind, waives }) => {
    const waiver = waives ? `-- squawk-ignore ${waives.rule} -- ${waives.reason}\n` : '';
    return enclose(`${waiver}${sql}${kind === 'yields' ? '\n\\gexec' : ';'}`);
  });
  return isLong ? `${NO_TIMEOUTS}\n${statements}` : statements;
}

export function printStages(stages: MigrationStages, enclose?: (statement: string) => string): string {
  return printSql(allSteps(stages), stages, enclose);
}
