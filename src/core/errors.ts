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

/** Something that advisor cannot measure: the cause, where it lies and how to fix it. */
export class AdvisorError extends Error {
  override readonly name: string = 'AdvisorError';
  readonly help: string;
  readonly position: Position | undefined;
  readonly excerpt: string | undefined;

  constructor(message: string, details: ErrorDetails) {
    // A syntax error quotes the word at fault, without the keyword that shows it to be a password.
    const secrets = message.includes(' at or near ') ? (details.excerpt?.match(PASSWORD) ?? []) : [];
    super(withoutPasswords(secrets.reduce((text, secret) => text.replaceAll(secret, hidden), message)));
    this.help = details.help;
    this.position = details.position;
    this.excerpt = details.excerpt && withoutPasswords(details.excerpt);
  }
}

/** The sandbox failed. That is no fault of the candidate or statement that happened to be running. */
export class SandboxError extends AdvisorError {}

const PASSWORD = new RegExp(
  [
    // In SQL, as a setting or variable, and in a URL.
    String.raw`(?<=\bpassword\s{1,9}e?')(?:[^']|'')+|(?<=\bpassword\s{1,9}")[^"]+`,
    String.raw`(?<=password["']?\s{0,9}[=:]\s{0,9})[^\s'"&]+|(?<=password["']?\s{0,9}[=:]\s{0,9}["'])[^'"\n]+`,
    String.raw`(?<=://[^\s:/@]{0,99}:)\S+(?=@)`,
  ].join('|'),
  'gi',
);

/** Hides passwords in the user's SQL and URLs before that text is shown. Its length stays, so a caret still fits. */
export function withoutPasswords(text: string): string {
  return text.replace(PASSWORD, hidden);
}

function hidden(secret: string): string {
  return '*'.repeat(secret.length);
}

export function formatPosition({ file, line, column }: Partial<Position>): string {
  return [file, line, column].filter((part) => part !== undefined).join(':');
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError) return error.errors.map(messageOf).join('; ');
  return error instanceof Error ? error.message : String(error);
}

/** For what may fail and do no harm. */
export function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
