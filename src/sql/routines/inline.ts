// Finds the functions and views that a statement takes its rows or distances from, and replaces each with the
// subquery that it stands for.
import type { FuncCall, RangeFunction, RangeVar } from 'libpg-query';
import { at } from '../../core/index.js';
import type { Catalog, Routine } from '../catalog.js';
import { replaceRelation } from '../search/rewrite.js';
import { RESULT_PREFIX } from '../search/search.js';
import { argumentsAt, spanOf, throughParentheses } from '../syntax/extents.js';
import { findNodes, lastNameOf, namesOf, parseScript, type Script } from '../syntax/parse.js';
import {
  editSource,
  errorAt,
  sliceSource,
  syntheticSource,
  wrapSource,
  type Source,
} from '../syntax/source.js';
import { identifier } from '../terms/print.js';
import { DISTANCE_PATTERN } from '../terms/ranking.js';
import { readTerm } from '../terms/read-term.js';
import { unknownTerm } from '../terms/term.js';
import type { KnownParameters } from './evaluate.js';
import { readInstructions, sliceTokens } from './instructions.js';
import { traceFunction, Variables, type NameRules, type TraceResult } from './trace.js';

/** A call of a function. `item` is set if it stands in a FROM clause, and not in an expression. */
interface RoutineCall {
  readonly call: FuncCall;
  readonly item?: RangeFunction;
}

export type RoutineUse = { readonly routine: Routine; readonly offset: number } & (
  RoutineCall | { readonly view: RangeVar }
);

interface InlineContext extends Pick<NameRules, 'findTable' | 'volatile'> {
  readonly routine: Routine;
  /** The routine's body, with its position in the user's files. */
  readonly body: Source;
  readonly known: KnownParameters;
  readonly outProcedures: Catalog['outProcedures'];
}

/** The help for a function that cannot be followed. */
export const USE_A_SQL_FILE =
  'give advisor the SELECT itself, in a .sql file, with its variables as parameters';

/** Finds the first of `routines` that a statement uses: a distance wrapper, else a function, else a view. */
export function findRoutineUse(
  script: Script,
  routines: readonly Routine[],
  path: readonly string[],
  known: KnownParameters,
): RoutineUse | undefined {
  const lookUp = (schema: string | undefined, name: string | undefined) =>
    (schema === undefined ? path : [schema]).flatMap((each) =>
      routines.filter((routine) => routine.schema === each && routine.name === name),
    );

  const wrappers = routines.filter(isDistanceWrapper);
  const wrapperCalls = findNodes(script.statements, 'FuncCall')
    .filter(({ funcname }) => wrappers.some(({ name }) => name === lastNameOf(funcname)))
    .map((call) => ({ call }));
  for (const use of [...wrapperCalls, ...findRowSourceCalls(script)]) {
    const { funcname, location: offset = 0 } = use.call;
    const [name, schema] = namesOf(funcname).reverse();
    const callable = lookUp(schema, name).filter((routine) => acceptsArguments(routine, use.call));
    const exact = callable.filter((routine) => matchesTypes(routine, use.call, known));
    const [routine, overload] = exact.length > 0 ? exact : callable;
    if (!routine) continue;
    if (overload?.schema !== routine.schema) return { ...use, routine, offset };
    const cause = `more than one function ${routine.name} fits this call`;
    throw errorAt(script.source, offset, cause, 'cast each argument to its type');
  }

  const ctes = findNodes(script.statements, 'CommonTableExpr').map(({ ctename }) => ctename);
  for (const view of findNodes(script.statements, 'RangeVar')) {
    const routine = lookUp(view.schemaname, view.relname).find(({ language }) => language === 'view');
    if (routine && !ctes.includes(view.relname)) return { routine, offset: view.location ?? 0, view };
  }
  return undefined;
}

/** Whether a function only computes a distance, or something from one, and reads no table. */
export function isDistanceWrapper({ isExpression, body }: Routine): boolean {
  return isExpression && DISTANCE_PATTERN.test(body);
}

export function inlineView(script: Script, view: RangeVar, { routine, body }: InlineContext): Source {
  const select = sliceSource(body, at(parseScript(body).statements, 0));
  const subquery = routine.inlinable
    ? wrapSource('(', select, ')')
    : asResultCte(select, routine, view.location ?? 0, []);
  return replaceRelation(script, view, subquery);
}

