// The folder of suggested candidates. Each run replaces the files of the previous run, and keeps any that the user edited.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { AdvisorError, freeName, ignoreRefusal } from '../../core/index.js';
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
  /** The names of the files that an earlier run wrote, and that have not been edited since. */
  readonly stale: readonly string[];
  /** The names of all other files. These belong to the user. */
  readonly kept: readonly string[];
}

const SIGNATURE = /^-- Written by advisor suggest \(([\da-f]{8})\)\..*\n\n/;

const CANDIDATE_FILES = { what: 'the candidate', help: 'name a folder that can be written to' };

/** @throws AdvisorError if the folder cannot be written to. This is checked first, so that a search is not wasted. */
export async function readCandidateFolder(root: string, path: string): Promise<CandidateFolder> {
  const folder = fileRef(root, path);
  checkWritable(folder.path, [], CANDIDATE_FILES);
  const stale: string[] = [];
  const kept: string[] = [];
  for (const { name } of existsSync(folder.path) ? await listFolder(folder) : []) {
    const source = await readText(fileRef(root, join(folder.path, name))).catch(ignoreRefusal);
    const text = source?.text ?? '';
    (text === withSignature(name, text.replace(SIGNATURE, '')) ? stale : kept).push(name);
  }
  return { ...folder, stale, kept };
}

/** Returns the candidate as it will be read from its file, under a name that overwrites none of the user's files. */
export function asCandidateFile(
  candidate: Candidate,
  folder: CandidateFolder,
  { root, queries }: Project,
): Candidate {
  const isTaken = (name: string) => folder.kept.some((each) => each.toLowerCase() === `${name}.sql`);
  const name = freeName(candidate.name, isTaken);
  const { file } = fileRef(root, join(folder.path, `${name}.sql`));
  const text = withSignature(`${name}.sql`, candidate.source?.text ?? '');
  return parseCandidate(name, { file, text }, queries);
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

/**
 * Adds a first line with a hash that shows later edits. The hash covers the file's name too, so a copy counts as
 * the user's.
 */
function withSignature(name: string, text: string): string {
  return `-- Written by advisor suggest (${hashText(`${name}\n${text}`).slice(0, 8)}). The next run replaces it, unless it has been edited.\n\n${text}`;
}
