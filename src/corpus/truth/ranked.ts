// The `ranked` source of true answers: Postgres lists the eligible rows, and advisor ranks them by exact distance.
import { at, count, formatInteger, groupBy, list, SelfCheckError } from '../../core/index.js';
import {
  bindParameters,
  rethrowAtSource,
  setupSql,
  type Metric,
  type StatementInput,
  type StatementSetup,
} from '../../postgres/index.js';
import { errorAt, filtersOnParameter, hasScoreGap, identifier, unrankedSql } from '../../sql/index.js';
import type { ProbeDraft } from '../probes/drafts.js';
import { readKeys, rowKey, RowSet } from '../probes/stored-rows.js';
import { distanceBetween, distanceTolerance, type Point } from '../vectors/points.js';
import { vectorSpaceFor } from '../vectors/space.js';
import { ExactRunner } from './exact-runner.js';
import { rankRows } from './ranking.js';
import type { Eligibility, Probe, ProbedTable, TruthSource } from './source.js';

/** The multiples of a probe's distance from its source row that are tried, in turn, until it is not too easy. */
const STRETCHES = [1, 2, 3, 5];
const DISTANCES_CHECKED = 32;
/** With plain index scans off, not even a view or a function can take rows from a vector index. */
const NO_INDEX_SCANS = { enable_indexscan: 'off' };

export class RankedTruth implements TruthSource {
  readonly eligibility: Eligibility;
  private readonly hasScoreGap: boolean;
  private readonly eligibleByScope = new Map<string, RowSet>();

  constructor(
    private readonly runner: ExactRunner,
    private readonly table: ProbedTable,
    private readonly metric: Metric,
  ) {
    const { search, parameters } = table.query;
    this.hasScoreGap = hasScoreGap(search);
    this.eligibility = {
      variesWithVector:
        this.hasScoreGap ||
        parameters.some(({ kind }, index) => kind === 'vector' && filtersOnParameter(search, index + 1)),
      list: (input) => this.listEligible(input),
    };
  }

  /**
   * A probe is too easy if its whole answer is the row that it was made from, as can happen with LIMIT 1. Its
   * vector is then moved away from that row until another row is the answer, and it is left out if none ever is.
   */
  async answer(drafts: readonly ProbeDraft[]): Promise<Map<ProbeDraft, Probe>> {
    const probes = new Map<ProbeDraft, Probe>();
    let pending = drafts;
    for (const stretch of STRETCHES) {
      const tooEasy = [];
      for (const [draft, probe] of await this.rank(pending, stretch)) {
        const { ranked, eligible: rows } = probe.truth;
        if (ranked.rows === 0) continue;
        const hasOtherRows = this.eligibility.variesWithVector || rows.size > 1;
        if (draft.own && hasOtherRows && ranked.nearest.size === 1 && ranked.nearest.has(draft.own.key)) {
          tooEasy.push(draft);
          continue;
        }
        // A search that misses the best hit lets more rows through a score gap, and those rows are not leaks.
        const eligible = this.hasScoreGap ? await this.queryEligible(probe, { withoutGap: true }) : rows;
        // Where a join repeats rows, the LIMIT counts the repeats, so the ranking is not the answer.
        const truth = {
          rows: ranked.rows,
          k: ranked.k,
          eligible,
          ranked: rows.hasRepeats ? undefined : ranked,
        };
        probes.set(draft, { ...probe, truth });
      }
      pending = tooEasy;
    }
    return probes;
  }

  async selfCheck(probe: Probe): Promise<void> {
    await this.checkDistances(probe);
    await this.checkAgreement(probe);
    await this.checkInlinedFunctions(probe);
  }

  private async rank(drafts: readonly ProbeDraft[], stretch: number) {
    const { query, k, stored } = this.table;
    const unranked = [];
    for (const draft of drafts) {
      const { scope, own } = draft;
      const point = own && stretch > 1 ? own.stretched(stretch) : draft.vector;
      const input = { vector: vectorSpaceFor(query.column.type).text(point), scope };
      const asked = this.metric.plain.query ? point : await this.evaluateQueryVector(input);
      const origin = { point, own: own && { key: own.key, vector: own.vector } };
      unranked.push({ draft, probe: { ...input, asked, origin }, eligible: await this.listEligible(input) });
    }

    // Probes with the same eligible rows are ranked together, so that those rows are read once for many probes.
    const { limit, offset, operator } = query;
    return groupBy(unranked, ({ eligible }) => eligible).flatMap((group) => {
      const [{ eligible }] = group;
      const answers = rankRows(
        group.map(({ probe: { asked, origin } }) => {
          return { limit, offset, k, operator, vector: asked, own: origin.own?.key };
        }),
        stored.rows.filter(({ position }) => eligible.hasPosition(position)),
        (row) => stored.readRanked(row),
      );
      return group.map(
        ({ draft, probe }, index) =>
          [draft, { ...probe, truth: { ranked: at(answers, index), eligible } }] as const,
      );
    });
  }

  /** Has Postgres round, normalise or quantise the query vector, as the statement does. */
  private async evaluateQueryVector(input: StatementInput): Promise<Point> {
    const { query, vectorSchema } = this.table;
    const space = vectorSpaceFor(this.metric.type);
    const text = `SELECT ${space.outputSql(this.metric.querySql, vectorSchema)}`;
    const help = 'pass the query vector itself as a parameter';
    const setup = setupSql({ settings: query.innerSetup.settings }, input.scope);
    const { rows } = await this.run(text, input, setup, help);
    const output = rows[0]?.[0];
    if (!output) throw errorAt(query.source, 0, 'the query vector comes out as NULL', help);
    return space.fromOutput(output);
  }