/** Returns the statement with one call inlined, and the settings that the function's body changes. */
export function inlineCall(
  script: Script,
  { call, item }: RoutineCall,
  context: InlineContext,
): Pick<TraceResult, 'settings'> & { source: Source } {
  const { routine, body, known } = context;
  const { name, outputs } = routine;
  const span = spanOf(throughParentheses(script, call.location ?? 0));
  const refuse = (cause: string) =>
    errorAt(script.source, span.start, `${name} cannot be followed: ${cause}`, USE_A_SQL_FILE);
  const instructions = readInstructions(body, routine, context.outProcedures);
  const variables = bindArguments(script, call, context);
  const { select, settings } = traceFunction(instructions, variables, { known, outputs, refuse });
  const replaceCall = (text: Source) => editSource(script.source, [{ ...span, text }]);

  if (routine.isExpression && !item) {
    const value = sliceSource(select, { start: 'SELECT'.length, end: select.text.length });
    // An index cannot serve a function that Postgres does not inline. `* 1` hides the distance in the same
    // way.
    return { settings, source: replaceCall(wrapSource('((', value, routine.inlinable ? '))' : ') * 1)')) };
  }

  const alias = item?.alias?.aliasname ?? name;
  const result = asResultCte(select, routine, span.start, outputs.length > 0 ? outputs : [alias]);
  const lateral = item && !item.lateral ? 'LATERAL ' : '';
  const subquery = wrapSource(lateral, result, item?.alias ? '' : ` AS ${identifier(alias)}`);
  return { settings, source: item ? replaceCall(subquery) : wrapSource('SELECT * FROM ', subquery, '') };
}

/** Finds the calls that give a statement its rows: that of a plain `SELECT f(...)`, or else those in FROM. */
function findRowSourceCalls({ statements }: Script): RoutineCall[] {
  const [select = {}] = findNodes(statements, 'SelectStmt');
  const { fromClause, whereClause, limitCount, targetList = [] } = select;
  const isPlain = targetList.length === 1 && !(fromClause ?? whereClause ?? limitCount);
  const [call] =
    isPlain && findNodes(targetList, 'SubLink').length === 0 ? findNodes(targetList, 'FuncCall') : [];
  if (call) return [{ call }];
  return findNodes(statements, 'RangeFunction').flatMap((item) => {
    const [call] = findNodes(item.functions, 'FuncCall');
    return call && !(item.ordinality ?? item.is_rowsfrom ?? item.coldeflist) ? { call, item } : [];
  });
}

function acceptsArguments({ language, arguments: declared }: Routine, { args = [] }: FuncCall): boolean {
  return (
    language !== 'view' &&
    args.length <= declared.length &&
    args.length >= declared.filter((each) => each.default === null).length &&
    findNodes(args, 'NamedArgExpr').every(({ name }) => declared.some((each) => each.name === name))
  );
}

/**
 * Tells overloads apart by the types of a call's arguments. An uncast parameter has the right type already,
 * because Postgres took it from the overload that it chose.
 */
function matchesTypes(
  { arguments: declared }: Routine,
  { args = [] }: FuncCall,
  known: KnownParameters,
): boolean {
  return args.every((node, position) => {
    const { name, arg = node } = 'NamedArgExpr' in node ? node.NamedArgExpr : {};
    const term = readTerm(arg, unknownTerm);
    const type =
      term.kind === 'parameter' ? known[term.number - 1]?.type : term.kind === 'cast' ? term.name : undefined;
    const parameter = declared.find((each) => each.name === name) ?? declared[position];
    const wanted = parameter?.sqlType.replace(/^.*\.|"/g, '');
    return type === undefined || type.replace(/\(.*\)/, '').replace(/^(.*)\[\]$/, '_$1') === wanted;
  });
}

/** Gives each argument of the function, by name and as `$n`, the caller's expression or else its default. */
function bindArguments(
  script: Script,
  { args = [], location = 0 }: FuncCall,
  context: InlineContext,
): Variables {
  const { routine, body } = context;
  const prefersColumns = routine.language === 'sql' || /#variable_conflict\s+use_column/i.test(body.text);
  const variables = new Variables({ ...context, functionName: routine.name, prefersColumns });
  const given = argumentsAt(script, location);
  const names = args.map((each) => ('NamedArgExpr' in each ? each.NamedArgExpr.name : undefined));

  for (const [position, { name, sqlType, default: fallback }] of routine.arguments.entries()) {
    const isPositional = position < args.length && names[position] === undefined;
    // The first two tokens of a named argument are `name =>`.
    const tokens = isPositional ? given[position] : given[names.indexOf(name)]?.slice(2);
    const value = tokens
      ? sliceTokens(script.source, tokens)
      : syntheticSource(script.source, location, fallback ?? 'NULL');
    for (const key of [name, `$${position + 1}`]) variables.set(key, value, { sql: sqlType });
  }
  return variables;
}

/** Wraps a routine's query in a CTE, which is MATERIALIZED if Postgres plans the routine separately. */
function asResultCte(
  select: Source,
  { inlinable }: Routine,
  offset: number,
  columns: readonly string[],
): Source {
  const name = `${RESULT_PREFIX}${offset}`;
  const names = columns.length > 0 ? `(${columns.map(identifier).join(', ')}) ` : '';
  const opening = `(WITH ${name} ${names}AS ${inlinable ? '' : 'MATERIALIZED '}(`;
  return wrapSource(opening, select, `\n) SELECT * FROM ${name})`);
}
