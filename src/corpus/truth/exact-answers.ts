// Reads the answer of a whole statement by running it with no approximate index. Where the statement can be edited, it
// also finds the tied rows, and a shortlist that is too short.
import {
  canEdit,
  ignorePostgresError,
  rethrowAtSource,
  type Query,
  type QueryReply,
  type StatementInput,
  type TextRow,
} from '../../postgres/index.js';
import {
  ascendingKey,
  findResultLimitStep,
  isNearestFirst,
  referenceSql,
  type Search,
  type Term,
} from '../../sql/index.js';
import { ExactRunner } from './exact-runner.js';
import { describeColumns } from './result-columns.js';
import { learnIdentity, type ResultColumns, type RowIdentity } from './result-rows.js';
import type { ExactAnswer } from './source.js';

/** A keyword search can tie on every row, so no more tied rows than this are read. */
const MAX_TIED_ROWS = 2000;
export const RUN_HELP = 'correct the statement, its role or its settings so that it runs on these rows';

interface ExactAnswerOptions {
  readonly query: Query;
  /** How many of the nearest rows count towards recall. */
  readonly k: number;
  /** Whether to leave out zero vectors, which have no cosine distance and so are in no index. */
  readonly skipsZeros: boolean;
}

export class ExactAnswers {
  private readonly referenceTexts = new Map<string, string>();
  private columns: ResultColumns | undefined;

  constructor(
    private readonly runner: Pick<ExactRunner, 'run'>,
    private readonly options: ExactAnswerOptions,
  ) {}

  /** `isFromOwnRow` says that the query vector was made from a row that the statement may return. */
  async read(probe: StatementInput, isFromOwnRow: boolean): Promise<ExactAnswer> {
    const { query, k } = this.options;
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
    // The row that the probe was made from comes first, and is too easy to find to count towards recall.
    const counted = isFromOwnRow && names.length > 1 ? names.slice(1) : names;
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
    probe: StatementInput,
    options: Parameters<typeof referenceSql>[1],
  ): Promise<QueryReply<TextRow>> {
    const { query } = this.options;
    const running = canEdit(query)
      ? this.runner.run(this.referenceText(query, options), probe, query.innerSetup)
      : this.runner.run(query.source.text, probe, query.setup);
    return running.catch(rethrowAtSource(query.source, RUN_HELP, null));
  }

  /** Lists the rows that some way of breaking ties would return. A statement that fails with ties let through has none. */
  private async readTies(
    probe: StatementInput,
    liftsShortlist: boolean,
    identify: RowIdentity['identify'],
  ): Promise<string[]> {
    const { query } = this.options;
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
      referenceSql([whole, ...others], { ...options, skipsZeros: this.options.skipsZeros });
    this.referenceTexts.set(id, text);
    return text;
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
