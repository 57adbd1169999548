// A migration that finds its scopes when it runs finds none in an empty schema, though in production it
// did. It says in a comment what it builds. One stand-in index then shows that to lint, and each corpus
// gets the real ones once it has rows.
import { at } from '../../core/index.js';
import { parseCandidate } from '../../project/index.js';
import {
  applyEdits,
  identifier,
  memberName,
  syntheticSource,
  tokenize,
  type Source,
} from '../../sql/index.js';
import { rethrowAtSource } from '../blame.js';
import { readSampleValue } from '../catalog/sample-value.js';
import type { Database } from '../sandbox/database.js';
import {
  hasForEach,
  indexedTable,
  readForEachScopes,
  statementForScope,
  type ForEachDdl,
  type ScopeValues,
} from './for-each.js';

export interface PerScopeIndexes {
  readonly ddl: ForEachDdl;
  /** The name of the stand-in. */
  readonly standIn: string;
}

const DECLARATION = /^[ \t]*(?:--|\/\/) (advisor: for-each .*)\n[ \t]*(?:--|\/\/) (CREATE INDEX .*)$/gm;
const HELP = 'restore the comment as advisor generate wrote it';

/** Makes a stand-in for each set of per-scope indexes that a file declares. */
export async function makeStandIns(database: Database, file: Source): Promise<PerScopeIndexes[]> {
  const made = [];
  for (const { 1: directive = '', 2: statement = '', index } of file.text.matchAll(DECLARATION)) {
    const declared = parseCandidate(
      file.file,
      syntheticSource(file, index, `-- ${directive}\n${statement}`),
      [],
    );
    for (const ddl of declared.ddl.filter(hasForEach)) {
      const values = [];
      for (const column of ddl.forEach.columns) {
        const sample = readSampleValue(database, indexedTable(ddl) ?? '', identifier(column));
        values.push((await sample.catch(rethrowAtSource(ddl.source, HELP, null))) ?? '');
      }
      await build(database, ddl, values);
      made.push({ ddl, standIn: nameFor(ddl, values) });
    }
  }
  return made;
}

/** Builds what the migrations would have built on these rows, and returns the time that it took. */
export async function buildPerScopeIndexes(
  database: Database,
  sets: readonly PerScopeIndexes[],
): Promise<number> {
  let elapsedMs = 0;
  for (const { ddl } of sets) {
    for (const values of await readForEachScopes(database, ddl, indexedTable(ddl) ?? '')) {
      elapsedMs += await build(database, ddl, values);
    }
  }
  return elapsedMs;
}

async function build(database: Database, ddl: ForEachDdl, values: ScopeValues): Promise<number> {
  const statement = statementForScope(ddl, values);
  const { tokens } = tokenize(statement);
  const name = at(tokens, tokens.findIndex(({ keyword }) => keyword === 'INDEX') + 1);
  const text = applyEdits(statement.text, [
    { ...name, text: `IF NOT EXISTS ${identifier(nameFor(ddl, values))}` },
  ]);
  return (await database.send({ text }).catch(rethrowAtSource(ddl.source, HELP, null))).elapsedMs;
}

function nameFor({ node }: ForEachDdl, values: ScopeValues): string {
  return memberName(('IndexStmt' in node && node.IndexStmt.idxname) || '', values);
}
