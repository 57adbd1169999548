// Records the values that a run has read from a live database, so that they can be masked. It also records the text
// of the project's own files, which is not secret and is left unmasked.
import { withoutPasswords } from '../../core/index.js';
import type { Project } from '../../project/index.js';
import type { Catalog, Index } from '../../sql/index.js';
import type { ErrorFields } from '../protocol.js';
import type { BoundQuery, Scope } from '../query/query.js';
import type { Schema } from '../schema/schema.js';
import {
  Dictionary,
  escapedSpellings,
  findComparedConstants,
  findStringConstants,
  isWordBoundary,
  type ComparedConstant,
} from './text-search.js';

/** A text that is made from live values, such as the name of a partition or the detail of an error. */
interface Phrase {
  readonly text: string;
  /** The ranges of `text` to hide, each as a start and an end. */
  readonly secrets: readonly (readonly [number, number])[];
  /** If the text is the name of a partition or an index, the scope value that it was made for. */
  readonly value?: string;
}

/** The values that a run finds only by making a build. They are saved with the build, for a run that resumes it. */
export interface SavedValues {
  readonly live: readonly string[];
  readonly other: readonly string[];
  readonly phrases: readonly Phrase[];
}

/** Classes of SQLSTATE whose errors may quote a row. An error that a function raises may say anything. */
const DATA_EXCEPTION = '22';
const CONSTRAINT_VIOLATION = '23';
const RAISED = 'P0';

export class LiveValues {
  /** Maps each escaped spelling of a live value to that value. */
  readonly values = new Dictionary<string>();
  readonly phrases = new Dictionary<Phrase>();
  /** The words that a scope's value can follow in a message: `tenant` in `tenant = acme`, or a setting that holds the value. */
  readonly labels = new Set<string>();
  /** For each corpus by name, whether it is a sample of a live database. */
  readonly corpora = new Map<string, boolean>();

  private readonly live = new Set<string>();
  /** The scope values of the corpora that are not live. */
  private readonly other = new Set<string>();
  /** The scope values that appear in the partition bounds or index predicates of a live schema. */
  private readonly inLiveSchema = new Set<string>();
  private readonly knownPhrases = new Map<string, Phrase>();
  /** The columns and JSON keys that tell scopes apart. */
  private readonly scopeNames = new Set<string>();
  /** The text of the project's own files, in lower case. */
  private readonly ownTexts = new Set<string>();
  /** The strings and the comparisons, written as `subject = constant`, in the project's files and fixed parameters. */
  private readonly ownConstants = new Set<string>();
  private readsLiveDatabase = false;

  /** Records the project's own text, a statement's scopes, and the scope values that appear in a live schema. */
  noteStatement(query: BoundQuery, project: Project, { catalog, leftOut }: Schema): void {
    const { schema, queries, candidates, corpora, inputs } = project;
    for (const { name, kind } of corpora) this.corpora.set(name, kind === 'database');
    this.readsLiveDatabase ||= Boolean(schema.database) || this.hasLiveCorpus;
    if (!this.readsLiveDatabase) return;

    for (const { text } of schema.sources) this.noteOwnText(text);
    for (const { source } of [...queries, ...candidates]) this.noteOwnText(source?.text ?? '');
    const names = [...queries, ...candidates, ...corpora].map(({ name }) => name);
    this.noteOwnText([...names, ...Object.keys(inputs)].join('\n'));
    for (const parameter of query.parameters) {
      if (parameter.kind === 'value' && parameter.value !== null) this.ownConstants.add(parameter.value);
    }
    for (const { label } of query.scopes) {
      this.labels.add(label);
      this.noteScopeName(label);
    }
    for (const { name, value } of query.setup.settings) {
      if (typeof value !== 'string') this.labels.add(name);
    }
    if (!schema.database) return;

    const conditions = [
      ...catalog.tables.flatMap(({ bounds }) => bounds),
      ...catalog.indexes.flatMap(({ predicate }) => predicate ?? []),
      ...leftOut.map(({ definition }) => definition),
    ];
    for (const comparison of conditions.flatMap(findComparedConstants)) {
      if (!this.isScopeName(comparison.subject) || this.isOwnComparison(comparison)) continue;
      const value = comparison.text.replaceAll("''", "'");
      this.inLiveSchema.add(value);
      this.addValue(value);
    }
    this.noteCatalog(catalog);
    for (const { name, definition } of leftOut) this.addName(name, this.findScopeValue(definition));
  }

