// Saves what each finished build showed of each candidate in the cache, so that a later run need not measure it again.
// The results name live scopes, and a cache may be shared, so they are encrypted with the hash of the build's inputs.
// That hash covers every sampled row, so only a run that has read the same rows can decrypt them.
import { createCipheriv, createDecipheriv, createHmac, randomBytes } from 'node:crypto';
import { deserialize, serialize } from 'node:v8';
import { gunzipSync, gzipSync } from 'node:zlib';
import { AdvisorError, attempt, count, SandboxError, type ErrorDetails } from '../../core/index.js';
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
import { inlineForCandidate } from '../probe/subject.js';
import { reviewSyntax, type ReviewSyntax } from '../review/review.js';
import { hashBuildInputs, hashCandidate } from './input-hash.js';
import type { FinishedBuild, Outcome } from './results.js';
import type { BuildTask, ServerContext } from './runner.js';
import type { RunEnvironment } from './servers.js';
import type { Trial } from './trial.js';

/** A finished build as plain data. Later runs add their outcomes to it, although those come from builds of their own. */
interface SavedBuild extends Omit<FinishedBuild, 'outcomes'> {
  /** The outcomes by the hash of their candidate, oldest first. */
  readonly outcomes: ReadonlyMap<string, SavedOutcome>;
  /** The live values that the run has seen, which a later run must mask too. */
  readonly values: SavedValues | undefined;
}

interface SavedOutcome extends Pick<Outcome, 'isBrief'> {
  readonly trial: Trial;
  readonly savedAt: number;
  readonly problem?: ErrorDetails & { readonly message: string };
}

const FOLDER = 'builds';
const KEEP = { files: 1000, days: 14 };
/** A build keeps the outcomes of this many candidates besides those of the run that saves it, so that undoing an edit costs nothing. */
const OTHER_CANDIDATES = 10;
const NO_SYNTAX: ReviewSyntax = { search: undefined, restate: undefined, lateFilters: [] };
const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

export class SavedBuilds {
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

  async write(task: BuildTask, { outcomes, corpora, caveats }: FinishedBuild): Promise<void> {
    const all = new Map((await this.readFile(task))?.outcomes);
    for (const [candidate, { trial, problem, isBrief }] of outcomes) {
      all.delete(hashCandidate(candidate));
      // A candidate that could not be applied is tried again by a later run, since the cause may be the server's.
      if (!trial) continue;
      all.set(hashCandidate(candidate), {
        trial: toPlainData(trial),
        savedAt: Date.now(),
        problem: problem && toErrorDetails(problem),
        isBrief,
      });
    }
    const current = this.server.prepared.project.candidates.map(hashCandidate);
    const others = [...all.keys()].filter((hash) => !current.includes(hash));
    for (const hash of others.slice(0, -OTHER_CANDIDATES)) all.delete(hash);

    const saved: SavedBuild = { outcomes: all, corpora, caveats, values: liveValues()?.save() };
    const failure = await writeCached(this.fileName(task), encrypt(serialize(saved), this.hash));
    if (failure === undefined) this.resumable.add(this.fileName(task));
    else if (!this.hasWarned) {
      this.hasWarned = true;
      this.notice(`Results are not being cached: ${failure}. ADVISOR_CACHE_DIR names another folder.`);
    }
  }

  /** Returns what the builds that were saved showed of the project's candidates, within the last `maxAgeMs`. */
  async read(tasks: readonly BuildTask[], maxAgeMs: number): Promise<Map<BuildTask, FinishedBuild>> {
    const { prepared } = this.server;
    const builds = new Map<BuildTask, FinishedBuild>();
    for (const task of tasks) {
      const saved = await this.readFile(task);
      if (!saved) continue;
      const outcomes = new Map<Candidate, Outcome>();
      for (const candidate of prepared.project.candidates) {
        const found = saved.outcomes.get(hashCandidate(candidate));
        if (!found || Date.now() - found.savedAt >= maxAgeMs) continue;
        const { trial, problem, isBrief } = found;
        outcomes.set(candidate, {
          trial: withSyntax(trial, candidate, prepared),
          problem: problem && new AdvisorError(problem.message, problem),
          isBrief,
        });
      }
      this.resumable.add(this.fileName(task));
      builds.set(task, { outcomes, corpora: saved.corpora, caveats: saved.caveats });
    }
    return builds;
  }

  /** Returns undefined if the build was not saved, or its file is damaged. */
  private async readFile(task: BuildTask): Promise<SavedBuild | undefined> {
    const encrypted = await readCached(this.fileName(task));
    const bytes = encrypted && decrypt(encrypted, this.hash);
    const saved = bytes && (deserialize(bytes) as SavedBuild);
    if (saved?.values) liveValues()?.restore(saved.values);
    return saved;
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

function toErrorDetails({ message, help, position, excerpt }: AdvisorError): SavedOutcome['problem'] {
  return { message, help, position, excerpt };
}

/** Parses a saved trial's statements again, against the schema that its candidate left. */
function withSyntax(
  trial: Trial,
  candidate: Candidate,
  { project, schema, queries }: PreparedProject,
): Trial {
  const catalog = trial.catalog ?? schema.catalog;
  const target = { catalog, candidate, files: project.schema.sources };
  const syntaxOf = (name: string) => {
    const query = queries.find((each) => each.name === name);
    return query && reviewSyntax({ query, statement: inlineForCandidate(target, query).statement });
  };
  return { ...trial, queries: trial.queries.map((each) => ({ ...each, ...syntaxOf(each.query) })) };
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
