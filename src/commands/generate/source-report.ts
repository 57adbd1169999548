// Finds the stored report that a migration is generated from, checks that it is current, and picks the candidate.
import { existsSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { basename, dirname, join, posix, resolve } from 'node:path';
import {
  AdvisorError,
  BASELINE,
  didYouMean,
  list,
  listChoices,
  minBy,
  needsMigration,
  shellWord,
  type AuditReport,
  type CandidateReport,
  type Report,
} from '../../core/index.js';
import { errorIn, fileRef, listFolder, type Project } from '../../project/index.js';
import { readAnyReport } from '../report.js';

export type SourceReport = Report & { readonly file: string };
export type SourceAudit = AuditReport & { readonly file: string };

interface CandidateChoice {
  readonly candidate?: string;
  readonly force?: boolean;
  readonly migration?: boolean;
}

const EVALUATE_AGAIN = 'run advisor evaluate again';

/** Names the candidate's folder if need be: plain `advisor evaluate` reads only candidates/, and would miss what `suggest` wrote. */
export function evaluateAgainHelp(candidateFile: string | null | undefined): string {
  const folder = candidateFile ? posix.dirname(candidateFile) : 'candidates';
  return folder === 'candidates' ? EVALUATE_AGAIN : `run advisor evaluate ${shellWord(folder)}`;
}

/** Reads the named report, or else the newest under `reports/`. */
export async function readSourceReport(
  root: string,
  named: string | undefined,
): Promise<SourceReport | SourceAudit> {
  if (named !== undefined) {
    const isFolder = (await stat(named).catch(() => undefined))?.isDirectory();
    return readReportInProject(root, resolve(named, isFolder ? 'report.json' : ''));
  }
  const folder = fileRef(root, 'reports');
  const runs = existsSync(folder.path) ? await listFolder(folder) : [];
  const paths = runs
    .map(({ name }) => join(folder.path, name, 'report.json'))
    .filter((path) => existsSync(path));
  if (paths.length === 0) {
    const help = 'run advisor evaluate first, or name a report.json with --report';
    throw errorIn(folder, 'there is no report to write a migration from', help);
  }
  const dated = [];
  for (const path of paths) dated.push({ path, time: await readCreationTime(path) });
  return readReportInProject(root, minBy(dated, ({ time }) => -time).path);
}

/**
 * Reads `createdAt`, because a git checkout resets file times. A damaged report is dated by its file time,
 * so that if it is the newest the user gets an error, and not a migration from an older report.
 */
async function readCreationTime(path: string): Promise<number> {
  const text = await readFile(path, 'utf8').catch(() => '');
  return Date.parse(/"createdAt":\s*"([^"]+)"/.exec(text)?.[1] ?? '') || (await stat(path)).mtimeMs;
}

/** Like `readAnyReport`, but errors give the path from the config's folder and advise a new run. */
async function readReportInProject(root: string, name: string): Promise<SourceReport | SourceAudit> {
  const { path, file } = fileRef(root, name);
  try {
    return { ...(await readAnyReport(path)), file };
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

/** Refuses a report whose input files have changed since. A new candidate file is allowed, as it affects no figure. */
export function checkReportIsCurrent(report: SourceReport, project: Project): void {
  const differences = findChangedInputs(report, project);
  if (differences.length === 0) return;
  const shown =
    differences.length > 4
      ? [...differences.slice(0, 3), `${differences.length - 3} more files differ`]
      : differences;
  const help = evaluateAgainHelp(report.candidates.find(({ file }) => file !== null)?.file);
  throw errorIn(report, `this report is out of date: ${list(shown)}`, help);
}

/** Says of each input file that differs from the report's how it does. */
export function findChangedInputs(report: SourceReport, project: Project): string[] {
  const then = report.provenance.inputs;
  const now = project.inputs;
  const candidates = project.candidates.map((candidate) => candidate.source?.file);
  return [
    ...Object.keys(then).flatMap((name) =>
      then[name] === now[name] ? [] : `${name} ${name in now ? 'has changed' : 'is no longer read'}`,
    ),
    ...Object.keys(now).flatMap((name) =>
      name in then || candidates.includes(name) ? [] : `${name} is new`,
    ),
  ];
}

/** Picks the candidate that the user named, by name or file, or else the recommended one. Throws if it may not be used. */
export function chooseReportedCandidate(
  report: SourceReport,
  { candidate: asked, force = false, migration = true }: CandidateChoice,
): CandidateReport {
  const { candidates, recommendation } = report;
  const refuse = (message: string, help: string) => errorIn(report, message, help);

  const name = asked ?? (migration ? recommendation.candidate : chooseWithoutMigration(report));
  if (name === null) {
    const { closest } = recommendation;
    const forced = closest === null ? '' : `, or name one with --force: ${closest} came closest`;
    throw refuse('nothing passes in this report, so it recommends nothing', `try other candidates${forced}`);
  }
  const named = (wanted: string) => candidates.find((each) => each.name === wanted);
  const reported = named(name) ?? named(basename(name).replace(/\.sql$/i, ''));
  if (!reported) {
    const names = candidates.map((each) => each.name);
    const help =
      didYouMean(name, names) ?? `${listChoices(names, 'candidate')}. For another, ${EVALUATE_AGAIN}`;
    throw refuse(`this report has no candidate named ${name}`, help);
  }
  if (reported.verdict === 'invalid') {
    const help = `correct it, and ${evaluateAgainHelp(reported.file)}`;
    throw refuse(`${reported.name} is invalid: ${reported.reason}`, help);
  }
  if (report.findings.some(({ rule, candidate }) => rule === 'scope-leak' && candidate === reported.name)) {
    const help = 'correct its filter. Even --force does not write such a candidate';
    throw refuse(`${reported.name} returns rows that the application's filters rule out`, help);
  }
  if (reported.verdict !== 'pass' && reported.verdict !== 'unproven' && !force) {
    const message = `${reported.name} did not pass. Its verdict is ${reported.verdict}: ${reported.reason}`;
    throw refuse(message, 'choose a candidate that passed, or give --force');
  }
  if (!migration && reported.changes.some(needsMigration)) {
    throw refuse(
      `${reported.name} needs a migration`,
      'leave out --no-migration, or choose another candidate',
    );
  }
  return reported;
}

/** The recommended candidate if it changes only the application, and else the one that does so with the least work. */
function chooseWithoutMigration(report: SourceReport): string {
  const { candidates, recommendation } = report;
  const usable = candidates.filter(
    ({ name, verdict, changes }) =>
      !changes.some(needsMigration) &&
      (verdict === 'pass' ||
        (verdict === 'unproven' && name !== BASELINE) ||
        name === recommendation.candidate),
  );
  if (usable.length === 0) {
    const message = 'no candidate of this report passes without a migration';
    throw errorIn(report, message, 'run advisor suggest --no-migration');
  }
  const passing = usable.filter(({ verdict }) => verdict === 'pass');
  const cheapest = minBy(
    passing.length > 0 ? passing : usable,
    ({ atSize, work }) => atSize?.work ?? work ?? 0,
  );
  return (usable.find(({ name }) => name === recommendation.candidate) ?? cheapest).name;
}
