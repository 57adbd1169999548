// Judges from their text whether a package's tests would send a search to the database that capture provides.
import { posix } from 'node:path';
import type { Source } from '../../sql/index.js';
import { isInFolder } from './packages.js';
import {
  findSearchCallers,
  isImportOf,
  usesCaller,
  usesFile,
  type SearchCallers,
  type SearchPlace,
} from './search-callers.js';

/** Why tests cannot be captured. The later in this list, the more the reason tells the user. */
export const OBSTACLES = [
  'no-tests',
  'no-reach',
  'no-database',
  'mock',
  'own-database',
  'no-runner',
] as const;

export interface Obstacle {
  readonly kind: (typeof OBSTACLES)[number];
  /** The file that shows it. */
  readonly file?: string;
}

export interface TestSuite {
  readonly tests: readonly Source[];
  /** The fixtures, helpers and runner settings. */
  readonly support: readonly Source[];
  /** The application's code, through which a test may reach the search. */
  readonly code: readonly Source[];
  /** The names under which other packages import the one that searches. */
  readonly packageNames: readonly string[];
  /** Whether the framework gives every test the database, as Django, Rails, Ecto and Laravel do. */
  readonly alwaysUsesDatabase: boolean;
}

const anyOf = (...patterns: RegExp[]) => new RegExp(patterns.map(({ source }) => source).join('|'), 'i');

