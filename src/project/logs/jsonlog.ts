// Reads Postgres's jsonlog format, which has one object on each line.
import { attempt } from '../../core/index.js';
import { MAX_ENTRY_LENGTH, type EntrySink, type LogFormat } from './entry.js';

/** Docker may put a container's name and a time before the object. */
const OBJECT_START = /^(?:[\w.-]+ +\| )?(?:\d{4}-\S+ )?(?=\{\s*")/;

export const jsonlogFormat: LogFormat = {
  startsEntry: (text) => OBJECT_START.test(text) && text.includes('"error_severity"'),
  createReader: (sink) => ({ addLine: (text, line) => readLine(text, line, sink), end: () => undefined }),
};

function readLine(text: string, line: number, sink: EntrySink): void {
  const start = OBJECT_START.exec(text);
  if (!start) return;
  if (text.length > MAX_ENTRY_LENGTH) {
    sink.addBroken();
    return;
  }
  const object = attempt(() => JSON.parse(text.slice(start[0].length)) as Record<string, unknown>);
  if (!object) {
    sink.addBroken(text);
    return;
  }
  const field = (name: string) => {
    const value = object[name];
    return typeof value === 'string' || typeof value === 'number' ? String(value) || undefined : undefined;
  };
  sink.add({
    line,
    session: field('session_id') ?? field('pid') ?? '',
    user: field('user'),
    database: field('dbname'),
    application: field('application_name'),
    severity: field('error_severity') ?? '',
    message: field('message') ?? '',
    detail: field('detail'),
    context: field('context'),
    statement: field('statement'),
  });
}
