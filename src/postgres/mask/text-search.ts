// Finds the places in a text where a live value may appear: SQL constants, and whole words that are in a
// dictionary. The text is not a whole statement but a plan, a predicate or a message, so it is searched and not parsed.

export interface SqlConstant {
  /** The constant without its surrounding quotes. Escapes inside it are not decoded. */
  readonly text: string;
  readonly start: number;
}

export interface ComparedConstant extends SqlConstant {
  /** The column or JSON key that the constant is compared with, in lower case. */
  readonly subject: string;
}

const WORD = String.raw`[\p{L}\p{N}_$]`;
const STRING = String.raw`(?<!${WORD})E?'[^']*(?:''[^']*)*'(?!${WORD})`;
const NUMBER = String.raw`(?<!${WORD})-?\d+(?:\.\d+)?(?!${WORD})`;
const CONSTANT = `(?:${STRING}|${NUMBER})`;
const CASTS = String.raw`(?:::[\w."]+(?: varying| precision| with(?:out)? time zone)?(?:\[\])?\)*)*`;
const LIST = String.raw`${CONSTANT}${CASTS}(?:, ?${CONSTANT}${CASTS})*`;

const STRINGS = new RegExp(STRING, 'gu');
const CONSTANTS = new RegExp(CONSTANT, 'gu');
const COMPARISONS = [
  String.raw`(?<!${WORD}|:)(?<subject>${WORD}+)["')]*${CASTS} (?:=|<>|@>|&&|~~\*?) \(*(?<constants>${CONSTANT})`,
  String.raw`(?<!${WORD}|:)(?<subject>${WORD}+)["')]*${CASTS} (?:= ANY|<> ALL|IN) ?\(+(?:ARRAY\[)?(?<constants>${LIST})`,
  String.raw`\((?<constants>${CONSTANT})${CASTS} = (?:ANY )?\(*(?:${WORD}+\.)?"?(?<subject>${WORD}+)`,
].map((pattern) => new RegExp(pattern, 'dgiu'));

export function findStringConstants(text: string): SqlConstant[] {
  return [...text.matchAll(STRINGS)].map((match) => unquoted(match[0], match.index));
}

/** Finds the constants that a column is compared with by equality, inequality, containment or LIKE. */
export function findComparedConstants(text: string): ComparedConstant[] {
  return COMPARISONS.flatMap((pattern) => [...text.matchAll(pattern)]).flatMap(({ groups, indices }) => {
    const { subject = '', constants = '' } = groups ?? {};
    const [offset = 0] = indices?.groups?.constants ?? [];
    return [...constants.matchAll(CONSTANTS)].map((match) => ({
      ...unquoted(match[0], offset + match.index),
      subject: subject.toLowerCase(),
    }));
  });
}

/** Lists the ways in which a value may be escaped inside a string constant, an array or JSON. */
export function escapedSpellings(value: string): string[] {
  if (!/['"\\\p{Cc}]/u.test(value)) return [value];
  const escaped = [value, value.replace(/["\\]/g, '\\$&'), JSON.stringify(value).slice(1, -1)];
  const quoted = escaped.map((text) => text.replaceAll("'", "''"));
  return [...escaped, ...quoted, ...quoted.map((text) => text.replaceAll('\\', '\\\\'))];
}

function unquoted(constant: string, start: number): SqlConstant {
  const opening = constant.indexOf("'") + 1;
  return opening === 0
    ? { text: constant, start }
    : { text: constant.slice(opening, -1), start: start + opening };
}

export interface DictionaryMatch<T> {
  readonly start: number;
  readonly end: number;
  readonly entry: T;
}

const LETTER_OR_DIGIT = /[\p{L}\p{N}]/u;

/**
 * Finds known strings in a text, as whole words and ignoring case. There may be too many strings for one regular
 * expression.
 */
export class Dictionary<T> {
  private readonly entries = new Map<string, T>();
  /** The distinct lengths of the entries, longest first. */
  private lengths: number[] = [];

  add(text: string, entry: T): void {
    if (text === '') return;
    this.entries.set(text.toLowerCase(), entry);
    if (!this.lengths.includes(text.length)) {
      this.lengths = [...this.lengths, text.length].sort((a, b) => b - a);
    }
  }

  get(text: string): T | undefined {
    return this.entries.get(text.toLowerCase());
  }

  /** The longest match that begins at `start`. */
  matchAt(text: string, start: number): DictionaryMatch<T> | undefined {
    for (const length of this.lengths) {
      const end = start + length;
      const entry =
        end <= text.length && isWordBoundary(text, end) ? this.get(text.slice(start, end)) : undefined;
      if (entry !== undefined) return { start, end, entry };
    }
    return undefined;
  }

  /** Finds the longest match at each position in `text`. Matches may overlap. */
  findAll(text: string): DictionaryMatch<T>[] {
    const matches = [];
    for (let start = 0; start < text.length && this.lengths.length > 0; start++) {
      const match = isWordBoundary(text, start) && this.matchAt(text, start);
      if (match) matches.push(match);
    }
    return matches;
  }
}

/** Whether a position lies outside every word and every decimal number. */
export function isWordBoundary(text: string, position: number): boolean {
  if (LETTER_OR_DIGIT.test(text.charAt(position - 1)) && LETTER_OR_DIGIT.test(text.charAt(position))) {
    return false;
  }
  return ![position - 1, position - 2].some(
    (start) => start >= 0 && /^\d\.\d$/.test(text.slice(start, start + 3)),
  );
}
