// Reads the files that may hold models, and turns edits to them back into each file's own line ends.
import { isUtf8 } from 'node:buffer';
import { readFile } from 'node:fs/promises';
import { attempt } from '../../../core/index.js';
import { fileRef, lex, listProjectFiles, readMatchingFiles, type Program } from '../../../project/index.js';
import { applyEdits, type Edit } from '../../../sql/index.js';
import { CannotEdit, type FileEdit } from './change.js';

const BOM = '\ufeff';

export interface ModelFile {
  /** The text has no BOM. It has line feeds if every line of the file ends in CRLF. */
  readonly program: Program;
  /** The file's text as it is stored, or undefined if that is not UTF-8. */
  readonly stored: string | undefined;
}

/** Reads the project's files, other than tests, whose path and text match. */
export async function readModelFiles(root: string, path: RegExp, text: RegExp): Promise<ModelFile[]> {
  const paths = await listProjectFiles(root, { isWanted: (file) => path.test(file) });
  const files: ModelFile[] = [];
  for (const source of await readMatchingFiles(root, paths, text)) {
    const bytes = await readFile(fileRef(root, source.file).path);
    const stored = isUtf8(bytes) ? bytes.toString() : undefined;
    const own =
      stored === undefined || usesCrlf(stored) ? source.text : stored.slice(Number(stored.startsWith(BOM)));
    const program = attempt(() => lex({ file: source.file, text: own }));
    if (program) files.push({ program, stored });
  }
  return files;
}

export function isMigration({ source, code }: Program): boolean {
  return /(?:^|\/)migrations?\//.test(source.file) || /^down_revision\b|\bMigrationInterface\b/m.test(code);
}

export function withEdits(program: Program, edits: readonly Edit[]): Program {
  const { file, text } = program.source;
  return edits.length > 0 ? lex({ file, text: applyEdits(text, edits) }) : program;
}

/** The edit that turns a file into a changed program. */
export function fileEdit({ stored }: ModelFile, { source }: Program): FileEdit {
  if (stored === undefined) throw new CannotEdit(`${source.file} is not in UTF-8`);
  const text = usesCrlf(stored) ? source.text.replaceAll('\n', '\r\n') : source.text;
  return { file: source.file, before: stored, after: (stored.startsWith(BOM) ? BOM : '') + text };
}

function usesCrlf(text: string): boolean {
  return text.includes('\r\n') && !/(?<!\r)\n|\r(?!\n)/.test(text);
}
