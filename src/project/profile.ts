// A profile (smoke, standard or full) sets how many builds a run makes and how large its corpora are.
import { AdvisorError, formatInteger, list, PROFILES, type Profile } from '../core/index.js';
import { MAX_GENERATED_ROWS, type ProjectCorpus } from './corpora.js';
import type { Project } from './project.js';

export const BUILDS_BY_PROFILE: Readonly<Record<Profile, number>> = { smoke: 1, standard: 3, full: 5 };

/** The most rows in a smoke run. With many fewer, Postgres stops choosing a vector index. */
const SMOKE_ROWS = 8000;
/** The full profile multiplies a corpus's rows by this, unless the config gives `productionRows`. */
const FULL_FACTOR = 5;

const SMOKE_CAVEAT = `This is a quick smoke run, on at most ${formatInteger(SMOKE_ROWS)} test rows. Run it again with --profile standard before you act on it.`;

export function parseProfile(given: string = 'standard'): Profile {
  const profile = PROFILES.find((each) => each === given);
  if (profile) return profile;
  throw new AdvisorError(`there is no profile ${given}`, { help: `the profiles are ${list(PROFILES)}` });
}

/** Resizes a project's corpora for a profile. */
export function withProfile<P extends Project>(project: P, profile: Profile): P {
  if (profile === 'standard') return project;
  const { corpora, caveats } = project;
  if (profile === 'full') return { ...project, corpora: corpora.map((each) => growCorpus(each, project)) };
  return { ...project, corpora: corpora.map(shrinkCorpus), caveats: [...caveats, SMOKE_CAVEAT] };
}

/** Limits a corpus to the size of a smoke run. An SQL script cannot be resized. */
function shrinkCorpus(corpus: ProjectCorpus): ProjectCorpus {
  switch (corpus.kind) {
    case 'adversarial': {
      const share = Math.min(1, SMOKE_ROWS / (corpus.inScope + corpus.decoys));
      const inScope = Math.ceil(share * corpus.inScope);
      return { ...corpus, inScope, decoys: Math.min(corpus.decoys, SMOKE_ROWS - inScope) };
    }
    case 'realistic':
    case 'database':
      return { ...corpus, rows: Math.min(corpus.rows, SMOKE_ROWS) };
    case 'file':
      return { ...corpus, mostRows: SMOKE_ROWS };
    case 'sql':
      return corpus;
  }
}

/**
 * Enlarges a realistic or sampled corpus. An adversarial corpus shows its failure at any size, and a file or
 * script has no more rows to give.
 */
function growCorpus(corpus: ProjectCorpus, { productionRows }: Project): ProjectCorpus {
  if (corpus.kind !== 'realistic' && corpus.kind !== 'database') return corpus;
  const wanted = Math.min(MAX_GENERATED_ROWS, productionRows ?? FULL_FACTOR * corpus.rows);
  return { ...corpus, rows: Math.max(corpus.rows, wanted) };
}
