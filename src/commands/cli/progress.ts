import wrapAnsi from 'wrap-ansi';
import { clipToWidth, oneLine } from '../../report/index.js';
import { detectDisplay } from './display.js';

export interface Progress {
  readonly show: (message: string) => void;
  /** Prints a line that stays. */
  readonly tell: (message: string) => void;
  readonly clear: () => void;
}

/** On a terminal, one line that is rewritten in place. In a log, a line for each step. */
export function startProgress(stream: NodeJS.WriteStream = process.stderr): Progress {
  const started = performance.now();
  const { isInteractive } = detectDisplay(stream);
  const clear = () => {
    if (!isInteractive) return;
    stream.cursorTo(0);
    stream.clearLine(0);
  };
  const show = (message: string) => {
    const line = `[${((performance.now() - started) / 1000).toFixed(0).padStart(3)} s] ${oneLine(message)}`;
    clear();
    // A line that wrapped could not be cleared, so this goes by the window as it is now, whatever COLUMNS says.
    stream.write(isInteractive ? clipToWidth(line, (stream.columns || 80) - 1) : `${line}\n`);
  };
  const tell = (message: string) => {
    clear();
    stream.write(`${wrapAnsi(oneLine(message), detectDisplay(stream).width)}\n`);
  };
  return { show, tell, clear };
}
