import type { AdvisorError } from '../../errors.js';
import type { DatabaseCorpus } from '../../project/corpora/database.js';
import type { Context } from '../generate.js';
import type { Importer } from '../import.js';

export function databaseImporter(
  corpus: DatabaseCorpus,
  { project }: Context,
): Promise<Importer | AdvisorError> {
  return Promise.resolve(
    project.configError(['corpora', corpus.name], 'a database cannot be sampled', 'use a file'),
  );
}
