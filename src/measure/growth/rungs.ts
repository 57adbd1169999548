// The sizes that make up a statement's ladder, and the rows for each.
import type { CorpusReport, Provenance } from '../../core/index.js';
import type { Project, ProjectCorpus } from '../../project/index.js';

/** Each rung's share of the top one. */
const STEPS = [0.25, 0.5, 1];
/** Without `productionRows`, the top rung is this many times the corpus. */
const REACH = 4;
/** A generated rung stops growing where its graph would take much more than half a minute to build. */
const MAX_ROWS = 64_000;
const MAX_FLOATS: Record<Provenance['engine'], number> = { embedded: 5e6, server: 24e6 };

/** `measured` is the statement's most typical corpus. Its scopes keep their shares of the table on every rung. */
export function rungsOf(
  measured: CorpusReport,
  { corpora, productionRows }: Project,
  engine: Provenance['engine'],
): ProjectCorpus[] {
  const { name, rows, dimensions, scopes } = measured;
  const corpus = corpora.find((each) => each.name === name);
  const affordable = Math.min(MAX_ROWS, Number((MAX_FLOATS[engine] / dimensions).toPrecision(2)));
  const isImported = corpus?.kind === 'file' || corpus?.kind === 'database';
  const most = isImported ? rows : Math.max(rows, affordable);
  const top = Math.min(most, productionRows ?? REACH * rows);

  return STEPS.map((step): ProjectCorpus => {
    const share = (step * top) / rows;
    if (isImported) return { ...corpus, share: share * (corpus.share ?? 1) };
    if (corpus?.kind === 'adversarial') {
      return {
        ...corpus,
        inScope: Math.ceil(share * corpus.inScope),
        decoys: Math.round(share * corpus.decoys),
      };
    }
    // A script cannot be run at another size.
    const standIn = { name: 'generated', kind: 'realistic', scopes, build: 'bulk', churn: 0 } as const;
    return { ...(corpus?.kind === 'realistic' ? corpus : standIn), rows: Math.ceil(step * top) };
  });
}
