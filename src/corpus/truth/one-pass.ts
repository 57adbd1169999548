// The `ranked` true answers on a live database, where the rows cannot be read out. Postgres ranks them, for many
// probes of a scope in one pass over its rows.
import { at, uniqueBy } from '../../core/index.js';
import {
  bindParameters,
  rethrowAtSource,
  setupSql,
  type Metric,
  type Query,
  type Session,
  type StatementInput,
} from '../../postgres/index.js';
import { nearestForEachSql } from '../../sql/index.js';
import { rowKey } from '../probes/stored-rows.js';
import type { Point } from '../vectors/points.js';
import { RUN_HELP } from './exact-answers.js';
import { selectAnswer } from './ranking.js';
import type { Answer } from './source.js';

/** A probe's input, with what is needed to rank rows for it. */
export interface LiveProbe extends StatementInput {
  readonly point: Point;
  /** The key of the row that the query vector was made from. */
  readonly own?: string;
}

interface RankedRow {
  readonly key: string;
  readonly distance: number;
}

/** The OIDs of float8[], int8 and text[]. */
const [FLOAT_ARRAY, BIGINT, TEXT_ARRAY] = [1022, 20, 1009];
/** So many rows past the answer are read too, since rounding may tie them with its last. */
const SPARE_ROWS = 3;
/** A statement with no LIMIT is held to this many rows, which is twice what any single pass of a graph returns. */
const MOST_ROWS = 2000;
/** In a smaller scope, sorting every distance costs less than finding a bound first. */
const LEAST_ROWS_TO_BOUND = 500;
/** Without Materialize, the scope's rows are read once in the outer loop, and never spill to a file. */
const ONE_PASS = { enable_material: 'off', jit: 'off' };

export class OnePassTruth {
  private readonly text: string;
  private readonly limit: number;
  private readonly vectorParameters: readonly number[];

  constructor(
    private readonly session: Session,
    private readonly query: Query,
    { storedSql, operatorSql, querySql }: Metric,
    private readonly k: number,
  ) {
    const { search, key, parameters, limit, offset } = query;
    const vectorTypes = new Map(
      parameters.flatMap(({ kind, sqlType }, index) => (kind === 'vector' ? [[index + 1, sqlType]] : [])),
    );
    this.limit = Math.min(limit, MOST_ROWS);
    this.vectorParameters = [...vectorTypes.keys()];
    this.text = nearestForEachSql(search, {
      key,
      distanceSql: `${storedSql} ${operatorSql} ${querySql}`,
      vectorTypes,
      parameters: parameters.length,
      rows: offset + this.limit + SPARE_ROWS,
    });
  }

  /**
   * Answers probes of one scope of about `scopeRows` rows. `returned` are the keys that are to be graded, since not
   * every tied row is listed. An answer is undefined if a join repeats its rows, so that a ranking is not the result.
   */
  answer(
    probes: readonly LiveProbe[],
    scopeRows: number,
    returned: Iterable<string>,
  ): Promise<(Answer | undefined)[]> {
    const { query, limit, k } = this;
    const { operator, offset, innerSetup } = query;
    const wanted = offset + limit + SPARE_ROWS;
    const answerAll = async () => {
      let bounds = probes.map(() => Infinity);
      if (scopeRows >= LEAST_ROWS_TO_BOUND) {
        // The nearest rows of any part of the scope bound those of all of it. This size makes the two sorts equally large.
        const pairs = probes.length * Math.ceil(Math.sqrt(wanted * scopeRows));
        const ofPart = await this.rank(probes, bounds, pairs, []);
        bounds = ofPart.map((rows) => rows[wanted - 1]?.distance ?? Infinity);
      }
      const keys = [...returned].map((key) => key.replaceAll('\0', '\x1f'));
      return (await this.rank(probes, bounds, null, keys)).map((rows, index) => {
        if (uniqueBy(rows, ({ key }) => key).length < rows.length) return undefined;
        const { point: vector, own } = at(probes, index);
        const distances = Float64Array.from(rows, ({ distance }) => distance);
        return selectAnswer({ operator, limit, offset, vector, k, own }, rows, distances, () => null);
      });
    };
    return this.session
      .inRolledBackTransaction(answerAll, setupSql(innerSetup, at(probes, 0).scope, ONE_PASS))
      .catch(rethrowAtSource(query.source, RUN_HELP, null));
  }

  /** Returns each probe's nearest rows, nearest first. */
  private async rank(
    probes: readonly LiveProbe[],
    bounds: readonly number[],
    mostPairs: number | null,
    tiedKeys: readonly string[],
  ): Promise<RankedRow[][]> {
    const { query, vectorParameters } = this;
    const { types, values } = bindParameters(query, { ...at(probes, 0), vector: null });
    const ofProbes = probes.map((probe) => bindParameters(query, probe).values);
    const vectors = vectorParameters.map((number) => ofProbes.map((each) => each[number - 1]));
    const { rows } = await this.session.queryText({
      text: this.text,
      types: [...types, FLOAT_ARRAY, BIGINT, TEXT_ARRAY, ...vectors.map(() => TEXT_ARRAY)],
      values: [...values, bounds, mostPairs, tiedKeys, ...vectors],
    });
    const ranked = probes.map((): RankedRow[] => []);
    for (const [number, distance, ...key] of rows) {
      at(ranked, Number(number) - 1).push({ key: rowKey(key), distance: Number(distance) });
    }
    return ranked.map((each) => each.sort((a, b) => a.distance - b.distance));
  }
}