const USES_DATABASE = anyOf(
  // A database variable is read. One that is only assigned is a dummy.
  /\b(?:env|environ|getenv|get_env|LookupEnv|var|GetEnvironmentVariable)\W{1,3}(?:(?:get|fetch)\W{1,3})?\w{0,40}(?:DATABASE_UR[LI]|DB_(?:URL|URI|DSN|HOST)|PG_?(?:HOST|URL|DSN|DATABASE)|POSTGRES(?:QL)?_[A-Z]+)\b(?!["'\]]{0,2}\s{0,9}(?:\?\?|\|\|)?=[^=])/,
  /\b(?:psycopg2?|asyncpg|pgx|pgxpool|sqlx?|gorm|PG|PgPool|PgConnection)(?:\.|::)(?:connect|create_pool|new|open|establish)\w{0,20}\(/,
  /\bcreate_(?:async_)?engine\(|\bnew (?:pg\.)?(?:Pool|PrismaClient|Npgsql\w{1,20})\(|\bnew pg\.Client\(|\bDriverManager\.getConnection\(/,
  /\bawait (?:db|pool|prisma|knex)[.(]|\bdjango_db\b|\bsqlx::test\b|@(?:SpringBootTest|DataJpaTest|JdbcTest|QuarkusTest)\b/,
);
const OWN_DATABASE = anyOf(
  /testcontainers|\bPostgreSQLContainer\b|\bdockertest\b|\bjdbc:(?:tc|h2|hsqldb):|\bAspire\.Hosting\b|\bDistributedApplication/,
  /\bpglite\b|\bpg-mem\b|embedded[-_.]?postgres|\bpgserver\b|\btesting\.postgresql\b|\bpostgresql_proc\b/,
  /sqlite|:memory:|\bUseInMemoryDatabase\b/,
);
const MOCKS_DATABASE = anyOf(
  /\b(?:vi|jest|mock)\.(?:mock|doMock|module|unstable_mockModule)\(\s{0,9}["'](?:[^"'\n]{0,200}[/@])?(?:pg|postgres|postgres-js|node-postgres|knex|kysely|typeorm|sequelize|drizzle-orm|prisma|prisma\/client|db|database|pool)(?:\/index)?(?:\.[jt]s)?["']/,
  /\bpatch\(\s{0,9}["'][\w.]{0,200}\b(?:psycopg2?|asyncpg|create_(?:async_)?engine)\b/,
  /\b(?:sqlmock|pgxmock|prismock|MockDatabase|nulldb)\b/,
);
const DRIVES_APPLICATION = anyOf(
  /\bTestClient\(|\btest_client\(|\bASGITransport\b|\bclient\.(?:get|post)\(|\bsupertest\b|\b(?:app|server)\.(?:inject|request)\(/,
  /\bhttptest\.New|\bWebApplicationFactory\b|@(?:SpringBootTest|QuarkusTest)\b|\bConnCase\b/,
  /\bActionDispatch::IntegrationTest\b|\btype: :(?:request|system)\b|\$this->(?:get|post)(?:Json)?\(/,
);

/** A support file with such a name applies to the tests in its folder and below, without being imported. */
const AUTOMATIC_SETUP =
  /conftest|setup|config|settings|helper|^main_test|^phpunit|^pytest|^application|^tests?\.py$/i;
const COMMENT_LINE = /^[ \t]*(?:#(?!\[)|\/\/|\/?\*|<!--).*/gm;
const MOCKED_MODULE =
  /\b(?:vi|jest|mock)\.(?:mock|doMock|module|unstable_mockModule)\(\s{0,9}["']([^"'\n]{1,200})/g;
/** A test that writes an address into the variable ignores the one that capture gives it. */
const FIXES_ADDRESS =
  /\b(?:env|environ)\W{1,2}\w{0,40}(?:DATABASE|POSTGRES|DB)_UR[LI]["'\]]{0,2}\s{0,9}=\s{0,20}["'`]/i;

/** Finds what stops the tests from being captured. It gives undefined if one of them may well send a search. */
export function findObstacle(suite: TestSuite, places: readonly SearchPlace[]): Obstacle | undefined {
  const support = suite.support.map(withoutCommentLines);
  const callers = findSearchCallers(suite.code.map(withoutCommentLines), places);
  const obstacles: Obstacle[] = [{ kind: 'no-reach' }];
  for (const test of suite.tests.map(withoutCommentLines)) {
    const sources = [test, ...support.filter((each) => isSetupOf(test, each))];
    const showing = (sign: RegExp) => sources.find(({ text }) => sign.test(text))?.file;
    if (!usesCaller(test, callers) && !showing(DRIVES_APPLICATION)) continue;

    const own = showing(OWN_DATABASE);
    const mock = sources.find((each) => mocksSearch(each, callers, suite.packageNames))?.file;
    const usesDatabase = suite.alwaysUsesDatabase || showing(USES_DATABASE) !== undefined;
    if (own) obstacles.push({ kind: 'own-database', file: own });
    else if (mock) obstacles.push({ kind: 'mock', file: mock });
    else if (usesDatabase && !showing(FIXES_ADDRESS)) return undefined;
    else obstacles.push({ kind: 'no-database' });
  }
  return mostTelling(obstacles);
}

export function mostTelling(obstacles: readonly Obstacle[]): Obstacle {
  const rank = ({ kind }: Obstacle) => OBSTACLES.indexOf(kind);
  return obstacles.reduce((best, each) => (rank(each) > rank(best) ? each : best), { kind: 'no-tests' });
}

function isSetupOf(test: Source, { file }: Source): boolean {
  const name = posix.basename(file);
  const folder = posix.dirname(file);
  // Go's tests share all the files of their folder.
  if (name.endsWith('.go')) {
    return folder === posix.dirname(test.file) || test.text.includes(`/${posix.basename(folder)}"`);
  }
  const isAbove = isInFolder(folder, test.file);
  const isAutomatic = AUTOMATIC_SETUP.test(name) && (isAbove || !name.includes('conftest'));
  return isAutomatic || usesFile(test, [file]);
}

/** Whether a file replaces the driver, or a module through which the search is made. */
function mocksSearch(
  { file, text }: Source,
  callers: SearchCallers,
  packageNames: readonly string[],
): boolean {
  const isCaller = (path: string) =>
    packageNames.includes(path) || callers.files.some((caller) => isImportOf(file, path, caller));
  return (
    MOCKS_DATABASE.test(text) || [...text.matchAll(MOCKED_MODULE)].some(([, path = '']) => isCaller(path))
  );
}

function withoutCommentLines({ file, text }: Source): Source {
  return { file, text: text.replace(COMMENT_LINE, '') };
}
