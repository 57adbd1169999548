// The checks that advisor makes of its own measurements.
import { AdvisorError } from './errors.js';

/** What each self-check asserts. Every run makes them, and its report lists these sentences. */
export const SELF_CHECKS = {
  'row-count': 'The table holds as many rows as the corpus gave it.',
  statistics: "The planner's statistics describe those rows.",
  settings: 'Each setting exists and reads back as it was set.',
  'plan-rows': "The plan's top node returns as many rows as the statement did.",
  'scan-counter':
    'The scan counter of the index that the plan names moves, and that of no other vector index.',
  distances: "Postgres's distances match those that the truth was ranked by.",
  'exact-plan':
    'A run without vector indexes moves none of their scan counters, and for a plain search it returns the rows that were ranked first.',
  'stand-in': 'Each form of a statement that was run in its place finds what the statement does.',
  'true-answers': 'Each scored slice has true answers that are not empty.',
} as const;

/** A self-check failed, so the measurement cannot be trusted and is not reported. */
export class SelfCheckError extends AdvisorError {
  constructor(check: keyof typeof SELF_CHECKS, found: string, help: string, file: string) {
    super(`self-check ${check} failed: ${found}`, { help, position: { file } });
  }
}
