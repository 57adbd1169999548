// Recognises the statements that init made up, until the user replaces them or deletes init's comment.
import { withoutComments, type Source } from '../../sql/index.js';
import type { FoundSearch } from './find-searches.js';
import { ENDING_RANGE, hasRangeOf } from './rpc-calls.js';

/** These comments are in users' files, so do not reword them. Only version 0.1.0 wrote the first. */
const MADE_UP_COMMENT = "init made this statement up; replace it with the application's own";
export const MADE_UP_CALL_COMMENT =
  'init wrote this call; add any filter or LIMIT that the client puts on its result';

/** init called the vector `:query`. A statement that still does so may have been edited, but was not replaced. */
const MADE_UP_VECTOR = /(?<!:):query\b/i;
const MADE_UP_CALL = /^\s*SELECT\s+\*\s+FROM\s+(?:[^().]+\.)?"?([^()."]+?)"?\s*\([^()]*\)[\s;]*$/i;

/** Whether a file still has init's comment above a statement of the form that init writes. */
export function isStarter(file: Source): boolean {
  const isSearch = file.text.includes(MADE_UP_COMMENT) && MADE_UP_VECTOR.test(withoutComments(file.text));
  return isSearch || functionCalledBy(file) !== undefined;
}

/** Whether a file is still init's invention. A function call is not, if the application makes that very call. */
export function isMadeUp(file: Source, searches: readonly FoundSearch[]): boolean {
  const called = functionCalledBy(file);
  return (
    isStarter(file) &&
    !searches.some(({ rpc }) => rpc?.isPlain && rpc.name === called && hasRangeOf(rpc, file.text))
  );
}

export function hasInitComment(file: Source): boolean {
  return initCommentOffset(file) >= 0;
}

/** The offset of init's comment in a file, or -1 if it has none. */
export function initCommentOffset({ text }: Source): number {
  return Math.max(text.indexOf(MADE_UP_COMMENT), text.indexOf(MADE_UP_CALL_COMMENT));
}

function functionCalledBy({ text }: Source): string | undefined {
  if (!text.includes(MADE_UP_CALL_COMMENT)) return undefined;
  return MADE_UP_CALL.exec(withoutComments(text).replace(ENDING_RANGE, ''))?.[1];
}
