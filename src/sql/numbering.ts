// Whatever style the application writes, the rest of the tool sees $1 to $n.
import { count, didYouMean, list, uniqueBy } from '../core/index.js';
import { findInlinedVector } from './inlined-vector.js';
import { parseScript } from './parse.js';
import { findPlaceholders, isAnonymous, type PlaceholderUse } from './placeholders.js';
import { applyEdits, editSource, errorAt, type Edit, type Source } from './source.js';
import { tokensOf } from './tokens.js';

/** How the application writes one parameter. */
export interface Placeholder {
  /** Its key under `params`: a name, or a position. */
  readonly key: string;
  /** As messages call it, such as `$2` or `:tenant`. */
  readonly label: string;
}

/** A statement as the application has it. Each interpolation is one value that its code splices in. */
export interface StatementTemplate {
  readonly source: Source;
  readonly interpolations?: readonly PlaceholderUse[];
}

export const INLINED_VECTOR = 'the inlined vector';

/** Writes a statement's placeholders as $1 to $n. `placeholders` has one entry for each, in that order. */
export function numberPlaceholders(template: StatementTemplate): {
  source: Source;
  placeholders: Placeholder[];
} {
  const { uses, unescapes } = usesIn(template);
  const distinct = uniqueBy(uses, ({ key }) => key).map(({ key, label }) => ({ key, label }));
  const placeholders = [
    ...distinct.filter(isPositional).sort((a, b) => Number(a.key) - Number(b.key)),
    ...distinct.filter((each) => !isPositional(each)),
  ];
  const numbered = rewrite(
    template.source,
    uses,
    unescapes,
    (use) => parameterNumber(use.key, placeholders) ?? 0,
  );

  const source = withVectorAs(placeholders.length + 1, numbered);
  if (source !== numbered) placeholders.push({ key: 'inlined', label: INLINED_VECTOR });
  return { source, placeholders };
}

/** Numbers a statement that takes another's parameters: a fallback, or a rewrite of it. */
export function numberPlaceholdersLike(
  template: StatementTemplate,
  placeholders: readonly Placeholder[],
  owner: string,
): Source {
  const { uses, unescapes } = usesIn(template);
  const anonymous = uses.filter(isAnonymous);
  const expected = placeholders.filter(({ label }) => label !== INLINED_VECTOR).length;
  if (anonymous[0] && uses.length !== expected) {
    const cause = `this statement has ${count(uses.length, 'placeholder')} and ${owner} has ${expected}, so their order does not say which is which`;
    throw errorAt(
      template.source,
      anonymous[0].start,
      cause,
      `write $1 for the first of ${owner}, $2 for its second, and so on`,
    );
  }

  const numbered = rewrite(template.source, uses, unescapes, ({ key, label, start }) => {
    const number = parameterNumber(key, placeholders);
    if (number !== undefined) return number;
    throw errorAt(
      template.source,
      start,
      `${owner} has no parameter ${label}`,
      unknownParameterHelp(key, placeholders),
    );
  });
  const inlined = placeholders.findIndex(({ label }) => label === INLINED_VECTOR);
  if (inlined >= 0) return withVectorAs(inlined + 1, numbered);
  return parseScript(numbered).source;
}

/** The number that a name, or a position from 1, stands for. */
export function parameterNumber(key: string, placeholders: readonly Placeholder[]): number | undefined {
  const index = placeholders.findIndex((each) => each.key === key);
  if (index >= 0) return index + 1;
  const named = /^[1-9]\d*$/.test(key) ? placeholders[Number(key) - 1] : undefined;
  return named && !isPositional(named) ? Number(key) : undefined;
}

export function unknownParameterHelp(key: string, placeholders: readonly Placeholder[]): string {
  const keys = placeholders.map((each) => each.key);
  const bare = key.replace(/^\W+/, '');
  if (keys.includes(bare)) return `did you mean ${bare}?`;
  const names = keys.filter((each) => /\D/.test(each) && /\D/.test(key));
  return (
    didYouMean(key, names) ??
    `it has ${count(keys.length, 'parameter')}${keys.length > 0 ? `: ${list(keys)}` : ''}`
  );
}

/** Writes $n as the application does. Anonymous placeholders stay numbered where a rewrite has reordered them. */
export function restorePlaceholders(sql: string, placeholders: readonly Placeholder[]): string {
  const uses = tokensOf(sql).filter(({ text }) => /^\$\d+$/.test(text));
  const isInOrder =
    uses.length === placeholders.length && uses.every(({ text }, index) => text === `$${index + 1}`);
  const edits = uses.flatMap((token): Edit[] => {
    const own = placeholders[Number(token.text.slice(1)) - 1];
    if (!own || own.label === INLINED_VECTOR) return [];
    const anonymous = isInOrder ? /^(?:%s|\?)(?!\d)/.exec(own.label)?.[0] : undefined;
    const text = anonymous ?? (isPositional(own) ? `$${own.key}` : own.label);
    // SQLAlchemy does not see the placeholder in `:name::type`.
    return [{ ...token, text: text.startsWith(':') && sql.startsWith('::', token.end) ? `(${text})` : text }];
  });
  const escapes = edits.some(({ text }) => text.startsWith('%'))
    ? [...sql.matchAll(/%/g)].map(({ index }) => ({ start: index, end: index + 1, text: '%%' }))
    : [];
  return applyEdits(sql, [...edits, ...escapes]);
}

function isPositional({ key }: Placeholder): boolean {
  return /^\d+$/.test(key);
}

function usesIn({ source, interpolations = [] }: StatementTemplate): {
  uses: PlaceholderUse[];
  unescapes: Edit[];
} {
  const { uses, unescapes } = findPlaceholders(source);
  return { uses: [...uses, ...interpolations], unescapes };
}

function rewrite(
  source: Source,
  uses: readonly PlaceholderUse[],
  unescapes: readonly Edit[],
  numberFor: (use: PlaceholderUse) => number,
): Source {
  const edits = uses
    .map((use) => parameterEdit(source.text, use, numberFor(use)))
    .filter(({ start, end, text }) => source.text.slice(start, end) !== text);
  return edits.length + unescapes.length === 0 ? source : editSource(source, [...edits, ...unescapes]);
}

function parameterEdit(sql: string, { start, end }: PlaceholderUse, number: number): Edit {
  // A driver expands `IN :ids` to a list. Postgres reads such a list as this array.
  const among = /\b(NOT\s+)?IN\s*$/i.exec(sql.slice(Math.max(0, start - 80), start));
  if (among) {
    return { start: start - among[0].length, end, text: `${among[1] ? '<> ALL' : '= ANY'}($${number})` };
  }
  const gap = (character = '') => (/\w/.test(character) ? ' ' : '');
  return { start, end, text: `${gap(sql[start - 1])}$${number}${gap(sql[end])}` };
}

function withVectorAs(number: number, source: Source): Source {
  const edits = findInlinedVector(parseScript(source)).map(({ start, end }) => ({
    start,
    end,
    text: `$${number}`,
  }));
  return edits.length === 0 ? source : editSource(source, edits);
}
