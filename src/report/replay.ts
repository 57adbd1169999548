// What advisor replay gives, and the command that asks for it.
import { posix } from 'node:path';
import {
  count,
  integer,
  joinSections,
  score,
  shellWord,
  type CandidateReport,
  type PlanReport,
  type ReplayedPass,
  type ReplayReport,
  type Report,
  type SliceReport,
} from '../core/index.js';
import { codeBlock, escapeMarkdown, markdownList } from './markdown-syntax.js';
import { Terminal, type TextOptions } from './terminal.js';

const LONG_VECTOR = /'([[{][-+\d.,e:]{24})[-+\d.,e:]{40,}([\]}][/\d]*)'/g;

/** To be run in the config's folder. */
export function replayCommandLine(
  { provenance, candidates }: Report,
  { name }: CandidateReport,
  slice: SliceReport,
  { kind, probe }: PlanReport,
): string {
  const { config = 'advisor.yaml', profile = 'standard', seed } = provenance;
  const folder = posix.dirname(candidates.find(({ file }) => file !== null)?.file ?? 'candidates/*');
  const options = [
    ['config', config === 'advisor.yaml' ? undefined : config],
    ['candidates', folder === 'candidates' ? undefined : folder],
    ['query', slice.query],
    ['corpus', slice.corpus],
    ['slice', slice.name],
    ['probe', probe],
    ['profile', profile === 'standard' ? undefined : profile],
    ['seed', seed],
  ] as const;
  const flags = [
    ...options.flatMap(([flag, value]) =>
      value === undefined ? [] : `--${flag} ${shellWord(String(value))}`,
    ),
    ...(kind === 'forced' ? ['--forced'] : []),
  ];
  const words = name.startsWith('-') ? [...flags, '--', shellWord(name)] : [shellWord(name), ...flags];
  return `advisor replay ${words.join(' ')}`;
}

export function renderReplayText(report: ReplayReport, options: TextOptions): string {
  const terminal = new Terminal(options);
  const isCut = report.passes.some(({ sql }) => sql.search(LONG_VECTOR) >= 0);
  const notes = [...report.caveats, ...(isCut ? ['--format markdown prints the query vector whole.'] : [])];
  return joinSections([
    terminal.styled('bold', titleOf(report)),
    ...report.passes.flatMap((pass, index) => [
      terminal.code(pass.sql.replace(LONG_VECTOR, "'$1...$2'")),
      terminal.paragraph(summaryOf(pass, index)),
      terminal.code(pass.plan),
    ]),
    terminal.styled('bold', resultOf(report)),
    terminal.styled('dim', notes.join(' ')),
  ]);
}

export function renderReplayMarkdown(report: ReplayReport): string {
  return joinSections([
    `# ${escapeMarkdown(titleOf(report))}`,
    ...report.passes.flatMap((pass, index) => [
      codeBlock('sql', pass.sql),
      summaryOf(pass, index),
      codeBlock('text', pass.plan),
    ]),
    escapeMarkdown(resultOf(report)),
    markdownList(report.caveats),
  ]);
}

function titleOf({ candidate, query, corpus, slice, probe, scope, forced }: ReplayReport): string {
  return `${candidate}: probe ${probe} of ${query} / ${corpus} / ${slice}${scope && `, for ${scope}`}${forced ? ', with the vector index forced' : ''}`;
}

function summaryOf({ rows, scannedRows, buffers }: ReplayedPass, index: number): string {
  const scan = scannedRows > 0 ? `, of ${integer(scannedRows)} from a vector index` : '';
  return `The ${index === 0 ? 'statement' : 'fallback'} returned ${count(rows, 'row')}${scan}, and touched ${count(buffers, 'buffer')}:`;
}

function resultOf({ rows, trueRows, fill, recall, k, leaks }: ReplayReport): string {
  const leaked = leaks > 0 ? ` ${count(leaks, 'row')} came from outside the scope.` : '';
  return `${count(rows, 'row')}, where the true answer has ${integer(trueRows)}: fill ${score(fill)}, recall@${k} ${score(recall)}.${leaked}`;
}
