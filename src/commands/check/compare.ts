import { AdvisorError, formatPosition, groupBy, list, unique } from '../../core/index.js';
import { UnscopedError } from '../../corpus/index.js';
import type { PullRequest } from './change.js';
import { isError, type Charge } from './charge.js';
import { compareSlices, sliceStatus, type SliceComparison } from './contrast.js';
import { regressionFindings } from './falls.js';
import { measuredFaults, scopeLeakFinding } from './measured-faults.js';
import { MIN_UNPAIRED_DROP } from './noise.js';
import type { ComparedCorpus } from './pairs.js';
import { measureBothSides, type ComparisonPlan } from './schedule.js';
import { suspectScopes } from './scopes.js';
import { catchProjectError } from './side.js';
import { findStaticFindings } from './unmeasured-faults.js';

export interface CheckResult {
  readonly charges: readonly Charge[];
  readonly contrasts: readonly SliceComparison[];
  readonly caveats: readonly string[];
}

export type ComparisonOptions = Omit<ComparisonPlan, 'head' | 'base' | 'contrast' | 'isLost' | 'suspects'>;

/**
 * Finds what is wrong with the head, and which of that is new.
 *
 * @throws AdvisorError when no error is sure to be new, and the head cannot be cleared either.
 */
export async function compareWithBase(change: PullRequest, terms: ComparisonOptions): Promise<CheckResult> {
  const { head, base, differencesIn } = change;
  // Whether a migration is new is for git to say, whatever state the base is in.
  const sure = findStaticFindings(change).map((fault) =>
    fault.query === null ? fault : { ...fault, doubt: change.doubt },
  );
  const measured = await measureBothSides({
    ...terms,
    head,
    base,
    contrast: (pairs) => compareSlices(pairs, differencesIn, head.project.bars),
    suspects: (query, screenings) => suspectScopes(screenings, differencesIn(query), head.project.bars),
    isLost: (query, contrasts) =>
      regressionFindings(contrasts, change).some((fault) => fault.query === query && isError(fault)),
  }).catch(catchProjectError);

  if (measured instanceof AdvisorError) {
    const charges = [...leakIn(measured, change), ...sure];
    if (!charges.some(isSureError)) throw measured;
    return { charges, contrasts: [], caveats: [`Nothing was measured: ${inFull(measured)}`] };
  }

  const { contrasts, grounds } = measured;
  const doubtOf = ({ query, corpus }: SliceComparison) => {
    const refused = base?.prepared.get(query);
    const ground = grounds.find((each) => each.corpus.name === corpus && each.compared.includes(query));
    return change.doubt ?? (refused instanceof AdvisorError ? refused : ground?.failure);
  };
  const charges = [...sure, ...measuredFaults(contrasts, change, doubtOf)];
  const doubtful = charges.find(isError);
  if (doubtful?.doubt && !charges.some(isSureError)) {
    throw new AdvisorError(
      `${doubtful.rule} is found in ${doubtful.query ?? 'the schema'}, and whether that is new cannot be told, since the base cannot be measured: ${inFull(doubtful.doubt)}`,
      { help: `mend the base, or name an older one that works with --base; or ${doubtful.help}` },
    );
  }

  const doubts = unique(contrasts.flatMap((each) => doubtOf(each) ?? []));
  return {
    charges,
    contrasts,
    caveats: [
      ...head.schema.caveats,
      ...doubts.map(
        (doubt) =>
          `The head was judged by the bars alone where the base could not be measured: ${inFull(doubt)}`,
      ),
      ...caveatsOf(contrasts, grounds, charges),
    ],
  };
}

function isSureError(charge: Charge): boolean {
  return isError(charge) && !charge.doubt;
}

/** By itself, a statement that filters nothing cannot be measured. After a change to its filters, it is a leak. */
function leakIn(error: AdvisorError, change: PullRequest): Charge[] {
  if (!(error instanceof UnscopedError)) return [];
  const { name, scopes } = error.query;
  const isCaused = change
    .differencesIn(name)
    .some(({ kind }) => ['statement', 'policy', 'setting'].includes(kind));
  const labels = scopes.map(({ label }) => label);
  return isCaused ? [scopeLeakFinding(name, labels, change)] : [];
}

function caveatsOf(
  contrasts: readonly SliceComparison[],
  grounds: readonly ComparedCorpus[],
  charges: readonly Charge[],
): string[] {
  const corporaOf = (some: readonly SliceComparison[]) => list(unique(some.map(({ corpus }) => corpus)));
  const unpaired = contrasts.filter(({ pairs }) => pairs.some(({ pairing }) => pairing === 'unpaired'));
  const open = contrasts.filter(
    (each) =>
      sliceStatus(each) === 'open' &&
      !charges.some((charge) => charge.query === each.query && isError(charge)),
  );
  return [
    ...grounds
      .filter(({ counterpart, failure }) => counterpart?.hasOwnRows && !failure)
      .map(
        ({ corpus }) =>
          `The head's ${corpus.name} corpus does not fit the base, so the base was seeded as its own config says.`,
      ),
    ...groupBy(unpaired, ({ query }) => query).map(
      (own) =>
        `The rows of ${corporaOf(own)} differ between the base and the head, so only a fall of ${MIN_UNPAIRED_DROP} or more counts for ${own[0].query} there.`,
    ),
    ...open.map(
      ({ query, corpus, name, pairs }) =>
        `${query} scores lower on "${name}" of ${corpus}, but ${pairs.length} builds did not tell that from noise. --builds takes more.`,
    ),
    ...contrasts.flatMap(({ pairs }) => pairs[0].head.workload.caveats),
  ];
}

/** An error as one sentence. */
function inFull({ position, message }: AdvisorError): string {
  return `${position ? `${formatPosition(position)}: ` : ''}${message}`.replace(/\.?$/, '.');
}
