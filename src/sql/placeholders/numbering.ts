// Rewrites an application's placeholders as $1 to $n, which is all that the rest of advisor sees, and back
// again. A query vector that is written out as a literal becomes a parameter too.
import type { Node } from 'libpg-query';
import { count, didYouMean, list, uniqueBy, VECTOR_TYPES } from '../../core/index.js';
import { findNodes, lastNameOf, parseScript, tokensOf, type Script } from '../syntax/parse.js';
import {
  applyEdits,
  editSource,
  errorAt,
  textOf,
  type Edit,
  type Source,
  type Span,
} from '../syntax/source.js';
import { findDistanceOperator } from '../terms/ranking.js';
import { findPlaceholders, type FoundPlaceholders, type PlaceholderUse } from './find.js';

/** How the application writes one parameter. */
export interface Placeholder {
  /** The parameter's key under `params` in the config: its name, or its position counted from 1. */
  readonly key: string;
  /** What messages call the parameter, such as `$2` or `:tenant`. */
  readonly label: string;
}

/** A statement as the application has it. An interpolation is a value that its code splices in. */
export interface StatementTemplate {
  readonly source: Source;
  readonly interpolations?: readonly PlaceholderUse[];
}

/** The label of the parameter that replaces a literal query vector. */
export const INLINED_VECTOR = 'the inlined vector';

