import { AdvisorError } from './errors.js';

/** What the instrument checks about itself, on every run. */
export const SELF_CHECKS = {
  'row-count': 'The table holds as many rows as the corpus gave it.',
  statistics: "The planner's statistics describe those rows.",
  settings: 'Each setting exists and reads back as it was set.',
  'plan-rows': "The plan's top node returns as many rows as the statement did.",
  'scan-counter':
    'The scan counter of the index that the plan names moves, and that of no other vector index.',
  distances: "Postgres's distances match those that the truth was ranked by.",
  'stand-in': 'Each form of a statement that was run in its place finds what the statement does.',
  'true-answers': 'Each scored slice has true answers that are not empty.',
} as const;

/** A measurement that cannot be trusted, and so is not given. */
export class SelfCheckError extends AdvisorError {
  constructor(check: keyof typeof SELF_CHECKS, found: string, help: string, file: string) {
    super(`self-check ${check} failed: ${found}`, { help, position: { file } });
  }
}
