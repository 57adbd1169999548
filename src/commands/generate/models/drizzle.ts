// Drizzle declares a table's indexes in the function that is the third argument of `pgTable`.
import { at, capitalised, escapeRegExp } from '../../../core/index.js';
import type { Program } from '../../../project/index.js';
import { textOf, type Span } from '../../../sql/index.js';
import { jsTemplate } from '../literals.js';
import { CannotEdit, type ModelIndex } from './change.js';
import type { IndexKey } from './definition.js';
import { drizzleDefinition } from './drizzle-snapshot.js';
import { Importer, type Export } from './imports.js';
import { appendLines, hasComment, indentAt, insertItem, removeItems, startsLine, styleOf } from './layout.js';
import {
  codeOf,
  entriesOf,
  findCalls,
  findConstant,
  IDENTIFIER,
  listAt,
  literalValue,
  stringValue,
  type Call,
  type Entry,
  type List,
} from './syntax.js';
import type { Orm, TableModel } from './table-models.js';

interface DrizzleModel extends TableModel {
  readonly call: Call;
}

/** A function that declares tables: its schema, and what it puts around each table's name. */
interface TableFactory {
  readonly callee: string;
  readonly schema: string;
  readonly prefix?: string;
  readonly suffix?: string;
}

const INDEX: Export = { name: 'index', module: 'drizzle-orm/pg-core', anyModule: /^drizzle-orm\/pg-core$/ };
const SQL: Export = { name: 'sql', module: 'drizzle-orm', anyModule: /^drizzle-orm(?:\/sql)?$/ };

const BUILT_IN = ['pgTable', 'snakeCase.table', 'camelCase.table'].map((callee) => ({
  callee,
  schema: 'public',
}));

