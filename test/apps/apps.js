// The applications that capture is tested on. Each is the folder of its name, and its command runs there.
// A Node application needs this folder's node_modules linked into it. A Python application needs the folder
// of ADVISOR_TEST_PYTHON first on the PATH.
//
// With FORM=broken, an application filters an HNSW scan by tenant under the default settings, which starves
// on a large table. Otherwise it has a fix: an iterative scan in drizzle and sqlalchemy, and an exact search in the
// others, whose verdict then does not depend on a random graph.
// Its own tests pass in both forms, because their tables are small.

const node = { language: 'node', command: ['node', 'search.test.js'] };
const python = { language: 'python', command: ['python', 'test_search.py'] };

/** Tables and scopes are unquoted names, except LangChain's scope, which is an expression. */
export const apps = [
  { name: 'drizzle', ...node, table: 'articles', scope: 'org_id', limit: 10 },
  // npm runs prisma generate and prisma migrate deploy before the test. A timer in Prisma's WebAssembly
  // engine keeps the second of these alive for ten seconds.
  {
    name: 'prisma',
    ...node,
    command: ['npm', 'test', '--no-update-notifier'],
    table: 'Chunk',
    scope: 'workspaceId',
    limit: 8,
  },
  { name: 'kysely', ...node, table: 'memories', scope: 'user_id', limit: 5 },
  { name: 'knex', ...node, table: 'tickets', scope: 'account_id', limit: 15 },
  { name: 'typeorm', ...node, table: 'product', scope: 'shopId', limit: 12 },
  { name: 'langchain', ...node, table: 'knowledge_base', scope: "metadata->>'customer'", limit: 6 },
  { name: 'sqlalchemy', ...python, table: 'passages', scope: 'project_id', limit: 10 },
  {
    name: 'django',
    ...python,
    command: ['python', 'manage.py', 'test'],
    table: 'recipes_recipe',
    scope: 'site',
    limit: 10,
  },
  { name: 'asyncpg', ...python, table: 'chat.messages', scope: 'team_id', limit: 7 },
  { name: 'psycopg', ...python, table: 'clauses', scope: 'tenant_id', limit: 20 },
];
