// The folder of suggested candidates. Each run replaces the last one's files, and keeps any that were edited.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { AdvisorError, freeName } from '../../core/index.js';
import {
  fileRef,
  hashText,
  listFolder,
  parseCandidate,
  readText,
  type Candidate,
  type FileRef,
  type Project,
} from '../../project/index.js';
import { checkWritable, writeFileSet } from '../write-files.js';

export interface CandidateFolder extends FileRef {
  /** File names: those that an earlier run wrote, and all others. */
  readonly stale: readonly string[];
  readonly kept: readonly string[];
}

const SIGNATURE = /^-- Written by advisor suggest \(([\da-f]{8})\)\..*\n\n/;

const CANDIDATE_FILES = { what: 'the candidate', help: 'name a folder that can be written to' };

/** @throws AdvisorError where candidates could not be written to it, so that no search is wasted. */
export async function readCandidateFolder(root: string, path: string): Promise<CandidateFolder> {
  const folder = fileRef(root, path);
  checkWritable(folder.path, [], CANDIDATE_FILES);
  const [stale, kept]: [string[], string[]] = [[], []];
  for (const { name } of existsSync(folder.path) ? await listFolder(folder) : []) {
    const source = await readText(fileRef(root, join(folder.path, name))).catch((error: unknown) => {
      if (!(error instanceof AdvisorError)) throw error;
    });
    const text = source?.text ?? '';
    (text === signed(name, text.replace(SIGNATURE, '')) ? stale : kept).push(name);
  }
  return { ...folder, stale, kept };
}

/** The candidate as its file will have it, under a name that overwrites nothing of the user's. */
export function asCandidateFile(
  candidate: Candidate,
  folder: CandidateFolder,
  { root, queries }: Project,
): Candidate {
  const isTaken = (name: string) => folder.kept.some((each) => each.toLowerCase() === `${name}.sql`);
  const name = freeName(candidate.name, isTaken);
  const { file } = fileRef(root, join(folder.path, `${name}.sql`));
  return parseCandidate(name, { file, text: signed(`${name}.sql`, candidate.source?.text ?? '') }, queries);
}

/** Returns the paths that were written. */
export async function writeCandidateFolder(
  root: string,
  { path }: CandidateFolder,
  candidates: readonly Candidate[],
): Promise<string[]> {
  // A file may have been edited while the search ran.
  const { stale, kept } = await readCandidateFolder(root, path);
  const files = Object.fromEntries(candidates.map(({ name, source }) => [`${name}.sql`, source?.text ?? '']));
  const edited = kept.find((name) => name in files);
  if (edited !== undefined) {
    throw new AdvisorError('this file was changed during the search, and would be overwritten', {
      position: { file: fileRef(root, join(path, edited)).file },
      help: 'run advisor suggest again',
    });
  }
  return writeFileSet(path, files, {
    ...CANDIDATE_FILES,
    removes: stale.filter((name) => !(name in files)),
  });
}

/** A copy under another name is the user's. */
function signed(name: string, text: string): string {
  return `-- Written by advisor suggest (${hashText(`${name}\n${text}`).slice(0, 8)}). The next run replaces it, unless it has been edited.\n\n${text}`;
}
