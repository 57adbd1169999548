import { at, range, sum } from '../core/index.js';
import type { GeneratedRows, GeneratorSpec } from './generated.js';
import type { Random } from './random.js';
import { addScaled, fromCoordinates, withLength, type Vector } from './vectors.js';

/** Real embeddings vary along far fewer directions than they have. */
const INTRINSIC_DIMENSIONS = 24;
const TOPICS = 32;
const TOPICS_PER_SCOPE = 3;
const OWN_TOPIC_SHARE = 0.8;
/** A row's distance from its topic's centre, against the spread of the centres. */
const TOPIC_SPREAD = 0.8;
const FILTERED_OUT_SHARE = 0.1;
export const SUBSCOPES = 3;
const NO_SUBSCOPE_SHARE = 0.5;

/** Clustered vectors, in scopes whose sizes follow Zipf's law and which each favour a few topics. */
export function generateRealistic(
  options: { rows: number; scopes: number },
  variety: GeneratorSpec,
  random: Random,
): GeneratedRows {
  const [main, ...subscopes] = variety.scopes;
  const sizes = zipf(options.rows, Math.min(options.scopes, options.rows, main?.values ?? Infinity));
  const topics = range(TOPICS).map(() => random.normals(INTRINSIC_DIMENSIONS));
  const favourites = sizes.map(() => range(TOPICS_PER_SCOPE).map(() => random.pick(topics)));
  const embed = embedding(variety.dimensions, random);
  // With streams of their own, a statement that gains a filter keeps its vectors, and can be compared with itself.
  const columns = subscopes.map((column, index) => ({ ...column, draws: random.fork(`scope ${index}`) }));
  const failures = random.fork('filters');

  function* rows() {
    for (const owner of random.shuffled(sizes.flatMap((size, scope) => range(size).fill(scope)))) {
      const topic = random.pick(random.fraction() < OWN_TOPIC_SHARE ? at(favourites, owner) : topics);
      const within = columns.map(({ values, optional, draws }) =>
        optional && draws.fraction() < NO_SUBSCOPE_SHARE ? null : draws.below(Math.min(SUBSCOPES, values)),
      );
      const draw = failures.fraction() / FILTERED_OUT_SHARE;
      yield {
        vector: embed(addScaled(topic.slice(), random.normals(INTRINSIC_DIMENSIONS), TOPIC_SPREAD)),
        scope: main ? [owner, ...within] : [],
        fails: variety.filters > 0 && draw < 1 ? Math.floor(draw * variety.filters) : undefined,
      };
    }
  }
  return { rows: rows() };
}

/** Sizes in proportion to 1, 1/2, 1/3 and so on, each at least 1, that add up to `total`. */
function zipf(total: number, count: number): number[] {
  const weights = range(count).map((rank) => 1 / (rank + 1));
  const unit = (total - count) / sum(weights);
  const sizes = weights.map((weight) => 1 + Math.floor(weight * unit));
  return sizes.with(0, at(sizes, 0) + total - sum(sizes));
}

/** Maps a point of the small space to a unit vector. All share one offset, as real embeddings tend to. */
function embedding(dimensions: number, random: Random): (point: Vector) => Vector {
  const offset = withLength(random.normals(dimensions), Math.sqrt(INTRINSIC_DIMENSIONS) / 2);
  const basis = range(INTRINSIC_DIMENSIONS).map(() => withLength(random.normals(dimensions), 1));
  return (point) => withLength(addScaled(fromCoordinates(point, basis), offset, 1), 1);
}
