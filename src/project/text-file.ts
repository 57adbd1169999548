// Reads the user's files, and turns a failure to read one into an error that names the file and a fix.
import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { relative, resolve, sep } from 'node:path';
import { buffer } from 'node:stream/consumers';
import whatwg from 'whatwg-encoding';
import {
  AdvisorError,
  LIMITS,
  MEGABYTE,
  messageOf,
  overLimit,
  unique,
  type InputLimit,
} from '../core/index.js';
import type { Source } from '../sql/index.js';

const CANNOT_READ: Partial<Record<string, readonly [message: string, help: string]>> = {
  ENOENT: [
    'there is no such file or folder',
    'check the path: those in advisor.yaml are relative to that file',
  ],
  EISDIR: ['this is a folder, and a file was expected', 'name a file inside it'],
  ENOTDIR: ['this is a file, and a folder was expected', 'name the folder that holds it'],
  EACCES: ['permission to read it was denied', 'make it readable'],
  ELOOP: ['this symbolic link leads back to itself', 'point it at a file or folder'],
  ENAMETOOLONG: ['this name is too long for a file', 'give the path of a file, not its contents'],
};

/** One of the user's files. `path` is absolute, and `file` is the relative name that messages and reports show. */
export interface FileRef {
  readonly path: string;
  readonly file: string;
}

export function fileRef(root: string, name: string): FileRef {
  // A name with an accent has two Unicode forms. macOS may store either, and a copy on another system keeps it.
  const spellings = unique([name, name.normalize('NFC'), name.normalize('NFD')]);
  const stored = spellings.length > 1 ? spellings.find((each) => existsSync(resolve(root, each))) : undefined;
  const path = resolve(root, stored ?? name);
  return { path, file: relative(root, path).split(sep).join('/') || '.' };
}

/** Texts to read in place of the files on disk, by their relative names. */
export type UnsavedFiles = ReadonlyMap<string, string>;

export function findUnsaved({ file }: FileRef, unsaved: UnsavedFiles | undefined): Source | undefined {
  const text = unsaved?.get(file);
  return text === undefined ? undefined : { file, text };
}

/** Reads a file in UTF-8, Windows-1252, or UTF-16 with a BOM, and turns every line end into LF. */
export async function readText(ref: FileRef, limit: InputLimit = LIMITS.scriptSize): Promise<Source> {
  const { path, file } = ref;
  if ((await readFileSize(ref)) > limit.most * MEGABYTE) {
    throw errorIn(ref, ...overLimit('the file is larger than', limit));
  }
  const bytes = await readFile(path).catch(cannotRead(file));
  const text = decodeText(bytes).replace(/\r\n?/g, '\n');
  if (text.includes('\0')) throw errorIn(ref, 'this is not a text file', 'save it as UTF-8 text');
  return { file, text };
}

/** The size of a regular file. Anything else is refused, as opening a pipe can block and a device may never end. */
export async function readFileSize(ref: FileRef): Promise<number> {
  const stats = await stat(ref.path).catch(cannotRead(ref.file));
  if (stats.isFile()) return stats.size;
  if (stats.isDirectory()) cannotRead(ref.file)({ code: 'EISDIR' });
  throw errorIn(ref, 'this is a pipe, a socket or a device', 'save its contents in a file, and name that');
}

/** Reads the first `length` bytes as they are stored, without unpacking or decoding them. */
export function readRawStart({ path, file }: FileRef, length: number): Promise<Buffer> {
  return buffer(createReadStream(path, { end: length - 1 })).catch(cannotRead(file));
}

/**
 * Turns bytes into text with the WHATWG decode algorithm, in which a BOM names the encoding and is dropped.
 * The algorithm must be told the encoding of bytes without a BOM, and users have both UTF-8 and Windows-1252.
 */
export function decodeText(bytes: Buffer): string {
  return whatwg.decode(bytes, isUtf8(bytes) ? 'UTF-8' : 'windows-1252');
}

/** The entries of one folder, sorted by name, without hidden ones. */
export async function listFolder({ path, file }: FileRef): Promise<{ name: string; isFolder: boolean }[]> {
  const entries = await readdir(path, { withFileTypes: true }).catch(cannotRead(file));
  return entries
    .filter(({ name }) => !name.startsWith('.'))
    .map((entry) => ({ name: entry.name, isFolder: entry.isDirectory() }))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}

export function hashText(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

export async function hashFile({ path, file }: FileRef): Promise<string> {
  await readFileSize({ path, file });
  const hash = createHash('sha256');
  try {
    for await (const chunk of createReadStream(path)) hash.update(chunk as Buffer);
  } catch (error) {
    cannotRead(file)(error);
  }
  return hash.digest('hex');
}

/** Makes a `catch` handler that rethrows a file system error as an error about this file. */
export function cannotRead(file: string): (error: unknown) => never {
  return (error) => {
    const known = CANNOT_READ[(error as NodeJS.ErrnoException).code ?? ''];
    throw errorIn({ file }, ...(known ?? [messageOf(error), 'check that it can be read']));
  };
}

/** Makes an error about a file as a whole, with no line number. */
export function errorIn({ file }: Pick<FileRef, 'file'>, message: string, help: string): AdvisorError {
  return new AdvisorError(message, { position: { file }, help });
}
