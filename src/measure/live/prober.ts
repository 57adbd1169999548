// Plans and probes one statement on a live database. A round of probes and their true answers share one snapshot, so
// that writes cannot make a right result look wrong.
import { at, groupBy, range, sum, unique, type TruthKind } from '../../core/index.js';
import {
  ExactAnswers,
  ExactRunner,
  OnePassTruth,
  QueryVectors,
  readKeys,
  type Census,
  type LiveProbe,
  type LiveScope,
} from '../../corpus/index.js';
import {
  bindParameters,
  canEdit,
  Pacer,
  rethrowAtSource,
  sampleVector,
  setupSql,
  type InlinedStatement,
  type Query,
  type QueryReply,
  type SettingOverrides,
  type TextRow,
} from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import {
  applyEdits,
  hasNestedLimits,
  keyedSql,
  keyNames,
  markedSql,
  syntheticSource,
  tokensOf,
  type Index,
  type Source,
} from '../../sql/index.js';
import { computeWork, countersSql, countWork, subtractCounters } from '../probe/counters.js';
import { explainInTransaction, FORCE_INDEX, STATEMENT_HELP } from '../probe/explain.js';
import { gradePass, type Grade } from '../probe/observe.js';
import type { Subject } from '../probe/subject.js';
import { addCosts, type BatchCost } from './tally.js';

/** How Postgres searches one scope. */
export interface ScopePlan {
  readonly vectorIndexes: readonly Index[];
  readonly cost: number;
  /** Whether this is the generic plan of a prepared statement. */
  readonly isGeneric: boolean;
}

/** A statement that is measured on a live database. */
export interface LiveSearch {
  readonly query: Query;
  readonly census: Census;
  readonly vectors: QueryVectors;
  readonly bars: Bars;
  /** SQL for the parameters, such as `$3`, that the application writes as constants. A generic plan depends on that. */
  readonly constants: ReadonlyMap<string, string>;
  /** Whether it is unknown if the application runs it as a prepared statement. */
  readonly mayBePrepared: boolean;
}

/** What a statement returned for one probe. `result` is kept only if it is to be compared with an exact result. */
interface Returned {
  readonly keys: readonly string[];
  readonly result?: QueryReply<TextRow>;
  readonly rows: number;
}

/** A subject with the settings that hold for one batch of its searches. */
interface Run {
  readonly subject: Subject;
  readonly scope: LiveScope;
  readonly overrides: SettingOverrides;
}

const EVERY_ROW = { size: Infinity, has: () => true };

export class LiveProber {
  private readonly onePass: OnePassTruth | undefined;
  private readonly exactAnswers: ExactAnswers;
  private readonly texts = new Map<string, Source>();
  /** Set once a join has been seen to repeat rows, so that ranking them does not give the statement's answer. */
  private repeatsRows = false;

  constructor(
    readonly pacer: Pacer,
    readonly search: LiveSearch,
  ) {
    const { session } = pacer;
    const { query, bars } = search;
    const runner = new ExactRunner(session, query);
    this.onePass = query.metric && new OnePassTruth(session, query, query.metric, bars.k);
    this.exactAnswers = new ExactAnswers(
      { run: (text, input, setup) => runner.run(this.marked(text).text, input, setup) },
      { query, k: bars.k, skipsZeros: query.operator === '<=>' },
    );
  }

  get truth(): TruthKind {
    return this.search.query.exactPlanReason !== undefined || this.repeatsRows ? 'exact-plan' : 'ranked';
  }

  /** Plans scopes in one transaction. The plan inside a function that cannot be read is unknown. */
  async plan(
    subject: Subject,
    scopes: readonly LiveScope[],
    { overrides = {}, isGeneric = false }: { overrides?: SettingOverrides; isGeneric?: boolean } = {},
  ): Promise<(ScopePlan | undefined)[]> {
    const { whole } = subject.statement;
    if (!whole || subject.query.unfollowed) return scopes.map(() => undefined);
    const source = this.marked(whole.script.source.text);
    const vector = sampleVector(subject.query);
    const setupOf = (scope: LiveScope) => this.inlinedSetup({ subject, scope, overrides });
    return this.pacer.inSnapshot(async () => {
      const plans = new Map<LiveScope, ScopePlan>();
      for (const group of groupBy(scopes, setupOf)) {
        await this.pacer.session.inRolledBackTransaction(async () => {
          for (const each of group) {
            const input = { vector, scope: each.scope };
            const { vectorIndexes, cost } = await explainInTransaction(subject, source, input, {
              generic: isGeneric,
            });
            plans.set(each, { vectorIndexes, cost, isGeneric });
          }
        }, setupOf(group[0]));
      }
      return scopes.map((scope) => plans.get(scope));
    });
  }

