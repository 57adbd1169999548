// Measures what a candidate costs apart from the work of its searches: planning time, locks and slower inserts.
import { at, mean, percentile, unique, uniqueBy, type PriceReport } from '../../core/index.js';
import type { Probe, Workload } from '../../corpus/index.js';
import {
  bindParameters,
  PostgresError,
  rethrowAtSource,
  type Database,
  type QueryReply,
  type TextRow,
} from '../../postgres/index.js';
import { identifier, literal } from '../../sql/index.js';
import { STATEMENT_HELP } from '../probe/explain.js';
import { subjectSetupSql, type SandboxSubject } from '../probe/subject.js';
import { usingClause } from '../review/lost-indexes.js';
import type { QueryTrial } from './trial.js';

export interface CandidatePrice {
  readonly queries: readonly (PlanningCost & Pick<PriceReport, 'safeScopes'>)[];
  /** It is absent if the table refused the write. */
  readonly inserts?: InsertCost;
}

type PlanningCost = Pick<PriceReport, 'planningMs' | 'locks'>;

/** The mean cost of writing one row. */
interface InsertCost {
  readonly elapsedMs: number;
  readonly buffers: number;
}

interface ExplainSummary {
  readonly 'Planning Time': number;
  readonly 'Execution Time': number;
  readonly Plan: { readonly 'Shared Hit Blocks': number; readonly 'Shared Read Blocks': number };
}

const PLANNING_ROUNDS = 9;
const WRITTEN_ROWS = 30;
/** This many extra indexes add enough planning time to stand out from the noise. */
const EXTRA_INDEXES = 50;
/** By default the lock table has 64 slots for each of 100 connections. This many locks a query leaves room for 20 queries at once. */
const SAFE_LOCKS = 320;
/** The system catalogs have OIDs below 16384, and their locks are not counted. */
const LOCKS =
  'SELECT DISTINCT relation FROM pg_catalog.pg_locks WHERE pid = pg_catalog.pg_backend_pid() AND relation >= 16384';

/** Measures the planning time and the locks of each statement. The three lists are in the same order. */
export async function measureReadPrice(
  subjects: readonly SandboxSubject[],
  workloads: readonly Workload[],
  trials: readonly QueryTrial[],
): Promise<CandidatePrice> {
  const queries = [];
  for (const [index, subject] of subjects.entries()) {
    const probe = at(at(at(workloads, index).slices, 0).probes, 0);
    const cost = await measurePlanning(subject, probe);
    queries.push({ ...cost, safeScopes: await measureSafeScopes(subject, probe, at(trials, index), cost) });
  }
  return { queries };
}

/**
 * Estimates the cost of an insert by giving some rows new vectors. Such an update adds an entry to every index, as an
 * insert does, and needs no new row that meets the table's constraints. It leaves dead entries in the indexes, so
 * nothing else should be measured on this copy afterwards.
 */
export async function measureInsertCost(
  database: Database,
  workloads: readonly Workload[],
): Promise<InsertCost | undefined> {
  const updates = [];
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
        const setup = 'SET LOCAL enable_seqscan = off';
        const reply = await database.inRolledBackTransaction(() => database.queryText({ text }), setup);
        updates.push(parseSummary(reply));
      } catch (error) {
        if (error instanceof PostgresError) return undefined;
        throw error;
      }
    }
  }
  return {
    elapsedMs: mean(updates.map((each) => each['Execution Time'])),
    buffers: mean(updates.map(({ Plan }) => Plan['Shared Hit Blocks'] + Plan['Shared Read Blocks'])),
  };
}

/** Plans the statement several times, after running `ddl`. Planning takes every lock that running the statement would. */
function measurePlanning(subject: SandboxSubject, probe: Probe, ddl = ''): Promise<PlanningCost> {
  const { database, query, statement } = subject;
  // A function's queries are planned only when it runs, so the inlined statement is planned in its place.
  const source = statement.whole?.script.source ?? statement.source;
  const text = `EXPLAIN (FORMAT JSON, SUMMARY) ${source.text}`;
  return database.inRolledBackTransaction(
    async () => {
      const times = [];
      await database.query('SAVEPOINT planning');
      while (times.length < PLANNING_ROUNDS) {
        // Taking the locks is part of the planning time, so each round releases them first.
        await database.query('ROLLBACK TO planning');
        const reply = await database
          .queryText({ text, ...bindParameters(query, probe) })
          .catch(rethrowAtSource(source, STATEMENT_HELP, null));
        times.push(parseSummary(reply)['Planning Time']);
      }
      const locks = await database.query(LOCKS);
      // Noise only ever adds time, so the fastest round is the best estimate.
      return { planningMs: Math.min(...times), locks: locks.length };
    },
    ddl + subjectSetupSql(subject, probe.scope, {}, statement.innerSetup),
  );
}

/**
 * Estimates how many scopes can safely have an index of their own. The planner opens and locks every index of a table,
 * whichever scope is asked for, so empty indexes are added to see what each one costs. The limit is reached when
 * planning takes as long as the search, or when a query takes more than `SAFE_LOCKS` locks.
 */
async function measureSafeScopes(
  subject: SandboxSubject,
  probe: Probe,
  { indexes, slices }: QueryTrial,
  { planningMs, locks }: PlanningCost,
): Promise<PriceReport['safeScopes']> {
  const perScope = indexes.filter(({ ownScope, partition }) => ownScope && partition === null);
  const [model] = perScope;
  if (!model) return null;
  const emptyIndex = `CREATE INDEX ON ${subject.table.sqlName} ${usingClause(model)} AND NOT (${model.predicate ?? ''}); `;
  const slowed = await measurePlanning(subject, probe, emptyIndex.repeat(EXTRA_INDEXES));

  const latencies = slices.flatMap(({ latenciesMs }) => latenciesMs);
  const searchMs = percentile(latencies, 50) - planningMs;
  const msPerIndex = (slowed.planningMs - planningMs) / EXTRA_INDEXES;
  const byPlanning = msPerIndex > 0 && searchMs > 0 ? searchMs / msPerIndex : Infinity;
  const locksPerIndex = Math.max(1, (slowed.locks - locks) / EXTRA_INDEXES);
  const byLocks = Math.max(0, perScope.length + (SAFE_LOCKS - locks) / locksPerIndex);
  return byPlanning < byLocks
    ? { scopes: Math.round(Number(byPlanning.toPrecision(2))), limitedBy: 'planning' }
    : { scopes: Math.floor(byLocks), limitedBy: 'locks' };
}

function parseSummary({ rows }: QueryReply<TextRow>): ExplainSummary {
  return at(JSON.parse(rows[0]?.[0] ?? '[]') as ExplainSummary[], 0);
}
