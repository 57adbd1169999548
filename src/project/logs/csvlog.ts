// Reads Postgres's csvlog format. A CSV library would not do, because a log that was rotated or cut with tail can
// start inside a quoted field.
import { MAX_ENTRY_LENGTH, type EntryReader, type EntrySink, type LogFormat } from './entry.js';

/** New versions of Postgres add columns only at the end. */
const COLUMNS = {
  user: 1,
  database: 2,
  session: 5,
  severity: 11,
  message: 13,
  detail: 14,
  context: 18,
  statement: 19,
  application: 22,
};

const QUOTED = '(?:"(?:[^"]|""){0,300}")?';
/** Matches the columns up to the session id. Their quotes are not doubled, as they would be inside a field. */
const RECORD_START = new RegExp(
  String.raw`^\d{4}-\d\d-\d\d [\d:.]+ [^\s,]+,${QUOTED},${QUOTED},\d+,${QUOTED},[\da-f]+\.[\da-f]+,`,
);

export const csvlogFormat: LogFormat = {
  startsEntry: (text) => RECORD_START.test(text),
  createReader: (sink) => new CsvlogReader(sink),
};

class CsvlogReader implements EntryReader {
  private record: { line: number; length: number; fields: string[]; quoted: string | undefined } | undefined;

  constructor(private readonly sink: EntrySink) {}

  addLine(text: string, line: number): void {
    if (RECORD_START.test(text)) {
      this.end();
      this.record = { line, length: 0, fields: [], quoted: undefined };
    }
    const { record } = this;
    if (!record) return;
    record.length += text.length + 1;
    if (record.length > MAX_ENTRY_LENGTH) {
      this.record = undefined;
      this.sink.addBroken();
      return;
    }

    for (let from = 0; from <= text.length;) {
      if (record.quoted === undefined && text[from] !== '"') {
        const comma = text.indexOf(',', from);
        const end = comma < 0 ? text.length : comma;
        record.fields.push(text.slice(from, end));
        from = end + 1;
        continue;
      }
      if (record.quoted === undefined) from++;
      let close = text.indexOf('"', from);
      while (close >= 0 && text[close + 1] === '"') close = text.indexOf('"', close + 2);
      const value =
        (record.quoted ?? '') + text.slice(from, close < 0 ? undefined : close).replaceAll('""', '"');
      record.quoted = close < 0 ? `${value}\n` : undefined;
      if (close < 0) return;
      record.fields.push(value);
      from = close + '",'.length;
    }
    this.end();
  }

  end(): void {
    if (!this.record) return;
    const { line, fields, quoted = '' } = this.record;
    this.record = undefined;
    if (fields.length <= COLUMNS.application) {
      this.sink.addBroken(fields[COLUMNS.message] ?? quoted);
      return;
    }
    const field = (name: keyof typeof COLUMNS) => fields[COLUMNS[name]] || undefined;
    this.sink.add({
      line,
      session: field('session') ?? '',
      user: field('user'),
      database: field('database'),
      application: field('application'),
      severity: field('severity') ?? '',
      message: field('message') ?? '',
      detail: field('detail'),
      context: field('context'),
      statement: field('statement'),
    });
  }
}
