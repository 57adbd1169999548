// What every new config starts from.
import { existsSync, lstatSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { errorIn, fileRef, JSON_SCHEMA_FILE } from '../../project/index.js';

export const WRITING = { what: 'the config', help: 'make the folder writable' };

export function checkFolderExists(config: string): void {
  if (existsSync(dirname(resolve(config)))) return;
  throw errorIn({ file: config }, 'there is no such folder', "name a config file in the project's folder");
}

export function checkIsNew(config: string): void {
  checkFolderExists(config);
  if (lstatSync(config, { throwIfNoEntry: false })) {
    const help = 'edit it, or move it away, or name a new file with --config';
    throw errorIn({ file: config }, 'this file exists, and init overwrites nothing', help);
  }
}

/** The comment that points an editor at the JSON Schema. The copy in node_modules has the same path on every machine. */
export function editorHint(root: string): string {
  const own = fileURLToPath(JSON_SCHEMA_FILE);
  const installed = join(root, 'node_modules', 'advisor', basename(own));
  return `yaml-language-server: $schema=${fileRef(root, existsSync(installed) ? installed : own).file}`;
}
