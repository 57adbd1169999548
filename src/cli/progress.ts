import { oneLine } from '../report/figures.js';

export interface Progress {
  readonly show: (message: string) => void;
  /** Prints a line that stays. */
  readonly tell: (message: string) => void;
  readonly clear: () => void;
}

/** On a terminal, one line that is rewritten in place. In a log, a line for each step. */
export function startProgress(stream: NodeJS.WriteStream = process.stderr): Progress {
  const started = performance.now();
  const clear = () => {
    if (!stream.isTTY) return;
    stream.cursorTo(0);
    stream.clearLine(0);
  };
  const show = (message: string) => {
    const line = `[${((performance.now() - started) / 1000).toFixed(0).padStart(3)} s] ${oneLine(message)}`;
    clear();
    stream.write(stream.isTTY ? line.slice(0, (stream.columns || 80) - 1) : `${line}\n`);
  };
  const tell = (message: string) => {
    clear();
    stream.write(`${oneLine(message)}\n`);
  };
  return { show, tell, clear };
}
