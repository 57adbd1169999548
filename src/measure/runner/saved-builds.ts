// Saves the results of each finished build in the cache, so that a later run with --resume need not repeat it.
// The results name live scopes, and a cache may be shared, so they are encrypted with the hash of the build's inputs.
// That hash covers every sampled row, so only a run that has read the same rows can decrypt them.
import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { deserialize, serialize } from 'node:v8';
import { gunzipSync, gzipSync } from 'node:zlib';
import { AdvisorError, at, attempt, count, SandboxError, type ErrorDetails } from '../../core/index.js';
import type { PreparedProject } from '../../corpus/index.js';
import {
  liveValues,
  pruneCached,
  readCached,
  TransientError,
  writeCached,
  type SavedValues,
} from '../../postgres/index.js';
import type { Candidate } from '../../project/index.js';
import type { Subject } from '../probe/subject.js';
import { reviewSyntax, type ReviewSyntax } from '../review/review.js';
import { catchProjectError, inspectWithoutRows } from './build.js';
import type { FinishedBuild } from './candidates.js';
import { hashBuildInputs } from './input-hash.js';
import type { BuildTask, ServerContext } from './runner.js';
import type { RunEnvironment } from './servers.js';
import type { Trial } from './trial.js';

/** A finished build as plain data. Each candidate is given by its position in the project. */
interface SavedBuild extends Pick<FinishedBuild, 'corpora' | 'caveats'> {
  readonly trials: readonly (readonly [number, Trial])[];
  readonly problems: readonly (readonly [number, ErrorDetails & { readonly message: string }])[];
  /** The live values that the run has seen, which a resumed run must mask too. */
  readonly values: SavedValues | undefined;
}

const FOLDER = 'builds';
const KEEP = { files: 1000, days: 14 };
const NO_SYNTAX: ReviewSyntax = { search: undefined, restate: undefined, lateFilters: [] };
const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export class SavedBuilds {
  /** For each candidate, the parsed statements by query name. They are not saved, so they are parsed again, once. */
  private readonly syntax = new Map<Candidate, ReadonlyMap<string, ReviewSyntax>>();
  /** The file names of this run's builds that a later run could resume. */
  private readonly resumable = new Set<string>();
  private hasWarned = false;

  private constructor(
    private readonly server: ServerContext,
    private readonly hash: string,
    private readonly notice: (message: string) => void,
  ) {}

  static async open(
    server: ServerContext,
    environment: RunEnvironment,
    notice: (message: string) => void,
  ): Promise<SavedBuilds> {
    await pruneCached(FOLDER, /^[0-9a-f]{64}-/, KEEP);
    return new SavedBuilds(server, await hashBuildInputs(server, environment), notice);
  }

  /** Throws the error again. If it might not recur and some builds are saved, its help now mentions --resume. */
  readonly rethrowWithResumeHelp = (error: unknown): never => {
    const mayNotRecur = error instanceof SandboxError || error instanceof TransientError;
    if (this.resumable.size === 0 || !mayNotRecur) throw error;
    const { message, help, position, excerpt } = error;
    const resumeHelp = `then add --resume, to take over the ${count(this.resumable.size, 'finished build')}`;
    const ErrorClass = error instanceof SandboxError ? SandboxError : TransientError;
    throw new ErrorClass(message, { help: `${help}; ${resumeHelp}`, position, excerpt });
  };

  async write(task: BuildTask, { trials, problems, corpora, caveats }: FinishedBuild): Promise<void> {
    const { candidates } = this.server.prepared.project;
    const saved: SavedBuild = {
      trials: [...trials].map(([candidate, trial]) => [candidates.indexOf(candidate), toPlainData(trial)]),
      // A transient error is not saved, so that a resumed run tries the candidate again.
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
    const failure = await writeCached(this.fileName(task), encrypt(serialize(saved), this.hash));
    if (failure === undefined) this.resumable.add(this.fileName(task));
    else if (!this.hasWarned) {
      this.hasWarned = true;
      this.notice(
        `Builds are not being saved for --resume: ${failure}. ADVISOR_CACHE_DIR names another folder.`,
      );
    }
  }

  /** Returns undefined if the build was not saved, or cannot be restored. */
  async read(task: BuildTask): Promise<FinishedBuild | undefined> {
    const encrypted = await readCached(this.fileName(task));
    const bytes = encrypted && decrypt(encrypted, this.hash);
    if (!bytes) return undefined;
    const { values, ...saved } = deserialize(bytes) as SavedBuild;
    if (values) liveValues()?.restore(values);
    const { prepared } = this.server;
    const { candidates } = prepared.project;
    const trials = new Map<Candidate, Trial>();
    for (const [position, trial] of saved.trials) {
      const candidate = at(candidates, position);
      const syntax = this.syntax.get(candidate) ?? (await readSyntax(candidate, prepared));
      if (!syntax) return undefined;
      this.syntax.set(candidate, syntax);
      const queries = trial.queries.map((each) => ({ ...each, ...syntax.get(each.query) }));
      trials.set(candidate, { ...trial, queries });
    }
    const problems = new Map(
      saved.problems.map(([position, details]) => [
        at(candidates, position),
        new AdvisorError(details.message, details),
      ]),
    );
    this.resumable.add(this.fileName(task));
    return { ...saved, trials, problems };
  }

  /** The name is derived from the hash, and does not reveal it. */
  private fileName({ corpus, number, isHard }: BuildTask): string {
    const prefix = deriveFromHash(this.hash, 'name').toString('hex');
    return `${FOLDER}/${prefix}-${this.server.corpora.indexOf(corpus)}-${isHard ? 'hard' : number}.gz`;
  }
}

/** Removes the parsed statements, which cannot be serialized, and the probes, which are made from the user's vectors. */
function toPlainData(trial: Trial): Trial {
  const queries = trial.queries.map((query) => ({
    ...query,
    ...NO_SYNTAX,
    slices: query.slices.map((result) => ({
      ...result,
      slice: { ...result.slice, probes: [] },
      probeResults: [],
    })),
  }));
  return { ...trial, queries };
}

/** Parses a candidate's statements against its schema. It returns undefined if the candidate does not apply without rows. */
async function readSyntax(candidate: Candidate, prepared: PreparedProject) {
  const parse = (subject: Subject) => [subject.query.name, reviewSyntax(subject)] as const;
  const parsed = await inspectWithoutRows(candidate, prepared, parse).catch(catchProjectError);
  return parsed instanceof AdvisorError ? undefined : new Map(parsed);
}

function encrypt(bytes: Uint8Array, hash: string): Buffer {
  const nonce = randomBytes(NONCE_BYTES);
  const cipher = createCipheriv(CIPHER, deriveFromHash(hash, 'key'), nonce);
  // The bytes are compressed first, because encrypted bytes do not compress.
  const compressed = gzipSync(bytes, { level: 1 });
  return Buffer.concat([nonce, cipher.update(compressed), cipher.final(), cipher.getAuthTag()]);
}

/** Returns undefined if the bytes are damaged. */
function decrypt(bytes: Buffer, hash: string): Buffer | undefined {
  return attempt(() => {
    const nonce = bytes.subarray(0, NONCE_BYTES);
    const decipher = createDecipheriv(CIPHER, deriveFromHash(hash, 'key'), nonce, {
      authTagLength: TAG_BYTES,
    });
    decipher.setAuthTag(bytes.subarray(-TAG_BYTES));
    return gunzipSync(
      Buffer.concat([decipher.update(bytes.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]),
    );
  });
}

function deriveFromHash(hash: string, purpose: string): Buffer {
  return createHmac('sha256', hash).update(purpose).digest();
}