  /** Records the scope values of a corpus's rows. */
  noteScopes(corpus: string, rows: readonly { readonly scope: Scope }[]): void {
    if (!this.readsLiveDatabase) return;
    for (const scope of new Set(rows.map((row) => row.scope))) {
      for (const value of Object.values(scope)) {
        if (value === null) continue;
        if (this.corpora.get(corpus)) this.addValue(value);
        else this.other.add(value);
      }
    }
  }

  /** Records the values that a for-each directive found in columns which are not a scope of any statement. */
  noteForEach(columns: readonly string[], scopes: readonly (readonly string[])[]): void {
    if (!this.hasLiveCorpus) return;
    for (const [position, column] of columns.entries()) {
      if (this.labels.has(column)) continue;
      this.noteScopeName(column);
      for (const values of scopes) this.addValue(values[position] ?? '');
    }
  }

  /**
   * Records the names of the partitions and indexes that belong to live scopes. Such a name may contain the scope's
   * value in any form: whole, truncated or hashed.
   */
  noteCatalog({ tables, indexes }: Catalog): void {
    if (!this.readsLiveDatabase) return;
    const partitions = new Set(
      tables.flatMap(({ oid, partitions }) => partitions.filter((each) => each !== oid)),
    );
    const hidden = new Map<string, { name: string; value: string }>();
    for (const { oid, name, sqlName, bounds } of tables) {
      // The bound of a default partition lists the values that it does not hold.
      const own = partitions.has(oid) ? bounds.find((bound) => !bound.startsWith('(NOT ')) : undefined;
      const value = this.findScopeValue(own ?? '');
      if (value === undefined || !this.addName(name, value)) continue;
      hidden.set(sqlName, { name, value });
      const start = sqlName.length - (sqlName.endsWith('"') ? escapeQuotes(name).length + 1 : name.length);
      this.addPhrase({ text: sqlName, secrets: [[start, start + escapeQuotes(name).length]], value });
    }
    for (const { name, table, partition, predicate, columns } of indexes) {
      const parent = hidden.get(partition ?? '');
      if (parent) {
        this.addName(name, parent.value, name.startsWith(parent.name) ? parent.name : name);
        continue;
      }
      const tableName = tables.find(({ oid }) => oid === table)?.name;
      const isDefaultName = columns.some(
        (column) => name.replace(/\d+$/, '') === `${tableName}_${column}_idx`,
      );
      if (!isDefaultName) this.addName(name, this.findScopeValue(predicate ?? ''));
    }
  }

  /** Has the project's own text recorded, for a command that reads a live database which the config does not name. */
  expectLiveValues(): void {
    this.readsLiveDatabase = true;
  }

  /** Records the per-scope indexes that a live database has or is to get. The values of a scope that has gone are unknown. */
  noteScopeIndexes(
    columns: readonly string[],
    indexes: readonly { readonly name: string; readonly values?: readonly string[] }[],
  ): void {
    for (const column of columns) {
      this.labels.add(column);
      this.noteScopeName(column);
    }
    for (const { name, values = [] } of indexes) {
      for (const value of values) {
        this.inLiveSchema.add(value);
        this.addValue(value);
      }
      this.addName(name, values[0] ?? name);
    }
  }

  /** Records the names of indexes that may each serve one scope, on a table whose scopes are unknown. */
  noteUnknownScopes(indexes: readonly Index[]): void {
    for (const { name, partition, predicate } of indexes) {
      if (partition ?? predicate) this.addName(name, name);
    }
  }

