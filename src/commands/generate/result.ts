// The report of `advisor generate`, which each of its jobs fills in.
import type { CandidateReport, GenerateReport } from '../../core/index.js';
import type { RehearsalOutcome } from './rehearse.js';

export function emptyResult(candidate: string, report: string): GenerateReport {
  return {
    version: 1,
    kind: 'generate',
    outcome: 'no-migration',
    candidate,
    proven: false,
    report,
    format: null,
    files: [],
    migration: [],
    patches: [],
    application: [],
    later: null,
    notes: [],
    caveats: [],
    rehearsal: null,
    findings: [],
  };
}

export function summariseRehearsal(
  { result, findings, states }: RehearsalOutcome,
  builds: number,
): Pick<GenerateReport, 'rehearsal' | 'findings'> {
  const { verdict, reason, recall, fill, p95Ms, atSize } = result;
  return { rehearsal: { verdict, reason, builds, recall, fill, p95Ms, atSize, states }, findings };
}

/** A candidate that missed the bars in the report, and was forced, may miss them again. No candidate may leak rows. */
export function rehearsalPassed({ result, findings }: RehearsalOutcome, mayMiss: boolean): boolean {
  if (result.verdict === 'invalid' || findings.some(({ rule }) => rule === 'scope-leak')) return false;
  return mayMiss || meetsBars(result);
}

export function meetsBars({ verdict }: CandidateReport): boolean {
  return verdict === 'pass' || verdict === 'unproven' || verdict === 'ineligible';
}

export function findDoubt({ verdict, reason }: CandidateReport): string | undefined {
  return verdict === 'unproven' ? reason : undefined;
}
