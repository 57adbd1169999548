import { Console } from 'node:console';
import { AdvisorError } from '../../core/index.js';
import { EXIT } from './exit-code.js';
import { printFailure } from './failure.js';

/** What a write gets once a reader such as head has had enough. Windows can give the second. */
const READER_GONE = ['EPIPE', 'EOF'];

/** Keeps stdout for the result, and keeps a fault of either stream from passing for a verdict. */
export function prepareStreams(): void {
  // Migrations are the user's code, and what they log must not land in the middle of the result.
  globalThis.console = new Console(process.stderr);
  // The run goes on without its progress, and there is nowhere left to say so.
  process.stderr.on('error', () => undefined);
  process.stdout.on('error', ({ code = '', message }: NodeJS.ErrnoException) => {
    if (READER_GONE.includes(code)) return;
    const help = 'send it to a file on a disk that has room';
    printFailure(new AdvisorError(`the result could not be printed: ${message}`, { help }), 'text');
    // The command has yet to set its own code.
    process.once('exit', () => (process.exitCode = EXIT.couldNotMeasure));
  });
}
