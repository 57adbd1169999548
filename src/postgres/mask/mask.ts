// Replaces live values with stand-ins. A tenant may be called 10 or "large", so such a value is replaced only where
// a value can appear: after a scope's label, in an SQL constant, or in a name that was made from it.
import { createHmac } from 'node:crypto';
import type { LiveValues } from './live-values.js';
import {
  findComparedConstants,
  findStringConstants,
  type DictionaryMatch,
  type SqlConstant,
} from './text-search.js';

/** Where a string is within a command's result. */
interface TextLocation {
  /** The corpus that the string is about, if an enclosing object names one. */
  readonly corpus?: string;
  /** The names of the enclosing fields, innermost first. */
  readonly fields: readonly string[];
}

/** A range of a string that is to be replaced. */
interface Secret {
  readonly start: number;
  readonly end: number;
  /** The text that is hashed to make the stand-in. */
  readonly text: string;
  /** The live value that the range would reveal, if that is known. */
  readonly value?: string;
}

export const STAND_IN_PREFIX = 'masked-';
export const HIDDEN_VECTOR = '[...]';
const STAND_IN_DIGITS = 10;

/** These fields are never masked. They repeat the project's own files and paths, or users paste them into those files. */
const VERBATIM_FIELDS = ['sql', 'statement', 'excerpt', 'file', 'files', 'config', 'command', 'provenance'];
/** The files of a migration, and the edits that go with it, need the real values. */
const MIGRATION_FIELDS = ['migration', 'patches'];
const PLAN_FIELDS = ['text', 'plan'];
const NAME_FIELDS = ['index', 'indexes', 'vectorIndexes', 'partition', 'partitions'];
const PROSE_FIELDS = ['', 'message', 'help', 'reason', 'cause', 'caveats', 'notes'];
const BEFORE_NAME = /(?:^|\b(?:using|through|index|partition|relation|use) )"?$/i;
const AFTER_NAME = /^(?:$|[":,;)]|\.(?!\w)| (?:on|covers|needs|is|has|was)\b)/i;
const VECTOR_CONSTANT = /'[^']*'(?=::(?:\w+\.)?"?(?:vector|halfvec|sparsevec|bit)\b)/g;

export class Mask {
  /** Whether any value has been replaced. */
  isUsed = false;
  private key: string | undefined;

  /** `readKey` is called only when the first stand-in is made, so a run without live values needs no key. */
  constructor(
    private readonly known: LiveValues,
    private readonly readKey: () => string,
  ) {}

  /** Returns a masked copy of a command's result, or of any other plain data. */
  data<T>(data: T): T {
    return this.known.isEmpty ? data : (this.walk(data, { fields: [] }) as T);
  }

  text(text: string, corpus?: string): string {
    return this.known.isEmpty ? text : this.replace(text, { corpus, fields: [] });
  }

  /** Returns the stand-in for a scope's value, or the value itself if it is not from a live database. */
  value(value: string, corpus?: string): string {
    if (this.known.values.get(value) === undefined) return value;
    return this.standIn({ text: value, value }, this.isLive('', corpus)) ?? value;
  }

  /** Tells whether two reports were masked with the same key, and reveals nothing of it. */
  keyId(): string {
    return this.digest('key');
  }

  private walk(data: unknown, location: TextLocation): unknown {
    if (typeof data === 'string') {
      const [field, outer] = location.fields;
      const isValue = outer === 'scope' || (field === 'value' && outer === 'scopes');
      return isValue ? this.value(data, location.corpus) : this.replace(data, location);
    }
    if (Array.isArray(data)) return data.map((item) => this.walk(item, location));
    if (typeof data !== 'object' || data === null) return data;
    const corpus = 'corpus' in data && typeof data.corpus === 'string' ? data.corpus : location.corpus;
    return Object.fromEntries(
      Object.entries(data).map(([field, value]: [string, unknown]) => {
        const isVerbatim =
          VERBATIM_FIELDS.includes(field) || (MIGRATION_FIELDS.includes(field) && Array.isArray(value));
        return [
          field,
          isVerbatim ? value : this.walk(value, { corpus, fields: [field, ...location.fields] }),
        ];
      }),
    );
  }

  private replace(text: string, { corpus, fields }: TextLocation): string {
    const [field = ''] = fields;
    const isPlan = PLAN_FIELDS.includes(field);
    const secrets = [
      ...this.inPhrases(text, field),
      // A fix is SQL for the user to copy, and `tenant_id = 17` in it may be the predicate of the project's own index.
      ...(fields.includes('fix') ? [] : this.afterLabels(text)),
      ...this.inComparisons(text, isPlan),
      ...this.inStrings(text),
      ...this.distinctiveValues(text),
    ].sort((a, b) => a.start - b.start || b.end - a.end);

    const isLive = this.isLive(text, corpus);
    let result = '';
    let position = 0;
    for (const secret of secrets) {
      const standIn = secret.start < position ? undefined : this.standIn(secret, isLive);
      if (standIn === undefined) continue;
      result += text.slice(position, secret.start) + standIn;
      position = secret.end;
    }
    result += text.slice(position);
    // A probe's vector is a sampled row's vector with a little noise, so it is live data too.
    return isPlan && isLive ? result.replace(VECTOR_CONSTANT, `'${HIDDEN_VECTOR}'`) : result;
  }

  /** Finds the values that follow a scope's label, as in `tenant = acme` or `app.tenant was set to acme`. */
  private afterLabels(text: string): Secret[] {
    const secrets = [];
    for (const { 0: link, index } of text.matchAll(/ = | was set to /g)) {
      // Case is ignored, because a label that begins a sentence has a capital letter.
      const hasLabel = [...this.known.labels].some((label) => {
        const start = index - label.length;
        const isWhole = start >= 0 && !/[\p{L}\p{N}_]/u.test(text.charAt(start - 1));
        return isWhole && text.slice(start, index).toLowerCase() === label.toLowerCase();
      });
      const match = hasLabel && this.known.values.matchAt(text, index + link.length);
      if (match) secrets.push(secretIn({ text, start: 0 }, match));
    }
    return secrets;
  }

  /**
   * Finds the values that a scope's column is compared with, except in comparisons that the project's own files
   * make. In a plan, every comparison of a scope's column counts, and so do those of other columns, such as a
   * joined table's key.
   */
  private inComparisons(text: string, isPlan: boolean): Secret[] {
    const { known } = this;
    return findComparedConstants(text).flatMap((comparison) => {
      const isScope = known.isScopeName(comparison.subject);
      const isOwn = known.isOwnComparison(comparison) || (!isScope && known.isOwnString(comparison.text));
      const mayBeLive = isPlan ? isScope || !isOwn : isScope && !isOwn;
      if (!mayBeLive) return [];
      return known.values
        .findAll(comparison.text)
        .filter(({ start, end }) => isScope || end - start === comparison.text.length)
        .map((match) => secretIn(comparison, match));
    });
  }

  /**
   * Finds values inside string constants, such as a LIKE pattern or JSON. Numeric values are skipped, since a
   * number there may mean anything.
   */
  private inStrings(text: string): Secret[] {
    const { known } = this;
    return findStringConstants(text)
      .filter((string) => !known.isOwnString(string.text))
      .flatMap((string) =>
        known.values
          .findAll(string.text)
          .filter(({ entry }) => !/^[-\d.]+$/.test(entry) && !known.isOwnString(entry))
          .map((match) => secretIn(string, match)),
      );
  }

  private inPhrases(text: string, field: string): Secret[] {
    return this.known.phrases.findAll(text).flatMap((match) => {
      const { start, entry } = match;
      const isPlain = entry.text === entry.value && !isDistinctive(entry.text);
      if (isPlain && !isUsedAsName(text, match, field)) return [];
      return entry.secrets.map(([from, to]) => ({
        start: start + from,
        end: start + to,
        text: entry.text.slice(from, to),
        value: entry.value,
      }));
    });
  }

  /** Finds the values that cannot be mistaken for a word or a figure. Those are replaced wherever they appear. */
  private distinctiveValues(text: string): Secret[] {
    return this.known.values
      .findAll(text)
      .filter(({ entry }) => isDistinctive(entry) && !this.known.isOwnWord(entry))
      .map((match) => secretIn({ text, start: 0 }, match));
  }

  /** Whether a text is about a live corpus. Undefined where that cannot be told. */
  private isLive(text: string, corpus: string | undefined): boolean | undefined {
    const { corpora } = this.known;
    if (corpus !== undefined) return corpora.get(corpus);
    // A finding that has no corpus field names its corpus in one of these two phrases.
    const isNamed = (name: string) =>
      text.includes(`" of ${name} `) || text.includes(` on the ${name} test rows`);
    const kinds = new Set([...corpora].flatMap(([name, isLive]) => (isNamed(name) ? isLive : [])));
    return kinds.size === 1 ? kinds.has(true) : undefined;
  }

  /**
   * Returns the stand-in for a secret, or undefined if it stays unmasked.
   *
   * Anyone can work out a generated corpus's scopes. If its tenant 1 got the same stand-in as the live tenant 1,
   * that would reveal what the stand-in means. So a value that both have stays unmasked in a generated corpus, and
   * gets a different stand-in where the corpus is unknown.
   */
  private standIn(
    { text, value }: Pick<Secret, 'text' | 'value'>,
    isLive: boolean | undefined,
  ): string | undefined {
    const isShared = value !== undefined && this.known.isShared(value);
    if (isShared && isLive === false) return undefined;
    this.isUsed = true;
    return STAND_IN_PREFIX + this.digest([text, isShared && isLive === undefined]);
  }

  private digest(data: unknown): string {
    return createHmac('sha256', (this.key ??= this.readKey()))
      .update(JSON.stringify(data))
      .digest('hex')
      .slice(0, STAND_IN_DIGITS);
  }
}

function secretIn(within: SqlConstant, { start, end, entry }: DictionaryMatch<string>): Secret {
  const found = within.text.slice(start, end);
  // Two values may differ only in case, and the dictionary keeps one of them.
  const value = found.toLowerCase() === entry.toLowerCase() ? found : entry;
  return { start: within.start + start, end: within.start + end, text: value, value };
}

/**
 * Whether a match is used as the name of a partition or an index. A name that is a plain word or a number is masked
 * only then.
 */
function isUsedAsName(text: string, { start, end }: DictionaryMatch<unknown>, field: string): boolean {
  const before = text.slice(0, start);
  const after = text.slice(end);
  if (before.endsWith('_') || after.startsWith('_')) return false;
  if (before === '' && after === '') return NAME_FIELDS.includes(field);
  if (after.startsWith('  (cost=')) return before.endsWith(' on ');
  if (PROSE_FIELDS.includes(field) && /\p{L}{4}/u.test(text.slice(start, end))) return true;
  return BEFORE_NAME.test(before.slice(-16)) && AFTER_NAME.test(after);
}

/** Whether a value is unlike the words, names and figures that reports are made of. */
function isDistinctive(value: string): boolean {
  return value.length >= 8 && /\p{L}/u.test(value) && /[^A-Za-z _-]/.test(value);
}
