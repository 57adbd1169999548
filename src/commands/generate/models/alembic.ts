// Alembic compares the database with SQLAlchemy's models. New indexes are declared after the model, at the top
// level of its module, which works for a class and for a `Table` alike.
import { escapeRegExp } from '../../../core/index.js';
import type { Program } from '../../../project/index.js';
import { applyEdits, tokensOf, type Edit, type Span } from '../../../sql/index.js';
import { CannotEdit, type ModelIndex } from './change.js';
import { closingToken, parseDefinition, type IndexKey } from './definition.js';
import { Importer, type Export } from './imports.js';
import { insertion, removeSpans, styleOf } from './layout.js';
import {
  attributeValue,
  findClasses,
  findStatements,
  removeListedCalls,
  type PythonClass,
} from './python.js';
import {
  argument,
  codeOf,
  contains,
  entryValue,
  findCalls,
  IDENTIFIER,
  listAt,
  literalValue,
  stringValue,
  type Call,
  type List,
} from './syntax.js';
import type { Orm, TableModel } from './table-models.js';

interface SqlAlchemyModel extends TableModel, Span {
  /** The Python expression for the `Table`. It is undefined if the top level of the module cannot reach it. */
  readonly table: string | undefined;
  /** The columns that are sure to be in the table's `c`, under their own names. */
  readonly columns: readonly string[];
  /** The arguments of a `Table`. */
  readonly args?: List;
}

const COLUMN = /(?:\w+\.)*(?:Column|mapped_column)/;

/** These names mean something else on a table's `c`. */
const COLLECTION_METHOD =
  /^(?:_|(?:add|clear|compare|contains_column|corresponding_column|get|items|keys|remove|update|values)$)/;
const KEYWORD =
  /^(?:and|as|assert|async|await|break|class|continue|def|del|elif|else|except|finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield|None|True|False)$/;

const exported = (name: string): Export => ({
  name,
  module: 'sqlalchemy',
  anyModule: /^(?:sqlalchemy|sqlmodel)$/,
});

