// Runs a statement once, and finds out which rows it returned and how much work that took.
import { at, count, formatInteger, SelfCheckError, sum } from '../../core/index.js';
import { readKeys, type Probe } from '../../corpus/index.js';
import {
  callsFunction,
  rethrowAtSource,
  type InlinedStatement,
  type Query,
  type QueryReply,
  type SettingOverrides,
  type StatementInput,
  type TextRow,
} from '../../postgres/index.js';
import {
  errorAt,
  findAnswerDistance,
  isVectorIndex,
  keyedSql,
  keyNames,
  type Source,
} from '../../sql/index.js';
import {
  countersSql,
  countWork,
  subtractCounters,
  watchedIndexes,
  type StatCounters,
  type WorkCounts,
} from './counters.js';
import { FORCE_INDEX, STATEMENT_HELP, type QueryPlan } from './explain.js';
import { bindInput, subjectSetupSql, type Subject } from './subject.js';

/** One execution of one statement. A probe has a first pass, and a second if its fallback runs. */
export interface Pass extends WorkCounts {
  readonly plan: QueryPlan;
  /** The keys of the rows that the vector search found. Without a ranked answer, they are the same as `resultKeys`. */
  readonly keys: readonly string[];
  /** The rows of the whole result, as the exact answer names them. Without one, they are the same as `keys`. */
  readonly resultKeys: readonly string[];
  readonly returnedRows: number;
  readonly elapsedMs: number;
  /** How many rows the vector indexes returned, before any filter. */
  readonly scannedRows: number;
  /** How many scans of vector indexes that took. */
  readonly scans: number;
}

/** What an execution returned and what it read. */
interface Execution {
  readonly result: QueryReply<TextRow>;
  readonly counters: StatCounters;
}

/** An execution of the application's own statement, with all that is needed to repeat it. */
interface MeasuredExecution extends Execution {
  readonly statement: InlinedStatement;
  readonly input: StatementInput;
  readonly overrides: SettingOverrides;
  readonly plan: QueryPlan;
}

const KEY_HELP = "add the table's key to the select list";
const keyedSqlCache = new WeakMap<InlinedStatement, string>();

/** Runs a statement for one probe, in a transaction of its own, as the application would. */
export async function runPass(
  subject: Subject,
  statement: InlinedStatement,
  probe: Probe,
  plan: QueryPlan,
  overrides: SettingOverrides,
): Promise<Pass> {
  const { database, query } = subject;
  const { source } = statement;
  const watched = watchedIndexes(subject, plan);
  const readCounters = countersSql(subject, watched);
  // This runs thousands of times, so the counters are read in the same requests as BEGIN and ROLLBACK.
  const replies = await database
    .queryTextInTurn([
      {
        text: `${database.transaction.begin}; ${subjectSetupSql(subject, probe.scope, overrides)} ${readCounters}`,
      },
      { text: source.text, ...bindInput(subject, probe) },
      { text: `${readCounters}; ${database.transaction.rollback}` },
    ])
    .catch(async (error: unknown) => {
      if (database.isOpen) await database.query(database.transaction.rollback);
      return rethrowAtSource(source, STATEMENT_HELP)(error);
    });
  const [before, result, after] = [at(replies, 0), at(replies, 1), at(replies, 2)];
  const counters = subtractCounters(before.rows, after.rows);
  checkScans(subject, plan, { result, counters });
  checkSameColumns(query, source, result.columns);
  const { ranked, exact } = probe.truth;
  const resultKeys = exact?.identify(result);
  const execution = { statement, input: probe, overrides, plan, result, counters };
  const keys = ranked || !resultKeys ? await findKeys(subject, execution) : resultKeys;
  checkRowLimit(query, source, exact ? result.rowCount : keys.length);

  return {
    plan,
    // A candidate may draw a longer shortlist, of which the original's length is scored.
    keys: ranked ? keys.slice(0, query.limit) : keys,
    resultKeys: resultKeys ?? keys,
    scans: sum(plan.vectorIndexes.map(({ oid }) => counters.get(oid)?.scans ?? 0)),
    returnedRows: result.rowCount,
    elapsedMs: result.elapsedMs,
    ...countWork(subject, watched, plan.vectorIndexes, counters, probe.truth.eligible.size),
  };
}

/** Checks against the scan counters that the plan which is reported is the plan that ran. */
function checkScans(subject: Subject, plan: QueryPlan, { result, counters }: Execution): void {
  const failure = (cause: string, help = 'check that track_counts is on') =>
    new SelfCheckError('scan-counter', cause, help, subject.statement.source.file);
  const scanned = watchedIndexes(subject, plan).filter(({ oid }) => (counters.get(oid)?.scans ?? 0) > 0);

  const unplanned = scanned.find((index) => isVectorIndex(index) && !plan.indexes.includes(index));
  if (unplanned) {
    const cause = `${unplanned.name} was scanned, and the plan does not name it`;
    throw failure(cause, 'take the search out of the function that hides it');
  }
  // With an empty result, a btree on the inner side of a join may never be read, so only vector indexes must have been.
  const expected = plan.vectorIndexes.length > 0 || result.rowCount === 0 ? plan.vectorIndexes : plan.indexes;
  if (expected[0] && !expected.some((index) => scanned.includes(index))) {
    const help =
      subject.query.channel &&
      "give the statement's other tables rows too, with a script (kind: sql under corpora), so that it runs this vector search";
    throw failure(`the plan names ${expected[0].name}, and its scan counter did not move`, help);
  }
  if (result.rowCount > 0 && [...counters.values()].every(({ buffers }) => buffers === 0)) {
    throw failure(`rows came back, and no counter of ${subject.table.name} moved`);
  }
}

