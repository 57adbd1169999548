// The report that a migration rests on.
import { existsSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { basename, dirname, join, posix, resolve } from 'node:path';
import {
  AdvisorError,
  didYouMean,
  list,
  minBy,
  shellWord,
  type CandidateReport,
  type Report,
} from '../../core/index.js';
import { errorIn, fileRef, listFolder, type Project } from '../../project/index.js';
import { readReport } from '../report.js';

export type SourceReport = Report & { readonly file: string };
export type ReportEntry = CandidateReport;

const EVALUATE_AGAIN = 'run advisor evaluate again';

/** Plain `advisor evaluate` reads only `candidates`, and so would pass over what `suggest` wrote. */
export function evaluateAgainHelp(candidateFile: string | null | undefined): string {
  const folder = candidateFile ? posix.dirname(candidateFile) : 'candidates';
  return folder === 'candidates' ? EVALUATE_AGAIN : `run advisor evaluate ${shellWord(folder)}`;
}

/** The report that is named, or else the newest under `reports/`. */
export async function readSourceReport(root: string, named: string | undefined): Promise<SourceReport> {
  if (named !== undefined) {
    const isFolder = (await stat(named).catch(() => undefined))?.isDirectory();
    return readAt(root, resolve(named, isFolder ? 'report.json' : ''));
  }
  const folder = fileRef(root, 'reports');
  const runs = existsSync(folder.path) ? await listFolder(folder) : [];
  const paths = runs
    .map(({ name }) => join(folder.path, name, 'report.json'))
    .filter((path) => existsSync(path));
  if (paths.length === 0) {
    throw errorIn(
      folder,
      'there is no report to write a migration from',
      'run advisor evaluate first, or name a report.json with --report',
    );
  }
  const dated = [];
  for (const path of paths) dated.push({ path, time: await timeOf(path) });
  return readAt(root, minBy(dated, ({ time }) => -time).path);
}

/** A checkout resets file times. They serve only for a damaged report, which must not let an older one pass for it. */
async function timeOf(path: string): Promise<number> {
  const text = await readFile(path, 'utf8').catch(() => '');
  return Date.parse(/"createdAt":\s*"([^"]+)"/.exec(text)?.[1] ?? '') || (await stat(path)).mtimeMs;
}

/** Here errors name the file from the config's folder, and a new run mends whatever is wrong with it. */
async function readAt(root: string, name: string): Promise<SourceReport> {
  const { path, file } = fileRef(root, name);
  try {
    return { ...(await readReport(path)), file };
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    const { message, help } = error;
    throw errorIn({ file }, message, existsSync(path) ? `${EVALUATE_AGAIN}, or ${help}` : help);
  }
}

/** The folder that the report's candidates came from. */
export function findCandidatesFolder({ candidates }: SourceReport, root: string): string | undefined {
  const file = candidates.find((each) => each.file !== null)?.file;
  const folder = file ? dirname(resolve(root, file)) : undefined;
  return folder !== undefined && existsSync(folder) ? folder : undefined;
}

/** Refuses a report that was measured on other files than today's. A new candidate file changes nothing in it. */
export function checkReportIsCurrent(evidence: SourceReport, project: Project): void {
  const then = evidence.provenance.inputs;
  const now = project.inputs;
  const candidates = project.candidates.map(({ source }) => source?.file);
  const differences = [
    ...Object.keys(then).flatMap((name) =>
      then[name] === now[name] ? [] : `${name} ${name in now ? 'has changed' : 'is no longer read'}`,
    ),
    ...Object.keys(now).flatMap((name) =>
      name in then || candidates.includes(name) ? [] : `${name} is new`,
    ),
  ];
  if (differences.length === 0) return;
  const shown =
    differences.length > 4
      ? [...differences.slice(0, 3), `${differences.length - 3} more files differ`]
      : differences;
  const help = evaluateAgainHelp(evidence.candidates.find(({ file }) => file !== null)?.file);
  throw errorIn(evidence, `this report is out of date: ${list(shown)}`, help);
}

/** The candidate that is asked for by its name or its file, or else the recommended one. */
export function chooseReportedCandidate(
  evidence: SourceReport,
  asked: string | undefined,
  force: boolean,
): ReportEntry {
  const { candidates, recommendation } = evidence;
  const refuse = (message: string, help: string) => errorIn(evidence, message, help);

  const name = asked ?? recommendation.candidate;
  if (name === null) {
    const { closest } = recommendation;
    const forced = closest === null ? '' : `, or name one with --force: ${closest} came closest`;
    throw refuse('nothing passes in this report, so it recommends nothing', `try other candidates${forced}`);
  }
  const named = (wanted: string) => candidates.find((each) => each.name === wanted);
  const entry = named(name) ?? named(basename(name).replace(/\.sql$/i, ''));
  if (!entry) {
    const names = candidates.map((each) => each.name);
    const help = didYouMean(name, names) ?? `it has ${list(names)}; for another, ${EVALUATE_AGAIN}`;
    throw refuse(`this report has no candidate named ${name}`, help);
  }
  if (entry.verdict === 'invalid') {
    throw refuse(
      `${entry.name} is invalid: ${entry.reason}`,
      `correct it, and ${evaluateAgainHelp(entry.file)}`,
    );
  }
  if (evidence.findings.some(({ rule, candidate }) => rule === 'scope-leak' && candidate === entry.name)) {
    throw refuse(
      `${entry.name} returns rows from outside the scope`,
      'correct its filter: not even --force excuses that',
    );
  }
  if (entry.verdict !== 'pass' && !force) {
    const message = `${entry.name} did not pass, its verdict is ${entry.verdict}: ${entry.reason}`;
    throw refuse(message, 'choose a candidate that passed, or give --force');
  }
  return entry;
}
