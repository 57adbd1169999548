// A candidate file, put together from statements that each say why they are there.
import { uniqueBy } from '../../core/index.js';
import { oneLine } from '../../report/index.js';

export interface CandidatePart {
  readonly why?: string;
  /** Without its semicolon. A directive alone has none. */
  readonly sql?: string;
  /** As in `advisor: fallback exact`. */
  readonly directive?: string;
}

const WIDTH = 100;

/** Statements on one table ask for the same indexes, and each is made once. */
export function textOfParts(parts: readonly CandidatePart[]): string {
  const distinct = uniqueBy(parts, ({ directive, sql, why }) => JSON.stringify([directive, sql ?? why]));
  const lines = distinct.flatMap(({ why, directive, sql }) => [
    ...(why ? ['', sqlComment(why)] : []),
    ...(directive ? [`-- ${directive}`] : []),
    ...(sql ? [`${sql};`] : []),
  ]);
  return `${lines.join('\n').trim()}\n`;
}

/** Users' names stand in it, so it is kept from ending early, and from reading as a directive. */
export function sqlComment(text: string): string {
  const words = oneLine(text).replace(/advisor\s*:/gi, 'advisor');
  const lines = words.match(new RegExp(String.raw`\S.{0,${WIDTH - 4}}(?=\s|$)|\S+`, 'g')) ?? [];
  return lines.map((line) => `-- ${line}`).join('\n');
}
