import type { AdvisorError } from '../../core/index.js';
import type { FindingDraft } from '../../measure/index.js';

/** Gravest first. */
export const SEVERITIES = ['error', 'warning', 'note'] as const;

/** A fault of the head, set against the base. */
export interface Charge extends FindingDraft {
  readonly existing?: true;
  /** Why the base could not say whether it has the same fault. */
  readonly doubt?: AdvisorError;
}

export function asExisting(fault: FindingDraft): Charge {
  return { ...fault, severity: 'note', existing: true };
}

export function isError({ severity }: Pick<FindingDraft, 'severity'>): boolean {
  return severity === 'error';
}
