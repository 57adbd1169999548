// Finds the environment variables from which a project reads its Postgres address. A command only has those redirected
// that are already set, so with any other the code would fall back on its default, which is the user's own database.
import { uniqueBy } from '../../core/index.js';
import { isSqlFile, isSqlOrSourceFile, readMatchingFiles } from '../../project/index.js';
import type { Source } from '../../sql/index.js';
import type { Repository } from './applications.js';

interface VariableRead {
  readonly name: string;
  /** The code after the name, which holds the default if there is one. */
  readonly after: string;
  readonly source: Source;
}

/** Matches the start of a read, such as `process.env.`, `os.getenv("`, `ENV.fetch("` or Spring's `${`. */
const READ =
  /(?:\benv\.|(?:env\w{0,20}|EnvironmentVariable)(?:(?:\.|::)\w{1,12})?!?\s{0,9}[([]\s{0,40}["'`]|\benv:")(\w+)(?=([^]{0,160}))/gi;
const PLACEHOLDER = /\$\{(\w+)(?=(:[^\n]{0,160}))/g;
const SPRING_SETTINGS = /(?:^|\/)application[\w-]*\.(?:ya?ml|properties)$/;
const OTHER_SETTINGS = /(?:^|\/)(?:database\.yml|[^/]+\.prisma)$/;
const NOT_RUN = /(?:^|\/)(?:examples?|samples?|docs?)\//i;

const SET_BY_CAPTURE = /^(?:(?:ADVISOR_)?DATABASE_URL|PG(?:HOST|PORT|PASSWORD))$/;
const ADDRESS =
  /^(.*?)_?(URL|URI|DSN|CONN(?:ECTION)?_?STR(?:ING)?|HOST(?:NAME)?|SERVER|PORT|PASS(?:WORD)?)$/i;
const NAMES_POSTGRES = /(?:^|_)(?:POSTGRES(?:QL)?|PG|PGVECTOR)(?:_|$)/i;
const NAMES_DATABASE = /(?:^|_)(?:DB|DATABASE|DATASOURCE)(?:_CONNECTION)?$/i;
const NAMES_ONLY_DATABASE = /^(?:TEST_)?(?:DB|DATABASE)(?:_CONNECTION)?$/i;
const OTHER_STORE =
  /redis|valkey|mongo|mysql|maria|sqlite|mssql|oracle|neo4j|graph|falkor|surreal|dynamo|cosmos|couch|influx|click_?house|elastic|qdrant|milvus|chroma|weaviate|pinecone|lance|astra|turso|firebase|cache|vector_?db|admin|exporter/i;
const DEFAULT_SCHEME = /["'`:]\s*((?:jdbc:)?[a-z][\w+]*):\/\//i;
const DEFAULT_PORT = /\b(\d{4,5})\b/;

/** Starts a command line by exporting the application's variables, so that every part of the line gets them. */
export async function withAddress(
  root: string,
  { packages, chosen }: Repository,
  line: string,
): Promise<string> {
  // A package's tests and settings read such variables too.
  const own = new Set([...chosen.files, ...chosen.schemaFiles]);
  const files = packages.flatMap((each) => (each.files.some((file) => own.has(file)) ? each.files : []));
  const assignments = await findAddressAssignments(root, files);
  return assignments.length > 0 ? `export ${assignments.join(' ')} && ${line}` : line;
}

/** The shell assignments that point each such variable at the address that capture provides. */
export async function findAddressAssignments(root: string, files: readonly string[]): Promise<string[]> {
  const isRead = (file: string) =>
    (isSqlOrSourceFile(file) && !isSqlFile(file)) || SPRING_SETTINGS.test(file) || OTHER_SETTINGS.test(file);
  const wanted = files.filter((file) => isRead(file) && !NOT_RUN.test(file));
  const sources = await readMatchingFiles(root, wanted, /env|Settings\b|\$\{/i);
  const reads = sources
    .flatMap((source) => [...findDirectReads(source), ...findSettingsFields(source)])
    .filter(({ name }) => ADDRESS.test(name) && !SET_BY_CAPTURE.test(name));
  // One default that is another store's, such as port 3306, speaks for all the variables with its prefix.
  const foreign = new Set(reads.filter(hasForeignDefault).map(prefixOf));
  const own = reads.filter(
    (read) => hasPostgresDefault(read) || (!foreign.has(prefixOf(read)) && isNamedForPostgres(read)),
  );
  // A read that has a default comes first, because it shows the driver's scheme.
  const ordered = [...own.filter(hasPostgresDefault), ...own];
  return uniqueBy(ordered, ({ name }) => name)
    .map((read) => `${read.name}="${addressValue(read)}"`)
    .sort();
}

function findDirectReads(source: Source): VariableRead[] {
  const code = source.text.replace(/^[ \t]*(?:#|\/\/|\* ).*/gm, '');
  return [...code.matchAll(SPRING_SETTINGS.test(source.file) ? PLACEHOLDER : READ)].flatMap(
    ([, name = '', rest = '']) => {
      // A default is on the same line, unless an operator or the call's own comma carries it to the next.
      const after = /^(?:["'`],\s*(?=["'`])|[^\n]*?\s*(?:\|\||\?\?)\s*)?[^\n]*/.exec(rest)?.[0] ?? '';
      return /^[A-Z_][A-Z\d_]*$/.test(name)
        ? { name, after: after.split(/env[.([_]/i)[0] ?? '', source }
        : [];
    },
  );
}

/** pydantic reads each field of a settings class from the variable with the class's prefix and the field's name. */
function findSettingsFields(source: Source): VariableRead[] {
  if (!source.file.endsWith('.py')) return [];
  const classes = source.text
    .split(/^(?=class )/m)
    .filter((text) => /^class \w+\([^)]*Settings\b/.test(text));
  return classes.flatMap((text) => {
    const prefix = /\benv_prefix["']?\s*[=:]\s*["'](\w*)/.exec(text)?.[1] ?? '';
    const fields = text.matchAll(/^(?: {2}| {4}|\t)(\w+) ?:((?:.*\(\n)?.*)/gm);
    return [...fields].map(([, field = '', after = '']) => ({
      name: (/alias\s*=\s*["'](\w+)/.exec(after)?.[1] ?? prefix + field).toUpperCase(),
      after,
      source,
    }));
  });
}

function prefixOf({ name }: VariableRead): string {
  return ADDRESS.exec(name)?.[1] ?? '';
}

function partOf({ name }: VariableRead): 'HOST' | 'PORT' | 'PASSWORD' | 'URL' {
  if (/(?:HOST|HOSTNAME|SERVER)$/.test(name)) return 'HOST';
  if (name.endsWith('PORT')) return 'PORT';
  return /PASS(?:WORD)?$/.test(name) ? 'PASSWORD' : 'URL';
}

function defaultScheme(read: VariableRead): string | undefined {
  return partOf(read) === 'URL' ? DEFAULT_SCHEME.exec(read.after)?.[1] : undefined;
}

function hasPostgresDefault(read: VariableRead): boolean {
  return /^(?:jdbc:)?postgres/i.test(defaultScheme(read) ?? '');
}

function hasForeignDefault(read: VariableRead): boolean {
  if (defaultScheme(read) !== undefined) {
    return !hasPostgresDefault(read) && !/^ecto$/.test(defaultScheme(read) ?? '');
  }
  const port = partOf(read) === 'PORT' ? DEFAULT_PORT.exec(read.after)?.[1] : undefined;
  return port !== undefined && !/54\d\d|6432/.test(port) && !NAMES_POSTGRES.test(prefixOf(read));
}

/** A name such as `SHOP_DB_HOST` could be any store's, so its file must mention Postgres. */
function isNamedForPostgres(read: VariableRead): boolean {
  const prefix = prefixOf(read);
  if (OTHER_STORE.test(prefix)) return false;
  if (NAMES_POSTGRES.test(prefix) || NAMES_ONLY_DATABASE.test(prefix)) return true;
  return NAMES_DATABASE.test(prefix) && /postgres|psycopg|asyncpg|\bpgx?\b/i.test(read.source.text);
}

function addressValue(read: VariableRead): string {
  const part = partOf(read);
  if (part !== 'URL') return `$PG${part}`;
  const scheme = hasPostgresDefault(read) ? (defaultScheme(read) ?? '') : '';
  if (scheme.startsWith('jdbc:')) return `${scheme}://$PGHOST:$PGPORT/$PGDATABASE?password=$PGPASSWORD`;
  return scheme.includes('+') ? `${scheme}://\${DATABASE_URL#*://}` : '$DATABASE_URL';
}
