import {
  groupBy,
  mean,
  minBy,
  qualityRank,
  roundFigures,
  shellWord,
  unique,
  withoutPasswords,
  type CheckReport,
  type SliceChange,
  type SliceFigures,
} from '../../core/index.js';
import { toFinding, type SliceResult } from '../../measure/index.js';
import { baseline, type Project } from '../../project/index.js';
import type { Effort } from '../run.js';
import { isError, SEVERITIES } from './charge.js';
import type { CheckResult } from './compare.js';
import { sliceStatus, type SliceComparison } from './contrast.js';
import type { MergeBase } from './merge-base.js';
import type { SideResult } from './pairs.js';

export interface Result extends CheckResult {
  readonly compared: boolean;
}

interface Occasion {
  readonly mergeBase: MergeBase;
  readonly config: string;
  readonly command: string;
  readonly head: Project;
  readonly started: number;
}

/** Without a result, no input has changed. */
export function assembleCheck(
  { mergeBase, config, command, head, started }: Occasion,
  result?: Result,
): CheckReport {
  const { charges = [], contrasts = [], caveats = [], compared = true } = result ?? {};
  return roundFigures<CheckReport>({
    version: 1,
    kind: 'check',
    outcome: !result ? 'unchanged' : charges.some(isError) ? 'fail' : 'pass',
    base: { ref: mergeBase.ref, commit: mergeBase.commit, compared },
    config,
    findings: SEVERITIES.flatMap((severity) => charges.filter((charge) => charge.severity === severity)).map(
      (charge) => ({
        ...toFinding(charge, baseline),
        // These quote the user's own text.
        message: withoutPasswords(charge.message),
        waived: charge.waived && withoutPasswords(charge.waived),
        existing: charge.existing,
      }),
    ),
    queries: head.queries.map(({ name }) => name),
    slices: contrasts.map(sliceChange),
    corpora: groupBy(contrasts, ({ query, corpus }) => JSON.stringify([query, corpus])).map(coverageOf),
    caveats: unique(caveats),
    command,
    timings: { wallMs: Math.round(performance.now() - started) },
  });
}

/** The engine is left out: a server's URL may hold a password, and binaries lie elsewhere on each machine. */
export function commandFor(
  { commit }: MergeBase,
  config: string,
  { profile, builds, seed }: Partial<Effort> & { profile?: string },
): string {
  const flags = {
    base: commit,
    config: config === 'advisor.yaml' ? undefined : config,
    profile,
    builds,
    seed,
  };
  const words = Object.entries(flags).flatMap(([name, value]) =>
    value === undefined ? [] : `--${name} ${shellWord(String(value))}`,
  );
  return `advisor check ${words.join(' ')}`;
}

function coverageOf(
  contrasts: readonly [SliceComparison, ...SliceComparison[]],
): CheckReport['corpora'][number] {
  const [{ query, corpus, pairs }] = contrasts;
  return {
    name: corpus,
    query,
    scopes: pairs[0].head.workload.scopes.total,
    scopesProbed: Math.max(...pairs.map(({ head }) => head.trial.scopesProbed)),
  };
}

function sliceChange(contrast: SliceComparison): SliceChange {
  const { query, corpus, name, pairs, scores } = contrast;
  const isCompared = scores.length > 0;
  return {
    query,
    corpus,
    name,
    builds: pairs.length,
    standing: isCompared ? sliceStatus(contrast) : null,
    base: isCompared ? figuresOf(pairs.flatMap(({ base }) => base ?? [])) : null,
    head: figuresOf(pairs.map(({ head }) => head)),
  };
}

function figuresOf(halves: readonly SideResult[]): SliceFigures {
  const results = halves.map(({ result }) => result);
  const average = (figure: (result: SliceResult) => number) => mean(results.map(figure));
  return {
    fill: average(({ chosen }) => chosen.fill),
    recall: average(({ chosen }) => chosen.recall),
    fillIfFlipped: average(({ ifFlipped }) => ifFlipped.fill),
    recallIfFlipped: average(({ ifFlipped }) => ifFlipped.recall),
    work: average(({ chosen }) => chosen.work),
    plans: minBy(results, ({ chosen }) => qualityRank(chosen)).plans.filter(({ kind }) => kind === 'chosen'),
  };
}
