// How much of a project is measured.
import { AdvisorError, formatInteger, list, PROFILES, type Profile } from '../core/index.js';
import { MAX_GENERATED_ROWS } from './corpora/config.js';
import type { ProjectCorpus } from './corpora/read.js';
import type { Project } from './project.js';

export const BUILDS_BY_PROFILE: Readonly<Record<Profile, number>> = { smoke: 1, standard: 3, full: 5 };

/** Much below this, Postgres stops choosing a vector index, and little would starve. */
const SMOKE_ROWS = 8000;
/** Without `productionRows`, how many times its size a corpus grows to. */
const FULL_FACTOR = 5;

const SMOKE = `This is a smoke run, on at most ${formatInteger(SMOKE_ROWS)} generated or imported rows. Run the standard profile before you act on it.`;

export function parseProfile(given: string = 'standard'): Profile {
  const profile = PROFILES.find((each) => each === given);
  if (profile) return profile;
  throw new AdvisorError(`there is no profile ${given}`, { help: `the profiles are ${list(PROFILES)}` });
}

export function withProfile<P extends Project>(project: P, profile: Profile): P {
  if (profile === 'standard') return project;
  return {
    ...project,
    corpora: project.corpora.map((corpus) => (profile === 'smoke' ? shrunk(corpus) : grown(corpus, project))),
    caveats: [...project.caveats, ...(profile === 'smoke' ? [SMOKE] : [])],
  };
}

/** A script has one size. */
function shrunk(corpus: ProjectCorpus): ProjectCorpus {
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

/** The worst case starves at any size, and a file or script has no more rows to give. */
function grown(corpus: ProjectCorpus, { productionRows }: Project): ProjectCorpus {
  if (corpus.kind !== 'realistic' && corpus.kind !== 'database') return corpus;
  const wanted = Math.min(MAX_GENERATED_ROWS, productionRows ?? FULL_FACTOR * corpus.rows);
  return { ...corpus, rows: Math.max(corpus.rows, wanted) };
}
