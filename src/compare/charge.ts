import type { AdvisorError } from '../errors.js';
import type { Fault } from '../rules/rule.js';

/** Gravest first. */
export const SEVERITIES = ['error', 'warning', 'note'] as const;

/** A fault of the head, set against the base. */
export interface Charge extends Fault {
  readonly existing?: true;
  /** Why the base could not say whether it has the same fault. */
  readonly doubt?: AdvisorError;
}

export function asExisting(fault: Fault): Charge {
  return { ...fault, severity: 'note', existing: true };
}

export function isError({ severity }: Pick<Fault, 'severity'>): boolean {
  return severity === 'error';
}