/** A rewritten statement or a fallback must return the original's columns. Otherwise it could cost less by returning less. */
function checkSameColumns(query: Query, source: Source, columns: readonly string[]): void {
  if (source === query.source || !query.keepsColumns) return;
  const missing = query.whole?.steps[0].level.outputs.find(
    ({ name }) => name !== '?column?' && !columns.includes(name),
  );
  if (!missing) return;
  const cause = `this statement does not return ${missing.name}, as ${query.name} does`;
  throw errorAt(source, 0, cause, 'keep the same select list');
}

/** A statement must keep to the original's LIMIT. Otherwise it could get a perfect recall by returning every row. */
function checkRowLimit(query: Query, source: Source, rows: number): void {
  if (rows <= query.resultLimit) return;
  const cause = `this statement returned ${count(rows, 'row')}, and ${query.name} returns at most ${formatInteger(query.resultLimit)}`;
  throw errorAt(source, 0, cause, 'keep the same LIMIT');
}

/**
 * Finds the key of each row that an execution returned. If the select list lacks the key, the search is run again
 * with the key added. The same kind of plan on the same index gives the same rows, and the counters confirm that.
 */
async function findKeys(subject: Subject, original: MeasuredExecution): Promise<string[]> {
  const { query } = subject;
  if (query.keyOutputs) return readKeys(original.result, query.keyOutputs);

  // The key makes rows wider, which can change the plan. These settings steer the planner back to the original's.
  const attempts = original.plan.vectorIndexes.length > 0 ? [{}, FORCE_INDEX] : [{ enable_indexscan: 'off' }];
  let mismatch: string | undefined;
  for (const steering of attempts) {
    const keyedRerun = await rerunWithKey(subject, original, steering);
    mismatch = describeMismatch(subject, original, keyedRerun);
    if (!mismatch) return readKeys(keyedRerun.result, keyNames(query.key));
  }
  const cause = `with its key added, ${mismatch ?? ''}`;
  throw new SelfCheckError('stand-in', cause, KEY_HELP, original.statement.source.file);
}

async function rerunWithKey(
  subject: Subject,
  { statement, input, overrides, plan }: MeasuredExecution,
  steering: SettingOverrides,
): Promise<Execution> {
  const { database, query } = subject;
  const text = keyedSqlCache.get(statement) ?? addKeyToSearch(query, statement);
  keyedSqlCache.set(statement, text);
  const readCounters = { text: countersSql(subject, watchedIndexes(subject, plan)) };
  return database.inRolledBackTransaction(
    async () => {
      const before = await database.queryText(readCounters);
      const result = await database
        .queryText({ text, ...bindInput(subject, input) })
        .catch(rethrowAtSource(statement.source, KEY_HELP, null));
      const after = await database.queryText(readCounters);
      return { result, counters: subtractCounters(before.rows, after.rows) };
    },
    subjectSetupSql(subject, input.scope, { ...overrides, ...steering }, statement.innerSetup),
  );
}

function addKeyToSearch(query: Query, statement: InlinedStatement): string {
  const { whole, channel, source, others, unfollowed } = statement;
  const search = (query.channel && channel?.search) ?? whole;
  const distance =
    unfollowed ??
    (search && others.length === 0
      ? findAnswerDistance(search)
      : 'it does not have exactly one vector search');
  if (!search || typeof distance === 'string') {
    const cause = `the rows of this statement cannot be told apart: ${typeof distance === 'string' ? distance : ''}`;
    throw errorAt(
      source,
      0,
      cause,
      "keep it a search of the same table, or add the table's key to its select list",
    );
  }
  return keyedSql(search, query.key);
}

function describeMismatch(
  subject: Subject,
  original: MeasuredExecution,
  rerun: Execution,
): string | undefined {
  const { channel } = subject.query;
  if (!channel && rerun.result.rowCount !== original.result.rowCount) {
    return `the statement returned ${count(rerun.result.rowCount, 'row')}, and without it ${formatInteger(original.result.rowCount)}`;
  }
  for (const { oid, name } of watchedIndexes(subject, original.plan).filter(isVectorIndex)) {
    const originalRows = original.counters.get(oid)?.rows ?? 0;
    const rerunRows = rerun.counters.get(oid)?.rows ?? 0;
    // The counts can differ for good reasons. A function reads all of its rows even if its caller wants fewer,
    // and a larger statement may stop reading one of its searches early.
    const mayDiffer = originalRows > 0 && (channel !== undefined || callsFunction(original.statement));
    if (mayDiffer ? rerunRows > 0 : rerunRows === originalRows) continue;
    return `the search read ${count(rerunRows, 'row')} from ${name}, and without it ${formatInteger(originalRows)}`;
  }
  return undefined;
}