const VECTOR_FUNCTIONS = ['binary_quantize', 'l2_normalize', 'subvector', 'inner_product'];
/** Matches a dense or sparse vector. It allows an ellipsis, because a pasted vector is often cut short. */
const VECTOR_TEXT = /^(?:'|ARRAY)\s*(?:\[[-+\d.e,\s…]+\]|\{[-+\d.e,:\s…]+\}\/\d+)\s*'?$/i;

/** Writes a statement's placeholders as $1 to $n. `placeholders` has one entry for each, in that order. */
export function numberPlaceholders(template: StatementTemplate): {
  source: Source;
  placeholders: Placeholder[];
} {
  const found = findInTemplate(template);
  const distinct = uniqueBy(found.uses, ({ key }) => key).map(({ key, label }) => ({ key, label }));
  const placeholders = [
    ...distinct.filter(isPositional).sort((a, b) => Number(a.key) - Number(b.key)),
    ...distinct.filter((each) => !isPositional(each)),
  ];
  const numbered = writeNumbers(template.source, found, ({ key }) => parameterNumber(key, placeholders) ?? 0);

  const source = replaceInlinedVector(numbered, placeholders.length + 1);
  if (source !== numbered) placeholders.push({ key: 'inlined', label: INLINED_VECTOR });
  return { source, placeholders };
}

/**
 * Numbers a statement that takes the same parameters as another, such as its fallback or a rewrite of it.
 * `placeholders` are the other statement's, and `owner` names that statement in messages.
 */
export function numberPlaceholdersLike(
  template: StatementTemplate,
  placeholders: readonly Placeholder[],
  owner: string,
): Source {
  const { source } = template;
  const found = findInTemplate(template);
  const anonymous = found.uses.find(({ style }) => style === '%s' || style === '?');
  const expected = placeholders.filter(({ label }) => label !== INLINED_VECTOR).length;
  if (anonymous && found.uses.length !== expected) {
    const cause = `this statement has ${count(found.uses.length, 'placeholder')} and ${owner} has ${expected}, so their order does not say which is which`;
    const help = `write $1 for the first of ${owner}, $2 for its second, and so on`;
    throw errorAt(source, anonymous.start, cause, help);
  }

  const numbered = writeNumbers(source, found, ({ key, label, start }) => {
    const number = parameterNumber(key, placeholders);
    if (number !== undefined) return number;
    const help = unknownParameterHelp(key, placeholders);
    throw errorAt(source, start, `${owner} has no parameter ${label}`, help);
  });
  const inlined = placeholders.findIndex(({ label }) => label === INLINED_VECTOR);
  // Either way the statement is parsed, so that a syntax error is reported here.
  return inlined >= 0 ? replaceInlinedVector(numbered, inlined + 1) : parseScript(numbered).source;
}

/** The n of `$n` for a key. A named parameter can also be given by its position, counted from 1. */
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

/** Writes each $n in the application's style. `?` and `%s` stay numbered if a rewrite has reordered them. */
export function restorePlaceholders(sql: string, placeholders: readonly Placeholder[]): string {
  const uses = tokensOf(sql).filter(({ text }) => /^\$\d+$/.test(text));
  const isInOrder =
    uses.length === placeholders.length && uses.every(({ text }, index) => text === `$${index + 1}`);
  const edits = uses.flatMap((token): Edit[] => {
    const placeholder = placeholders[Number(token.text.slice(1)) - 1];
    if (!placeholder || placeholder.label === INLINED_VECTOR) return [];
    const anonymous = isInOrder ? /^(?:%s|\?)(?!\d)/.exec(placeholder.label)?.[0] : undefined;
    const text = anonymous ?? (isPositional(placeholder) ? `$${placeholder.key}` : placeholder.label);
    // SQLAlchemy does not recognise the placeholder in `:name::type`, so it gets parentheses.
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

function findInTemplate({ source, interpolations = [] }: StatementTemplate): FoundPlaceholders {
  const { uses, unescapes } = findPlaceholders(source);
  return { uses: [...uses, ...interpolations], unescapes };
}

function writeNumbers(
  source: Source,
  found: FoundPlaceholders,
  numberFor: (use: PlaceholderUse) => number,
): Source {
  const numbers = found.uses
    .map((use) => parameterEdit(source.text, use, numberFor(use)))
    .filter((edit) => textOf(source, edit) !== edit.text);
  const edits = [...numbers, ...found.unescapes];
  return edits.length === 0 ? source : editSource(source, edits);
}

function parameterEdit(sql: string, { start, end }: Span, number: number): Edit {
  // A driver expands `IN :ids` to a list, which Postgres plans like `= ANY` of an array.
  const inList = /\b(NOT\s+)?IN\s*$/i.exec(sql.slice(Math.max(0, start - 80), start));
  if (inList) {
    return { start: start - inList[0].length, end, text: `${inList[1] ? '<> ALL' : '= ANY'}($${number})` };
  }
  const gap = (character = '') => (/\w/.test(character) ? ' ' : '');
  return { start, end, text: `${gap(sql[start - 1])}$${number}${gap(sql[end])}` };
}

function replaceInlinedVector(source: Source, number: number): Source {
  const edits = findInlinedVector(parseScript(source)).map((span) => ({ ...span, text: `$${number}` }));
  return edits.length === 0 ? source : editSource(source, edits);
}

/** Finds each literal that is the query vector, as in a log or in SQL that code has put together. */
function findInlinedVector(script: Script): Span[] {
  const { source, statements } = script;
  const calls = findNodes(statements, 'FuncCall');
  const distanceOperands = [
    ...findNodes(statements, 'A_Expr').flatMap(({ name, lexpr, rexpr }) =>
      findDistanceOperator(lastNameOf(name)) && lexpr && rexpr ? [lexpr, rexpr] : [],
    ),
    ...calls.flatMap(({ funcname, args = [] }) => {
      const name = lastNameOf(funcname);
      if (VECTOR_FUNCTIONS.includes(name)) return args.slice(0, name === 'subvector' ? 1 : 2);
      return findDistanceOperator(name) ? args : [];
    }),
  ];
  const castOperands = findNodes(statements, 'TypeCast').flatMap(({ typeName, arg }) =>
    arg && VECTOR_TYPES.includes(lastNameOf(typeName?.names)) ? arg : [],
  );
  const callArguments = calls.flatMap(({ args = [] }) => args);

  const literalsIn = (nodes: readonly Node[]) =>
    nodes.flatMap((node) => literalSpan(unwrap(node), script) ?? []);
  const spelling = (span: Span) => textOf(source, span).replace(/\s|'|ARRAY/gi, '');
  const looksLikeVector = (span: Span) => {
    const text = textOf(source, span);
    // An argument that holds only whole numbers may just as well be a list of ids.
    const mayBeIds = !text.includes('.') && (callArguments.some(isParameter) || !text.startsWith("'"));
    return VECTOR_TEXT.test(text) && !mayBeIds;
  };

  // An operand of a distance is the best evidence, then a cast to a vector type, then an argument of any
  // call.
  const best = [distanceOperands, castOperands].find(
    (nodes) => nodes.some(isParameter) || literalsIn(nodes).length > 0,
  );
  // If the query vector is already a parameter, any literal vector is a constant of the statement.
  if (best?.some(isParameter)) return [];
  const chosen = best ? literalsIn(best) : literalsIn(callArguments).filter(looksLikeVector).slice(0, 1);

  const [vector] = chosen.map(spelling);
  const other = chosen.find((span) => spelling(span) !== vector);
  if (other) {
    const help = 'write the query vector as a placeholder, such as $1';
    throw errorAt(source, other.start, 'this statement spells out two different vectors', help);
  }
  const literals = literalsIn([...distanceOperands, ...castOperands, ...callArguments]);
  return uniqueBy(literals, ({ start }) => start).filter((span) => spelling(span) === vector);
}

/** Strips casts and `name =>` from an expression. */
function unwrap(node: Node): Node {
  const inner =
    'TypeCast' in node ? node.TypeCast.arg : 'NamedArgExpr' in node ? node.NamedArgExpr.arg : undefined;
  return inner ? unwrap(inner) : node;
}

function isParameter(node: Node): boolean {
  return 'ParamRef' in unwrap(node);
}

/** The span of a node that could be a literal vector: a vector or bit string, or an ARRAY of constants. */
function literalSpan(node: Node, { tokens }: Script): Span | undefined {
  if ('A_Const' in node && (node.A_Const.sval ?? node.A_Const.bsval)) {
    const token = tokens.find(({ start }) => start === node.A_Const.location);
    // `<->` also compares trigrams and points, so the literal itself has to look like a vector.
    return token && (VECTOR_TEXT.test(token.text) || /^b?'[01]+'$/i.test(token.text)) ? token : undefined;
  }
  if (!('A_ArrayExpr' in node) || !node.A_ArrayExpr.elements?.every((each) => 'A_Const' in each)) {
    return undefined;
  }
  const start = node.A_ArrayExpr.location ?? 0;
  const close = tokens.find((token) => token.start > start && token.text === ']');
  return close && { start, end: close.end };
}
