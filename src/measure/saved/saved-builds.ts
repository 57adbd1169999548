import { deserialize, serialize } from 'node:v8';
import { pruneCached, readCached, writeCached } from '../../cache.js';
import { at } from '../../collections.js';
import type { Groundwork } from '../../corpus/groundwork.js';
import { AdvisorError, SandboxError, type ErrorDetails } from '../../errors.js';
import { liveValues } from '../../mask/boundary.js';
import type { SavedValues } from '../../mask/live-values.js';
import type { Candidate } from '../../project/candidate.js';
import { PassingError } from '../../sandbox/supervisor.js';
import { count } from '../../words.js';
import type { FinishedBuild, Task } from '../ledger.js';
import type { Station } from '../schedule.js';
import type { Conditions } from '../servers.js';
import type { Trial } from '../trial.js';
import { decrypt, encrypt, publicName } from './encryption.js';
import { inputsHash } from './inputs-hash.js';
import { readStatements, restored, stripped, type SavedTrial } from './saved-trial.js';

/** Candidates go by their positions. */
interface Saved extends Pick<FinishedBuild, 'corpora' | 'caveats'> {
  readonly trials: readonly (readonly [number, SavedTrial])[];
  readonly problems: readonly (readonly [number, ErrorDetails & { readonly message: string }])[];
  readonly values: SavedValues | undefined;
}

const FOLDER = 'builds';
const KEEP = { files: 1000, days: 14 };

/** The figures of finished builds, kept in the cache for a later run with the same inputs. */
export class SavedBuilds {
  private readonly statements = new Map<Candidate, Awaited<ReturnType<typeof readStatements>>>();
  /** The builds of this run that a later one would find. */
  private readonly kept = new Set<string>();
  private hasComplained = false;

  private constructor(
    private readonly groundwork: Groundwork,
    private readonly hash: string,
    private readonly notice: (message: string) => void,
  ) {}

  static async open(
    station: Station,
    conditions: Conditions,
    notice: (message: string) => void,
  ): Promise<SavedBuilds> {
    await pruneCached(FOLDER, /^[0-9a-f]{64}-/, KEEP);
    return new SavedBuilds(station.groundwork, await inputsHash(station, conditions), notice);
  }

  /** Throws the error again. If it may not recur, its help tells of the builds that are kept. */
  readonly sayHowToGoOn = (error: unknown): never => {
    if (this.kept.size === 0 || !(error instanceof SandboxError || error instanceof PassingError)) {
      throw error;
    }
    const { message, help, position, excerpt } = error;
    const wayOn = `then add --resume, to take over the ${count(this.kept.size, 'finished build')}`;
    const Kind = error instanceof SandboxError ? SandboxError : PassingError;
    throw new Kind(message, { help: `${help}; ${wayOn}`, position, excerpt });
  };

  async write(task: Task, { trials, problems, corpora, caveats }: FinishedBuild): Promise<void> {
    const { candidates } = this.groundwork.project;
    const saved: Saved = {
      trials: [...trials].map(([candidate, trial]) => [candidates.indexOf(candidate), stripped(trial)]),
      // The candidate may yet be measured, so that is not held against it.
      problems: [...problems]
        .filter(([, problem]) => !(problem instanceof PassingError))
        .map(([candidate, { message, help, position, excerpt }]) => [
          candidates.indexOf(candidate),
          { message, help, position, excerpt },
        ]),
      corpora,
      caveats,
      values: liveValues()?.save(),
    };
    const failure = await writeCached(this.nameOf(task), encrypt(serialize(saved), this.hash));
    if (failure === undefined) this.kept.add(this.nameOf(task));
    else if (!this.hasComplained) {
      this.hasComplained = true;
      this.notice(
        `Builds are not being saved for --resume: ${failure}. ADVISOR_CACHE_DIR names another folder.`,
      );
    }
  }

  async read(task: Task): Promise<FinishedBuild | undefined> {
    const encrypted = await readCached(this.nameOf(task));
    const bytes = encrypted && decrypt(encrypted, this.hash);
    if (!bytes) return undefined;
    const { values, ...saved } = deserialize(bytes) as Saved;
    if (values) liveValues()?.restore(values);
    const { candidates } = this.groundwork.project;
    const trials = new Map<Candidate, Trial>();
    for (const [position, trial] of saved.trials) {
      const candidate = at(candidates, position);
      const statements = this.statements.get(candidate) ?? (await readStatements(candidate, this.groundwork));
      if (!statements) return undefined;
      this.statements.set(candidate, statements);
      trials.set(candidate, restored(trial, statements));
    }
    const problems = new Map(
      saved.problems.map(([position, details]) => [
        at(candidates, position),
        new AdvisorError(details.message, details),
      ]),
    );
    this.kept.add(this.nameOf(task));
    return { ...saved, trials, problems };
  }

  private nameOf({ corpus, build }: Task): string {
    return `${FOLDER}/${publicName(this.hash)}-${corpus}-${build}.gz`;
  }
}
