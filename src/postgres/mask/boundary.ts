// Masks everything that leaves a command: its result, its errors and its progress. Inside the command, all code
// works with the real values. A stand-in is a keyed hash of a value, such as `masked-3f9a0c41d2`.
import { AsyncLocalStorage } from 'node:async_hooks';
import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import envPaths from 'env-paths';
import { AdvisorError, attempt } from '../../core/index.js';
import { PostgresError } from '../protocol.js';
import { LiveValues } from './live-values.js';
import { Mask } from './mask.js';

interface Masking {
  readonly known: LiveValues;
  readonly mask: Mask;
  /** Whether the command's output keeps the real values. */
  readonly showsNames: boolean;
}

/** The options of a command that masking reads or replaces. */
interface MaskOptions {
  readonly names?: boolean;
  readonly onProgress?: (message: string, done?: number) => void;
  readonly onNotice?: (message: string) => void;
}

export const MASKED_NOTICE = 'Values from the live database are masked. Add --names to show them.';

const current = new AsyncLocalStorage<Masking>();

/** Wraps a command so that live values are replaced by stand-ins in its result, errors and progress, unless `names` is set. */
export function masked<Command extends (options: never) => Promise<unknown>>(command: Command): Command {
  const run = async (options: MaskOptions = {}) => {
    const { names: showsNames = false, onProgress, onNotice } = options;
    const key = readKeyVariable();
    const known = new LiveValues();
    const mask = new Mask(known, () => key ?? readKeyFile((message) => onNotice?.(message)));
    const start = (given: MaskOptions) =>
      current.run({ known, mask, showsNames }, () => command(given as never));
    if (showsNames) return start(options);

    const result = await start({
      ...options,
      onProgress: (message, done) => onProgress?.(mask.text(message), done),
      onNotice: (message) => onNotice?.(mask.text(message)),
    }).catch((error: unknown) => {
      if (error instanceof PostgresError) known.noteError(error.fields);
      throw error instanceof Error ? maskError(error, mask) : error;
    });
    const published = mask.data(result);
    if (mask.isUsed) onNotice?.(MASKED_NOTICE);
    return published;
  };
  return run as unknown as Command;
}

/** The running command's record of the live values that it has read. Undefined outside a command. */
export function liveValues(): LiveValues | undefined {
  return current.getStore()?.known;
}

/** The running command's masking state, for code that has to make or recognise stand-ins itself. */
export function currentMasking(): Masking | undefined {
  return current.getStore();
}

/** An error with nothing to hide is returned as the same object, because callers recognise an abort's reason by identity. */
function maskError(error: Error, mask: Mask): Error {
  const message = mask.text(error.message);
  if (error instanceof AdvisorError) {
    const help = mask.text(error.help);
    if (message === error.message && help === error.help) return error;
    const { position, excerpt } = error;
    return new AdvisorError(message, { help: `${help}; --names shows the masked values`, position, excerpt });
  }
  if (message === error.message && !(error instanceof PostgresError && mask.isUsed)) return error;
  return Object.assign(new Error(message), { stack: error.stack && mask.text(error.stack) });
}

const MIN_KEY_LENGTH = 32;

/** Returns the key for stand-ins from `ADVISOR_MASK_KEY`, if that variable is set. */
export function readKeyVariable(): string | undefined {
  const key = process.env.ADVISOR_MASK_KEY?.trim() || undefined;
  if (key === undefined || key.length >= MIN_KEY_LENGTH) return key;
  const message = `ADVISOR_MASK_KEY has fewer than ${MIN_KEY_LENGTH} characters, so it could be guessed`;
  throw new AdvisorError(message, { help: 'set it to the output of openssl rand -hex 32' });
}

/**
 * Reads this user's key for stand-ins, and creates it on first use. The key is kept outside the project and the
 * cache, since both are shared with others. If it cannot be stored, the run uses a random key of its own.
 */
export function readKeyFile(notice: (message: string) => void): string {
  const file = join(envPaths('advisor', { suffix: '' }).config, 'mask-key');
  const fresh = randomBytes(32).toString('hex');
  if (!existsSync(file)) {
    attempt(() => {
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      writeFileSync(file, `${fresh}\n`, { flag: 'wx', mode: 0o600 });
    });
  }
  const stored = attempt(() => readFileSync(file, 'utf8').trim()) ?? '';
  if (stored.length >= MIN_KEY_LENGTH) return stored;
  notice(
    `The masking key could not be saved in ${file}, so the next run will mask the same values differently. Set ADVISOR_MASK_KEY to keep them the same.`,
  );
  return fresh;
}
