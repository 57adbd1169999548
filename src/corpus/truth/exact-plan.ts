// The `exact-plan` source of true answers: the statement itself runs with no approximate index. It needs no analysis of
// the statement. Where there is one, it is used to find tied rows, and a shortlist that is too short.
import { unique } from '../../core/index.js';
import {
  canEdit,
  ignorePostgresError,
  liveValues,
  rethrowAtSource,
  takesVector,
  type Query,
  type QueryReply,
  type Scope,
  type StatementInput,
  type TextRow,
} from '../../postgres/index.js';
import {
  ascendingKey,
  errorAt,
  findResultLimitStep,
  identifier,
  isNearestFirst,
  literal,
  referenceSql,
  type Search,
  type Table,
  type Term,
} from '../../sql/index.js';
import { scopeMatches, type ProbeDraft } from '../probes/drafts.js';
import { RowSet } from '../probes/stored-rows.js';
import { hashPoint, type Point } from '../vectors/points.js';
import { vectorSpaceFor } from '../vectors/space.js';
import { ExactRunner } from './exact-runner.js';
import { describeColumns } from './result-columns.js';
import { learnIdentity, type ResultColumns, type RowIdentity } from './result-rows.js';
import type { ExactAnswer, Probe, ProbedTable, TruthSource } from './source.js';

type RowValues = NonNullable<StatementInput['row']>;

/** A probe whose whole answer may be the row that it was made from is moved this many times as far from that row. */
const STRETCH = 3;
/** A keyword search can tie on every row, so no more tied rows than this are read. */
const MAX_TIED_ROWS = 2000;
const HELP = 'correct the statement, its role or its settings so that it runs on this corpus';

export class ExactPlanTruth implements TruthSource {
  /** Without a vector among the parameters, many drafts are the same search. They share one probe. */
  private readonly repeated = new Map<string, Probe | undefined>();
  private readonly rowsInScope = new Map<string, RowSet>();
  private readonly queryRows = new Map<string, RowValues[]>();
  private readonly referenceTexts = new Map<string, string>();
  private columns: ResultColumns | undefined;
  /** A zero vector has no cosine distance, so no index holds it. */
  private readonly skipsZeros: boolean;

  constructor(
    private readonly runner: ExactRunner,
    private readonly table: ProbedTable,
  ) {
    this.skipsZeros =
      table.query.operator === '<=>' && table.stored.rows.some(({ vector }) => vector === 'zero');
  }

  async answer(drafts: readonly ProbeDraft[]): Promise<Map<ProbeDraft, Probe>> {
    const probes = new Map<ProbeDraft, Probe>();
    for (const draft of drafts) {
      const row = await this.pickQueryRow(draft);
      const probe =
        row &&
        (await (takesVector(this.table.query) ? this.answerVector(draft, row) : this.answerRow(draft, row)));
      if (probe) probes.set(draft, probe);
    }
    return probes;
  }

  /** Gives a probe the answer of the whole statement too, unless that has no row. */
  async addAnswer(probe: Probe): Promise<Probe> {
    const exact = await this.readAnswer(probe);
    if (exact.rows === 0) return probe;
    const { rows, k } = probe.truth.ranked ?? exact;
    return { ...probe, truth: { ...probe.truth, rows, k, exact } };
  }

  /** Checks that a second exact run finds the rows of the first. */
  async selfCheck(probe: Probe): Promise<void> {
    const { exact } = probe.truth;
    if (!exact) return;
    const again = await this.readAnswer(probe);
    if (again.rows === exact.rows && [...again.nearest].every((name) => exact.answer.has(name))) return;
    const help = 'take out whatever makes its rows differ between runs, such as random()';
    throw errorAt(
      this.table.query.source,
      0,
      'the exact result of this statement is not repeatable, so it has no true answer',
      help,
    );
  }

  private async answerVector({ vector, scope, own }: ProbeDraft, row: RowValues): Promise<Probe | undefined> {
    const probe = await this.makeProbe(vector, scope, own, row);
    return own && probe?.truth.rows === 1 ? this.makeProbe(own.stretched(STRETCH), scope, own, row) : probe;
  }

  private async answerRow({ vector, scope }: ProbeDraft, row: RowValues): Promise<Probe | undefined> {
    const id = JSON.stringify([scope, row]);
    if (!this.repeated.has(id)) this.repeated.set(id, await this.makeProbe(vector, scope, undefined, row));
    return this.repeated.get(id);
  }

  /** The draft's vector serves as the random number that picks one of the scope's query rows. */
  private async pickQueryRow({ vector, scope }: ProbeDraft): Promise<RowValues | undefined> {
    const rows = await this.readQueryRows(scope);
    const row = rows[hashPoint(vector) % rows.length];
    if (row) liveValues()?.noteScopes(this.table.corpus, [{ scope: row }]);
    return row;
  }

  private async makeProbe(
    point: Point,
    scope: Scope,
    own: ProbeDraft['own'],
    row: RowValues,
  ): Promise<Probe | undefined> {
    const probe = await this.addAnswer({
      vector: vectorSpaceFor(this.table.query.column.type).text(point),
      scope,
      row,
      asked: point,
      origin: { point, own: own && { key: own.key, vector: own.vector } },
      truth: { rows: 0, k: 0, eligible: this.listScope(scope) },
    });
    return probe.truth.exact && probe;
  }

