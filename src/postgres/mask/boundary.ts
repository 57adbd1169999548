// The one place where live values leave a command. Inside it, all code works with the real values.
import { AsyncLocalStorage } from 'node:async_hooks';
import { AdvisorError } from '../../core/index.js';
import { PostgresError } from '../protocol.js';
import { readKeyFile, readKeyVariable } from './key.js';
import { LiveValues } from './live-values.js';
import { Mask } from './mask.js';

interface Masking {
  readonly known: LiveValues;
  readonly mask: Mask;
  /** Whether the command's output keeps the real values. */
  readonly showsNames: boolean;
}

/** The options of a command that bear on masking. */
interface MaskOptions {
  readonly names?: boolean;
  readonly onProgress?: (message: string) => void;
  readonly onNotice?: (message: string) => void;
}

const current = new AsyncLocalStorage<Masking>();

/** Wraps a command, so that its result, its errors and its progress have stand-ins unless `names` is given. */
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
      onProgress: (message) => onProgress?.(mask.text(message)),
      onNotice: (message) => onNotice?.(mask.text(message)),
    }).catch((error: unknown) => {
      if (error instanceof PostgresError) known.noteError(error.fields);
      throw error instanceof Error ? maskError(error, mask) : error;
    });
    const published = mask.data(result);
    if (mask.isUsed) onNotice?.('Values from the live database are masked. --names shows them.');
    return published;
  };
  return run as unknown as Command;
}

/** Where the running command records what it reads. Undefined outside a command. */
export function liveValues(): LiveValues | undefined {
  return current.getStore()?.known;
}

/** For a command that has to match or place stand-ins itself. */
export function currentMasking(): Masking | undefined {
  return current.getStore();
}

/** An error with nothing to hide stays the same object, as the reason of an abort must. */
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
