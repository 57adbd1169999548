// Django compares its models with the state that its migrations describe, and never with the database. So a new
// index needs no declaration, and a dropped one must leave both the state and `Meta.indexes`.
import { posix } from 'node:path';
import { groupBy, list } from '../../../core/index.js';
import { lex, type Program } from '../../../project/index.js';
import { CannotEdit, type FileEdit, type IndexChange, type ModelEdit } from './change.js';
import { withoutUnusedImports } from './imports.js';
import { findClasses, removeListedCalls } from './python.js';
import { fileEdit, isMigration, readModelFiles, withEdits, type ModelFile } from './sources.js';
import { argument, contains, entryValue, findCalls, listAt, stringValue, type Call } from './syntax.js';

const OPERATION = /(?:\w+\.)*\w*?(AddIndex|RemoveIndex|RenameIndex|CreateModel|RenameModel|DeleteModel)\w*/;
const ANY_CALL = /[\w.]+/;

export async function planDjangoEdit(root: string, { drops }: IndexChange): Promise<ModelEdit> {
  if (drops.length === 0) return { edits: [], byHand: [] };
  const files = await readModelFiles(root, /\.py$/, /\bindexes\b|Index|(?:Rename|Delete)Model/);
  const models = files.filter(({ program }) => !isMigration(program));
  const declared = models.flatMap((file) => declarations(file.program).map((each) => ({ ...each, file })));
  const inState = findStateNames(files.map(({ program }) => program).filter(isMigration));
  const edits: FileEdit[] = [];
  const reasons = new Map<string, string>();

  const found = drops.flatMap(({ name }) => {
    const own = declared.filter((each) => each.name === name);
    if (own.length > 1) reasons.set(name, 'more than one declaration was found');
    if (own.length === 0 && inState.has(name)) reasons.set(name, 'no declaration with that name was found');
    return own.length === 1 ? own : [];
  });
  for (const group of groupBy(found, ({ file }) => file)) {
    try {
      edits.push(removeDeclarations(group[0].file, group));
    } catch (error) {
      if (!(error instanceof CannotEdit)) throw error;
      for (const { name } of group) reasons.set(name, error.message);
    }
  }

  const left = drops.filter(({ name }) => reasons.has(name));
  const byHand = groupBy(left, ({ name, table }) => JSON.stringify([table, reasons.get(name)])).map(
    (indexes) => {
      const [{ name, table }] = indexes;
      return `Remove ${list(indexes.map((index) => index.name))} from Meta.indexes in the Django model of ${table.schema}.${table.name}. That was not done for you, because ${reasons.get(name) ?? ''}.`;
    },
  );
  return { edits, byHand };
}

/** Those of the named indexes that are in Django's state after one app's migrations, which must be in order. */
export function findDjangoStateIndexes(
  migrationTexts: readonly string[],
  names: readonly string[],
): { model: string; name: string }[] {
  const state = replayState(migrationTexts.map((text) => lex({ file: 'migration.py', text })));
  return names.flatMap((name) => {
    const model = state.get(name);
    return model === undefined ? [] : { model, name };
  });
}

/** The calls with a name in each `class Meta`. Index names are unique in a schema, so the table need not match. */
function declarations(program: Program): { name: string; call: Call }[] {
  return findClasses(program)
    .filter(({ name }) => name === 'Meta')
    .flatMap((meta) => findCalls(program, ANY_CALL, meta))
    .flatMap((call) => {
      const name = stringValue(program, entryValue(program, call.args, 'name'));
      return name === undefined ? [] : { name, call };
    });
}

function removeDeclarations(file: ModelFile, removed: readonly { name: string; call: Call }[]): FileEdit {
  const { program } = file;
  const after = withEdits(
    program,
    removeListedCalls(
      program,
      removed.map(({ call }) => call),
    ),
  );
  if (declarations(after).some(({ name }) => removed.some((each) => each.name === name))) {
    throw new CannotEdit(`the declaration in ${program.source.file} is not a plain item of a list`);
  }
  return fileEdit(file, withoutUnusedImports(program, after));
}

/** The names of the indexes in the state of every app. The migrations of an app are in the order of their names. */
function findStateNames(migrations: readonly Program[]): Set<string> {
  const apps = groupBy(migrations, ({ source }) => posix.dirname(source.file));
  return new Set(apps.flatMap((app) => [...replayState(app).keys()]));
}

/** Follows the operations, and gives the model of each index that is left, in lower case as `model_name` has it. */
function replayState(migrations: readonly Program[]): Map<string, string> {
  const state = new Map<string, string>();
  for (const program of migrations) {
    const databaseOnly = findCalls(program, /(?:\w+\.)*SeparateDatabaseAndState/).flatMap(
      (call) => argument(program, call, 'database_operations', 0) ?? [],
    );
    for (const call of findCalls(program, OPERATION)) {
      if (!databaseOnly.some((span) => contains(span, call))) applyOperation(state, program, call);
    }
  }
  return state;
}

function applyOperation(state: Map<string, string>, program: Program, call: Call): void {
  const text = (keyword: string, position: number) =>
    stringValue(program, argument(program, call, keyword, position)) ?? '';
  const model = (keyword: string, position = 0) => text(keyword, position).toLowerCase();
  const add = (start: number | undefined, owner: string) => {
    const [index] = start === undefined ? [] : findCalls(program, ANY_CALL, { start, end: call.end });
    const name = stringValue(program, entryValue(program, index?.args, 'name'));
    if (name !== undefined) state.set(name, owner);
  };
  const indexesOf = (owner: string) => [...state.keys()].filter((name) => state.get(name) === owner);

  switch (call.groups[0]) {
    case 'AddIndex': {
      add(argument(program, call, 'index', 1)?.start, model('model_name'));
      return;
    }
    case 'RemoveIndex':
      state.delete(text('name', 1));
      return;
    case 'RenameIndex':
      state.delete(text('old_name', 2));
      state.set(text('new_name', 1), model('model_name'));
      return;
    case 'CreateModel': {
      const options = argument(program, call, 'options', 2);
      const indexes = options && entryValue(program, listAt(program, options.start), 'indexes');
      for (const { start } of (indexes && listAt(program, indexes.start))?.items ?? []) {
        add(start, model('name'));
      }
      return;
    }
    case 'RenameModel':
      for (const name of indexesOf(model('old_name'))) state.set(name, model('new_name', 1));
      return;
    case 'DeleteModel':
      for (const name of indexesOf(model('name'))) state.delete(name);
  }
}
