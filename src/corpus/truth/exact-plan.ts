// The `exact-plan` source of true answers: the statement itself runs with no approximate index. It needs no analysis of
// the statement. Where there is one, it is used to find tied rows, and a shortlist that is too short.
import { unique } from '../../core/index.js';
import {
  liveValues,
  rethrowAtSource,
  takesVector,
  type Query,
  type Scope,
  type StatementInput,
} from '../../postgres/index.js';
import { errorAt, identifier, literal, type Table } from '../../sql/index.js';
import { scopeMatches, type ProbeDraft } from '../probes/drafts.js';
import { RowSet } from '../probes/stored-rows.js';
import { hashPoint, type Point } from '../vectors/points.js';
import { vectorSpaceFor } from '../vectors/space.js';
import { ExactAnswers, RUN_HELP } from './exact-answers.js';
import { ExactRunner } from './exact-runner.js';
import type { ExactAnswer, Probe, ProbedTable, TruthSource } from './source.js';

type RowValues = NonNullable<StatementInput['row']>;

/** A probe whose whole answer may be the row that it was made from is moved this many times as far from that row. */
const STRETCH = 3;

export class ExactPlanTruth implements TruthSource {
  /** Without a vector among the parameters, many drafts are the same search. They share one probe. */
  private readonly repeated = new Map<string, Probe | undefined>();
  private readonly rowsInScope = new Map<string, RowSet>();
  private readonly queryRows = new Map<string, RowValues[]>();
  /** A zero vector has no cosine distance, so no index holds it. */
  private readonly skipsZeros: boolean;
  private readonly answers: ExactAnswers;

  constructor(
    private readonly runner: ExactRunner,
    private readonly table: ProbedTable,
  ) {
    this.skipsZeros =
      table.query.operator === '<=>' && table.stored.rows.some(({ vector }) => vector === 'zero');
    this.answers = new ExactAnswers(runner, { query: table.query, k: table.k, skipsZeros: this.skipsZeros });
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
      'the exact result of this statement is not repeatable, so there is no correct result to compare with',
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

  private readAnswer(probe: Probe): Promise<ExactAnswer> {
    const { own } = probe.origin;
    return this.answers.read(probe, own !== undefined && probe.truth.eligible.has(own.key));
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
    const listing = queryRowsSql(query, scope, this.skipsZeros);
    if (!listing) return [{}];
    const { columns } = listing;
    const text = `${listing.text} ORDER BY 1`;
    const rows =
      this.queryRows.get(text) ??
      (
        await this.runner.session.queryText({ text }).catch(rethrowAtSource(query.source, RUN_HELP, null))
      ).rows.map((values) => Object.fromEntries(columns.map((name, index) => [name, values[index] ?? null])));
    this.queryRows.set(text, rows);
    return rows;
  }
}

/** Writes a SELECT of the values that pick each row which a search in a scope may take its query vector from, if it has any. */
export function queryRowsSql(query: Query, scope: Scope, skipsZeros: boolean) {
  const columns = unique(query.parameters.flatMap((each) => (each.kind === 'row' ? each.column : [])));
  if (!query.queryRow || columns.length === 0) return undefined;
  const { use, column } = query.queryRow.vector;
  const table = use.table as Table;
  const shared = query.scopes.filter(
    ({ sql, label }) =>
      scope[sql] !== null && (table === query.table || table.columns.some(({ name }) => name === label)),
  );
  const conditions = shared.map(({ sql }) => ` AND (${sql}) = ${literal(scope[sql] ?? null)}`);
  if (skipsZeros) conditions.push(` AND ${identifier(column.name)}::text !~ '^.(0,)*0.$'`);
  const text = `SELECT DISTINCT ${columns.map(identifier).join(', ')} FROM ${table.sqlName}
    WHERE ${identifier(column.name)} IS NOT NULL${conditions.join('')}`;
  return { columns, text };
}