/** Matches a function with one parameter, up to the list or the object that it returns at once. */
const RETURNS_LIST =
  /^(?:function\s*)?(?:\(\s*([\w$]+)[^(),]*\)|([\w$]+))\s*(?::[^=]+)?(?:(?:=>\s*)?\{\s*return\s*\(?|=>\s*\(|=>(?=\s*\[))\s*(?=[[{])/;

const factoriesCache = new WeakMap<Program, TableFactory[]>();

export const drizzle: Orm<DrizzleModel> = {
  title: 'Drizzle',
  path: /\.[cm]?[jt]s$/,
  // drizzle-kit reads only what a file exports, so a script's own copy of a table is no model.
  text: /^(?=[^]*(?:(?:^|\n)export|\bexports)\b)[^]*(?:drizzle-orm\/pg-core|\bpg(?:Table|Schema))/,
  howToAdd: "to the table's third argument",

  findModels(program, all) {
    const own = findFactories(program);
    const others = all
      .flatMap(findFactories)
      .filter(({ callee }) => !own.some((each) => each.callee === callee));
    return [...BUILT_IN, ...own, ...others].flatMap(
      ({ callee, schema, prefix = '', suffix = '' }: TableFactory) =>
        findCalls(program, new RegExp(String.raw`(?:\w+\.)?${escapeRegExp(callee)}(?:\.withRLS)?`)).flatMap(
          (call) => {
            const name = stringValue(program, call.args.items[0]);
            return name === undefined ? [] : { program, call, schema, name: prefix + name + suffix };
          },
        ),
    );
  },

  declaredNames: (model) =>
    indexCalls(model, model.call).flatMap(({ args }) =>
      args.items.slice(0, 1).map((name) => literalValue(model.program, name)),
    ),

  mayHaveNamed: (model, { name }) =>
    name.endsWith('_index') && indexCalls(model, model.call).some(({ args }) => args.items.length === 0),

  remove(model, { builds, drops }) {
    const { program, call } = model;
    const isDropped = ({ args }: Call) =>
      drops.some(({ name }) => name === literalValue(program, args.items[0]));
    if (!indexCalls(model, call).some(isDropped)) return [];
    const { list } = extraConfig(model);
    const removed = list.items.filter((item) => {
      const [first] = indexCalls(model, item);
      return (
        first &&
        isDropped(first) &&
        /^(?:[\w$\0]+\s*:\s*)?$/.test(program.code.slice(item.start, first.start))
      );
    });
    const isEmptied =
      builds.length === 0 && removed.length === list.items.length && !hasComment(program, list);
    return isEmptied
      ? removeItems(program, call.args, call.args.items.slice(2))
      : removeItems(program, list, removed);
  },

  add(model, builds) {
    const { program, call } = model;
    const importer = new Importer(program, call.start);
    const style = styleOf(program);
    if (call.args.items.length === 2) {
      const columns = at(call.args.items, 1);
      const lines = builds.map((index) => `${style.indent}${declaration(model, index, 'table', importer)},`);
      const outer = startsLine(program, columns.start) ? '' : indentAt(program, call.start);
      return importer.apply(
        insertItem(program, call.args, ['(table) => [', ...lines, ']'].join(`\n${outer}`)),
      );
    }
    const { parameter, list } = extraConfig(model);
    const items = builds.map((index) => {
      const key = IDENTIFIER.test(index.name) ? index.name : style.string(index.name);
      if (entriesOf(program, list).some((entry) => entry.key === index.name)) {
        throw new CannotEdit(`${program.source.file} uses the key ${index.name} for something else`);
      }
      return (
        (program.code[list.start] === '{' ? `${key}: ` : '') + declaration(model, index, parameter, importer)
      );
    });
    return importer.apply(appendLines(program, list, items));
  },
};

/** The results of `pgSchema` and `pgTableCreator` that a file names. The result is cached. */
function findFactories(program: Program): TableFactory[] {
  const factories =
    factoriesCache.get(program) ??
    findCalls(program, /([\w$]+)\s*=\s*(?:\w+\.)?(pgSchema|pgTableCreator)/).flatMap(
      ({ groups: [name = '', kind], args }) => {
        const [first] = args.items;
        if (kind === 'pgSchema') {
          const schema = stringValue(program, first);
          return schema === undefined ? [] : { callee: `${name}.table`, schema };
        }
        const template = /^\(?(\w+)(?:: string)?\)?\s*=>\s*`([^`$\\]*)\$\{\1\}([^`$\\]*)`$/;
        const match = first && template.exec(textOf(program.source, first));
        return match ? { callee: name, schema: 'public', prefix: match[2], suffix: match[3] } : [];
      },
    );
  factoriesCache.set(program, factories);
  return factories;
}

function indexCalls({ program, call }: DrizzleModel, within: Span): Call[] {
  const local = new Importer(program, call.start).find(INDEX) ?? INDEX.name;
  return findCalls(
    program,
    new RegExp(String.raw`(?:\w+\.)?(?:index|uniqueIndex)|${escapeRegExp(local)}`),
    within,
  );
}

/** The parameter of the third argument, and the array or the object that it returns. */
function extraConfig({ program, call }: DrizzleModel): { parameter: string; list: List } {
  const item = call.args.items[2];
  const match = item && RETURNS_LIST.exec(codeOf(program, item));
  const list = match && listAt(program, item.start + match[0].length);
  if (!list || !/^[\s);}]*$/.test(program.code.slice(list.end, item.end))) {
    throw new CannotEdit(
      `its third argument in ${program.source.file} is not a function that only returns a list`,
    );
  }
  return { parameter: match[1] ?? match[2] ?? '', list };
}

function declaration(model: DrizzleModel, index: ModelIndex, table: string, importer: Importer): string {
  const definition = drizzleDefinition(index);
  if (!definition) throw new CannotEdit(`Drizzle has no way to declare all of ${index.name}`);
  const { method, keys, options, where } = definition;
  const { string, member } = styleOf(model.program);
  const sql = (text: string) => importer.use(SQL) + jsTemplate(text);
  const printKey = ({ column, sql: text, operatorClass, isDescending, hasNullsFirst }: IndexKey) =>
    column === undefined
      ? sql(text)
      : [
          table + member(propertyOf(model, column)),
          isDescending ? '.desc()' : '',
          hasNullsFirst ? '.nullsFirst()' : '',
          operatorClass ? `.op(${string(operatorClass)})` : '',
        ].join('');

  const columns = keys.map(printKey).join(', ');
  // drizzle-kit push compares the options with what Postgres stores, so a number would count as a change.
  const settings = options.map(([name, value]) => `${name}: ${string(value)}`).join(', ');
  return [
    `${importer.use(INDEX)}(${string(index.name)})`,
    method === 'btree' ? `.on(${columns})` : `.using(${string(method)}, ${columns})`,
    settings ? `.with({ ${settings} })` : '',
    where ? `.where(${sql(where)})` : '',
  ].join('');
}

/** The property of a column. One that gives no name has its own, as the `casing` option converts it. */
function propertyOf({ program, call }: DrizzleModel, column: string): string {
  const properties = columnEntries(program, at(call.args.items, 1)).map(({ key, value }) => {
    const [builder] = findCalls(program, /[\w$.]+(?:<[^()]*>)?/, value);
    return { key, name: stringValue(program, builder?.args.items[0]) };
  });
  const unnamed = properties.filter(({ name }) => name === undefined);
  const found =
    properties.find(({ name }) => name === column) ??
    unnamed.find(({ key }) => key === column) ??
    unnamed.find(({ key }) => casings(key).includes(column));
  if (!found) throw new CannotEdit(`the column ${column} was not found in ${program.source.file}`);
  return found.key;
}

/** The columns of an object, of a function that returns one, or of a constant, with those that are spread into it. */
function columnEntries(program: Program, span: Span, depth = 0): Entry[] {
  const code = codeOf(program, span);
  const start = findConstant(program, code) ?? span.start + (RETURNS_LIST.exec(code)?.[0].length ?? 0);
  const list = listAt(program, start);
  const spreads =
    depth > 3 ? [] : (list?.items ?? []).filter((item) => codeOf(program, item).startsWith('...'));
  return [
    ...entriesOf(program, list),
    ...spreads.flatMap((item) =>
      columnEntries(program, { ...item, start: item.start + '...'.length }, depth + 1),
    ),
  ];
}

/** A name in snake case and in camel case, with its words divided as Drizzle divides them. */
function casings(name: string): string[] {
  const words = name.match(/[\da-z]+|[A-Z]+(?![a-z])|[A-Z][\da-z]+/g) ?? [];
  const camel = words.map((word, index) => (index === 0 ? word.toLowerCase() : capitalised(word)));
  return [words.join('_').toLowerCase(), camel.join('')];
}
