import type { AdvisorError } from '../errors.js';
import type { Fault } from '../rules/rule.js';
import type { Difference } from './differences.js';
import type { ChangedFile } from './edits.js';
import type { Side } from './side.js';

/** A pull request, as far as it can be known without any rows. */
export interface Change {
  readonly head: Side;
  /** Absent where the head is judged alone. */
  readonly base: Side | undefined;
  /** Of the schema. */
  readonly files: readonly ChangedFile[];
  /** The migrations that the base lacks. */
  readonly newFiles: ReadonlySet<string>;
  readonly differencesIn: (query: string | null) => readonly Difference[];
}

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
