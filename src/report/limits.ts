import { unique } from '../collections.js';
import type { Measurements } from '../measure/schedule.js';
import type { Query } from '../query/query.js';
import { count, integer, list } from '../words.js';
import type { Provenance } from './report.js';

/** What a run cannot show, and what it had to assume. */
export function limitsOf(
  { candidates, corpora }: Measurements,
  queries: readonly Query[],
  { engine, builds, jobs }: Provenance,
): string[] {
  const sizes = unique(corpora.map(({ rows }) => rows)).sort((a, b) => a - b);
  const generated = unique(
    corpora.filter(({ kind }) => kind === 'adversarial' || kind === 'realistic').map(({ name }) => name),
  );
  const baseline = candidates[0]?.trials.flatMap((trial) => trial.queries) ?? [];
  const indexless = baseline.filter(({ exactOnPurpose, indexes }) => {
    return (
      !exactOnPurpose && !indexes.some(({ searchesColumn, planner }) => searchesColumn && planner !== 'never')
    );
  });

  return [
    ...queries.flatMap(({ assumptions }) => assumptions),
    ...unique(
      indexless.map(
        ({ query }) =>
          `${query} can use no vector index as it stands, so the baseline was measured as an exact search.`,
      ),
    ),
    `Only tables of ${list(sizes.map(integer))} rows were tried. Plans, recall and work all change with size.`,
    ...(generated.length > 0
      ? [`The vectors and scope names of ${list(generated)} are generated, not real.`]
      : []),
    ...corpora.flatMap(({ name, query, scopes, scopesProbed, unscored }) => [
      ...(scopesProbed < scopes
        ? [`${query} was probed in ${integer(scopesProbed)} of the ${integer(scopes)} scopes of ${name}.`]
        : []),
      ...unscored.map(
        (slice) =>
          `"${slice}" of ${name} was not scored: no row there meets the similarity floor of ${query}.`,
      ),
    ]),
    `Builds are random. A candidate that fails one build in five still passes ${count(builds, 'build')} ${Math.round(100 * 0.8 ** builds)}% of the time.`,
    ...(engine === 'embedded'
      ? ['Times are those of Postgres in WebAssembly, which is slower than a server.']
      : []),
    ...(jobs > 1
      ? [`Up to ${jobs} builds ran side by side, which adds noise to times. --jobs 1 avoids that.`]
      : []),
  ];
}
