import type { TextOptions } from '../../report/index.js';

const MIN_WIDTH = 20;
const MAX_PROSE_WIDTH = 100;

type Stream = Partial<Pick<NodeJS.WriteStream, 'isTTY' | 'columns'>>;

export interface Display extends TextOptions {
  /** Whether it is a terminal that takes escape codes. */
  readonly isInteractive: boolean;
}

/** What one stream can show. A pipe or a file has no edge, unless COLUMNS gives it one. */
export function detectDisplay({ isTTY = false, columns }: Stream, env = process.env): Display {
  const isInteractive = isTTY && env.TERM !== 'dumb';
  const asked = /^\d+$/.test(env.COLUMNS ?? '') ? Number(env.COLUMNS) : undefined;
  const width = Math.max(MIN_WIDTH, asked || columns || (isTTY ? 80 : Infinity));
  return {
    width,
    proseWidth: Math.min(width, MAX_PROSE_WIDTH),
    colour: wishForColour(env) ?? isInteractive,
    isInteractive,
  };
}

/** A variable that is set but empty is not set. */
function wishForColour({
  NO_COLOR,
  NODE_DISABLE_COLORS,
  FORCE_COLOR,
}: NodeJS.ProcessEnv): boolean | undefined {
  if (NO_COLOR || NODE_DISABLE_COLORS) return false;
  return FORCE_COLOR ? !['0', 'false'].includes(FORCE_COLOR) : undefined;
}
