// One build of one corpus, and how a candidate is applied to it. Every candidate starts from the same build, so a
// difference between two candidates is not the luck of two builds.
import { AdvisorError, at, SandboxError } from '../../core/index.js';
import { tableGrowth, type Corpus, type PreparedProject, type SeededDatabase } from '../../corpus/index.js';
import {
  analyzeTables,
  hasForEach,
  indexedTable,
  loadPgvector,
  NO_GROWTH,
  readCatalog,
  readForEachScopes,
  readIndexOids,
  rethrowAtSource,
  runStatement,
  sampleInput,
  statementForScope,
  useSearchPath,
  type Database,
  type Notice,
  type Query,
  type Snapshot,
  type TableGrowth,
} from '../../postgres/index.js';
import { ddlKey, type Candidate, type Ddl } from '../../project/index.js';
import { errorAt, findNodes, namesOf, type Catalog, type Source } from '../../sql/index.js';
import { readSubject, type Subject } from '../probe/subject.js';
import { runTrial, type TrialOptions, type TrialResult } from './trial.js';

interface BuildFacts extends Omit<SeededDatabase, 'database'> {
  readonly prepared: Pick<PreparedProject, 'project' | 'schema'>;
  readonly corpus: Corpus;
  /** Builds of one corpus are numbered from 1. */
  readonly number: number;
  /** Whether this is a build whose latencies are to be reported. */
  readonly isTimed: boolean;
  readonly progress: (step: string) => void;
}

/** A copy of a build, with one candidate's DDL committed and its tables analyzed. */
export interface AppliedCandidate {
  readonly database: Database;
  readonly catalog: Catalog;
  /** For each index that the DDL created, by OID, the position in `candidate.ddl` of the statement that created it. */
  readonly added: ReadonlyMap<number, number>;
  /** How many times each DDL statement ran. A for-each statement runs once for each scope, which may be never. */
  readonly runs: readonly number[];
  readonly ddlMs: number;
}

const DDL_HELP = 'correct the statement so that it applies to the schema';
/** The SQLSTATEs for a relation, a column and any other object that exists already. */
const ALREADY_EXISTS = ['42P07', '42701', '42710'];

/**
 * Gives each candidate a database that has had only its own DDL, and copies the build as seldom as that allows.
 * Candidates with the same DDL share a copy, because all else that they change is rolled back.
 */
export class Build {
  /** The build as it was made. It is needed to go from one candidate's DDL to another's. */
  private snapshot: Snapshot | undefined;
  /** The DDL that has been applied to the current copy. `suspended` holds that copy while its database is closed. */
  private current:
    { readonly ddl: string; readonly applied: AppliedCandidate; suspended?: Snapshot } | undefined;

  constructor(
    readonly facts: BuildFacts,
    /** The current copy. A caller may use it directly, before it applies any candidate. */
    public database: Database,
  ) {}

  /** Call this before the first candidate, if there will be a second. */
  async keepSnapshot(): Promise<void> {
    this.snapshot ??= await this.database.snapshot();
  }

  /** Returns a copy that other jobs do not disturb. The caller drops it. The build must come from `Runner.keep`. */
  copy(): Build {
    // This build's database is closed, so the copy opens one from the snapshot when it first needs to.
    const copy = new Build(this.facts, this.database);
    copy.snapshot = this.snapshot;
    return copy;
  }

  /** Runs `work` on such a copy, and drops it. */
  async withCopy<T>(work: (copy: Build) => Promise<T>): Promise<T> {
    const copy = this.copy();
    try {
      return await work(copy);
    } finally {
      await copy.dropCopy();
    }
  }

  /** Returns a copy with a candidate's DDL applied. It is valid until a candidate with other DDL is applied. */
  async apply(candidate: Candidate): Promise<AppliedCandidate> {
    const { workloads, prepared } = this.facts;
    const { vectorSchema } = prepared.schema;
    const ddl = ddlKey(candidate);
    if (this.current?.ddl === ddl && !this.database.isOpen && this.current.suspended) {
      this.database = await this.current.suspended.open();
      await loadPgvector(this.database, vectorSchema);
    }
    if (this.current?.ddl === ddl && this.database.isOpen) {
      return { ...this.current.applied, database: this.database };
    }

    const hasHadNoDdl = this.database.isOpen && !this.current?.applied.runs.length;
    if (!hasHadNoDdl && this.snapshot) {
      await this.dropCopy();
      this.database = await this.snapshot.open();
    }
    const applied = await applyCandidate(
      this.database,
      candidate,
      at(workloads, 0).query,
      vectorSchema,
      tableGrowth(workloads),
    );
    await this.current?.suspended?.discard();
    this.current = { ddl, applied };
    return applied;
  }

  /** Call this after changing the schema of `database` directly, so that the next trial reads its catalog again. */
  noteSchemaChange(): void {
    this.current = undefined;
  }

  /** Applies a candidate, reviews each statement, and runs its probes. */
  measure(candidate: Candidate, options: TrialOptions): Promise<TrialResult> {
    return runTrial(this, candidate, options);
  }

