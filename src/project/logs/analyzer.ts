// Finds the actions of logged queries while parsing as few of them as possible, since parsing is most of the cost.
import { attempt, MEGABYTE } from '../../core/index.js';
import { readActions, type Action } from '../../sql/index.js';
import { detach } from './entry.js';

const CHANGES_SESSION = new Set(
  'set reset discard begin start commit end rollback abort savepoint release prepare execute'.split(' '),
);
const WRITES = new Set(['insert', 'update', 'delete', 'merge']);

/** The cache is emptied when it is full. Each text is charged extra for the objects that it maps to. */
const CACHE_LENGTH = 2 * MEGABYTE;
const CACHE_OVERHEAD = 200;

/** Matches the numbers of a long vector, in a string or in ARRAY[...]. */
const LONG_VECTOR = /\[([-+\d.eE, ]{100,})\]/g;
/** A stand-in is a vector of two numbers: one that no float can hold, and the index of the real vector. */
const MARK = '7e77777';
const STAND_IN = new RegExp(String.raw`(\{?)${MARK},(\d+)`, 'g');

export class QueryAnalyzer {
  private readonly cache = new Map<string, readonly Action[] | undefined>();
  private cachedLength = 0;

  constructor(private readonly isWanted: (sql: string) => boolean) {}

  /**
   * Returns a query's actions, or undefined if it is wanted but does not parse. `words` holds the first word of each
   * of its statements.
   */
  analyze(sql: string, words: readonly string[]): readonly Action[] | undefined {
    const isWanted = this.isWanted(sql);
    if (!isWanted && !words.some((word) => CHANGES_SESSION.has(word)) && !/set_config/i.test(sql)) return [];
    if (words.length === 1 && WRITES.has(words[0] ?? '')) return isWanted ? [{ kind: 'write' }] : [];
    return this.parseAbridged(sql) ?? (isWanted ? undefined : []);
  }

  /** Parses a query with short stand-ins for its vectors, so that calls which differ only in those are parsed once. */
  private parseAbridged(sql: string): readonly Action[] | undefined {
    const vectors: string[] = [];
    const abridged = sql.replace(LONG_VECTOR, (whole, numbers: string) => {
      // A list of integers may be ids, whose array has another type than the stand-in's.
      if (!numbers.includes('.')) return whole;
      if (!vectors.includes(numbers)) vectors.push(numbers);
      return `[${MARK},${vectors.indexOf(numbers)}]`;
    });
    if (vectors.length === 0 || sql.includes(MARK) || this.isWanted(abridged) !== this.isWanted(sql)) {
      return this.parse(sql);
    }

    const restore = <Value>(value: Value) => {
      if (typeof value !== 'string') return value;
      return value.replace(STAND_IN, (_, brace: string, index: string) => {
        const numbers = vectors[Number(index)] ?? '';
        return brace ? brace + numbers.replaceAll(' ', '') : numbers;
      });
    };
    const actions = this.parse(abridged);
    if (actions?.some(keepsStandIn)) return this.parse(sql);
    return actions?.map((action) => {
      if (action.kind === 'search') return { ...action, values: action.values.map(restore) };
      return action.kind === 'execute' ? { ...action, values: action.values.map(restore) } : action;
    });
  }

  private parse(sql: string): readonly Action[] | undefined {
    const cached = this.cache.get(sql);
    if (cached || this.cache.has(sql)) return cached;
    const text = detach(sql);
    const actions = attempt(() => readActions(text, this.isWanted));
    if (this.cachedLength > CACHE_LENGTH) {
      this.cache.clear();
      this.cachedLength = 0;
    }
    this.cache.set(text, actions);
    this.cachedLength += text.length + CACHE_OVERHEAD;
    return actions;
  }
}

/** Whether a stand-in has ended up anywhere but in the values of a call, which alone are restored. */
function keepsStandIn(action: Action): boolean {
  if (action.kind === 'search') return action.sql.includes(MARK);
  return action.kind !== 'execute' && JSON.stringify(action).includes(MARK);
}