  private async readAnswer(probe: Probe): Promise<ExactAnswer> {
    const { query, k } = this.table;
    const asWritten = await this.runReference(probe, {});
    const mayBeCut = query.hasShortlist && asWritten.rowCount < query.resultLimit;
    const lifted = mayBeCut ? await this.runReference(probe, { liftsShortlist: true }) : asWritten;
    const outgrowsShortlist = lifted.rowCount > asWritten.rowCount;
    // A longer shortlist only adds rows if groups are unsorted or sorted by their nearest row. It changes any other order.
    const sortKey = findResultSortKey(query);
    const liftsShortlist = outgrowsShortlist && (!sortKey || isNearestFirst(sortKey));
    const result = liftsShortlist ? lifted : asWritten;

    this.columns ??= describeColumns(query, result.columns);
    const { identify, readScores } = learnIdentity(result, this.columns);
    const names = identify(result);
    const { own } = probe.origin;
    // The row that the probe was made from comes first, and is too easy to find to count towards recall.
    const counted = own && names.length > 1 && probe.truth.eligible.has(own.key) ? names.slice(1) : names;
    const nearest = sortKey ? counted.slice(0, k) : counted;
    const tied = (await this.readTies(probe, liftsShortlist, identify)).filter(
      (name) => !names.includes(name),
    );
    const scores = canEdit(query) ? undefined : readScores(result);
    return {
      rows: outgrowsShortlist ? lifted.rowCount : names.length,
      answer: new Set([...names, ...tied]),
      k: nearest.length,
      nearest: new Set([...nearest, ...(nearest.length === counted.length ? tied : [])]),
      outgrowsShortlist,
      identify: scores
        ? (other) => standInForTies(identify(other), readScores(other), names, scores)
        : identify,
    };
  }

  /** Runs the statement with the edits of `referenceSql`, or as it is if it cannot be edited. */
  private runReference(
    probe: Probe,
    options: Parameters<typeof referenceSql>[1],
  ): Promise<QueryReply<TextRow>> {
    const { query } = this.table;
    const running = canEdit(query)
      ? this.runner.run(this.referenceText(query, options), probe, query.innerSetup)
      : this.runner.run(query.source.text, probe, query.setup);
    return running.catch(rethrowAtSource(query.source, HELP, null));
  }

  /** Lists the rows that some way of breaking ties would return. A statement that fails with ties let through has none. */
  private async readTies(
    probe: Probe,
    liftsShortlist: boolean,
    identify: RowIdentity['identify'],
  ): Promise<string[]> {
    const { query } = this.table;
    if (!canEdit(query)) return [];
    const text = `SELECT * FROM (${this.referenceText(query, { keepsTies: true, liftsShortlist })}\n) AS tied LIMIT ${MAX_TIED_ROWS}`;
    const result = await this.runner.run(text, probe, query.innerSetup).catch(ignorePostgresError);
    return result ? identify(result) : [];
  }

  private referenceText(
    { whole, others }: Query & { whole: Search },
    options: Parameters<typeof referenceSql>[1],
  ): string {
    const id = JSON.stringify(options);
    const text =
      this.referenceTexts.get(id) ??
      referenceSql([whole, ...others], { ...options, skipsZeros: this.skipsZeros });
    this.referenceTexts.set(id, text);
    return text;
  }

  private listScope(scope: Scope): RowSet {
    const { stored } = this.table;
    const id = JSON.stringify(scope);
    const known = this.rowsInScope.get(id);
    if (known) return known;
    const rows = new RowSet(stored.positions);
    for (const row of stored.rows) if (scopeMatches(row.scope, scope)) rows.add(row);
    this.rowsInScope.set(id, rows);
    return rows;
  }

  /** Reads the values that pick each row which a search in this scope may take its vector from. */
  private async readQueryRows(scope: Scope): Promise<RowValues[]> {
    const { query } = this.table;
    const columns = unique(query.parameters.flatMap((each) => (each.kind === 'row' ? each.column : [])));
    if (!query.queryRow || columns.length === 0) return [{}];
    const { use, column } = query.queryRow.vector;
    const table = use.table as Table;
    const shared = query.scopes.filter(
      ({ sql, label }) =>
        scope[sql] !== null && (table === query.table || table.columns.some(({ name }) => name === label)),
    );
    const conditions = shared.map(({ sql }) => ` AND (${sql}) = ${literal(scope[sql] ?? null)}`);
    if (this.skipsZeros) conditions.push(` AND ${identifier(column.name)}::text !~ '^.(0,)*0.$'`);
    const text = `SELECT DISTINCT ${columns.map(identifier).join(', ')} FROM ${table.sqlName}
      WHERE ${identifier(column.name)} IS NOT NULL${conditions.join('')} ORDER BY 1`;
    const rows =
      this.queryRows.get(text) ??
      (
        await this.runner.session.queryText({ text }).catch(rethrowAtSource(query.source, HELP, null))
      ).rows.map((values) => Object.fromEntries(columns.map((name, index) => [name, values[index] ?? null])));
    this.queryRows.set(text, rows);
    return rows;
  }
}

function findResultSortKey({ whole }: Query): Term | undefined {
  const [key] = (whole && findResultLimitStep(whole)?.level.sortKeys()) ?? [];
  return key && ascendingKey(key.term, key.node);
}

/**
 * Where the statement cannot be edited to list its ties, they show only in the scores. A row with the same scores as the
 * last one of the exact result is given the name of one such row that is missing.
 */
function standInForTies(
  names: readonly string[],
  scores: readonly string[] = [],
  exactNames: readonly string[],
  exactScores: readonly string[],
): string[] {
  const last = exactScores.at(-1);
  const missing = exactNames.filter((name, index) => exactScores[index] === last && !names.includes(name));
  return names.map(
    (name, index) => (scores[index] === last && !exactNames.includes(name) && missing.pop()) || name,
  );
}