  /** Runs probes of one scope and grades them. A probe that has no row to find gets no grade. */
  probe(
    subject: Subject,
    scope: LiveScope,
    plan: ScopePlan | undefined,
    probes: readonly LiveProbe[],
    forcing: SettingOverrides = {},
  ): Promise<{ grades: (Grade | undefined)[]; cost: BatchCost }> {
    // A key that is added to the select list can tip the planner, so it is held to the statement's own plan.
    const steering = plan && (plan.vectorIndexes.length > 0 ? FORCE_INDEX : { enable_indexscan: 'off' });
    const overrides = {
      ...(subject.query.keyOutputs || this.truth === 'exact-plan' ? {} : steering),
      ...(plan?.isGeneric && { plan_cache_mode: 'force_generic_plan' }),
      ...forcing,
    };
    const run = { subject, scope, overrides };
    return this.pacer.inSnapshot(
      async () => (await this.probeOnce(run, probes)) ?? ((await this.probeOnce(run, probes)) as never),
    );
  }

  /** Returns undefined if it has just found that the statement needs the other source of true answers. */
  private async probeOnce(run: Run, probes: readonly LiveProbe[]) {
    const { subject, scope } = run;
    const { query, statement, fallback } = subject;
    const skipsFallback = hasTrueFallback(subject);
    // The searches come first. Rows that are written after the snapshot was taken use up places in a scan.
    const { returned, cost: firstCost } = await this.runAll(run, statement, probes);
    const isShort = returned.map(({ rows }) => fallback !== undefined && rows < query.resultLimit);
    let cost = { ...firstCost, fallbacks: isShort.filter(Boolean).length };
    if (fallback && !skipsFallback && cost.fallbacks > 0) {
      const short = range(probes.length).filter((index) => isShort[index]);
      const second = await this.runAll(
        run,
        fallback,
        short.map((index) => at(probes, index)),
      );
      short.forEach((index, position) => (returned[index] = at(second.returned, position)));
      cost = addCosts(cost, { ...second.cost, searches: 0 });
    }

    const open = range(probes.length).filter((index) => !(skipsFallback && isShort[index]));
    const graded = await this.grade(
      scope,
      open.map((index) => ({ ...at(probes, index), ...at(returned, index) })),
    );
    const rows = Math.min(query.resultLimit, scope.rows);
    const perfect = { rows, trueRows: rows, fill: 1, recall: 1, precision: 1, leaks: 0 };
    return (
      graded && {
        cost,
        grades: probes.map((_, index) => (open.includes(index) ? graded[open.indexOf(index)] : perfect)),
      }
    );
  }

  private async grade(scope: LiveScope, runs: readonly (LiveProbe & Returned)[]) {
    const { query } = this.search;
    const onePass = runs.length > 0 && !this.repeatsRows ? this.onePass : undefined;
    const answers = await onePass?.answer(runs, scope.rows, unique(runs.flatMap(({ keys }) => keys)));
    if (answers?.includes(undefined)) {
      this.repeatsRows = true;
      return undefined;
    }
    const grades: (Grade | undefined)[] = [];
    for (const [index, run] of runs.entries()) {
      const { keys, result, own } = run;
      const ranked = answers?.[index];
      const isFromOwnRow = own !== undefined && (ranked?.answer.has(own) ?? true);
      const exact = result && (await this.exactAnswers.read(run, isFromOwnRow));
      const truth = { ranked: ranked?.rows ? ranked : undefined, exact: exact?.rows ? exact : undefined };
      const known = truth.ranked ?? truth.exact;
      const resultKeys = result && exact ? exact.identify(result) : keys;
      grades.push(
        known && gradePass({ keys, resultKeys }, { ...known, ...truth, eligible: EVERY_ROW }, query),
      );
    }
    return grades;
  }