  /** Lists the eligible rows. Postgres is asked once for each scope, unless they depend on the query vector. */
  private async listEligible(input: StatementInput): Promise<RowSet> {
    if (this.eligibility.variesWithVector) return this.queryEligible(input);
    const id = JSON.stringify(input.scope);
    const eligible = this.eligibleByScope.get(id) ?? (await this.queryEligible(input));
    this.eligibleByScope.set(id, eligible);
    return eligible;
  }

  /** Runs the statement without its sorts and limits, as the application's role. */
  private async queryEligible(input: StatementInput, options = { withoutGap: false }): Promise<RowSet> {
    const { query, stored } = this.table;
    const { rows } = await this.run(
      unrankedSql(query.search, query.key, options),
      input,
      setupSql(query.innerSetup, input.scope, NO_INDEX_SCANS),
      'correct the statement, its role or its settings so that it runs on the test rows',
    );

    const eligible = new RowSet(stored.positions);
    // An outer join to the table adds rows that have no key.
    for (const keyValues of rows.filter(([first]) => first !== null)) {
      const row = stored.find(rowKey(keyValues));
      if (!row) {
        const cause = `the statement returns a key that ${query.table.name} does not hold`;
        throw new SelfCheckError(
          'stand-in',
          cause,
          'take out whatever computes or writes rows of that table',
          query.source.file,
        );
      }
      eligible.add(row);
    }
    return eligible;
  }

  /** Checks, on a few rows, that the statement's operator computes the same distances as advisor does. */
  private async checkDistances(probe: Probe): Promise<void> {
    const { query, stored } = this.table;
    const { operator } = query;
    const { operatorSql, storedSql, querySql } = this.metric;
    const text = `SELECT ${storedSql} ${operatorSql} ${querySql}, ${query.key.map(identifier).join(', ')}
      FROM ${query.table.sqlName} WHERE ${storedSql} IS NOT NULL LIMIT ${DISTANCES_CHECKED}`;
    const setup = setupSql({ settings: query.innerSetup.settings }, probe.scope);
    const { rows } = await this.run(
      text,
      probe,
      setup,
      'give all test vectors the same number of dimensions',
    );

    for (const [theirs, ...keyValues] of rows) {
      const row = stored.find(rowKey(keyValues));
      const vector = row && stored.readRanked(row);
      const ours = vector ? distanceBetween(operator, probe.asked, vector) : NaN;
      const agree = Number.isNaN(ours)
        ? theirs === 'NaN'
        : Math.abs(Number(theirs) - ours) <=
          10 * distanceTolerance(operator, probe.asked, vector ?? probe.asked);
      if (agree) continue;
      throw new SelfCheckError(
        'distances',
        `Postgres gives ${theirs ?? 'NULL'} for ${operator} where advisor computes ${ours}`,
        `check that ${operator} is pgvector's own operator on this search path, and that the query vector is the same for each row`,
        query.source.file,
      );
    }
  }

  /** Checks that the exact plan of a plain search returns the rows that were ranked first. */
  private async checkAgreement(probe: Probe): Promise<void> {
    const { source, setup, whole, keyOutputs } = this.table.query;
    const { ranked } = probe.truth;
    if (!ranked || !keyOutputs || whole?.steps.length !== 1 || !whole.steps[0].sort?.ranking.bare) return;
    const help = 'take out whatever makes its rows differ between runs, such as random()';
    const result = await this.runner.run(source.text, probe, setup).catch(rethrowAtSource(source, help));
    const found = readKeys(result, keyOutputs).filter((key) => ranked.answer.has(key)).length;
    if (found >= ranked.rows) return;
    const cause = `the exact plan returned ${formatInteger(found)} of the ${count(ranked.rows, 'row')} that were ranked first`;
    throw new SelfCheckError('exact-plan', cause, help, source.file);
  }

  /**
   * If the search is inside a function, the true answers come from the query that advisor read out of its body.
   * This checks that calling the function returns as many rows as that query, and only eligible ones.
   */
  private async checkInlinedFunctions(probe: Probe): Promise<void> {
    const { query } = this.table;
    const { source, whole, routines, keyOutputs } = query;
    if (!whole || routines.length === 0) return;
    const help = 'give advisor the SELECT itself, in a .sql file';
    const runExactly = (text: string, setup: StatementSetup) =>
      this.runner.run(text, probe, setup).catch(rethrowAtSource(source, help, null));
    const called = await runExactly(source.text, query.setup);
    const inlined = await runExactly(whole.script.source.text, query.innerSetup);

    const names = list(routines.map(({ name }) => name));
    if (called.rowCount !== inlined.rowCount) {
      const cause = `${names} returned ${count(called.rowCount, 'row')}, and the query in it ${formatInteger(inlined.rowCount)}`;
      throw new SelfCheckError('stand-in', cause, help, source.file);
    }
    if (keyOutputs && !readKeys(called, keyOutputs).every((key) => probe.truth.eligible.has(key))) {
      const cause = `${names} returned rows that the query in it rules out`;
      throw new SelfCheckError('stand-in', cause, help, source.file);
    }
  }

  /** Runs SQL that takes the statement's parameters. An error is reported at the statement's source, with `help`. */
  private run(text: string, input: StatementInput, setup: string, help: string) {
    const { query } = this.table;
    const { session } = this.runner;
    return session
      .inRolledBackTransaction(() => session.queryText({ text, ...bindParameters(query, input) }), setup)
      .catch(rethrowAtSource(query.source, help, null));
  }
}
