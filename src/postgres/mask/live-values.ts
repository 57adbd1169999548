// What a run has read from a live database, and what the project's own files say, which is no secret.
import { withoutPasswords } from '../../core/index.js';
import type { Project } from '../../project/index.js';
import type { Catalog } from '../../sql/index.js';
import type { ErrorFields } from '../protocol.js';
import type { BoundQuery, Scope } from '../query/query.js';
import type { Schema } from '../schema/schema.js';
import {
  escapedSpellings,
  findComparedConstants,
  findStringConstants,
  type ComparedConstant,
} from './constants.js';
import { Dictionary, isWordBoundary } from './dictionary.js';

/** A text that is made from live values, such as the name of a partition or the detail of an error. */
export interface Phrase {
  readonly text: string;
  /** The parts of it to hide, each as a start and an end. */
  readonly secrets: readonly (readonly [number, number])[];
  /** For a name, the value that it belongs to. */
  readonly value?: string;
}

/** What a run learns only by making a build. A run that takes the build over needs it too. */
export interface SavedValues {
  readonly live: readonly string[];
  readonly other: readonly string[];
  readonly phrases: readonly Phrase[];
}

/** Data exceptions and constraint violations quote the row at fault. A function's own error may say anything. */
const [DATA_EXCEPTION, CONSTRAINT_VIOLATION, RAISED] = ['22', '23', 'P0'];

export class LiveValues {
  /** Each live value, under every spelling. */
  readonly values = new Dictionary<string>();
  readonly phrases = new Dictionary<Phrase>();
  /** The labels of the scopes, as in `tenant = acme`, and the settings that are given a scope's value. */
  readonly labels = new Set<string>();
  /** Whether each corpus is a sample of a live database. */
  readonly corpora = new Map<string, boolean>();

  private readonly live = new Set<string>();
  /** The scope values of the corpora that are not live. */
  private readonly other = new Set<string>();
  private readonly inLiveSchema = new Set<string>();
  private readonly knownPhrases = new Map<string, Phrase>();
  /** The columns and JSON keys that tell scopes apart. */
  private readonly scopeNames = new Set<string>();
  private readonly ownTexts = new Set<string>();
  private readonly ownConstants = new Set<string>();
  private readsLiveDatabase = false;

  /** Learns the project's own text, a statement's scopes, and the scopes that a live schema names. */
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
    for (const { name, value } of query.session.settings) {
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

  /** Learns the scopes of a corpus's rows. */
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

  /** Learns the values that a for-each found in columns that are no statement's scope. */
  noteForEach(columns: readonly string[], scopes: readonly (readonly string[])[]): void {
    if (!this.hasLiveCorpus) return;
    for (const [position, column] of columns.entries()) {
      if (this.labels.has(column)) continue;
      this.noteScopeName(column);
      for (const values of scopes) this.addValue(values[position] ?? '');
    }
  }

  /**
   * Learns the names of the partitions and indexes that serve live scopes. Such a name may hold the value
   * in any form: whole, cut short or hashed.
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
      const start = sqlName.length - (sqlName.endsWith('"') ? quoted(name).length + 1 : name.length);
      this.addPhrase({ text: sqlName, secrets: [[start, start + quoted(name).length]], value });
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

  /** Learns the parts of a Postgres error that may quote a row. They may come from any column. */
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

    // "Key (a, b)=(" and "Failing row contains (" are kept.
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

  /** Whether the project's files or a fixed parameter have this string. */
  isOwnString(text: string): boolean {
    return this.ownConstants.has(text);
  }

  isOwnComparison({ subject, text }: ComparedConstant): boolean {
    return this.ownConstants.has(`${subject} = ${text}`);
  }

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
    // An apostrophe in a comment would pair with the next quote.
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

  /** Hides the start of a name, unless the project's files have that name. Returns whether it is hidden. */
  private addName(name: string, value: string | undefined, secret = name): boolean {
    if (value === undefined) return false;
    if (this.knownPhrases.has(name)) return true;
    if (name !== value && this.isOwnWord(name)) return false;
    this.addPhrase({ text: name, secrets: [[0, secret.length]], value });
    this.addPhrase({ text: quoted(name), secrets: [[0, quoted(secret).length]], value });
    return true;
  }

  private addPhrase(phrase: Phrase): void {
    if (phrase.text === '') return;
    this.knownPhrases.set(phrase.text, phrase);
    // Errors hide passwords first, and keep the length of the text.
    for (const text of [phrase.text, withoutPasswords(phrase.text)]) this.phrases.add(text, phrase);
  }
}

/** A name as it stands between double quotes. */
function quoted(name: string): string {
  return name.replaceAll('"', '""');
}
