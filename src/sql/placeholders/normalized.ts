// Reads a statement as pg_stat_statements shows it, where every constant has become a parameter.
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
const TYPED_CONSTANT = /\b(interval|date|timestamp|timestamptz|uuid|jsonb?|vector|halfvec)\s+(\$\d+)/gi;

/**
 * Mends what normalizing leaves unparsable, such as `interval $2`, and puts back the constants that turn a distance into
 * a similarity, such as the 1 in `1 - (embedding <=> $1)`. Comments are dropped.
 *
 * @throws AdvisorError if the text is not SQL even then.
 */
export function restoreNormalized({ file, text }: Source): RestoredStatement {
  const [prefix = '', declared] = PREPARE.exec(text) ?? [];
  const mended = withoutComments(text.slice(prefix.length).replace(INLINED_VECTOR, '$1'))
    .replace(TYPED_CONSTANT, '$2::$1')
    .replace(/\b(extract\s*\(\s*)\$\d+(?=\s+from\b)/gi, '$1epoch');
  const { statements, tokens } = parseScript({ file, text: mended }, LIMITS.statementDepth);
  const edits = findNodes(statements, 'A_Expr').flatMap(({ name, lexpr, rexpr }) => {
    const [parameter, other] = lexpr && 'ParamRef' in lexpr ? [lexpr, rexpr] : [rexpr, lexpr];
    const operator =
      other && 'A_Expr' in other ? findDistanceOperator(lastNameOf(other.A_Expr.name)) : undefined;
    if (!operator || !parameter || !('ParamRef' in parameter)) return [];
    const value = {
      '+': '0',
      '-': parameter === lexpr ? '1' : undefined,
      '*': operator === '<#>' ? '(-1)' : undefined,
    }[lastNameOf(name)];
    const token = tokens.find(({ start }) => start === parameter.ParamRef.location);
    return token && value ? { ...token, text: value } : [];
  });
  const end = statements[0]?.end;
  return {
    sql: applyEdits(statements.length === 1 ? mended.slice(0, end) : mended, edits).trim(),
    types: prefix ? (declared?.split(/,(?![^(]*\))/).map((type) => type.trim()) ?? []) : undefined,
  };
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
    .replace(/\?(?: :: \w+(?: \[ \])?)+|\( - \? \)|- \?(?= \)|$| as| ,)/g, '?')
    .replace(/in \( \?(?: , \?)* \)/g, '= any ( ? )')
    .replace(/ ;$/, '');
}
