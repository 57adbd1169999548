import type { FuncCall, SelectStmt } from 'libpg-query';
import { AdvisorError } from '../../core/index.js';
import type { HelperFunction } from '../catalog.js';
import { throughParentheses } from '../clauses.js';
import { findNodes, namesOf, parseScript, spanOf, type Script } from '../parse.js';
import { textOf, type Span } from '../source.js';
import { argumentsAt } from '../tokens.js';
import { withSelectLists } from './from-clause.js';

/** A call of a function whose body is one SELECT or RETURN, and so can be read as a subquery. */
export interface HelperCall {
  readonly helper: HelperFunction;
  readonly span: Span;
  readonly values: readonly string[];
  readonly body: Script;
  readonly select: SelectStmt;
}

export function helperCall(
  script: Script,
  call: FuncCall,
  helpers: readonly HelperFunction[],
): HelperCall | undefined {
  const { args = [], location = 0 } = call;
  const [helper, overload] = helpersNamed(call, helpers).filter(
    ({ parameters }) => parameters.length === args.length,
  );
  if (!helper || overload || findNodes(args, 'NamedArgExpr').length > 0) return undefined;
  const body = parseBody(helper.body);
  const [statement, second] = body?.statements ?? [];
  if (!body || !statement || second || !('SelectStmt' in statement.node)) return undefined;

  return {
    helper,
    span: spanOf(throughParentheses(script, location)),
    values:
      args.length > 0 ? argumentsAt(script, location).map((each) => textOf(script.source, spanOf(each))) : [],
    body,
    select: statement.node.SelectStmt,
  };
}

export function helpersNamed({ funcname }: FuncCall, helpers: readonly HelperFunction[]): HelperFunction[] {
  const [name, schema] = namesOf(funcname).reverse();
  return helpers.filter((helper) => helper.name === name && (schema ?? helper.schema) === helper.schema);
}

function parseBody(body: string): Script | undefined {
  const text = body
    .replace(/^\s*--.*$/gm, '')
    .replace(/^\s*BEGIN(?:\s+ATOMIC)?\b(.*)\bEND[\s;]*$/is, '$1')
    .replace(/^\s*RETURN\s+QUERY\b/i, '')
    .replace(/^\s*RETURN\b/i, 'SELECT');
  try {
    return parseScript({ file: '', text: withSelectLists(text) });
  } catch (error) {
    // It is a PL/pgSQL body that does more than return.
    if (error instanceof AdvisorError) return undefined;
    throw error;
  }
}
