export interface DictionaryMatch<T> {
  readonly start: number;
  readonly end: number;
  readonly entry: T;
}

const LETTER_OR_DIGIT = /[\p{L}\p{N}]/u;

/** Finds known strings in a text, as whole words and in any case. There may be too many for a regular expression. */
export class Dictionary<T> {
  private readonly entries = new Map<string, T>();
  /** Longest first. */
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

  /** The longest match at each place in `text`. Matches may overlap. */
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
