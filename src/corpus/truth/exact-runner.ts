// Runs a statement so that it reads no approximate index, and proves by the scan counters that it read none.
import { SelfCheckError } from '../../core/index.js';
import {
  bindParameters,
  Database,
  readCatalog,
  setupSql,
  type Query,
  type QueryReply,
  type Session,
  type StatementInput,
  type StatementSetup,
  type TextRow,
} from '../../postgres/index.js';
import { isDeclared, isVectorIndex, type Index } from '../../sql/index.js';

/** Vector indexes serve only plain index scans. The other settings undo those with which an application forces them. */
const NO_VECTOR_SCANS = { enable_indexscan: 'off', enable_seqscan: 'on', enable_sort: 'on', jit: 'off' };

export class ExactRunner {
  private indexes: Promise<Index[]> | undefined;
  /** Set once a function has been seen to turn an index scan back on. */
  private dropsIndexes = false;

  constructor(
    readonly session: Session,
    private readonly query: Query,
  ) {}

  /** Runs SQL that takes the statement's parameters, under a role and settings. */
  async run(text: string, input: StatementInput, setup: StatementSetup): Promise<QueryReply<TextRow>> {
    const { session, query } = this;
    const indexes = await (this.indexes ??= readCatalog(session).then((catalog) =>
      catalog.indexes.filter(isVectorIndex),
    ));
    const drops =
      this.dropsIndexes && session instanceof Database
        ? session.dropIndexesSql(indexes.filter(isDeclared))
        : '';
    const counter = `SELECT sum(pg_catalog.pg_stat_get_xact_numscans(oid)) FROM unnest('{${indexes.map(({ oid }) => oid).join()}}'::oid[]) AS oid`;
    const countScans = async () =>
      indexes.length > 0 ? (await session.queryText({ text: counter })).rows[0]?.[0] : null;

    const result = await session.inRolledBackTransaction(
      async () => {
        const before = await countScans();
        const reply = await session.queryText({ text, ...bindParameters(query, input) });
        return before === (await countScans()) ? reply : undefined;
      },
      // A PL/pgSQL function keeps a cached plan on the index, whatever the settings have become.
      `${drops} DISCARD PLANS; ${setupSql(setup, input.scope, NO_VECTOR_SCANS)}`,
    );
    if (result) return result;
    if (this.dropsIndexes) {
      const help = 'take the planner settings out of the function, or give advisor its SELECT in a .sql file';
      throw new SelfCheckError(
        'exact-plan',
        'the statement reads a vector index even with index scans off',
        help,
        query.source.file,
      );
    }
    this.dropsIndexes = true;
    return this.run(text, input, setup);
  }
}
