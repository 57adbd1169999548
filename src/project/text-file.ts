import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { relative, resolve, sep } from 'node:path';
import { AdvisorError, messageOf } from '../errors.js';
import type { Source } from '../sql/source.js';

const MAX_TEXT_MEGABYTES = 16;

/** A file that the user named. `file` is how messages and reports call it. */
export interface FileRef {
  readonly path: string;
  readonly file: string;
}

export function fileRef(root: string, name: string): FileRef {
  const path = resolve(root, name);
  return { path, file: relative(root, path).split(sep).join('/') || '.' };
}

/** Reads text as editors save it: any BOM, UTF-16, Windows-1252 and any line end. */
export async function readText({ path, file }: FileRef): Promise<Source> {
  const { size } = await stat(path).catch(cannotRead(file));
  if (size > MAX_TEXT_MEGABYTES * 2 ** 20) {
    throw new AdvisorError(`the file is larger than the limit of ${MAX_TEXT_MEGABYTES} MB`, {
      position: { file },
      help: 'keep bulk rows out of it, and load them as a file corpus',
    });
  }
  const bytes = await readFile(path).catch(cannotRead(file));
  const text = decode(bytes).replace(/\r\n?/g, '\n');
  if (text.includes('\0')) {
    throw new AdvisorError('this is not a text file', { position: { file }, help: 'save it as UTF-8 text' });
  }
  return { file, text };
}

/** Drops any BOM. */
export function decode(bytes: Buffer): string {
  const encoding = encodingOf(bytes);
  if (encoding === 'utf-8') return bytes.toString().replace(/^\uFEFF/, '');
  // Unless it streams, Node 20 takes Windows-1252 for Latin-1, and loses the euro sign.
  return new TextDecoder(encoding).decode(bytes, { stream: true });
}

export function encodingOf(bytes: Uint8Array): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le';
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return 'utf-16be';
  return isUtf8(bytes) ? 'utf-8' : 'windows-1252';
}

/** What a folder holds, by name, without hidden files. */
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
  const hash = createHash('sha256');
  try {
    for await (const chunk of createReadStream(path)) hash.update(chunk as Buffer);
  } catch (error) {
    cannotRead(file)(error);
  }
  return hash.digest('hex');
}

export function cannotRead(file: string): (error: unknown) => never {
  const causes: Partial<Record<string, [string, string]>> = {
    ENOENT: [
      'there is no such file or folder',
      'check the path: those in advisor.yaml are relative to that file',
    ],
    EISDIR: ['this is a folder, and a file was expected', 'name a file inside it'],
    ENOTDIR: ['this is a file, and a folder was expected', 'name the folder that holds it'],
    EACCES: ['permission to read it was denied', 'make it readable'],
  };
  return (error) => {
    const known = causes[(error as NodeJS.ErrnoException).code ?? ''];
    const [message, help] = known ?? [messageOf(error), 'check that it can be read'];
    throw new AdvisorError(message, { position: { file }, help });
  };
}
