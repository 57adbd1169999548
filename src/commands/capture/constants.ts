// Tells a statement's constants from its scopes and its data. The config gets a text only if it is part of the
// application: a word of its schema or of its code. Any other may be a row's, a user's or a secret.
import { at, escapeRegExp, unique } from '../../core/index.js';
import { findComparedConstants, type BoundQuery, type Parameter } from '../../postgres/index.js';
import { isSqlOrSourceFile, listProjectFiles, readMatchingFiles } from '../../project/index.js';
import {
  columnsIn,
  isNumericType,
  isTimeType,
  parametersIn,
  parseArrayLiteral,
  subterms,
  tryParseJson,
} from '../../sql/index.js';
import { dummyValue, NIL_UUID } from '../init/draft-queries.js';
import { excludesValues, loosestValue, mayFilter } from '../observed/filters.js';
import type { ApplicationSearch } from '../observed/find.js';
import { isStatus, readValues, SEARCHED, TENANT_NAME } from '../observed/scopes.js';
import { loggedValues } from '../observed/values.js';

/** What a parameter is in the config. A constant that the application wrote into its SQL goes back there. */
export type ParameterChoice =
  | { readonly kind: 'vector' | 'row' }
  | { readonly kind: 'scope'; readonly scope: string }
  | {
      readonly kind: 'value';
      readonly value: string | null;
      readonly isInlined: boolean;
      readonly guess?: string;
    };

const MAX_WORD_LENGTH = 100;
/** A longer list of fractions is a vector, and no list of weights. */
const MOST_NUMBERS = 16;
const SECRET =
  /secret|passw|token|bearer|credential|api_?key|(?:^|_)key$|(?:^|_)hash$|(?=[a-z]*\d)[a-z\d]{16}/i;
const TAKES_SECRET = /crypt|hmac|digest/i;
/** Postgres's own functions take these as units, zones, languages or weights. The last form has no letter or digit. */
const POSTGRES_WORD =
  /^(?:UTC|english|simple|year|quarter|month|week|day|hour|minute|[A-D]|[^\p{L}\p{N}]*)$/u;
const SMALL_NUMBER = /^-?\d{1,3}$/;
const STRUCTURAL_TYPES = ['bool', 'interval', 'regconfig'];

/** Finds the values that may be constants, and that are in quotes in the project's code apart from its tests. */
export async function findValuesInCode(
  root: string,
  searches: readonly ApplicationSearch[],
  skipped: string,
): Promise<Set<string>> {
  const values = searches
    .flatMap(({ samples: [call] }) => [...(call?.values ?? []), ...Object.values(call?.settings ?? {})])
    .flatMap((value) => (value ? [value, ...parseArrayLiteral(value)] : []))
    .filter(({ length }) => length <= MAX_WORD_LENGTH);
  if (values.length === 0) return new Set();
  const quoted = `['"\`](${unique(values).map(escapeRegExp).join('|')})(?=\\\\?['"\`])`;
  const files = await listProjectFiles(root, { skipped: [`/${skipped}/`], isWanted: isSqlOrSourceFile });
  const sources = await readMatchingFiles(root, files, new RegExp(quoted));
  return new Set(
    sources.flatMap(({ text }) => [...text.matchAll(new RegExp(quoted, 'g'))].map(([, value = '']) => value)),
  );
}

/** Whether a text looks like a name that a programmer chose, and not like an address, an id or a secret. */
export function isPlainName(text: string): boolean {
  return /^[a-z_][\w-]{0,39}$/i.test(text) && !/(?:\d\D*){5}/.test(text);
}

export class ConstantFinder {
  private readonly schemaText: string;
  /** Whether the application binds its data, so that what it writes into its SQL is part of its code. */
  private readonly bindsData: boolean;
  /** Different texts get different stand-ins, so that the statement still tells them apart. */
  private readonly standIns = new Map<string, string>();

  constructor(
    private readonly found: ApplicationSearch,
    private readonly bound: BoundQuery,
    private readonly inCode: ReadonlySet<string>,
  ) {
    this.schemaText = JSON.stringify(bound.catalog);
    this.bindsData = bound.parameters.some(({ kind }, index) => kind === 'vector' && !this.isInlined(index));
  }

