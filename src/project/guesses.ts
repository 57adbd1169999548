// init marks each of its guesses with a comment, and the user confirms one by deleting that comment.
// Earlier releases marked a guessed command in the same way.
import { isScalar, type Document } from 'yaml';
import type { Config } from './config.js';
import type { ConfigError } from './read-config.js';

const JS_EXPORT = /\.[cm]?[jt]sx?#[^#/]+$/i;
const CONFIRM = 'then delete the "# guess" comment on this line';

/** The project's code can reach any database that it knows of, so it never runs on init's word alone. */
export function refuseGuessedCode(document: Document, { queries }: Config, configError: ConfigError): void {
  const refuseGuess = (path: readonly string[], message: string, check: string) => {
    const node = document.getIn(path, true);
    if (isScalar(node) && /^\s*guess:/.test(node.comment ?? '')) {
      throw configError(path, message, `check that ${check}, ${CONFIRM}`);
    }
  };
  refuseGuess(
    ['schema', 'command'],
    'init guessed this command, and it is not run until you confirm it',
    'it migrates the database in DATABASE_URL and no other',
  );
  refuseGuess(
    ['schema', 'migrations'],
    'init guessed these migrations, and their code is not run until you confirm them',
    'they open no database connection of their own',
  );
  for (const [name] of Object.entries(queries).filter(([, { sql }]) => JS_EXPORT.test(sql))) {
    refuseGuess(
      ['queries', name, 'sql'],
      'init guessed this export, and its module is not imported until you confirm it',
      'importing the module changes no database',
    );
  }
}
