// TypeORM cannot describe a vector index, but it leaves alone one that is declared with `synchronize: false`.
import { escapeRegExp, lastOf } from '../../../core/index.js';
import type { Program } from '../../../project/index.js';
import type { Span } from '../../../sql/index.js';
import { CannotEdit } from './change.js';
import { Importer, type Export } from './imports.js';
import {
  appendLines,
  endOfLineAfter,
  indentAt,
  insertion,
  removeItems,
  removeSpans,
  styleOf,
} from './layout.js';
import {
  codeOf,
  contains,
  entryValue,
  findCalls,
  listAt,
  literalValue,
  stringValue,
  type Call,
  type Item,
  type List,
} from './syntax.js';
import type { Orm, TableModel } from './table-models.js';

/** A class with `@Entity`. Its span runs from its first decorator to the end of its body. */
interface EntityClass extends TableModel, Span {
  readonly decorators: readonly Call[];
}

interface EntitySchema extends TableModel {
  readonly options: List;
}

type Entity = EntityClass | EntitySchema;

/** A declared index. `name` is absent if TypeORM chooses it. */
type Declaration = Item & { readonly name: Span | undefined };

const INDEX: Export = { name: 'Index', module: 'typeorm', anyModule: /^typeorm(?:\/|$)/ };

export const typeorm: Orm<Entity> = {
  title: 'TypeORM',
  path: /\.[cm]?[jt]s$/,
  text: /^(?=[^]*typeorm)[^]*(?:[@.](?:Entity|Index)\(|EntitySchema)/,
  howToAdd: 'by name, with { synchronize: false }',

  findModels: (program) => [...findEntityClasses(program), ...findEntitySchemas(program)],

  declaredNames: (model) =>
    declarations(model).flatMap(({ name }) => (name ? [literalValue(model.program, name)] : [])),

  mayHaveNamed: (model, { name }) =>
    /^IDX_[\da-f]{26}$/.test(name) && declarations(model).some((each) => !each.name),

  remove(model, { builds, drops }) {
    const { program } = model;
    const removed = declarations(model).filter((each) =>
      drops.some(({ name }) => name === literalValue(program, each.name)),
    );
    if (!('options' in model)) return removeSpans(program, removed);
    const list = indicesOf(model);
    if (!list || removed.length === 0) return [];
    if (builds.length > 0 || removed.length < list.items.length) return removeItems(program, list, removed);
    return removeItems(
      program,
      model.options,
      model.options.items.filter((item) => contains(item, list)),
    );
  },

  add(model, builds) {
    const { program } = model;
    const { string, indent } = styleOf(program);
    if ('options' in model) {
      const items = builds.map(({ name }) => `{ name: ${string(name)}, synchronize: false }`);
      const list = indicesOf(model);
      const edits = list
        ? appendLines(program, list, items)
        : appendLines(program, model.options, [
            ['indices: [', ...items.map((item) => `${indent}${item},`), ']'].join('\n'),
          ]);
      return new Importer(program, 0).apply(edits);
    }
    const importer = new Importer(program, model.start);
    const last = lastOf(model.decorators);
    const lineEnd = endOfLineAfter(program, last.end);
    const gap = lineEnd === undefined ? ' ' : `\n${indentAt(program, last.start)}`;
    const added = builds.map(
      ({ name }) => `${gap}@${importer.use(INDEX)}(${string(name)}, { synchronize: false })`,
    );
    return importer.apply([insertion(lineEnd ?? last.end, added.join(''))]);
  },
};

function findEntityClasses(program: Program): EntityClass[] {
  const { code } = program;
  const all = findCalls(program, /@([\w$.]+)/);
  return all.flatMap((entity, position) => {
    if (!/(?:^|\.)Entity$/.test(entity.groups[0] ?? '')) return [];
    const adjoins = (index: number) =>
      /^\s*(?:@[\w$.]+\s+)*$/.test(code.slice(all[index]?.end, all[index + 1]?.start));
    let [first, last] = [position, position];
    while (first > 0 && adjoins(first - 1)) first--;
    while (last + 1 < all.length && adjoins(last)) last++;
    const decorators = all.slice(first, last + 1);
    const { end } = lastOf(decorators);
    const header = /^[\s\w@.]*?\bclass\s+([\w$]+)[^{]*/.exec(code.slice(end));
    const body = header && listAt(program, end + header[0].length);
    if (!body) return [];

    const [argument, second] = entity.args.items;
    const hasOptionsFirst = argument && code[argument.start] === '{';
    const options = listAt(program, (hasOptionsFirst ? argument : second)?.start ?? code.length);
    const given = hasOptionsFirst ? entryValue(program, options, 'name') : argument;
    const name = given ? stringValue(program, given) : snakeCase(header[1] ?? '');
    const schema = stringValue(program, entryValue(program, options, 'schema'));
    return name === undefined
      ? []
      : { program, name, schema, decorators, start: all[first]?.start ?? 0, end: body.end };
  });
}

function findEntitySchemas(program: Program): EntitySchema[] {
  return findCalls(program, /new\s+(?:\w+\.)?EntitySchema(?:<[^()]*>)?/).flatMap(({ args }) => {
    const options = args.items[0] && listAt(program, args.items[0].start);
    const text = (key: string) => stringValue(program, entryValue(program, options, key));
    const name = entryValue(program, options, 'tableName')
      ? text('tableName')
      : snakeCase(text('name') ?? '');
    return options && name ? { program, name, schema: text('schema'), options } : [];
  });
}

/** The `indices` of an EntitySchema, if it has any. */
function indicesOf({ program, options }: EntitySchema): List | undefined {
  const value = entryValue(program, options, 'indices');
  const list = value && listAt(program, value.start);
  const isElsewhere = options.items.some((item) => /^(?:\.\.\.|indices$)/.test(codeOf(program, item)));
  if (value ? list?.end !== value.end : isElsewhere) {
    throw new CannotEdit(`its indices in ${program.source.file} are not written out as a list`);
  }
  return list;
}

function declarations(model: Entity): Declaration[] {
  const { program } = model;
  if ('options' in model) {
    const items = indicesOf(model)?.items ?? [];
    return items.map((item) => ({ ...item, name: entryValue(program, listAt(program, item.start), 'name') }));
  }
  const local = new Importer(program, model.start).find(INDEX) ?? INDEX.name;
  return findCalls(program, new RegExp(`@${escapeRegExp(local)}`), model).map(
    ({
      start,
      end,
      args: {
        items: [first],
      },
    }) => ({
      start,
      end,
      name: first && !/^[[{(]|=>/.test(codeOf(program, first)) ? first : undefined,
    }),
  );
}

/** The table name that TypeORM's default naming strategy gives to an entity. */
function snakeCase(name: string): string {
  return name.replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, '_').toLowerCase();
}
