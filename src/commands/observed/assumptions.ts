// What is assumed about an observed statement, and which verdicts that leaves in doubt.
import type { AuditVerdict } from '../../core/index.js';

/** What holds over this many calls is taken to be the application's habit, and no accident or experiment. */
export const ENOUGH_CALLS = 20;

/** Why some verdicts cannot be trusted, which makes them `unproven`. */
export interface Doubt {
  readonly message: string;
  readonly help: string;
  /**
   * Which verdicts it concerns: all, those that rest on a vector index, only the passes or the failures among those, those
   * that rest on an exact plan, or none that is listed.
   */
  readonly covers: 'all' | 'index' | 'passes' | 'failures' | 'exact' | 'unlisted';
}

/** What has been assumed about a statement so far. */
export interface Assumptions {
  readonly notes: string[];
  readonly doubts: Doubt[];
  /** Whether its LIMIT was judged from the rows that its calls return. */
  isLimitGuessed?: boolean;
  /** How often its exact form was called, if that is all that shows it to have a fallback. */
  fallbackCalls?: number;
}

export function concerns({ covers }: Doubt, verdict: AuditVerdict, isExact: boolean): boolean {
  if (covers === 'all' || covers === (isExact ? 'exact' : 'index')) return true;
  return !isExact && covers === { pass: 'passes', fail: 'failures', unproven: undefined }[verdict];
}
