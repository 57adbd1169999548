// What a candidate costs beside the work of its searches.
import { at, mean, percentile, range, unique, uniqueBy, type PriceReport } from '../core/index.js';
import type { Probe, Workload } from '../corpus/index.js';
import {
  bindParameters,
  PostgresError,
  rethrowAtSource,
  type QueryReply,
  type TextRow,
} from '../postgres/index.js';
import { identifier, literal } from '../sql/index.js';
import type { AppliedCandidate } from './apply.js';
import { STATEMENT_HELP } from './explain.js';
import { subjectSetupSql, type SandboxSubject } from './subject.js';
import type { QueryTrial } from './trial.js';

export interface CandidatePrice {
  readonly queries: readonly QueryPrice[];
  /** Absent where the table refused the write. */
  readonly inserts?: InsertCost;
}

type Overhead = Pick<PriceReport, 'planningMs' | 'locks'>;
type QueryPrice = Overhead & Pick<PriceReport, 'safeScopes'>;

/** For one row. */
export interface InsertCost {
  readonly elapsedMs: number;
  readonly buffers: number;
}

interface Explained {
  readonly 'Planning Time': number;
  readonly 'Execution Time': number;
  readonly Plan: { readonly 'Shared Hit Blocks': number; readonly 'Shared Read Blocks': number };
}

const PLANNINGS = 9;
const WRITTEN_ROWS = 30;
/** Enough for their planning time to stand out from the noise. */
const EXTRA_INDEXES = 50;
/** By default the lock table has 64 places for each of 100 connections. This leaves room for 20 queries at once. */
const SAFE_LOCKS = 320;
/** Lower OIDs are the catalog's. */
const LOCKS =
  'SELECT DISTINCT relation FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid() AND relation >= 16384';

export async function measureReadPrice(
  subjects: readonly SandboxSubject[],
  workloads: readonly Workload[],
  trials: readonly QueryTrial[],
): Promise<CandidatePrice> {
  const queries = [];
  for (const [index, subject] of subjects.entries()) {
    const probe = at(at(at(workloads, index).slices, 0).probes, 0);
    const overhead = await overheadOf(subject, probe);
    queries.push({
      ...overhead,
      safeScopes: await safeScopesOf(subject, probe, at(trials, index), overhead),
    });
  }
  return { queries };
}

/**
 * Gives some rows new vectors. That adds an entry to every index, as an insert does, and needs no row
 * that meets the table's constraints. It leaves dead entries behind, so the copy is of no use afterwards.
 */
export async function measureInsertCost(
  { database }: AppliedCandidate,
  workloads: readonly Workload[],
): Promise<InsertCost | undefined> {
  const written = [];
  for (const { query, slices } of uniqueBy(workloads, ({ query }) => query.table.oid)) {
    const { table, column, key } = query;
    const vectors = unique(slices.flatMap(({ probes }) => probes.flatMap(({ vector }) => vector ?? [])));
    const { rows } = await database.queryText({
      text: `SELECT tableoid, ctid FROM ${table.sqlName} WHERE ${identifier(column.name)} IS NOT NULL
        ORDER BY md5(ROW(${key.map(identifier).join(', ')})::text) LIMIT ${Math.min(WRITTEN_ROWS, vectors.length)}`,
    });
    for (const [index, [tableoid = null, ctid = null]] of rows.entries()) {
      const vector = at(vectors, Math.floor((index * vectors.length) / rows.length));
      const text = `EXPLAIN (FORMAT JSON, ANALYZE, BUFFERS, TIMING OFF)
        UPDATE ${table.sqlName} SET ${identifier(column.name)} = ${literal(vector)}
        WHERE tableoid = ${literal(tableoid)} AND ctid = ${literal(ctid)}`;
      try {
        written.push(
          explained(
            await database.inRolledBackTransaction(
              () => database.queryText({ text }),
              'SET LOCAL enable_seqscan = off',
            ),
          ),
        );
      } catch (error) {
        if (error instanceof PostgresError) return undefined;
        throw error;
      }
    }
  }
  return {
    elapsedMs: mean(written.map((each) => each['Execution Time'])),
    buffers: mean(written.map(({ Plan }) => Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks'])),
  };
}

/** Planning takes every lock that running the statement does. */
function overheadOf(subject: SandboxSubject, probe: Probe, setup = ''): Promise<Overhead> {
  const { database, query, statement } = subject;
  // A function's own plans are made as it runs, so its query is planned in its place.
  const source = statement.whole?.script.source ?? statement.source;
  const text = `EXPLAIN (FORMAT JSON, SUMMARY) ${source.text}`;
  return database.inRolledBackTransaction(
    async () => {
      const times = [];
      await database.query('SAVEPOINT planning');
      while (times.length < PLANNINGS) {
        // Taking the locks is part of the time, so each round starts without them.
        await database.query('ROLLBACK TO planning');
        const reply = await database
          .queryText({ text, ...bindParameters(query, probe) })
          .catch(rethrowAtSource(source, STATEMENT_HELP, null));
        times.push(explained(reply)['Planning Time']);
      }
      const locks = await database.query(LOCKS);
      // Noise only ever adds time.
      return { planningMs: Math.min(...times), locks: locks.length };
    },
    setup + subjectSetupSql(subject, probe.scope, {}, statement.innerSetup),
  );
}

/**
 * The planner opens and locks every index of a table, whichever scope is asked for. More are made, for
 * rows that cannot exist, to see how planning slows. It is unsafe once it takes as long as the search.
 */
async function safeScopesOf(
  subject: SandboxSubject,
  probe: Probe,
  { indexes, slices }: QueryTrial,
  { planningMs, locks }: Overhead,
): Promise<QueryPrice['safeScopes']> {
  const perScope = indexes.filter(({ ownScope, partition }) => ownScope && partition === null);
  const [model] = perScope;
  if (!model) return null;
  const { definition, predicate } = model;
  const body = definition.slice(definition.indexOf(' USING '));
  const clone = `CREATE INDEX ON ${subject.table.sqlName} ${body} AND NOT (${predicate ?? ''});`;
  const slowed = await overheadOf(
    subject,
    probe,
    range(EXTRA_INDEXES)
      .map(() => clone)
      .join(' '),
  );

  const searchMs =
    percentile(
      slices.flatMap(({ latenciesMs }) => latenciesMs),
      50,
    ) - planningMs;
  const msPerIndex = (slowed.planningMs - planningMs) / EXTRA_INDEXES;
  const byPlanning = msPerIndex > 0 && searchMs > 0 ? searchMs / msPerIndex : Infinity;
  const locksEach = Math.max(1, (slowed.locks - locks) / EXTRA_INDEXES);
  const byLocks = Math.max(0, perScope.length + (SAFE_LOCKS - locks) / locksEach);
  return byPlanning < byLocks
    ? { scopes: Math.round(Number(byPlanning.toPrecision(2))), limitedBy: 'planning' }
    : { scopes: Math.floor(byLocks), limitedBy: 'locks' };
}

function explained({ rows }: QueryReply<TextRow>): Explained {
  return at(JSON.parse(rows[0]?.[0] ?? '[]') as Explained[], 0);
}
