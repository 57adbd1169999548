import type { Node } from 'libpg-query';
import { at, unique, uniqueBy, VECTOR_TYPES } from '../core/index.js';
import { lastNameOf } from './nodes.js';
import { findNodes, type Script } from './parse.js';
import { operatorNamed } from './ranking.js';
import { errorAt, textOf, type Span } from './source.js';

const VECTOR_FUNCTIONS = ['binary_quantize', 'l2_normalize', 'subvector', 'inner_product'];
/** A pasted vector is often cut short with an ellipsis. */
const VECTOR_TEXT = /^(?:'|ARRAY)\s*(?:\[[-+\d.e,\s…]+\]|\{[-+\d.e,:\s…]+\}\/\d+)\s*'?$/i;

/** Each place where a statement spells its query vector out, as logs and string-building code do. */
export function findInlinedVector(script: Script): Span[] {
  const { source, statements } = script;
  const measured = [
    ...findNodes(statements, 'A_Expr').flatMap(({ name, lexpr, rexpr }) =>
      operatorNamed(lastNameOf(name)) && lexpr && rexpr ? [lexpr, rexpr] : [],
    ),
    ...findNodes(statements, 'FuncCall').flatMap(({ funcname, args = [] }) => {
      if (VECTOR_FUNCTIONS.includes(lastNameOf(funcname))) {
        return args.slice(0, lastNameOf(funcname) === 'subvector' ? 1 : 2);
      }
      return operatorNamed(lastNameOf(funcname)) ? args : [];
    }),
  ];
  const cast = findNodes(statements, 'TypeCast').flatMap(({ typeName, arg }) =>
    arg && VECTOR_TYPES.includes(lastNameOf(typeName?.names)) ? arg : [],
  );
  const passed = findNodes(statements, 'FuncCall').flatMap(({ args = [] }) => args);

  const spansOf = (nodes: readonly Node[]) => nodes.flatMap((node) => literalSpan(bare(node), script) ?? []);
  const spelling = (span: Span) => textOf(source, span).replace(/\s|'|ARRAY/gi, '');
  const vectorsIn = (nodes: readonly Node[]) =>
    spansOf(nodes).filter((span) => VECTOR_TEXT.test(textOf(source, span)));

  // The surest sign decides. Where that is a parameter, any literal is a constant of the statement.
  const surest = [measured, cast].find((nodes) => nodes.some(isParameter) || spansOf(nodes).length > 0);
  if (surest?.some(isParameter)) return [];
  // Whole numbers passed to a function may as well be ids.
  const mayBeIds = (span: Span) =>
    !spelling(span).includes('.') && (passed.some(isParameter) || !textOf(source, span).startsWith("'"));
  const chosen = surest
    ? spansOf(surest)
    : vectorsIn(passed)
        .filter((span) => !mayBeIds(span))
        .slice(0, 1);

  const [vector, other] = unique(chosen.map(spelling));
  if (other !== undefined) {
    const offset = at(
      chosen.filter((span) => spelling(span) === other),
      0,
    ).start;
    const help = 'write the query vector as a placeholder, such as $1';
    throw errorAt(source, offset, 'this statement spells out two different vectors', help);
  }
  const same = spansOf([...measured, ...cast, ...passed]).filter((span) => spelling(span) === vector);
  return uniqueBy(same, ({ start }) => start);
}

function bare(node: Node): Node {
  const inner =
    'TypeCast' in node ? node.TypeCast.arg : 'NamedArgExpr' in node ? node.NamedArgExpr.arg : undefined;
  return inner ? bare(inner) : node;
}

function isParameter(node: Node): boolean {
  return 'ParamRef' in bare(node);
}

function literalSpan(node: Node, { tokens }: Script): Span | undefined {
  if ('A_Const' in node && (node.A_Const.sval ?? node.A_Const.bsval)) {
    const token = tokens.find(({ start }) => start === node.A_Const.location);
    // `<->` also compares trigrams and points, whose literals are no vectors.
    return token && (VECTOR_TEXT.test(token.text) || /^b?'[01]+'$/i.test(token.text)) ? token : undefined;
  }
  if (!('A_ArrayExpr' in node) || !node.A_ArrayExpr.elements?.every((each) => 'A_Const' in each)) {
    return undefined;
  }
  const start = node.A_ArrayExpr.location ?? 0;
  const close = tokens.find((token) => token.start > start && token.text === ']');
  return close && { start, end: close.end };
}
