// The sentence in a migration's header by which advisor recognises it later.
import type { Report } from '../../core/index.js';

const WRITTEN_BY = 'written by advisor generate from report';

/** `subject` says what the migration is, as in "The candidate tiered-500". */
export function migrationSignature(subject: string, report: string): string {
  return `${subject}, ${WRITTEN_BY} ${report}.`;
}

export function hasSignature(migration: string, signature: string): boolean {
  return unwrapComments(migration).includes(unwrapComments(signature));
}

/** Whether `generate` wrote a migration, from the given report or else from any. */
export function isWrittenByAdvisor(migration: string, report?: Pick<Report, 'id'>): boolean {
  return hasSignature(migration, report ? `${WRITTEN_BY} ${report.id}.` : WRITTEN_BY);
}

/** The id of the report from which a migration was written, if advisor wrote it. */
export function readSignedReport(migration: string): string | undefined {
  return new RegExp(String.raw`${WRITTEN_BY} (\S+?)\.(?: |$)`).exec(unwrapComments(migration))?.[1];
}

/** Joins the lines and drops their comment marks, so that a header's text can be compared however it was wrapped. */
function unwrapComments(text: string): string {
  return text.replace(/^[ \t]*(--|\/\/|#)/gm, '').replace(/\s+/g, ' ');
}
