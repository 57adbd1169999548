// Reads a statement as pg_stat_statements shows it, where every constant has become a parameter.
import type { Node } from 'libpg-query';
import { LIMITS } from '../../core/index.js';
import { findNodes, lastNameOf, parseScript, tokensOf } from '../syntax/parse.js';
import { withoutComments } from '../syntax/rough-scan.js';
import { applyEdits, type Source } from '../syntax/source.js';
import { findDistanceOperator } from '../terms/ranking.js';

/** A statement that can be run, made from its normalized text. */
export interface RestoredStatement {
  readonly sql: string;
  /** The declared type of each parameter, if the statement was made with PREPARE. */
  readonly types: readonly string[] | undefined;
}

const PREPARE = /^\s*prepare\s+(?:"[^"]+"|\w+)\s*(?:\((.*?)\))?\s+as\s/is;
/** Postgres 18 prints a list of constants as its first, followed by a comment. */
const PARAMETER_ARRAY = String.raw`ARRAY\s*\[\s*(\$\d+)(?:\s*,\s*\$\d+|\s*/\*, \.\.\. \*/)+\s*\]`;
const INLINED_VECTOR = new RegExp(
  String.raw`${PARAMETER_ARRAY}(?=\s*(?:::|AS\s)\s*[\w."]*(?:vector|halfvec))`,
  'gi',
);
const SHORTENED_LIST = String.raw`(\$\d+)\s*/\*, \.\.\. \*/\s*`;
const IN_LIST = new RegExp(String.raw`\b(NOT\s+)?IN\s*\(\s*${SHORTENED_LIST}\)`, 'gi');
const ARRAY_LIST = new RegExp(String.raw`(?<=\b(?:ANY|ALL)\s*\(\s*)${PARAMETER_ARRAY}`, 'gi');
const TYPE_BEFORE_CONSTANT = 'interval|date|timestamp|timestamptz|uuid|jsonb?|vector|halfvec';
const TYPED_CONSTANT = new RegExp(String.raw`\b(${TYPE_BEFORE_CONSTANT})\s+(\$\d+)`, 'gi');

/**
 * Mends what normalizing leaves unparsable, such as `interval $2`, and puts back the constants whose value is plain from
 * their place, such as the 1 in `1 - (embedding <=> $1)`. A list of constants becomes one array. Comments are dropped.
 *
 * @throws AdvisorError if the text is not SQL even then.
 */
