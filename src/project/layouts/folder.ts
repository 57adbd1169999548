// Lists and reads the files of a migrations folder, for the layouts to examine.
import { LIMITS, overLimit, type AdvisorError } from '../../core/index.js';
import type { Source } from '../../sql/index.js';
import { walkFolder } from '../files.js';
import { cannotRead, errorIn, fileRef, readText, type FileRef } from '../text-file.js';
import type { Migration, TransactionMode } from './layout.js';

const MAX_DEPTH = 3;
const NEVER_MIGRATIONS = ['node_modules', '__pycache__'];

/** A folder that may hold migrations. Each file is read at most once. */
export class MigrationFolder {
  private readonly texts = new Map<string, Promise<FileRef & Source>>();
  private readonly present: ReadonlySet<string>;

  private constructor(
    private readonly root: string,
    readonly ref: FileRef,
    /** The files of the folder and its subfolders, as sorted relative paths such as `sub/name`. */
    readonly names: readonly string[],
  ) {
    this.present = new Set(names);
  }

  static async open(root: string, name: string, depth = MAX_DEPTH): Promise<MigrationFolder> {
    const ref = fileRef(root, name);
    const names = await walkFolder(ref.path, LIMITS.migrationFiles.most, {
      deepFilter: ({ name, path }) =>
        !name.startsWith('.') && !NEVER_MIGRATIONS.includes(name) && path.split('/').length <= depth,
      entryFilter: ({ name, dirent }) => !name.startsWith('.') && !dirent.isDirectory(),
    }).catch((error: unknown) => {
      const { path = ref.path } = error as NodeJS.ErrnoException;
      return cannotRead(fileRef(root, path).file)(error);
    });
    if (names.length > LIMITS.migrationFiles.most) {
      throw errorIn(ref, ...overLimit('the folder holds more than', LIMITS.migrationFiles));
    }
    return new MigrationFolder(root, ref, names);
  }

  has(name: string): boolean {
    return this.present.has(name);
  }

  matching(pattern: RegExp): string[] {
    return this.names.filter((name) => pattern.test(name));
  }

  read(name: string): Promise<FileRef & Source> {
    const ref = this.refOf(name);
    const text = this.texts.get(name) ?? readText(ref).then((source) => ({ ...ref, ...source }));
    this.texts.set(name, text);
    return text;
  }

  async readAll(names: readonly string[]): Promise<(FileRef & Source)[]> {
    const files = [];
    for (const name of names) files.push(await this.read(name));
    return files;
  }

  /** Reads files that have no down section, so that each whole file is an up migration. */
  async readWhole(names: readonly string[], transaction: TransactionMode): Promise<Migration[]> {
    return (await this.readAll(names)).map((file) => ({ file, up: [{ sql: file, transaction }] }));
  }

  /** The name of the first of these files whose text matches. */
  async findText(names: readonly string[], pattern: RegExp): Promise<string | undefined> {
    for (const name of names) if (pattern.test((await this.read(name)).text)) return name;
    return undefined;
  }

  errorIn(name: string, message: string, help: string): AdvisorError {
    return errorIn(this.refOf(name), message, help);
  }

  private refOf(name: string): FileRef {
    return fileRef(this.root, `${this.ref.path}/${name}`);
  }
}
