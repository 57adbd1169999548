// The errors that advisor shows to users, and the hiding of passwords in their text.
/** A place in one of the user's files. Lines and columns count from 1. */
export interface Position {
  readonly file: string;
  readonly line?: number;
  readonly column?: number;
}

export interface ErrorDetails {
  readonly help: string;
  readonly position?: Position;
  /** The text of the line that `position` points at. */
  readonly excerpt?: string;
}

/** An error that the user can act on. It carries the cause, the place in their files, and help on how to fix it. */
export class AdvisorError extends Error {
  override readonly name: string = 'AdvisorError';
  readonly help: string;
  readonly position: Position | undefined;
  readonly excerpt: string | undefined;

  constructor(message: string, details: ErrorDetails) {
    // A syntax error may quote a password without the keyword before it, so passwords are looked for in the
    // excerpt.
    const secrets = message.includes(' at or near ') ? (details.excerpt?.match(PASSWORD) ?? []) : [];
    super(withoutPasswords(secrets.reduce((text, secret) => text.replaceAll(secret, asterisks), message)));
    this.help = details.help;
    this.position = details.position;
    this.excerpt = details.excerpt && withoutPasswords(details.excerpt);
  }
}

/** A failure of the sandbox itself, which is not blamed on the candidate or statement that was running. */
export class SandboxError extends AdvisorError {}

const PASSWORD = new RegExp(
  [
    // These match a password in SQL, in a setting or variable, and in a URL, in that order.
    String.raw`(?<=\bpassword\s{1,9}e?')(?:[^']|'')+|(?<=\bpassword\s{1,9}")[^"]+`,
    String.raw`(?<=password["']?\s{0,9}[=:]\s{0,9})[^\s'"&]+|(?<=password["']?\s{0,9}[=:]\s{0,9}["'])[^'"\n]+`,
    String.raw`(?<=://[^\s:/@]{0,99}:)\S+(?=@)`,
  ].join('|'),
  'gi',
);

/** Replaces passwords in SQL and URLs with asterisks. The length is kept, so that a caret below still lines up. */
export function withoutPasswords(text: string): string {
  return text.replace(PASSWORD, asterisks);
}

function asterisks(secret: string): string {
  return '*'.repeat(secret.length);
}

export function formatPosition({ file, line, column }: Partial<Position>): string {
  return [file, line, column].filter((part) => part !== undefined).join(':');
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}

/** Runs work whose failure is harmless, and returns undefined if it throws. */
export function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** Returns undefined if the work refuses its input with an AdvisorError. Any other error is rethrown. */
export function unlessRefused<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    ignoreRefusal(error);
    return;
  }
}

/** A `catch` handler that turns an AdvisorError into undefined, and rethrows any other error. */
export function ignoreRefusal(error: unknown): undefined {
  if (error instanceof AdvisorError) return undefined;
  throw error;
}