  /** Records the parts of a Postgres error that may quote a row. They may come from any column, not only from a scope's. */
  noteError({ code = '', message, detail = '', hint = '' }: ErrorFields): void {
    if (!this.hasLiveCorpus) return;
    const kind = code.slice(0, 2);
    if (kind === RAISED) {
      for (const text of [message, detail, hint].filter((each) => !this.isOwnWord(each))) {
        this.addPhrase({ text, secrets: [[0, text.length]] });
      }
      return;
    }
    // A data exception does not escape the quotes in the value, and the message may have been cut short.
    const pattern = kind === DATA_EXCEPTION ? /(?<=: ").*?(?="$|$)|(?<= ")[^"]*/gs : /(?<=^"| ")[^"]*/g;
    const secrets = [...message.matchAll(pattern)]
      .filter(({ 0: text }) => {
        if (this.values.get(text) !== undefined) return true;
        return !this.isOwnWord(text) && (kind === DATA_EXCEPTION || this.values.findAll(text).length > 0);
      })
      .map(({ 0: text, index }) => [index, index + text.length] as const);
    if (secrets.length > 0) this.addPhrase({ text: message, secrets });
    if (kind !== DATA_EXCEPTION && kind !== CONSTRAINT_VIOLATION) return;

    // The start of the detail, as in "Key (a, b)=(" or "Failing row contains (", stays readable.
    const start = /^[^(]*\((?:[\w, ]*\) ?= ?\()?/.exec(detail)?.[0].length ?? 0;
    const end = start > 0 && /\)[a-z ]*\.$/.test(detail) ? detail.lastIndexOf(')') : detail.length;
    this.addPhrase({ text: detail, secrets: [[start, end]] });
  }

  save(): SavedValues {
    return { live: [...this.live], other: [...this.other], phrases: [...this.knownPhrases.values()] };
  }

  restore({ live, other, phrases }: SavedValues): void {
    for (const value of live) this.addValue(value);
    for (const value of other) this.other.add(value);
    for (const phrase of phrases) this.addPhrase(phrase);
  }

  get isEmpty(): boolean {
    return this.live.size + this.knownPhrases.size === 0 && !this.hasLiveCorpus;
  }

  /** Whether a corpus that is not live has this value too, as a generated corpus has tenant 1. */
  isShared(value: string): boolean {
    return this.other.has(value) && !this.inLiveSchema.has(value);
  }

  isScopeName(name: string): boolean {
    return this.scopeNames.has(name);
  }

  /** Whether this string constant appears in the project's files or as a fixed parameter. */
  isOwnString(text: string): boolean {
    return this.ownConstants.has(text);
  }

  isOwnComparison({ subject, text }: ComparedConstant): boolean {
    return this.ownConstants.has(`${subject} = ${text}`);
  }

  /** Whether this text appears in the project's files as whole words. */
  isOwnWord(word: string): boolean {
    const wanted = word.toLowerCase();
    for (const text of word === '' ? [] : this.ownTexts) {
      for (let at = text.indexOf(wanted); at >= 0; at = text.indexOf(wanted, at + 1)) {
        if (isWordBoundary(text, at) && isWordBoundary(text, at + wanted.length)) return true;
      }
    }
    return false;
  }

  private get hasLiveCorpus(): boolean {
    return [...this.corpora.values()].includes(true);
  }

  private noteOwnText(text: string): void {
    if (this.ownTexts.has(text.toLowerCase())) return;
    this.ownTexts.add(text.toLowerCase());
    // Comments are removed first, because an apostrophe in one would be paired with the next quote.
    const spaced = text
      .replace(/--.*/g, '')
      .replace(/\s+/g, ' ')
      .replace(/ ?(?<![<>!])=(?!>) ?/g, ' = ');
    for (const string of findStringConstants(spaced)) this.ownConstants.add(string.text);
    for (const each of findComparedConstants(spaced)) this.ownConstants.add(`${each.subject} = ${each.text}`);
  }

  private noteScopeName(label: string): void {
    for (const name of label.toLowerCase().match(/[\p{L}\p{N}_$]+/gu) ?? []) this.scopeNames.add(name);
  }

  private findScopeValue(condition: string): string | undefined {
    return findComparedConstants(condition)
      .filter(({ subject }) => this.isScopeName(subject))
      .flatMap(({ text }) => this.values.findAll(text))[0]?.entry;
  }

  private addValue(value: string): void {
    if (this.live.has(value)) return;
    this.live.add(value);
    for (const spelling of escapedSpellings(value)) this.values.add(spelling, value);
  }

  /**
   * Records that `secret`, the start of `name`, must be hidden, unless the project's files contain the name.
   * Returns whether it is hidden.
   */
  private addName(name: string, value: string | undefined, secret = name): boolean {
    if (value === undefined) return false;
    if (this.knownPhrases.has(name)) return true;
    if (name !== value && this.isOwnWord(name)) return false;
    this.addPhrase({ text: name, secrets: [[0, secret.length]], value });
    this.addPhrase({ text: escapeQuotes(name), secrets: [[0, escapeQuotes(secret).length]], value });
    return true;
  }

  private addPhrase(phrase: Phrase): void {
    if (phrase.text === '') return;
    this.knownPhrases.set(phrase.text, phrase);
    // An error's passwords are blanked out before it is masked. That keeps its length, so the same ranges apply to
    // both forms.
    for (const text of [phrase.text, withoutPasswords(phrase.text)]) this.phrases.add(text, phrase);
  }
}

/** Escapes a name for use between double quotes. */
function escapeQuotes(name: string): string {
  return name.replaceAll('"', '""');
}
