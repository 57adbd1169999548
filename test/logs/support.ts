import { CallFinder } from '../../src/project/logs/calls.js';
import { readEntries } from '../../src/project/logs/file.js';

export const isWanted = (sql) => /<=>|<->|<~>/.test(sql);

/** Reads a log from memory, in chunks that end at the given offsets. */
export async function readLog(content, { cuts = [], ...options } = {}) {
  const bytes = Buffer.from(content);
  const ends = [...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  const chunks = ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end));
  const finder = new CallFinder({ isWanted, ...options });
  finder.file = 'pg.log';
  await readEntries('pg.log', chunks, finder);
  return finder.finish();
}

export const quote = (value) => (value === null ? 'NULL' : `'${value.replaceAll("'", "''")}'`);

export const parameters = (values) =>
  `Parameters: ${values.map((value, index) => `$${index + 1} = ${quote(value)}`).join(', ')}`;

const TIME = '2025-03-01 10:00:00.123 UTC';
const withDefaults = (entry) => ({
  pid: 7,
  user: 'app',
  database: 'shop',
  severity: 'LOG',
  ...(typeof entry === 'string' ? { message: `statement: ${entry}` } : entry),
});

/** Each printer takes entries, where a string stands for a simple query, and writes them as Postgres does. */
export const PRINTERS = {
  stderr: (entries, prefix = ({ pid, user, database }) => `${TIME} [${pid}] ${user}@${database} `) =>
    entries
      .map(withDefaults)
      .flatMap((entry) =>
        Object.entries({ [entry.severity]: entry.message, DETAIL: entry.detail, STATEMENT: entry.statement })
          .filter(([, text]) => text !== undefined)
          .map(([label, text]) => `${prefix(entry)}${label}:  ${text.replaceAll('\n', '\n\t')}\n`),
      )
      .join(''),
  csvlog: (entries, lastColumns = ',"client backend",,0') =>
    entries
      .map(withDefaults)
      .map(({ pid, user, database, severity, message, detail, statement, application = '' }) => {
        const field = (text) => (text === undefined ? '' : `"${text.replaceAll('"', '""')}"`);
        const start = `${TIME},"${user}","${database}",${pid},"[local]",67c2da20.${pid.toString(16)},1,"idle",${TIME},3/4,0`;
        return `${start},${severity},00000,${field(message)},${field(detail)},,,,,${field(statement)},,,"${application}"${lastColumns}\n`;
      })
      .join(''),
  jsonlog: (entries) =>
    entries
      .map(withDefaults)
      .map(({ database, severity, application, ...rest }) => {
        const fields = { dbname: database, error_severity: severity, application_name: application };
        return `${JSON.stringify({ timestamp: TIME, ...fields, ...rest })}\n`;
      })
      .join(''),
};