  /**
   * Runs a statement for each probe. A function is called only if its search cannot be written out, so that one which also
   * writes, such as to a log of searches, can still be measured.
   */
  private async runAll(run: Run, statement: InlinedStatement, probes: readonly LiveProbe[]) {
    const { subject, scope, overrides } = run;
    const { query } = subject;
    const needsResult = this.truth === 'exact-plan';
    const inlined = statement.whole?.script.source ?? statement.source;
    const inlinedSetup = this.inlinedSetup({ ...run, subject: { ...subject, statement } });
    const search = (query.channel && statement.channel?.search) ?? statement.whole;
    const keyColumns = query.keyOutputs ?? keyNames(query.key);
    const keyed = search && !query.keyOutputs ? keyedSql(search, query.key) : inlined.text;
    const readKeyed = () =>
      this.runBatch(run, keyed, inlinedSetup, probes, (result) => {
        return { keys: readKeys(result, keyColumns).slice(0, query.limit), rows: result.rowCount };
      });
    if (!needsResult) return readKeyed();

    const [text, setup] = canEdit(query)
      ? [inlined.text, inlinedSetup]
      : [statement.source.text, setupSql(subject.setup, scope.scope, overrides)];
    const ofSearch = this.onePass && !this.repeatsRows ? (await readKeyed()).returned : [];
    return this.runBatch(run, text, setup, probes, (result, index) => {
      return { keys: ofSearch[index]?.keys ?? [], result, rows: result.rowCount };
    });
  }

  private runBatch(
    { subject, scope }: Run,
    sql: string,
    setup: string,
    probes: readonly LiveProbe[],
    read: (result: QueryReply<TextRow>, index: number) => Returned,
  ): Promise<{ returned: Returned[]; cost: BatchCost }> {
    const { session } = this.pacer;
    const { query, catalog, tables } = subject;
    const { text } = this.marked(sql);
    const watched = catalog.indexes.filter((index) => tables.some(({ oid }) => oid === index.table));
    const readCounters = async () => (await session.queryText({ text: countersSql(subject, watched) })).rows;
    const runEach = async () => {
      const returned = [];
      let elapsedMs = 0;
      const before = await readCounters();
      for (const [index, probe] of probes.entries()) {
        const result = await session.queryText({ text, ...bindParameters(query, probe) });
        elapsedMs += result.elapsedMs;
        returned.push(read(result, index));
      }
      const counters = subtractCounters(before, await readCounters());
      const indexes = watched.filter(({ oid, isVector }) => isVector && counters.get(oid)?.scans);
      const counts = countWork(subject, watched, indexes, counters, probes.length * scope.rows);
      const { scannedRows } = counts;
      const deadRows = scannedRows - sum(indexes.map(({ oid }) => counters.get(oid)?.liveRows ?? 0));
      const work = computeWork(counts, query.column.width ?? at(probes, 0).point.length);
      return {
        returned,
        cost: { searches: probes.length, work, elapsedMs, scannedRows, deadRows, fallbacks: 0, indexes },
      };
    };
    return session
      .inRolledBackTransaction(runEach, setup)
      .catch(rethrowAtSource(query.source, STATEMENT_HELP, null));
  }

  /** The inlined statement has the settings of its functions, and the role that binding chose in place of their owner. */
  private inlinedSetup({ subject: { query, statement }, scope, overrides }: Run): string {
    return setupSql({ ...statement.innerSetup, role: query.innerSetup.role }, scope.scope, overrides);
  }

  private marked(sql: string): Source {
    const known = this.texts.get(sql);
    if (known) return known;
    const { query, constants } = this.search;
    const edits = tokensOf(sql).flatMap((token) => {
      const text = constants.get(token.text);
      return text === undefined ? [] : { ...token, text };
    });
    const source = syntheticSource(query.source, 0, markedSql(applyEdits(sql, edits)));
    this.texts.set(sql, source);
    return source;
  }
}

/** Whether a fallback returns the true answer, and so need not be run. Even an exact shortlist may lack some of its rows. */
export function hasTrueFallback({ hasExactFallback, query }: Subject): boolean {
  return hasExactFallback && !hasNestedLimits(query.search);
}
