// Edits the model of each table, for the ORMs whose diff would drop an index that the model does not declare.
import { at, groupBy, list, unique } from '../../../core/index.js';
import type { Program } from '../../../project/index.js';
import type { Edit } from '../../../sql/index.js';
import { CannotEdit, type FileEdit, type IndexChange, type ModelEdit, type ModelIndex } from './change.js';
import { withoutUnusedImports } from './imports.js';
import { fileEdit, isMigration, readModelFiles, withEdits } from './sources.js';
import { findMention } from './syntax.js';

export interface TableModel {
  readonly program: Program;
  readonly name: string;
  /** Undefined if the model leaves its schema to the connection or to a setting elsewhere. */
  readonly schema: string | undefined;
}

/** All that varies between the ORMs. Its functions throw `CannotEdit` for a shape that they do not know. */
export interface Orm<Model extends TableModel> {
  readonly title: string;
  /** These match the path and the text of each file that may hold a model. */
  readonly path: RegExp;
  readonly text: RegExp;
  /** How an index is declared, in words that can follow "add the index". */
  readonly howToAdd: string;
  /** The models in one of the programs. */
  findModels(program: Program, all: readonly Program[]): Model[];
  /** The name of each index that a model declares, which is undefined where code computes it. */
  declaredNames(model: Model): (string | undefined)[];
  /** Whether the index may be one that the model declares without a name, which the ORM then chooses. */
  mayHaveNamed(model: Model, index: ModelIndex): boolean;
  /** The edits that remove the declarations of the dropped indexes. They skip one that cannot be removed safely. */
  remove(model: Model, change: IndexChange): Edit[];
  add(model: Model, builds: readonly ModelIndex[]): Program;
}

export async function planTableEdits<Model extends TableModel>(
  orm: Orm<Model>,
  root: string,
  { builds, drops }: IndexChange,
): Promise<ModelEdit> {
  const files = (await readModelFiles(root, orm.path, orm.text)).filter(
    ({ program }) => !isMigration(program),
  );
  const programs = files.map(({ program }) => program);
  const edits = new Map<string, FileEdit>();
  const byHand: string[] = [];

  for (const indexes of groupBy([...builds, ...drops], ({ table }) =>
    JSON.stringify([table.schema, table.name]),
  )) {
    const [{ table }] = indexes;
    const change = {
      builds: builds.filter((index) => indexes.includes(index)),
      drops: drops.filter((index) => indexes.includes(index)),
    };
    try {
      const { before, after } = editTable(orm, programs, table, change);
      if (after.source.text === before.source.text) continue;
      const position = programs.indexOf(before);
      edits.set(after.source.file, fileEdit(at(files, position), after));
      programs[position] = after;
    } catch (error) {
      if (!(error instanceof CannotEdit)) throw error;
      const steps = [
        ...(change.builds.length > 0 ? [`add each index that the migration builds ${orm.howToAdd}`] : []),
        ...(change.drops.length > 0 ? ['remove any declaration of an index that it drops'] : []),
      ];
      byHand.push(
        `The ${orm.title} model of ${table.schema}.${table.name} was not edited, because ${error.message}. In that model, ${steps.join(', and ')}.`,
      );
    }
  }
  return { edits: [...edits.values()], byHand };
}

function editTable<Model extends TableModel>(
  orm: Orm<Model>,
  programs: readonly Program[],
  table: ModelIndex['table'],
  change: IndexChange,
): { before: Program; after: Program } {
  const find = (among: readonly Program[]) =>
    chooseModel(
      among.flatMap((each) => orm.findModels(each, programs)),
      table,
    );
  const original = find(programs);
  const before = original.program;
  const names = orm.declaredNames(original);
  const hidden = change.drops.find(
    (index) =>
      !names.includes(index.name) && (names.includes(undefined) || orm.mayHaveNamed(original, index)),
  );
  if (hidden) {
    throw new CannotEdit(`${before.source.file} may declare ${hidden.name} without writing out its name`);
  }

  const model = find([withEdits(before, orm.remove(original, change))]);
  const declared = orm.declaredNames(model);
  const builds = change.builds.filter(({ name }) => !declared.includes(name));

  // A name that is still written somewhere may be declared there, as in a mixin or through a constant.
  const changed = new Set([...builds, ...change.drops].map(({ name }) => name));
  for (const program of programs) {
    const name = findMention(program === before ? model.program : program, changed);
    if (name) throw new CannotEdit(`${program.source.file} names ${name} in a form that advisor cannot edit`);
  }
  return {
    before,
    after: withoutUnusedImports(before, builds.length > 0 ? orm.add(model, builds) : model.program),
  };
}

function chooseModel<Model extends TableModel>(models: readonly Model[], table: ModelIndex['table']): Model {
  const named = models.filter(({ name }) => name === table.name);
  const exact = named.filter(({ schema = 'public' }) => schema === table.schema);
  const found = exact.length > 0 ? exact : named.filter(({ schema }) => schema === undefined);
  if (found.length === 0) throw new CannotEdit('it was not found');
  if (found.length === 1) return at(found, 0);
  throw new CannotEdit(
    `it is declared more than once, in ${list(unique(found.map(({ program }) => program.source.file)))}`,
  );
}