export const alembic: Orm<SqlAlchemyModel> = {
  title: 'SQLAlchemy',
  path: /\.py$/,
  text: /__table(?:name|_args)__|\b(?:Table|Index)\(|\btable\s*=\s*True|\.Model\b/,
  howToAdd: 'with Index(...)',

  findModels: (program) => [
    ...findClasses(program).flatMap((each) => classModel(program, each) ?? []),
    ...findCalls(program, /(?:(\w+)\s*(?::[\w. ]+)?=\s*)?(?:\w+\.)*Table/).flatMap(
      (call) => tableModel(program, call) ?? [],
    ),
  ],

  declaredNames: (model) =>
    indexCalls(model)
      .map((call) => argument(model.program, call, 'name', 0))
      .filter((name) => name && codeOf(model.program, name) !== 'None')
      .map((name) => literalValue(model.program, name)),

  mayHaveNamed(model, { body }) {
    const { method, keys, where } = parseDefinition(body);
    const code = codeOf(model.program, model);
    const isPlain = method === 'btree' && keys.length === 1 && where === undefined;
    return /\bIndex\(\s*None\b/.test(code) || (isPlain && /\bindex\s*=\s*True\b/.test(code));
  },

  remove(model, { drops }) {
    const { program } = model;
    const calls = indexCalls(model).filter((call) =>
      drops.some(({ name }) => name === literalValue(program, argument(program, call, 'name', 0))),
    );
    return [...removeListedCalls(program, calls, model.args), ...removeStatements(program, calls)];
  },

  add(model, builds) {
    const { program, table, end } = model;
    if (!table) throw new CannotEdit(`it is not at the top level of ${program.source.file}`);
    const importer = new Importer(program, model.start);
    const declarations = builds.map((index) => declaration({ ...model, table }, index, importer));
    // Comments that are indented under the model belong to it.
    const rest = /^.*(?:\s*\n[ \t]+#.*)*/.exec(program.source.text.slice(end))?.[0] ?? '';
    return importer.apply([insertion(end + rest.length, `\n\n\n${declarations.join('\n')}`)]);
  },
};

function classModel(program: Program, found: PythonClass): SqlAlchemyModel | undefined {
  const given = attributeValue(program, found, '__tablename__');
  const name = given ? stringValue(program, given) : defaultTableName(program, found);
  if (name === undefined || attributeValue(program, found, '__abstract__')) return undefined;

  const tableArgs = attributeValue(program, found, '__table_args__');
  const outer = tableArgs && listAt(program, tableArgs.start);
  const options = [outer, listAt(program, outer?.items.at(-1)?.start ?? program.code.length)];
  const [schema] = options.flatMap((list) => stringValue(program, entryValue(program, list, 'schema')) ?? []);
  const columns = found.body.flatMap((statement) => {
    const [, attribute] = /^(\w+)\s*[:=]/.exec(codeOf(program, statement)) ?? [];
    const [call] = findCalls(program, COLUMN, statement);
    return (call && attribute && columnKey(program, call, attribute)) ?? [];
  });
  const table = found.depth === 0 ? `${found.name}.__table__` : undefined;
  return { program, name, schema, start: found.start, end: found.end, table, columns };
}

/** The name that SQLModel or Flask-SQLAlchemy gives to the table of a class that names none. */
function defaultTableName(program: Program, found: PythonClass): string | undefined {
  const bases = (found.bases?.items ?? []).map((item) => codeOf(program, item));
  if (/\b__table(?:name)?__\b/.test(codeOf(program, found))) return undefined;
  if (bases.some((base) => /^table\s*=\s*True$/.test(base))) return found.name.toLowerCase();
  if (!bases.includes('db.Model')) return undefined;
  return found.name.replace(/(?<=[a-z\d])(?=[A-Z])|(?<!^)(?=[A-Z][a-z])/g, '_').toLowerCase();
}

function tableModel(program: Program, call: Call): SqlAlchemyModel | undefined {
  const {
    start,
    end,
    args,
    groups: [variable],
  } = call;
  const name = stringValue(program, args.items[0]);
  // A table that is read from the database declares nothing.
  if (name === undefined || args.items.length < 2 || entryValue(program, args, 'autoload_with')) {
    return undefined;
  }
  const isStatement = findStatements(program).some((each) => each.depth === 0 && contains(call, each));
  return {
    program,
    name,
    schema: stringValue(program, entryValue(program, args, 'schema')),
    start,
    end,
    args,
    table: isStatement ? variable : undefined,
    columns: findCalls(program, COLUMN, args).flatMap((column) => columnKey(program, column) ?? []),
  };
}

/** A column's name, if that is also its key. */
function columnKey(program: Program, call: Call, attribute?: string): string | undefined {
  if (entryValue(program, call.args, 'key')) return undefined;
  const keyword = entryValue(program, call.args, 'name');
  return stringValue(program, keyword ?? call.args.items[0]) ?? (keyword ? undefined : attribute);
}

/** The `Index` calls in a model, and those of its module that refer to it. */
function indexCalls(model: SqlAlchemyModel): Call[] {
  const { program, table = '' } = model;
  const local = new Importer(program, model.start).find(exported('Index')) ?? 'Index';
  const [variable] = table.split('.');
  const mention = new RegExp(String.raw`(?<![\w.])${escapeRegExp(variable ?? '')}\.`);
  const others = findStatements(program).filter(
    (each) => variable && each.depth === 0 && mention.test(codeOf(program, each)),
  );
  return findCalls(program, new RegExp(String.raw`(?:\w+\.)*Index|${escapeRegExp(local)}`)).filter((call) =>
    [model, ...others].some((span) => contains(span, call)),
  );
}

/** Removes the top-level statements that do nothing but declare one of the indexes. */
function removeStatements(program: Program, calls: readonly Call[]): Edit[] {
  const { code, source } = program;
  const statements = findStatements(program).filter((statement) => {
    const call = statement.depth === 0 && calls.find((each) => contains(statement, each));
    if (!call) return false;
    const around = `${code.slice(statement.start, call.start)}@${code.slice(call.end, statement.end)}`;
    const [, variable] = /^(\w+)\s*=\s*@$/.exec(around) ?? [];
    if (variable) return code.split(new RegExp(String.raw`\b${variable}\b`)).length === 2;
    return /^(?:@|[\w.]+\.append_constraint\(\s*@[\s,]*\))$/.test(around);
  });
  return removeSpans(program, statements).map((edit) => {
    const endsParagraph = /^(?:\r?\n|$)/.test(source.text.slice(edit.end));
    const blankLines = /(?<=\n)\s*$/.exec(source.text.slice(0, edit.start))?.[0] ?? '';
    return endsParagraph ? { ...edit, start: edit.start - blankLines.length } : edit;
  });
}

function declaration(
  model: SqlAlchemyModel & { table: string },
  index: ModelIndex,
  importer: Importer,
): string {
  const { method, keys, included, options, where } = parseDefinition(index.body);
  const { string, indent } = styleOf(model.program);
  const call = (name: string, text: string) => `${importer.use(exported(name))}(${string(text)})`;
  const dictionary = (pairs: readonly (readonly [string, string])[]) =>
    `{${pairs.map(([key, value]) => `${string(key)}: ${value}`).join(', ')}}`;
  const isKnown = ({ column }: IndexKey) => column !== undefined && model.columns.includes(column);
  const label = ({ column }: IndexKey, position: number) => column ?? `expression_${position + 1}`;

  const printKey = (key: IndexKey, position: number) => {
    const { column, sql, operatorClass, isDescending, hasNullsFirst } = key;
    const nulls = hasNullsFirst ? '.nulls_first()' : '.nulls_last()';
    const order = (isDescending ? '.desc()' : '') + (hasNullsFirst === isDescending ? '' : nulls);
    if (order && operatorClass) throw new CannotEdit(`SQLAlchemy has no way to declare all of ${index.name}`);
    if (column === undefined) {
      const expression = call('literal_column', withoutSpareParentheses(sql));
      return expression + (operatorClass ? `.label(${string(label(key, position))})` : order);
    }
    // A column that is not written in the model may be inherited or missing, and `c` would fail for a missing one.
    if (!isKnown(key)) return call('column', column) + order;
    const isAttribute = IDENTIFIER.test(column) && !COLLECTION_METHOD.test(column) && !KEYWORD.test(column);
    return `${model.table}.c${isAttribute ? `.${column}` : `[${string(column)}]`}${order}`;
  };

  const classes = keys.flatMap((key, position) =>
    key.operatorClass ? [[label(key, position), string(key.operatorClass)] as const] : [],
  );
  const settings = options.map(
    ([name, value]) => [name, /^[1-9]\d*$/.test(value) ? value : string(value)] as const,
  );
  const args = [
    string(index.name),
    ...keys.map(printKey),
    method !== 'btree' && `postgresql_using=${string(method)}`,
    classes.length > 0 && `postgresql_ops=${dictionary(classes)}`,
    included.length > 0 && `postgresql_include=[${included.map(string).join(', ')}]`,
    settings.length > 0 && `postgresql_with=${dictionary(settings)}`,
    // text() would take `:name` for a parameter, even in a literal. Both functions escape `%` themselves.
    where && `postgresql_where=${call(/(?<!:):(?!:)|\\:/.test(where) ? 'literal_column' : 'text', where)}`,
  ].flatMap((each) => (each ? `${indent}${each},` : []));

  const lines = [`${importer.use(exported('Index'))}(`, ...args, ')'];
  // An index finds its table through its columns, so one that has none of them must be given to the table.
  if (keys.some(isKnown)) return lines.join('\n');
  return [`${model.table}.append_constraint(`, ...lines.map((line) => indent + line), ')'].join('\n');
}

/**
 * Alembic compares an expression with Postgres's pretty form of it. That has no parentheses around a
 * function's argument, nor around a column, a call or other parentheses that are cast.
 */
function withoutSpareParentheses(sql: string): string {
  const tokens = tokensOf(sql);
  const isName = (index: number) => /^[\p{L}_"]/u.test(tokens[index]?.text ?? '');
  const opensCall = (index: number) => isName(index - 1) && tokens[index - 1]?.end === tokens[index]?.start;
  const edits = tokens.flatMap((token, open) => {
    if (token.text !== '(' || open === 0 || opensCall(open)) return [];
    const close = closingToken(tokens, open);
    const [before, after = ''] = [tokens[open - 1]?.text, tokens[close + 1]?.text];
    const inner = open + 1 + Number(isName(open + 1) && (open + 2 === close || opensCall(open + 2)));
    const isOperand =
      inner === close || (tokens[inner]?.text === '(' && closingToken(tokens, inner) === close - 1);
    const isArgument = (before === ',' || (before === '(' && opensCall(open - 1))) && /^[,)]$/.test(after);
    const isSpare = isArgument || (after === '::' && isOperand);
    return isSpare ? [token, ...tokens.slice(close, close + 1)].map((each) => ({ ...each, text: '' })) : [];
  });
  return applyEdits(sql, edits);
}
