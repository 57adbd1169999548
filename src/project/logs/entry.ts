// One entry of a server log, in whichever format it was written.
import { LOG_BOUNDS, MEGABYTE } from '../../core/index.js';

export interface LogEntry {
  /** The line that the entry starts on. */
  readonly line: number;
  /** The session's id or its process's. It is empty if the log shows neither. */
  readonly session: string;
  readonly user?: string;
  readonly database?: string;
  readonly application?: string;
  readonly severity: string;
  readonly message: string;
  readonly detail?: string;
  readonly context?: string;
  /** The statement that caused an error. */
  readonly statement?: string;
}

/** Takes the entries of a log as they are completed. */
export interface EntrySink {
  add(entry: LogEntry): void;
  /** Takes an entry that is cut short, with what is left of it, or one that is over the size limit, with no text. */
  addBroken(text?: string): void;
}

/** Joins the lines of one file into entries. */
export interface EntryReader {
  addLine(text: string, line: number): void;
  end(): void;
}

export interface LogFormat {
  startsEntry(text: string): boolean;
  createReader(sink: EntrySink): EntryReader;
}

export const MAX_ENTRY_LENGTH = LOG_BOUNDS.entryMegabytes * MEGABYTE;

/** Copies a string that will be kept, because in V8 a slice retains the whole chunk that it was cut from. */
export function detach<Text extends string | null | undefined>(text: Text): Text {
  return typeof text === 'string' ? (Buffer.from(text).toString() as Text) : text;
}
