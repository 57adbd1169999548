import {
  hasForEach,
  indexedTable,
  loadPgvector,
  readCatalog,
  readForEachScopes,
  readIndexOids,
  rethrowAtSource,
  runStatement,
  statementForScope,
  useSearchPath,
  type Database,
  type Notice,
  type Query,
} from '../postgres/index.js';
import type { Candidate, Ddl } from '../project/index.js';
import { errorAt, findNodes, namesOf, type Catalog, type Source } from '../sql/index.js';

/** A copy of one build, with one candidate's DDL committed and analyzed. */
export interface AppliedCandidate {
  readonly database: Database;
  readonly catalog: Catalog;
  /** For each index that the DDL made, the position in `candidate.ddl` of the statement that made it. */
  readonly added: ReadonlyMap<number, number>;
  /** How many times each statement ran: a for-each may find no scope. */
  readonly runs: readonly number[];
  readonly ddlMs: number;
}

const HELP = 'correct the statement so that it applies to the schema';

export async function applyCandidate(
  database: Database,
  candidate: Candidate,
  query: Query,
  vectorSchema: string,
): Promise<AppliedCandidate> {
  await loadPgvector(database, vectorSchema);
  const before = await readIndexOids(database);
  const added = new Map<number, number>();
  const runs = [];
  let ddlMs = 0;

  await useSearchPath(database, query.searchPath);
  // An index may be on a column that an earlier statement adds. Anything else may come after the rows were moved.
  const early = new Map<Ddl, Source[]>();
  for (const ddl of candidate.ddl) {
    if (!('IndexStmt' in ddl.node)) early.set(ddl, await expand(database, ddl, query));
  }

  for (const [position, ddl] of candidate.ddl.entries()) {
    const statements = early.get(ddl) ?? (await expand(database, ddl, query));
    for (const statement of statements) {
      const { notices, elapsedMs } = await runStatement(database, statement, ddl.node).catch(
        rethrowAtSource(ddl.source, HELP, ddl.forEach ? null : ''),
      );
      checkTookEffect(ddl, notices, candidate);
      ddlMs += elapsedMs;
    }
    runs.push(statements.length);
    for (const oid of await readIndexOids(database)) {
      if (!before.has(oid) && !added.has(oid)) added.set(oid, position);
    }
  }
  await database.resetSession();

  if (candidate.ddl.length > 0) await database.query('ANALYZE');
  return { database, catalog: await readCatalog(database), added, runs, ddlMs };
}

/** A for-each statement, once for each scope of at least its size. */
async function expand(database: Database, ddl: Ddl, query: Query): Promise<Source[]> {
  if (!hasForEach(ddl)) return [ddl.source];
  const scopes = await readForEachScopes(database, ddl, indexedTable(ddl) ?? query.table.sqlName);
  return scopes.map((values) => statementForScope(ddl, values));
}

/** IF NOT EXISTS and IF EXISTS succeed while doing nothing, and the baseline would be measured in disguise. */
function checkTookEffect({ source, node }: Ddl, notices: readonly Notice[], candidate: Candidate): void {
  const skipped = notices.find(
    ({ code = '', message = '' }) =>
      ['42P07', '42701', '42710'].includes(code) || message.endsWith('skipping'),
  );
  if (!skipped || 'CreateExtensionStmt' in node || 'CreateSchemaStmt' in node) return;

  const created = findNodes(
    candidate.ddl.map((ddl) => ddl.node),
    'IndexStmt',
  ).map(({ idxname }) => idxname);
  const dropped = 'DropStmt' in node ? findNodes(node, 'List').map(({ items }) => namesOf(items).at(-1)) : [];
  const clearsTheWay = dropped.length > 0 && dropped.every((name) => created.includes(name));
  if (clearsTheWay) return;
  const help =
    dropped.length > 0 ? 'check the name' : 'give it a name that is not taken, or drop the old one first';
  throw errorAt(source, 0, `this statement did nothing: ${skipped.message ?? ''}`, help);
}
