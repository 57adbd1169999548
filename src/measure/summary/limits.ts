import {
  count,
  formatInteger,
  isGeneratedCorpus,
  list,
  unique,
  type CorpusReport,
  type Provenance,
} from '../../core/index.js';
import type { Query } from '../../postgres/index.js';
import { lacksVectorIndex } from '../review.js';
import type { MeasuredCandidate, Measurements } from '../runner/candidates.js';

/** What had to be assumed or left out. Unlike the limits, these are printed in the terminal too. */
export function caveatsOf(
  { candidates, corpora, caveats }: Measurements,
  queries: readonly Query[],
): string[] {
  const baseline = candidates[0]?.trials.flatMap((trial) => trial.queries) ?? [];
  const indexless = baseline.filter(lacksVectorIndex).map(({ query, indexes }) => {
    const names = indexes.filter(({ searchesColumn }) => searchesColumn).map(({ index }) => index);
    const lack = names.length > 0 ? `cannot use ${list(names)}` : 'has no vector index';
    return `${query} ${lack}, so the baseline was measured as an exact search, whose work grows with the table.`;
  });
  const isAged = corpora.some(
    ({ kind, build, churn }) => kind !== 'sql' && (build === 'incremental' || churn),
  );
  const fresh = candidates.filter(addsVectorIndex).map(({ candidate }) => candidate.name);
  return [
    ...queries.flatMap(({ caveats }) => caveats),
    ...unique(indexless),
    ...unique(caveats),
    ...(isAged && fresh.length > 0
      ? [
          `The vector indexes of ${list(fresh)} are new: built in bulk, with no dead tuples. The baseline's are not, so a gain may be only that of a rebuild, and may not last.`,
        ]
      : []),
  ];
}

/** What a run cannot show. */
export function limitsOf(corpora: readonly CorpusReport[], { engine, builds }: Provenance): string[] {
  const sizes = unique(corpora.map(({ rows }) => rows)).sort((a, b) => a - b);
  const generated = unique(corpora.filter(isGeneratedCorpus).map(({ name }) => name));
  return [
    `Only tables of ${list(sizes.map(formatInteger))} rows were tried. Plans, recall and work all change with size.`,
    ...(generated.length > 0
      ? [`The vectors and scope names of ${list(generated)} are generated, not real.`]
      : []),
    ...corpora
      .filter(({ scopes, scopesProbed }) => scopesProbed < scopes)
      .map(
        (each) =>
          `${each.query} was probed in ${formatInteger(each.scopesProbed)} of the ${formatInteger(each.scopes)} scopes of ${each.name}.`,
      ),
    `Builds are random. A candidate that fails one build in five still passes ${count(builds, 'build')} ${Math.round(100 * 0.8 ** builds)}% of the time.`,
    ...(engine === 'embedded'
      ? ['Times are those of Postgres in WebAssembly, which is slower than a server.']
      : []),
  ];
}

function addsVectorIndex({ trials }: MeasuredCandidate): boolean {
  return trials
    .flatMap(({ queries }) => queries.flatMap(({ indexes }) => indexes))
    .some(({ addedBy, searchesColumn }) => addedBy !== undefined && searchesColumn);
}
