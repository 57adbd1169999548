import { range, unique } from '../../core/index.js';
import {
  PostgresError,
  setConfigSql,
  setupSql,
  type Database,
  type Query,
  type Scope,
  type TextRow,
} from '../../postgres/index.js';
import type { TableGroup, UniqueKey } from './groups.js';
import type { Choices, RowLayout, Slot } from './layout.js';

/** For how many of the rows that were tried a condition held. */
export type TrialOutcome = 'all' | 'some' | 'none' | 'error';

export interface TrialTable {
  readonly database: Database;
  readonly query: Query;
  readonly layout: RowLayout;
  /** SQL for a vector such as the rows will have. */
  readonly vector: string;
  readonly searchPath: string;
  /** About how many rows are wanted. */
  readonly rows: number;
  /** SQL for the number of a mention's row, given its place among the new rows. */
  readonly numberOf: (mention: number, place: string) => string;
}

const FIRST_ROWS = 12;
const MAX_DISTINCT_ROWS = 5000;

/** Has Postgres evaluate flat SQL over trial values, so that no operator has to be understood here. */
export class TrialRunner {
  private readonly replies = new Map<string, TextRow[] | PostgresError>();

  constructor(private readonly bench: TrialTable) {}

  /** Given a scope, the condition runs as the application would run it for that scope. */
  async test(flat: string, slots: readonly Slot[], choices: Choices, scope?: Scope): Promise<TrialOutcome> {
    const { rows } = this.bench;
    // Rows are numbered, so a number in the condition may single one out.
    const named = (flat.match(/(?<![:\w-])\d+/g) ?? []).flatMap((word) => [Number(word), Number(word) + 1]);
    const numbers = unique([...range(FIRST_ROWS).map((index) => index + 1), rows, ...named]).filter(
      (n) => n >= 1 && n <= rows,
    );
    const reply = await this.run(
      `SELECT count(*) FILTER (WHERE held) FROM unnest(ARRAY[${numbers.join()}]) AS trial (n),
        LATERAL (SELECT ${this.expand(flat, slots, choices)} AS held) AS outcome`,
      scope,
    );
    if (reply instanceof PostgresError) return 'error';
    const held = Number(reply[0]?.[0]);
    return held === 0 ? 'none' : held === numbers.length ? 'all' : 'some';
  }

  /** Whether a key would tell all of a group's rows apart, or none of them, if parents have several each. */
  async tellsApart(
    key: UniqueKey,
    group: TableGroup,
    slots: readonly Slot[],
    choices: Choices,
  ): Promise<TrialOutcome> {
    const placeOf = (mention: number) => (group.mentions.includes(mention) ? 'trial.n' : '1 + trial.n / 10');
    const expand = (flat: string) => this.expand(flat, slots, choices, placeOf);
    const reply = await this.run(
      `SELECT count(DISTINCT key), count(*) FROM generate_series(1, ${Math.min(this.bench.rows, MAX_DISTINCT_ROWS)}) AS trial (n),
        LATERAL (SELECT ${key.parts.map((part, index) => `${expand(part)} AS part${index}`).join(', ')}) AS key
      WHERE ${expand(key.predicate ?? 'true')} ${key.nullsDistinct ? 'AND key IS NOT NULL' : ''}`,
    );
    if (reply instanceof PostgresError) return 'error';
    const [distinct, total] = reply[0] ?? [];
    return distinct === total ? 'all' : distinct === '1' ? 'none' : 'some';
  }

  /** The values of flat SQL for the first rows, or why it has none. */
  async values(
    flat: string,
    slots: readonly Slot[],
    choices: Choices,
    rows = 1,
  ): Promise<(string | null)[] | PostgresError> {
    const reply = await this.run(
      `SELECT ${this.expand(flat, slots, choices)} FROM generate_series(1, ${rows}) AS trial (n)`,
    );
    return reply instanceof PostgresError ? reply : reply.map(([value]) => value ?? null);
  }

  /** Only the slots that matter get their values, so that the same trial is not run twice. */
  private expand(
    flat: string,
    slots: readonly Slot[],
    choices: Choices,
    placeOf: (mention: number) => string = () => 'trial.n',
  ) {
    const { layout, vector, numberOf } = this.bench;
    const chosen = slots.map((slot) => choices.get(slot) ?? '');
    const needed = [...slots, ...chosen.flatMap((sql) => layout.slotsIn(sql))];
    return layout.expand(flat, {
      slot: (slot) => (needed.includes(slot) ? choices.get(slot) : undefined),
      number: (mention) => numberOf(mention, placeOf(mention)),
      vector,
    });
  }

  /** The statements of one message share a transaction, which ends the settings with it. */
  private async run(select: string, scope?: Scope): Promise<TextRow[] | PostgresError> {
    const { database, query, searchPath } = this.bench;
    const setup = scope ? setupSql({ settings: query.innerSetup.settings }, scope) : '';
    const text = `${setup} SELECT ${setConfigSql('search_path', searchPath)}; ${select}`;
    const reply =
      this.replies.get(text) ??
      (await database.queryText({ text }).then(
        ({ rows }) => rows,
        (error: unknown) => {
          if (error instanceof PostgresError) return error;
          throw error;
        },
      ));
    this.replies.set(text, reply);
    return reply;
  }
}
