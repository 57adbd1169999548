import { AdvisorError, BASELINE, LIMITS, overLimit } from '../core/index.js';
import { baseline, parseCandidate, type Candidate } from './candidate.js';
import type { ProjectQuery } from './read-query.js';
import type { ReadInput } from './read-statement.js';
import { errorIn, listFolder, type FileRef } from './text-file.js';

/** A file that cannot be read still becomes a candidate, so that it is reported and the others run. */
export async function readCandidates(
  folder: FileRef,
  queries: readonly ProjectQuery[],
  read: ReadInput,
): Promise<Candidate[]> {
  const files = (await listFolder(folder)).filter(({ name, isFolder }) => !isFolder && /\.sql$/i.test(name));
  if (files.length > LIMITS.candidates.most) {
    throw errorIn(folder, ...overLimit('the folder holds more than', LIMITS.candidates));
  }

  const candidates: Candidate[] = [];
  for (const file of files) {
    const name = file.name.slice(0, -'.sql'.length);
    const taken = name === BASELINE || candidates.some((other) => other.name === name);
    let source;
    try {
      source = await read(`${folder.path}/${file.name}`, LIMITS.candidateSize);
      if (taken) throw errorIn(source, `the name ${name} is taken`, 'rename the file');
      candidates.push(parseCandidate(name, source, queries));
    } catch (error) {
      if (!(error instanceof AdvisorError)) throw error;
      candidates.push({ ...baseline, name: taken ? file.name : name, source, problem: error });
    }
  }
  return candidates;
}
