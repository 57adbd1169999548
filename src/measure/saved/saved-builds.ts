import { deserialize, serialize } from 'node:v8';
import { AdvisorError, at, count, SandboxError, type ErrorDetails } from '../../core/index.js';
import {
  liveValues,
  pruneCached,
  readCached,
  TransientError,
  writeCached,
  type SavedValues,
} from '../../postgres/index.js';
import type { Candidate } from '../../project/index.js';
import type { FinishedBuild } from '../runner/results.js';
import type { BuildTask, ServerContext } from '../runner/runner.js';
import type { RunConditions } from '../servers.js';
import type { Trial } from '../trial.js';
import { decrypt, encrypt, publicName } from './encryption.js';
import { hashBuildInputs } from './inputs-hash.js';
import { readTrialStatements, restored, stripped, type SavedTrial } from './saved-trial.js';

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
  private readonly statements = new Map<Candidate, Awaited<ReturnType<typeof readTrialStatements>>>();
  /** The builds of this run that a later one would find. */
  private readonly kept = new Set<string>();
  private hasComplained = false;

  private constructor(
    private readonly server: ServerContext,
    private readonly hash: string,
    private readonly notice: (message: string) => void,
  ) {}

  static async open(
    server: ServerContext,
    conditions: RunConditions,
    notice: (message: string) => void,
  ): Promise<SavedBuilds> {
    await pruneCached(FOLDER, /^[0-9a-f]{64}-/, KEEP);
    return new SavedBuilds(server, await hashBuildInputs(server, conditions), notice);
  }

  /** Throws the error again. If it may not recur, its help tells of the builds that are kept. */
  readonly sayHowToGoOn = (error: unknown): never => {
    if (this.kept.size === 0 || !(error instanceof SandboxError || error instanceof TransientError)) {
      throw error;
    }
    const { message, help, position, excerpt } = error;
    const wayOn = `then add --resume, to take over the ${count(this.kept.size, 'finished build')}`;
    const Kind = error instanceof SandboxError ? SandboxError : TransientError;
    throw new Kind(message, { help: `${help}; ${wayOn}`, position, excerpt });
  };

  async write(task: BuildTask, { trials, problems, corpora, caveats }: FinishedBuild): Promise<void> {
    const { candidates } = this.server.prepared.project;
    const saved: Saved = {
      trials: [...trials].map(([candidate, trial]) => [candidates.indexOf(candidate), stripped(trial)]),
      // The candidate may yet be measured, so that is not held against it.
      problems: [...problems]
        .filter(([, problem]) => !(problem instanceof TransientError))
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

  async read(task: BuildTask): Promise<FinishedBuild | undefined> {
    const encrypted = await readCached(this.nameOf(task));
    const bytes = encrypted && decrypt(encrypted, this.hash);
    if (!bytes) return undefined;
    const { values, ...saved } = deserialize(bytes) as Saved;
    if (values) liveValues()?.restore(values);
    const { candidates } = this.server.prepared.project;
    const trials = new Map<Candidate, Trial>();
    for (const [position, trial] of saved.trials) {
      const candidate = at(candidates, position);
      const statements =
        this.statements.get(candidate) ?? (await readTrialStatements(candidate, this.server.prepared));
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

  private nameOf({ corpus, number }: BuildTask): string {
    return `${FOLDER}/${publicName(this.hash)}-${this.server.corpora.indexOf(corpus)}-${number}.gz`;
  }
}
