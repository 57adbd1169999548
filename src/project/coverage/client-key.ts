// Tells from one file whether a Supabase client was made with the key that bypasses row-level security.
import { escapeRegExp } from '../../core/index.js';
import { textOf, type Span } from '../../sql/index.js';
import type { Program } from '../extract/lex.js';

const SERVICE_KEY = /service_?(?:role|key)|supabase_?secret_?key|\bsb_secret_/i;
/** A user's token overrides the key, and a choice between two keys shows neither. */
const OTHER_KEY = /Authorization|accessToken|anon_?key|publishable/i;
const RECEIVER = /([\w$]+)(?:\(\))?[!?)]?(?:\s*\.schema\([^()]*\))?[\s\\]*$/;
const MAX_ASSIGNMENT = 1000;

/** Whether the client whose method is called at an offset is made with the service role key in the same file. */
export function usesServiceKey(program: Program, offset: number): boolean {
  const client = RECEIVER.exec(program.code.slice(Math.max(0, offset - 200), offset))?.[1];
  const made = client === undefined ? undefined : findAssignedValue(program, client, offset);
  if (!made) return false;
  // The key is often read into a variable first.
  const variables = new Set(program.code.slice(made.start, made.end).match(/(?<![\w$.])[a-z_]\w*/gi));
  const values = [...variables].flatMap((name) => findAssignedValue(program, name, made.start) ?? []);
  const text = [made, ...values].map((span) => textOf(program.source, span)).join('\n');
  return SERVICE_KEY.test(text) && !OTHER_KEY.test(text);
}

/** The value in the last assignment to a name before an offset. It ends with the first line that closes its brackets. */
function findAssignedValue({ code }: Program, name: string, offset: number): Span | undefined {
  const assignment = new RegExp(
    String.raw`(?<![\w$])${escapeRegExp(name)}(?:: ?[\w.<>[\]]{1,80})? ?:?=(?![=>])\s{0,80}`,
    'g',
  );
  const last = [...code.slice(0, offset).matchAll(assignment)].at(-1);
  if (!last) return undefined;
  const start = last.index + last[0].length;
  let end = start;
  for (let depth = 0; end < Math.min(code.length, start + MAX_ASSIGNMENT); end++) {
    const character = code.charAt(end);
    depth += Number('([{'.includes(character)) - Number(')]}'.includes(character));
    if (depth < 0 || (depth === 0 && '\n;'.includes(character))) break;
  }
  return { start, end };
}