  /** Closes the current copy to save memory, and keeps it for the next candidate that has the same DDL. */
  async suspend(): Promise<void> {
    if (this.current) this.current.suspended ??= await this.database.snapshot();
    await this.database.close();
  }

  /** Drops the current copy, and with it whatever a failed candidate left half done. */
  async dropCopy(): Promise<void> {
    await this.database.close();
    await this.current?.suspended?.discard();
    this.current = undefined;
  }

  async close(): Promise<void> {
    await this.dropCopy();
    await this.snapshot?.discard();
  }
}

/** Whether an error was caused by the user's project or by a candidate, and not by the sandbox or a bug in advisor. */
export function isProjectError(error: unknown): error is AdvisorError {
  return error instanceof AdvisorError && !(error instanceof SandboxError);
}

/** A handler for `catch`. It returns an error that the user's project caused, and throws any other again. */
export function catchProjectError(error: unknown): AdvisorError {
  if (isProjectError(error)) return error;
  throw error;
}

/**
 * Runs a candidate's DDL and commits it. `query` gives the search path, and the default table of a for-each statement.
 * Such a statement runs for the scopes that would have enough rows in production's table.
 */
export async function applyCandidate(
  database: Database,
  candidate: Candidate,
  query: Query,
  vectorSchema: string,
  production = NO_GROWTH,
): Promise<AppliedCandidate> {
  await loadPgvector(database, vectorSchema);
  const before = await readIndexOids(database);
  const added = new Map<number, number>();
  const runs = [];
  let ddlMs = 0;

  await useSearchPath(database, query.searchPath);
  // The scopes of most for-each statements are read first, because earlier DDL may move the rows to another table.
  // Those of a CREATE INDEX are read in its turn, because it may use a column that earlier DDL adds.
  const expandedEarly = new Map<Ddl, Source[]>();
  for (const ddl of candidate.ddl) {
    if (!('IndexStmt' in ddl.node)) {
      expandedEarly.set(ddl, await expandForEach(database, ddl, query, production));
    }
  }

  for (const [position, ddl] of candidate.ddl.entries()) {
    const statements = expandedEarly.get(ddl) ?? (await expandForEach(database, ddl, query, production));
    for (const statement of statements) {
      const { notices, elapsedMs } = await runStatement(database, statement, ddl.node).catch(
        rethrowAtSource(ddl.source, DDL_HELP, ddl.forEach ? null : ''),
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

  if (candidate.ddl.length > 0) await analyzeTables(database);
  return { database, catalog: await readCatalog(database), added, runs, ddlMs };
}

/** Applies a candidate to a copy of the schema that has no corpus, and returns what `inspect` makes of each query there. */
export function inspectWithoutRows<T>(
  candidate: Candidate,
  { project, schema, queries, empty }: PreparedProject,
  inspect: (subject: Subject) => T,
): Promise<T[]> {
  return empty.withCopy(async (database) => {
    const { catalog } = await applyCandidate(database, candidate, at(queries, 0), schema.vectorSchema);
    const target = { database, catalog, candidate, files: project.schema.sources };
    const results = [];
    for (const query of queries) {
      const { scope } = await sampleInput(database, query);
      results.push(inspect(await readSubject(target, query, scope)));
    }
    return results;
  });
}

/** Repeats a for-each statement for each scope that has enough rows. Any other statement is returned as it is. */
async function expandForEach(
  database: Database,
  ddl: Ddl,
  query: Query,
  production: TableGrowth,
): Promise<Source[]> {
  if (!hasForEach(ddl)) return [ddl.source];
  const scopes = await readForEachScopes(database, ddl, indexedTable(ddl) ?? query.table.sqlName, production);
  return scopes.map((values) => statementForScope(ddl, values));
}

/** Refuses a statement that IF EXISTS or IF NOT EXISTS skipped, since the baseline would be measured under the candidate's name. */
function checkTookEffect({ source, node }: Ddl, notices: readonly Notice[], candidate: Candidate): void {
  const skipped = notices.find(
    ({ code = '', message = '' }) => ALREADY_EXISTS.includes(code) || message.endsWith('skipping'),
  );
  if (!skipped || 'CreateExtensionStmt' in node || 'CreateSchemaStmt' in node) return;

  const nodes = candidate.ddl.map((ddl) => ddl.node);
  const created = findNodes(nodes, 'IndexStmt').map(({ idxname }) => idxname);
  const dropped = 'DropStmt' in node ? findNodes(node, 'List').map(({ items }) => namesOf(items).at(-1)) : [];
  // A DROP ... IF EXISTS may do nothing if it only frees the name of an index that the candidate creates.
  if (dropped.length > 0 && dropped.every((name) => created.includes(name))) return;
  const help =
    dropped.length > 0 ? 'check the name' : 'give it a name that is not taken, or drop the old one first';
  throw errorAt(source, 0, `this statement did nothing: ${skipped.message ?? ''}`, help);
}
