// Has Postgres evaluate conditions on candidate values, so that seeding need not understand any operator itself.
import { range, unique } from '../../core/index.js';
import {
  onPostgresError,
  PostgresError,
  setConfigSql,
  setupSql,
  type Database,
  type Scope,
  type TextRow,
} from '../../postgres/index.js';
import type { TableGroup, UniqueKey } from './groups.js';
import type { Choices, Slot } from './layout.js';
import type { SeedModel } from './model.js';

/** For how many of the trial rows a condition held. */
export type TrialOutcome = 'all' | 'some' | 'none' | 'error';

interface TrialContext extends Pick<SeedModel, 'query' | 'layout' | 'searchPath' | 'rows' | 'rowNumberSql'> {
  readonly database: Database;
  /** The SQL for a vector of the rows' type and width. */
  readonly vector: string;
}

const FIRST_ROWS = 12;
const MAX_DISTINCT_ROWS = 5000;

/** Evaluates flat SQL for some row numbers, without inserting anything. Every reply is cached. */
export class TrialRunner {
  private readonly replies = new Map<string, TextRow[] | PostgresError>();

  constructor(private readonly context: TrialContext) {}

  /** Tests a condition. If a scope is given, the condition runs under the application's settings for that scope. */
  async test(
    flatSql: string,
    slots: readonly Slot[],
    choices: Choices,
    scope?: Scope,
  ): Promise<TrialOutcome> {
    const { rows } = this.context;
    // Values are made from row numbers, so each number in the condition is also tried as one.
    const named = (flatSql.match(/(?<![:\w-])\d+/g) ?? []).map(Number).flatMap((n) => [n, n + 1]);
    const numbers = unique([...range(FIRST_ROWS).map((index) => index + 1), rows, ...named]).filter(
      (n) => n >= 1 && n <= rows,
    );
    const reply = await this.run(
      `SELECT count(*) FILTER (WHERE held) FROM unnest(ARRAY[${numbers.join()}]) AS trial (n),
        LATERAL (SELECT ${this.expand(flatSql, slots, choices)} AS held) AS outcome`,
      scope,
    );
    if (reply instanceof PostgresError) return 'error';
    const held = Number(reply[0]?.[0]);
    return held === 0 ? 'none' : held === numbers.length ? 'all' : 'some';
  }

  /** Tests whether a key is distinct for all of a group's rows, or equal for all, if ten rows share each parent. */
  async testKey(
    key: UniqueKey,
    group: TableGroup,
    slots: readonly Slot[],
    choices: Choices,
  ): Promise<TrialOutcome> {
    const positionSql = (mention: number) =>
      group.mentions.includes(mention) ? 'trial.n' : '1 + trial.n / 10';
    const expand = (flatSql: string) => this.expand(flatSql, slots, choices, positionSql);
    const reply = await this.run(
      `SELECT count(DISTINCT key), count(*) FROM generate_series(1, ${Math.min(this.context.rows, MAX_DISTINCT_ROWS)}) AS trial (n),
        LATERAL (SELECT ${key.parts.map((part, index) => `${expand(part)} AS part${index}`).join(', ')}) AS key
      WHERE ${expand(key.predicate ?? 'true')} ${key.nullsDistinct ? 'AND key IS NOT NULL' : ''}`,
    );
    if (reply instanceof PostgresError) return 'error';
    const [distinct, total] = reply[0] ?? [];
    return distinct === total ? 'all' : distinct === '1' ? 'none' : 'some';
  }

  /** Evaluates flat SQL for the first rows. If Postgres raises an error, that error is returned. */
  async values(
    flatSql: string,
    slots: readonly Slot[],
    choices: Choices,
    rows = 1,
  ): Promise<(string | null)[] | PostgresError> {
    const reply = await this.run(
      `SELECT ${this.expand(flatSql, slots, choices)} FROM generate_series(1, ${rows}) AS trial (n)`,
    );
    return reply instanceof PostgresError ? reply : reply.map(([value]) => value ?? null);
  }

  /** Binds only the slots that the SQL needs, so that trials which differ in other slots share one cached reply. */
  private expand(
    flatSql: string,
    slots: readonly Slot[],
    choices: Choices,
    positionSql: (mention: number) => string = () => 'trial.n',
  ) {
    const { layout, vector, rowNumberSql } = this.context;
    const chosen = slots.map((slot) => choices.get(slot) ?? '');
    const needed = [...slots, ...chosen.flatMap((sql) => layout.slotsIn(sql))];
    return layout.expand(flatSql, {
      slot: (slot) => (needed.includes(slot) ? choices.get(slot) : undefined),
      number: (mention) => rowNumberSql(mention, positionSql(mention)),
      vector,
    });
  }

  /** Sends the settings and the SELECT as one message. They share a transaction, so the settings end with it. */
  private async run(select: string, scope?: Scope): Promise<TextRow[] | PostgresError> {
    const { database, query, searchPath } = this.context;
    const setup = scope ? setupSql({ settings: query.innerSetup.settings }, scope) : '';
    const text = `${setup} SELECT ${setConfigSql('search_path', searchPath)}; ${select}`;
    const asResult = onPostgresError((error) => error);
    const reply =
      this.replies.get(text) ?? (await database.queryText({ text }).then(({ rows }) => rows, asResult));
    this.replies.set(text, reply);
    return reply;
  }
}