  choose(index: number): ParameterChoice {
    const parameter = at(this.bound.parameters, index);
    if (parameter.kind === 'scope') {
      return this.findConstantFilter(parameter, index) ?? { kind: 'scope', scope: parameter.scope.label };
    }
    if (parameter.kind !== 'value') return { kind: parameter.kind };

    const { value, type } = parameter;
    const logged = unique(loggedValues(this.found, this.bound, index));
    if (logged.length === 0) {
      return { kind: 'value', value, isInlined: false, guess: "put the application's own value here" };
    }
    if (this.isQueryVector(value)) return { kind: 'vector' };
    const isInlined = this.isInlined(index) && logged.length === 1 && !isTimeType(type);
    if (value === null || this.mayKeep(index, value, isInlined)) return { kind: 'value', value, isInlined };
    if (excludesValues(this.bound, index + 1)) {
      return { kind: 'value', value: loosestValue(this.bound, index + 1, type) ?? null, isInlined: false };
    }
    const guess = mayFilter(this.bound, index + 1)
      ? "a made-up value, as the application's own may be private"
      : undefined;
    return { kind: 'value', value: this.standIn(value, type), isInlined: false, guess };
  }

  /** Whether the value of one of the application's own settings, such as app.mode, may be written. */
  mayKeepSetting(name: string, value: string): boolean {
    return (
      !SECRET.test(name) && (/^(?:on|off|true|false|\d{1,3})$/i.test(value) || this.isApplicationWord(value))
    );
  }

  /** Binding takes every equality filter for a scope. This returns its value if the application never gives another. */
  private findConstantFilter(
    { scope, type }: Parameter & { kind: 'scope' },
    index: number,
  ): ParameterChoice | undefined {
    const { found, bound } = this;
    const isTenant = TENANT_NAME.test(scope.label);
    const indexed = isTenant ? undefined : this.findIndexedValue(scope.label);
    const [value, other] = unique(loggedValues(found, bound, index));
    if (value === undefined && indexed !== undefined && !type.endsWith('[]')) {
      return { kind: 'value', value: indexed, isInlined: false, guess: 'an index is built for this value' };
    }
    if (value === undefined || value === null || other !== undefined || SECRET.test(scope.label)) {
      return undefined;
    }

    const isInlined = this.isInlined(index);
    const asked = readValues(bound, index, value).map((each) => each ?? '');
    const isWord = asked.every(
      (each) => each === indexed || SEARCHED.test(each) || this.isApplicationWord(each),
    );
    const isCode = asked.every((each) => /^(?:\d{1,3}|[tf])$/.test(each));
    const isWritten = this.isWritten(value, isInlined);
    // In `tenant = $1 OR tenant = 'shared'`, one parameter of the same scope varies.
    const isBesideVarying = bound.parameters.some(
      (each, place) =>
        each.kind === 'scope' &&
        each.scope.sql === scope.sql &&
        unique(loggedValues(found, bound, place)).length > 1,
    );
    const isConstant = isTenant
      ? isBesideVarying && isWord
      : isWritten ||
        asked.includes(indexed ?? '') ||
        (isStatus(scope) && (isWord || isCode)) ||
        (isWord && (isBesideVarying || bound.scopes.length > 1));
    return isConstant ? { kind: 'value', value, isInlined } : undefined;
  }

  /** Binding does not know a vector that a function takes as text or as an array. Its length gives it away. */
  private isQueryVector(value: string | null): boolean {
    const { width } = this.bound.column;
    const length = /^(?=.*\.)[[{][-+\d.e, ]+[\]}]$/i.test(value ?? '') ? (value ?? '').split(',').length : 0;
    return length === width || length > MOST_NUMBERS;
  }

