import { checkScriptLength, type Source } from '../../sql/index.js';
import type { CorpusConfig } from './config.js';
import { readDatabaseCorpus, type DatabaseCorpus } from './database.js';
import { pathsOf, readFileCorpus, type FileCorpus } from './file.js';
import type { CorpusReadOptions } from './reading.js';

export type GeneratedCorpus = { readonly name: string } & Extract<
  CorpusConfig,
  { kind: 'adversarial' | 'realistic' }
>;

export interface ScriptCorpus {
  readonly name: string;
  readonly kind: 'sql';
  readonly source: Source;
}

/** Of its rows, about `mostRows` are taken, and of those only a `share` is loaded. */
export type ImportedCorpus = (FileCorpus | DatabaseCorpus) & {
  readonly mostRows?: number;
  readonly share?: number;
};

export type ProjectCorpus = GeneratedCorpus | ScriptCorpus | ImportedCorpus;

export async function readCorpus(
  name: string,
  corpus: CorpusConfig,
  reading: CorpusReadOptions,
): Promise<ProjectCorpus> {
  switch (corpus.kind) {
    case 'sql': {
      const source = await reading.read(corpus.file);
      checkScriptLength(source);
      return { name, kind: 'sql', source };
    }
    case 'file':
      return readFileCorpus(name, corpus, reading);
    case 'database':
      return readDatabaseCorpus(name, corpus);
    default:
      return { name, ...corpus };
  }
}

/** The files that an entry names, as it names them. */
export function corpusFiles(corpus: CorpusConfig): string[] {
  if (corpus.kind === 'sql') return [corpus.file];
  return corpus.kind === 'file' ? pathsOf(corpus) : [];
}
