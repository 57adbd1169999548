// Reads Postgres's plain log format. The log_line_prefix is not known, so its fields are recognised by their shape.
import {
  MAX_ENTRY_LENGTH,
  type EntryReader,
  type EntrySink,
  type LogEntry,
  type LogFormat,
} from './entry.js';

type Field = 'message' | 'detail' | 'context' | 'statement';
type Sender = Pick<LogEntry, 'session' | 'user' | 'database' | 'application'>;

const MAX_PREFIX_LENGTH = 1000;
const LABEL =
  /(LOG|ERROR|FATAL|PANIC|WARNING|NOTICE|INFO|DEBUG|DETAIL|HINT|QUERY|CONTEXT|LOCATION|STATEMENT|BACKTRACE): {2}/;
const SEVERITY = /^(LOG|ERROR|FATAL|PANIC|WARNING|NOTICE|INFO|DEBUG)$/;
const FIELDS: Partial<Record<string, Field>> = {
  DETAIL: 'detail',
  CONTEXT: 'context',
  STATEMENT: 'statement',
};
/** With log_error_verbosity = verbose, a message starts with its SQLSTATE. */
const SQLSTATE = /^[\dA-Z]{5}: /;

const ISO_TIME = String.raw`\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[-+][\d:]+)`;
/** Matches what syslog and journald put before every line, and captures the process id. */
const SYSLOG = String.raw`(?:\w{3} [ \d]\d [\d:.]{8,15}|${ISO_TIME}) \S+ [^\s[]+\[(\d+)\]: ?(?:\[\d+(?:-\d+)?\] )?`;
/** Matches what docker and kubectl put before every line. */
const CONTAINER = String.raw`(?:[\w.-]+ +\| ?|\[pod/\S+\] )?(?:${ISO_TIME} (?:std(?:err|out) F )?)?`;
const WRAPPER = new RegExp(`^(?:${SYSLOG}|${CONTAINER})`);
/** Postgres indents the later lines of a field with a tab. Syslog writes that as #011, and journalctl as spaces. */
const INDENT = /^(?:\t|#011| {8})/;

const TIME = /\d{4}-\d\d-\d\d[ T][\d:]{8}(?:\.\d+)?(?: (?:[A-Z]{2,5}|[-+]\d+)\b)?/g;
/** These match %c, and then the usual ways to write %p. The first that matches names the session. */
const SESSION_IDS = [
  /\b([\da-f]{8}\.[\da-f]{1,8})\b/,
  /\b(?:pid|proc|process)[=:] ?(\d+)/i,
  /\[ *(\d+) *\]/,
  /\[(\d+)[-:]\d+\]/,
];
const BARE_NUMBER = /(?:^|[\s:|,])(\d+)(?=$|[\s:|,])/;
const USER_AT_DATABASE = /(?:^|[\s:,[(|])([^\s:,[\]()|=]+)@([^\s:,[\]()|@/]+)/;

export const stderrFormat: LogFormat = {
  startsEntry: (text) => !text.startsWith('\t') && LABEL.test(text.slice(0, MAX_PREFIX_LENGTH)),
  createReader: (sink) => new StderrReader(sink),
};

class StderrReader implements EntryReader {
  private entry: { -readonly [Key in keyof LogEntry]: LogEntry[Key] } | undefined;
  /** The field that an indented line continues. */
  private field: Field | undefined;
  private length = 0;

  constructor(private readonly sink: EntrySink) {}

  addLine(text: string, line: number): void {
    if (text.startsWith('\t')) {
      this.append('\n', text.slice(1));
      return;
    }
    const start = text.slice(0, MAX_PREFIX_LENGTH);
    const [wrapper = '', wrapperPid] = WRAPPER.exec(start) ?? [];
    const rest = start.slice(wrapper.length);
    const indent = INDENT.exec(rest);
    if (indent) {
      this.append('\n', text.slice(wrapper.length + indent[0].length));
      return;
    }
    const label = LABEL.exec(rest);
    if (!label) {
      // Journald can drop the indentation. Any other line is another program's output.
      if (wrapperPid) this.append('\n', text.slice(wrapper.length));
      return;
    }

    const { 0: whole, 1: name = '', index } = label;
    const body = text.slice(wrapper.length + index + whole.length);
    const sender = readPrefix(rest.slice(0, index), wrapperPid);
    if (SEVERITY.test(name)) {
      this.end();
      this.entry = { line, severity: name, message: '', ...sender };
      this.field = 'message';
      this.append('', SQLSTATE.test(body) ? body.slice('00000: '.length) : body);
    } else {
      this.field = sender.session === this.entry?.session ? FIELDS[name] : undefined;
      this.append('', body);
    }
  }

  end(): void {
    if (this.length > MAX_ENTRY_LENGTH) this.sink.addBroken();
    else if (this.entry) this.sink.add(this.entry);
    this.entry = undefined;
    this.length = 0;
  }

  private append(separator: string, text: string): void {
    const { entry, field } = this;
    if (!entry || !field) return;
    this.length += text.length + 1;
    if (this.length <= MAX_ENTRY_LENGTH) entry[field] = (entry[field] ?? '') + separator + text;
  }
}

function readPrefix(prefix: string, wrapperPid: string | undefined): Sender {
  const text = prefix.replace(TIME, ' ');
  const id = SESSION_IDS.find((pattern) => pattern.test(text))?.exec(text)?.[1];
  const [, user, database] = (text.includes('@') ? USER_AT_DATABASE.exec(text) : null) ?? [];
  return {
    session: id ?? wrapperPid ?? BARE_NUMBER.exec(text)?.[1] ?? '',
    user: /\b(?:user|usr)(?:name)?=([^\s,[\]]+)/.exec(text)?.[1] ?? user,
    database: /\b(?:db|database)(?:name)?=([^\s,[\]]+)/.exec(text)?.[1] ?? database,
    application: /\bapp(?:lication)?(?:_?name)?=([^\s,[\]]+)/.exec(text)?.[1],
  };
}
