// The `adversarial` corpus, in which the rows nearest to each query are all filtered out.
import { at, range } from '../../core/index.js';
import type { Random } from '../random.js';
import { fromCoordinates, orthonormal, withLength, type Vector } from '../vectors/dense.js';
import type { GeneratedRow, GeneratedRows, GeneratorSpec } from './generate.js';

interface AdversarialOptions {
  readonly inScope: number;
  readonly decoys: number;
  readonly shape: 'cone' | 'plane';
  /** A factor on every angle, which keeps the rows in scope above the statement's similarity floor. */
  readonly angleScale: number;
  /** Whether rows that are near each other follow each other, and so share a parent row, as the chunks of a document do. */
  readonly keepsNeighboursTogether?: boolean;
}

/** The angles from the query vector, in radians. */
export const IN_SCOPE_ANGLES = { from: 0.8, to: 1.2 };
const DECOY_ANGLES = { from: 0.05, to: 0.5 };
const MAX_AXES = 4;
const MAX_CONE_DIMENSIONS = 32;

/**
 * Generates the worst case: around each query vector (an axis), every decoy is nearer than every row in scope. A
 * row at angle t from the axis q is `cos t * q + sin t * u`, where u is a unit vector at right angles to q. Its
 * cosine distance from q is therefore exactly `1 - cos t`.
 */
export function generateAdversarial(
  options: AdversarialOptions,
  spec: GeneratorSpec,
  random: Random,
): GeneratedRows {
  const { dimensions } = spec;
  const axes = Math.max(1, Math.min(MAX_AXES, Math.floor(dimensions / (options.shape === 'cone' ? 4 : 2))));
  const target = spec.scopes.map(() => 0);
  const otherScopes = spec.scopes.flatMap(({ values }, column) =>
    values > 1 ? [{ scope: target.with(column, 1) }] : [],
  );
  const kinds = [...otherScopes, ...range(spec.filters).map((fails) => ({ scope: target, fails }))];

  const spread = (
    total: number,
    { from, to }: typeof DECOY_ANGLES,
    kindAt: (share: number) => Omit<GeneratedRow, 'vector'>,
  ) =>
    range(total).map((index) => {
      const share = index / total;
      const angle = (from + share * (to - from)) * options.angleScale;
      return { axis: index % axes, angle, kind: kindAt(share) };
    });
  // Each kind of decoy has its own band of angles. The first kind is nearest, so its scope is the healthy one.
  const decoyKindAt = (share: number) => kinds[Math.floor(share * kinds.length)] ?? { scope: target };
  const shuffled = random.shuffled([
    ...spread(options.inScope, IN_SCOPE_ANGLES, () => ({ scope: target })),
    ...spread(options.decoys, DECOY_ANGLES, decoyKindAt),
  ]);

  const placements = options.keepsNeighboursTogether
    ? shuffled.toSorted((a, b) => a.axis - b.axis || b.angle - a.angle)
    : shuffled;

  // The axes point in random directions. Along the coordinate axes most entries would be 0, which quantises badly.
  const basis = orthonormal(Math.min(MAX_CONE_DIMENSIONS + 1, dimensions), dimensions, random);
  const vectorAt = (axis: number, angle: number): Vector => {
    const vector = new Float32Array(basis.length);
    if (options.shape === 'plane') {
      vector[axes + axis] = Math.sin(angle);
    } else {
      // u has components along the other query axes too. Otherwise the rows of those axes would all be equally far from
      // a query, and a graph search that began among them would have no direction to follow.
      const u = random.normals(basis.length).fill(0, axis, axis + 1);
      vector.set(withLength(u, Math.sin(angle)));
    }
    return fromCoordinates(vector.fill(Math.cos(angle), axis, axis + 1), basis);
  };
  function* rows() {
    for (const { axis, angle, kind } of placements) yield { ...kind, vector: vectorAt(axis, angle) };
  }

  const vectors = basis.slice(0, axes);
  const healthy =
    options.decoys > 0 && otherScopes.length > 0
      ? [{ name: 'healthy scope', ...at(otherScopes, 0), vectors }]
      : [];
  return {
    rows: rows(),
    slices: [{ name: kinds.length > 0 ? 'crowded scope' : 'all rows', scope: target, vectors }, ...healthy],
  };
}