  private mayKeep(index: number, value: string, isInlined: boolean): boolean {
    const { type } = at(this.bound.parameters, index);
    if (isTimeType(type) || STRUCTURAL_TYPES.includes(type) || POSTGRES_WORD.test(value)) return true;
    // A number that only names rows to leave out is a row's key, unless the code has it.
    const isKey = excludesValues(this.bound, index + 1) && !this.isWritten(value, isInlined);
    if (isNumericType(type.replace('[]', ''))) return !isKey;
    if (this.isNearSecret(index)) return false;
    // The keys of a path are structure, and its values are in quotes after a comparison, or are bound apart.
    if (type === 'jsonpath') return !/[=<>]\s*"|(?:like_regex|starts with)\s*"/.test(value);
    const words = type.endsWith('[]') ? parseArrayLiteral(value) : [value];
    const isCompared = isInlined || excludesValues(this.bound, index + 1);
    return (
      this.isWritten(value, isInlined) ||
      words.every((word) => (isCompared ? this.isApplicationWord(word) : this.isInSchema(word)))
    );
  }

  /** Whether a value is a constant in the SQL of an application that binds its data, and was not interpolated there. */
  private isWritten(value: string, isInlined: boolean): boolean {
    const words = value.startsWith('{') ? parseArrayLiteral(value) : [value];
    return (
      isInlined &&
      this.bindsData &&
      words.every((word) => SMALL_NUMBER.test(word) || this.isApplicationWord(word))
    );
  }

  private isApplicationWord(value: string): boolean {
    return this.isInSchema(value) || (this.inCode.has(value) && !SECRET.test(value));
  }

  private isInSchema(value: string): boolean {
    const isLabel = this.bound.catalog.tables.some(({ columns }) =>
      columns.some(({ labels }) => labels?.includes(value)),
    );
    return isLabel || this.schemaText.includes(JSON.stringify(`'${value}'`).slice(1, -1));
  }

  /** Returns the one value that the table's partial indexes compare a column with, if there is just one. */
  private findIndexedValue(label: string): string | undefined {
    const { catalog, table } = this.bound;
    const predicates = catalog.indexes.flatMap(
      (index) => (index.table === table.oid && index.predicate) || [],
    );
    const compared = predicates.filter((each) => !each.includes('<>')).flatMap(findComparedConstants);
    const [value, other] = unique(
      compared.flatMap(({ subject, text }) => (subject === label.toLowerCase() ? text : [])),
    );
    return other === undefined ? value : undefined;
  }

  private isNearSecret(index: number): boolean {
    const { conditions, source } = this.bound;
    const terms = conditions
      .flatMap(({ term }) => subterms(term))
      .filter((term) => term.kind === 'operator' && parametersIn(term).includes(index + 1));
    const inCall = new RegExp(
      String.raw`(?:${TAKES_SECRET.source})\w*\s*\((?:[^()]|\([^()]*\))*\$${index + 1}\b`,
      'i',
    );
    return (
      inCall.test(source.text) || terms.flatMap(columnsIn).some(({ column }) => SECRET.test(column.name))
    );
  }

  private isInlined(index: number): boolean {
    return this.found.lifted?.includes(Number(at(this.bound.placeholders, index).key)) ?? false;
  }

  /** A stand-in has the value's form: its LIKE wildcards, or its JSON keys. */
  private standIn(value: string, type: string): string | null {
    const word = (text: string) => {
      if (!this.standIns.has(text)) {
        this.standIns.set(text, this.standIns.size === 0 ? 'word' : `word${this.standIns.size + 1}`);
      }
      return this.standIns.get(text) ?? '';
    };
    if (type.endsWith('[]')) return `{${this.standIn(value, type.slice(0, -2)) ?? ''}}`;
    if (type === 'jsonpath') {
      return value.replace(/(?<=(?:[=<>]|like_regex|starts with)\s*")(?:[^"\\]|\\.)*/g, word);
    }
    if (type.startsWith('json')) {
      const replace = (_: string, each: unknown) =>
        typeof each === 'string' ? word(each) : typeof each === 'number' ? 1 : each;
      return JSON.stringify(tryParseJson(value) ?? {}, replace);
    }
    if (/^(?:text|varchar|bpchar|citext|name|tsquery|bytea|ltree)$/.test(type)) {
      return value.replace(/(?<=^%?)[^%][^]*?(?=%?$)/, word);
    }
    return type === 'uuid' ? NIL_UUID : dummyValue(type);
  }
}
