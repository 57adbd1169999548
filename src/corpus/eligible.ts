import {
  bindParameters,
  rethrowAtSource,
  setupSql,
  type Query,
  type Session,
  type StatementInput,
} from '../postgres/index.js';
import { errorAt, filtersOnParameter, hasScoreGap, unrankedSql } from '../sql/index.js';
import { RowSet } from './row-set.js';
import { rowKey, type StoredRows } from './stored-rows.js';

/** Lists the rows that a probe may return. */
export interface Eligibility {
  /** Whether a filter reads the query vector, as a similarity floor does. */
  readonly variesWithVector: boolean;
  list(input: StatementInput): Promise<RowSet>;
  /**
   * For a statement with a score gap, the rows that meet its other filters. A search that misses the
   * best hit lets more through the gap, and those are no leak.
   */
  readonly listWithoutGap: ((input: StatementInput) => Promise<RowSet>) | undefined;
}

/** Has Postgres list eligible rows: the statement, as the application's role, without its sorts and limits. */
export function eligibilityOf(database: Session, query: Query, stored: StoredRows): Eligibility {
  const variesWithVector =
    hasScoreGap(query.search) ||
    query.parameters.some(
      ({ kind }, index) => kind === 'vector' && filtersOnParameter(query.search, index + 1),
    );
  const byScope = new Map<string, RowSet>();

  const fetch = async (input: StatementInput, withoutGap = false): Promise<RowSet> => {
    const text = unrankedSql(query.search, query.key, { withoutGap });
    // With plain index scans off, not even a view or a function can take rows from a vector index.
    const { rows } = await database
      .inRolledBackTransaction(
        () => database.queryText({ text, ...bindParameters(query, input) }),
        setupSql(query.innerSetup, input.scope, { enable_indexscan: 'off' }),
      )
      .catch(
        rethrowAtSource(
          query.source,
          'correct the statement, its role or its settings so that it runs on this corpus',
          null,
        ),
      );

    const eligible = new RowSet(stored.positions);
    // An outer join to the table makes up rows that have no key.
    for (const parts of rows.filter(([first]) => first !== null)) {
      const row = stored.find(rowKey(parts));
      if (!row || eligible.holds(row.position)) {
        const cause = row
          ? 'the statement can return one row several times'
          : `the statement returns a key that ${query.table.name} does not hold`;
        throw errorAt(
          query.source,
          0,
          `the true answer cannot be established: ${cause}`,
          'make each join match one row, for example with EXISTS',
        );
      }
      eligible.add(row);
    }
    return eligible;
  };

  return {
    variesWithVector,
    listWithoutGap: hasScoreGap(query.search) ? (input) => fetch(input, true) : undefined,
    list: async (input) => {
      if (variesWithVector) return fetch(input);
      const id = JSON.stringify(input.scope);
      const eligible = byScope.get(id) ?? (await fetch(input));
      byScope.set(id, eligible);
      return eligible;
    },
  };
}
