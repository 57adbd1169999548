// Writes a call of a function, or the name of a view, as the subquery that it stands for.
import type { FuncCall, RangeFunction, RangeVar } from 'libpg-query';
import { at } from '../../core/index.js';
import type { Routine } from '../catalog.js';
import { throughParentheses } from '../clauses.js';
import { parseScript, spanOf, type Script } from '../parse.js';
import { identifier } from '../quote.js';
import { replaceRelation } from '../rewrite.js';
import { RESULT_PREFIX } from '../search.js';
import { editSource, errorAt, sliceSource, syntheticSource, wrapSource, type Source } from '../source.js';
import { argumentsAt } from '../tokens.js';
import { readBody } from './body.js';
import type { KnownParameters } from './constants.js';
import { trace, type TraceResult } from './trace.js';
import { Variables, type NameRules } from './variables.js';

/** A call in a FROM clause. Without `item`, it is part of an expression or the whole of a SELECT. */
export interface RoutineCall {
  readonly call: FuncCall;
  readonly item?: RangeFunction;
}

interface Context extends Pick<NameRules, 'findTable' | 'volatile'> {
  readonly routine: Routine;
  readonly body: Source;
  readonly known: KnownParameters;
}

const HELP = 'give advisor the SELECT itself, in a .sql file, with its variables as parameters';

export function inlineView(script: Script, view: RangeVar, { routine, body }: Context): Source {
  const select = sliceSource(body, at(parseScript(body).statements, 0));
  const subquery = routine.inlinable
    ? wrapSource('(', select, ')')
    : asResult(select, routine, view.location ?? 0, []);
  return replaceRelation(script, view, subquery);
}

export function inlineCall(
  script: Script,
  { call, item }: RoutineCall,
  context: Context,
): Pick<TraceResult, 'settings'> & { source: Source } {
  const { routine, body, known } = context;
  const { name, language, outputs } = routine;
  const span = spanOf(throughParentheses(script, call.location ?? 0));
  const refuse = (cause: string) =>
    errorAt(script.source, span.start, `${name} cannot be followed: ${cause}`, HELP);
  const { select, settings } = trace(readBody(body, language), argumentsOf(script, call, context), {
    known,
    outputs,
    refuse,
  });

  if (routine.isExpression && !item) {
    const value = sliceSource(select, { start: 'SELECT'.length, end: select.text.length });
    // An index cannot see through a function that Postgres does not inline, nor through `* 1`.
    const text = wrapSource('((', value, routine.inlinable ? '))' : ') * 1)');
    return { settings, source: editSource(script.source, [{ ...span, text }]) };
  }

  const alias = item?.alias?.aliasname ?? name;
  const result = asResult(select, routine, span.start, outputs.length > 0 ? outputs : [alias]);
  const named = wrapSource(
    item && !item.lateral ? 'LATERAL ' : '',
    result,
    item?.alias ? '' : ` AS ${identifier(alias)}`,
  );
  return {
    settings,
    source: item
      ? editSource(script.source, [{ ...span, text: named }])
      : wrapSource('SELECT * FROM ', named, ''),
  };
}

/** What Postgres does not inline, it plans by itself, as it does a materialised CTE. */
function asResult(
  select: Source,
  { inlinable }: Routine,
  offset: number,
  columns: readonly string[],
): Source {
  const name = `${RESULT_PREFIX}${offset}`;
  const names = columns.length > 0 ? `(${columns.map(identifier).join(', ')}) ` : '';
  return wrapSource(
    `(WITH ${name} ${names}AS ${inlinable ? '' : 'MATERIALIZED '}(`,
    select,
    `\n) SELECT * FROM ${name})`,
  );
}

function argumentsOf(script: Script, { args = [], location = 0 }: FuncCall, context: Context): Variables {
  const { routine, body } = context;
  const columnsWin = routine.language === 'sql' || /#variable_conflict\s+use_column/i.test(body.text);
  const variables = new Variables({ ...context, functionName: routine.name, columnsWin });
  const given = argumentsAt(script, location);
  const names = args.map((each) => ('NamedArgExpr' in each ? each.NamedArgExpr.name : undefined));

  for (const [position, { name, sqlType, default: fallback }] of routine.arguments.entries()) {
    const isPositional = position < args.length && names[position] === undefined;
    const own = isPositional ? given[position] : given[names.indexOf(name)]?.slice(2);
    const value = own
      ? sliceSource(script.source, spanOf(own))
      : syntheticSource(script.source, location, fallback ?? 'NULL');
    for (const key of [name, `$${position + 1}`]) variables.set(key, value, sqlType);
  }
  return variables;
}
