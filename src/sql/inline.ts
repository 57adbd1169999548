// Writes a call of a function, or the name of a view, as the subquery that it stands for.
import type { FuncCall, RangeFunction, RangeVar } from 'libpg-query';
import { at } from '../collections.js';
import { splitList, throughParentheses } from './clauses.js';
import type { FindTable } from './level.js';
import { findNodes, namesOf, parseScript, spanOf, tokensWithin, type Script } from './parse.js';
import { identifier } from './quote.js';
import type { Body } from './routine-body.js';
import { editSource, errorAt, sliceSource, type Source, type Span } from './source.js';

/** What the SQL reader needs to know of a function. */
export interface FunctionShape {
  readonly name: string;
  /** Its input arguments. */
  readonly arguments: readonly {
    readonly name: string;
    readonly sqlType: string;
    readonly default: string | null;
  }[];
  /** Empty where it returns single values. */
  readonly outputs: readonly string[];
  /** Whether Postgres plans its query as part of the caller's. If not, it runs to its end by itself. */
  readonly inlinable: boolean;
}

/** Undefined for a variable whose value cannot be followed. */
type Variables = Map<string, Source | undefined>;

const HELP = 'give advisor the SELECT itself, in a .sql file, with its variables as parameters';

export function inlineView(script: Script, view: RangeVar, body: Source): Source {
  return replaceRelation(
    script,
    view,
    wrapped('(', sliceSource(body, at(parseScript(body).statements, 0)), ')'),
  );
}

/** The statement with another relation in the place of one, under the old name. */
export function replaceRelation(script: Script, relation: RangeVar, text: Source | string): Source {
  const { location = 0, catalogname, schemaname, relname = '', alias } = relation;
  const span = nameSpan(script.tokens, location, [catalogname, schemaname, relname].filter(Boolean).length);
  return editSource(script.source, [
    { ...span, text },
    { start: span.end, end: span.end, text: alias ? '' : ` AS ${identifier(relname)}` },
  ]);
}

export function inlineCall(
  script: Script,
  { item, call }: { item: RangeFunction; call: FuncCall },
  { shape, body, findTable }: { shape: FunctionShape; body: Body; findTable: FindTable },
): Source {
  const tokens = throughParentheses(script, call.location ?? 0);
  const span = spanOf(tokens);
  const refuse = (cause: string) =>
    errorAt(script.source, span.start, `${shape.name} cannot be followed: ${cause}`, HELP);
  const [query, another] = body.queries;
  if (!query) throw refuse('it has no RETURN QUERY');
  if (another) throw refuse('it has more than one RETURN QUERY');
  if (!query.source) throw refuse('it puts its SQL together at run time');

  const given = splitList(tokens.slice(tokens.findIndex(({ text }) => text === '(') + 1, -1));
  const variables: Variables = new Map();
  const types = new Map(shape.arguments.map(({ name, sqlType }) => [name, sqlType]));
  for (const [position, { name, sqlType, default: fallback }] of shape.arguments.entries()) {
    const named = (call.args ?? []).findIndex(
      (each) => 'NamedArgExpr' in each && each.NamedArgExpr.name === name,
    );
    const positional = call.args?.[position];
    const own =
      named >= 0
        ? given[named]?.slice(2)
        : positional && !('NamedArgExpr' in positional)
          ? given[position]
          : undefined;
    const value = own
      ? sliceSource(script.source, spanOf(own))
      : madeAt(script.source, span, fallback ?? 'NULL');
    for (const key of [name, `$${position + 1}`]) variables.set(key, cast(value, sqlType));
  }

  const context = { shape, findTable, columnsWin: body.columnsWin, refuse };
  for (const { name, type, value } of body.assignments) {
    if (type) types.set(name, type);
    const followed = value && substituteIn(value, variables, context);
    variables.set(name, typeof followed === 'object' ? cast(followed, types.get(name)) : undefined);
  }
  const followed = (result: Source | string) => {
    if (typeof result === 'object') return result;
    throw refuse(`the value of ${result} depends on how it runs`);
  };
  const visible = query.using
    ? new Map(
        query.using.map((each, index) => [
          `$${index + 1}`,
          cast(followed(substituteIn(each, variables, context))),
        ]),
      )
    : variables;
  const select = followed(substitute(query.source, visible, context));

  const alias = item.alias?.aliasname ?? shape.name;
  const columns = (shape.outputs.length > 0 ? shape.outputs : [alias]).map(identifier).join(', ');
  const result = `advisor_result_${span.start}`;
  const before = `${item.lateral ? '' : 'LATERAL '}(WITH ${result} (${columns}) AS ${shape.inlinable ? '' : 'MATERIALIZED '}(`;
  const after = `\n) SELECT * FROM ${result})${item.alias ? '' : ` AS ${identifier(alias)}`}`;
  return editSource(script.source, [{ ...span, text: wrapped(before, select, after) }]);
}

interface Context {
  readonly shape: FunctionShape;
  readonly findTable: FindTable;
  readonly columnsWin: boolean;
}

/** A SELECT with each variable replaced by its value, or else the name of one that has none. */
function substitute(
  source: Source,
  variables: Variables,
  { shape, findTable, columnsWin }: Context,
): Source | string {
  const { statements, tokens } = parseScript(source);
  const columns = findNodes(statements, 'RangeVar').flatMap(
    ({ schemaname, relname = '' }) => findTable(schemaname, relname)?.columns ?? [],
  );
  const mentions = [
    ...findNodes(statements, 'ParamRef').map(({ number = 0, location }) => ({
      name: `$${number}`,
      location,
      parts: 1,
    })),
    ...findNodes(statements, 'ColumnRef').flatMap(({ fields = [], location }) => {
      const [name = '', qualifier] = namesOf(fields).reverse();
      const isColumn =
        fields.length === 1
          ? columnsWin && columns.some((each) => each.name === name)
          : qualifier !== shape.name;
      return isColumn ? [] : { name, location, parts: fields.length };
    }),
  ].filter(({ name }) => variables.has(name));

  const edits = [];
  for (const { name, location = 0, parts } of mentions) {
    const text = variables.get(name);
    if (!text) return name;
    edits.push({
      ...nameSpan(tokens, location, parts),
      text,
    });
  }
  return editSource(source, edits);
}

/** The same, for an expression. */
function substituteIn(expression: Source, variables: Variables, context: Context): Source | string {
  const lead = 'SELECT ';
  const result = substitute(wrapped(lead, expression, ''), variables, context);
  return typeof result === 'string'
    ? result
    : sliceSource(result, { start: lead.length, end: result.text.length });
}

/** A name of some parts, with the dots between them. */
function nameSpan(tokens: Script['tokens'], start: number, parts: number): Span {
  return spanOf(tokensWithin(tokens, { start, end: Infinity }).slice(0, 2 * parts - 1));
}

function cast(value: Source, sqlType?: string): Source {
  return sqlType ? wrapped('CAST(', value, ` AS ${sqlType})`) : wrapped('(', value, ')');
}

function wrapped(before: string, source: Source, after: string): Source {
  const end = source.text.length;
  return editSource(source, [
    { start: 0, end: 0, text: before },
    { start: end, end, text: after },
  ]);
}

/** Text that is in none of the user's files, and so is reported at a place that is. */
export function madeAt(source: Source, { start }: Pick<Span, 'start'>, text: string): Source {
  return { file: source.file, text, trace: () => ({ source, offset: start }) };
}