export function restoreNormalized({ file, text }: Source): RestoredStatement {
  const [prefix = '', declared] = PREPARE.exec(text) ?? [];
  const withArrays = text
    .slice(prefix.length)
    .replace(INLINED_VECTOR, '$1')
    .replace(ARRAY_LIST, '$1')
    .replace(
      IN_LIST,
      (_, not: string | undefined, first: string) => `${not ? '<> ALL' : '= ANY'} (${first})`,
    );
  const mended = withoutComments(withArrays)
    .replace(TYPED_CONSTANT, '$2::$1')
    .replace(/\b(extract\s*\(\s*)\$\d+(?=\s+from\b)/gi, '$1epoch');
  const { statements, tokens } = parseScript({ file, text: mended }, LIMITS.statementDepth);
  const uses = findNodes(statements, 'ParamRef');
  const edits = [...findScoreConstants(statements), ...findFillers(statements)].flatMap(([node, value]) => {
    if (!node || !('ParamRef' in node)) return [];
    // Each constant has a number of its own, so a parameter that is used twice is the application's.
    const { number, location } = node.ParamRef;
    const token = tokens.find(({ start }) => start === location);
    return token && uses.filter((each) => each.number === number).length === 1
      ? { ...token, text: value }
      : [];
  });
  const end = statements[0]?.end;
  return {
    sql: applyEdits(statements.length === 1 ? mended.slice(0, end) : mended, edits).trim(),
    types: prefix ? (declared?.split(/,(?![^(]*\))/).map((type) => type.trim()) ?? []) : undefined,
  };
}

/** A node, and the constant that it stands for if it is a parameter. */
type Restoration = readonly [Node | undefined, string];

/** Finds the constants that turn a distance into a similarity, or that keep a sort from being planned away. */
function findScoreConstants(tree: unknown): Restoration[] {
  return findNodes(tree, 'A_Expr').flatMap(({ name, lexpr, rexpr }): Restoration[] => {
    const [parameter, other] = lexpr && 'ParamRef' in lexpr ? [lexpr, rexpr] : [rexpr, lexpr];
    const operator =
      other && 'A_Expr' in other ? findDistanceOperator(lastNameOf(other.A_Expr.name)) : undefined;
    const value = {
      '+': '0',
      '-': parameter === lexpr ? '1' : undefined,
      '*': operator === '<#>' ? '(-1)' : undefined,
    }[lastNameOf(name)];
    return operator && value ? [[parameter, value]] : [];
  });
}

/** Finds the constants that only fill a place: `EXISTS (SELECT 1 ...)`, `ON true` and `WHERE 1 = 1`. */
function findFillers(tree: unknown): Restoration[] {
  const outputs = findNodes(tree, 'SubLink')
    .filter(({ subLinkType }) => subLinkType === 'EXISTS_SUBLINK')
    .flatMap(({ subselect }) =>
      subselect && 'SelectStmt' in subselect ? subselect.SelectStmt.targetList : [],
    )
    .map((item): Restoration => [item && 'ResTarget' in item ? item.ResTarget.val : undefined, '1']);
  const conditions = [
    ...findNodes(tree, 'SelectStmt').map(({ whereClause }) => whereClause),
    ...findNodes(tree, 'JoinExpr').map(({ quals }) => quals),
  ];
  const truths = conditions.flatMap(splitAnd).flatMap((node): Restoration[] => {
    if (!('A_Expr' in node)) return [[node, 'true']];
    const { name, lexpr, rexpr } = node.A_Expr;
    const [left = 0, right] = [lexpr, rexpr].map((side) =>
      side && 'ParamRef' in side ? side.ParamRef.number : undefined,
    );
    return lastNameOf(name) === '=' && left > 0 && right === left + 1
      ? [
          [lexpr, '1'],
          [rexpr, '1'],
        ]
      : [];
  });
  return [...outputs, ...truths];
}

function splitAnd(node: Node | undefined): Node[] {
  if (!node) return [];
  const isAnd = 'BoolExpr' in node && node.BoolExpr.boolop === 'AND_EXPR';
  return isAnd ? (node.BoolExpr.args ?? []).flatMap(splitAnd) : [node];
}

/** Casts each use of some parameters, as a driver does by declaring their types. `types` is keyed by number. */
export function withParameterTypes(sql: string, types: ReadonlyMap<number, string>): string {
  const edits = tokensOf(sql).flatMap((token) => {
    const type = /^\$\d+$/.test(token.text) ? types.get(Number(token.text.slice(1))) : undefined;
    return type && !sql.startsWith(`::${type}`, token.end)
      ? { ...token, text: `${token.text}::${type}` }
      : [];
  });
  return applyEdits(sql, edits);
}

/** Returns a text that is equal for statements which differ only in their values, their casts of values, and layout. */
export function statementShape(sql: string): string {
  return tokensOf(sql)
    .map(({ text }) => (/^(?:\$|\.?\d|[ebx]?'|(?:true|false|null)$)/i.test(text) ? '?' : text.toLowerCase()))
    .join(' ')
    .replace(/\( - \? \)|(?<=(?:[(,[=<>*]|select|and|or) )- \?/g, '?')
    .replace(new RegExp(String.raw`\b(?:${TYPE_BEFORE_CONSTANT}) \?`, 'g'), '?')
    .replace(/\barray \[ \?(?: , \?)* \]/g, '?')
    .replace(
      /\?(?: :: (?:\w+ \. )?\w+(?: precision| varying| with(?:out)? time zone)?(?: \( \? \))?(?: \[ \])?)+/g,
      '?',
    )
    .replace(/\b(not )?in \( \?(?: , \?)* \)/g, (_, not?: string) => `${not ? '<> all' : '= any'} ( ? )`)
    .replace(/ != /g, ' <> ')
    .replace(/\bextract \( \S+ from\b/g, 'extract ( ? from')
    .replace(/ ;$/, '');
}
