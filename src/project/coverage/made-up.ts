// Recognises the statements that init wrote, for as long as the user has neither replaced nor confirmed them.
import { withoutComments, type Source } from '../../sql/index.js';
import type { FoundSearch } from './find-searches.js';

// Users' files hold these comments, so their wording must not change.
export const MADE_UP_COMMENT = "init made this statement up; replace it with the application's own";
export const MADE_UP_CALL_COMMENT =
  'init wrote this call; add any filter or LIMIT that the client puts on its result';

/** A statement that still has init's name for the vector has been edited at most, and not replaced. */
const INVENTED_SHAPE = /(?<!:):query\b/i;
const CALL_SHAPE = /^\s*SELECT\s+\*\s+FROM\s+(?:[^().]+\.)?"?([^()."]+?)"?\s*\([^()]*\)[\s;]*$/i;

/** Whether a file still has init's comment above a statement of the form that init writes. */
export function isStarter(file: Source): boolean {
  const isSearch = file.text.includes(MADE_UP_COMMENT) && INVENTED_SHAPE.test(withoutComments(file.text));
  return isSearch || functionCalledBy(file) !== undefined;
}

/** A call of a function is not made up where the application is seen to make that very call. */
export function isMadeUp(file: Source, searches: readonly FoundSearch[]): boolean {
  const called = functionCalledBy(file);
  return isStarter(file) && !searches.some(({ rpc }) => rpc?.isPlain && rpc.name === called);
}

/** Where init's comment starts, or -1. */
export function initCommentOffset({ text }: Source): number {
  return Math.max(text.indexOf(MADE_UP_COMMENT), text.indexOf(MADE_UP_CALL_COMMENT));
}

function functionCalledBy({ text }: Source): string | undefined {
  return text.includes(MADE_UP_CALL_COMMENT) ? CALL_SHAPE.exec(withoutComments(text))?.[1] : undefined;
}
