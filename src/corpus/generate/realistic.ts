// The `realistic` corpus, which imitates the embeddings of many tenants.
import { at, range, sum } from '../../core/index.js';
import type { Random } from '../random.js';
import { addScaled, fromCoordinates, withLength, type Vector } from '../vectors/dense.js';
import type { GeneratedRows, GeneratorSpec } from './generate.js';

/** How hard it is for an index to find a vector's nearest neighbours. */
interface Difficulty {
  /** Real embeddings vary along far fewer directions than they have. */
  readonly intrinsicDimensions: number;
  /** The spread of the rows around their topic's centre, relative to the spread of the centres. */
  readonly spread: number;
  /** How much that spread varies from row to row. Rows close to a centre are near to many others, and outliers to none. */
  readonly unevenness: number;
}

/** These two bracket the real sets in docs/benchmarks.md: images are about as easy as the first, and words as hard as the second. */
const EASY: Difficulty = { intrinsicDimensions: 24, spread: 0.8, unevenness: 0 };
const HARD: Difficulty = { intrinsicDimensions: 96, spread: 2, unevenness: 0.3 };
/** Under inner product, hard vectors also differ in length, by about this share. */
const LENGTH_SPREAD = 0.2;
const TOPICS = 32;
const TOPICS_PER_SCOPE = 3;
/** The share of a scope's rows that are drawn from its favourite topics. */
const OWN_TOPIC_SHARE = 0.8;
const FILTERED_OUT_SHARE = 0.1;
/** How many values each scope column has, other than the main one. */
export const SUBSCOPES = 3;
/** The share of rows that have NULL in an optional scope column. */
const NO_SUBSCOPE_SHARE = 0.5;

/** Generates clustered vectors. The sizes of the scopes follow Zipf's law, and each scope favours a few topics. */
export function generateRealistic(
  options: { rows: number; scopes: number; isHard?: boolean; variesLength?: boolean },
  spec: GeneratorSpec,
  random: Random,
): GeneratedRows {
  const { intrinsicDimensions, spread, unevenness } = options.isHard ? HARD : EASY;
  const [main, ...subscopes] = spec.scopes;
  const sizes = zipfSizes(options.rows, Math.min(options.scopes, options.rows, main?.values ?? Infinity));
  const topics = range(TOPICS).map(() => random.normals(intrinsicDimensions));
  const favourites = sizes.map(() => range(TOPICS_PER_SCOPE).map(() => random.pick(topics)));
  const embed = randomEmbedding(intrinsicDimensions, spec.dimensions, random);
  // Further scopes and filters have their own random streams. A statement that gains a filter therefore keeps the same
  // vectors, and can be compared with its earlier version.
  const columns = subscopes.map((column, index) => ({ ...column, draws: random.fork(`scope ${index}`) }));
  const failures = random.fork('filters');
  const shapes = random.fork('shapes');
  const logNormal = (deviation: number) => Math.exp(deviation * at(shapes.normals(1), 0));

  function* rows() {
    for (const owner of random.shuffled(sizes.flatMap((size, scope) => range(size).fill(scope)))) {
      const topic = random.pick(random.fraction() < OWN_TOPIC_SHARE ? at(favourites, owner) : topics);
      const within = columns.map(({ values, optional, draws }) =>
        optional && draws.fraction() < NO_SUBSCOPE_SHARE ? null : draws.below(Math.min(SUBSCOPES, values)),
      );
      const draw = failures.fraction() / FILTERED_OUT_SHARE;
      const point = addScaled(
        topic.slice(),
        random.normals(intrinsicDimensions),
        spread * logNormal(unevenness),
      );
      yield {
        vector: withLength(embed(point), options.variesLength ? logNormal(LENGTH_SPREAD) : 1),
        scope: main ? [owner, ...within] : [],
        fails: spec.filters > 0 && draw < 1 ? Math.floor(draw * spec.filters) : undefined,
      };
    }
  }
  return { rows: rows() };
}

/** Returns sizes in proportion to 1, 1/2, 1/3 and so on. Each is at least 1, and they add up to `total`. */
function zipfSizes(total: number, count: number): number[] {
  const weights = range(count).map((rank) => 1 / (rank + 1));
  const unit = (total - count) / sum(weights);
  const sizes = weights.map((weight) => 1 + Math.floor(weight * unit));
  return sizes.with(0, at(sizes, 0) + total - sum(sizes));
}

/** Returns a map from the intrinsic dimensions to vectors, which share an offset as real embeddings do. */
function randomEmbedding(intrinsic: number, dimensions: number, random: Random): (point: Vector) => Vector {
  const offset = withLength(random.normals(dimensions), Math.sqrt(intrinsic) / 2);
  const basis = range(intrinsic).map(() => withLength(random.normals(dimensions), 1));
  return (point) => addScaled(fromCoordinates(point, basis), offset, 1);
}
