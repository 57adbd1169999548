import type { Scores } from './evaluate.js';

export const BASELINE = 'baseline';

/** The kinds of change that a candidate can make, simplest first. */
export const CHANGES = ['setting', 'statement', 'index', 'per-scope-index', 'partition'] as const;

export type Change = (typeof CHANGES)[number];

export const PROFILES = ['smoke', 'standard', 'full'] as const;

export type Profile = (typeof PROFILES)[number];

/** In which plans something holds. A custom plan sees parameter values; a generic one does not. */
export type Applicability = 'always' | 'custom-plan' | 'never';

/** Work within this factor of the least is a tie, which the simpler change wins. */
export const WORK_TIE_FACTOR = 1.25;

/** Whether a mean reaches a bar. Thirty recalls of 0.9 do not add up to exactly 27. */
export function meetsBar(value: number, bar: number): boolean {
  return value >= bar - 1e-9;
}

/** Orders results, the worst lowest: by fill, and then by recall. */
export function qualityRank({ fill, recall }: Pick<Scores, 'fill' | 'recall'>): number {
  return 1000 * fill + recall;
}

/** Whether advisor makes up a corpus's vectors and scopes. */
export function isGeneratedCorpus<T extends { readonly kind: string }>(
  corpus: T,
): corpus is T & { readonly kind: 'adversarial' | 'realistic' } {
  return corpus.kind === 'adversarial' || corpus.kind === 'realistic';
}

/** Drops the digits that are only noise. It also makes a report equal to what its JSON reads back as. */
export function roundFigures<T>(report: T): T {
  const round = (_: string, value: unknown) =>
    typeof value === 'number' && !Number.isInteger(value) ? Number(value.toPrecision(6)) : value;
  return JSON.parse(JSON.stringify(report, round)) as T;
}
