// Tells the user which statements init could not supply.
import { findProjectSearches, isMadeUp } from '../../project/index.js';
import type { ConfigDraft, InitProblem, InitWorkspace } from './draft.js';
import { exampleStarter } from './starters.js';

/** Adds an example to a draft without a query, and a problem for each ORM call and each made-up statement. */
export async function withMissingStatements(
  draft: ConfigDraft,
  workspace: InitWorkspace,
): Promise<ConfigDraft> {
  const queries = draft.queries.length > 0 ? draft.queries : [exampleStarter(workspace)];
  const { searches } = await findProjectSearches(workspace.root, workspace.files, []);

  const calls = searches
    .filter(({ kind, rpc }) => kind === 'orm' && !rpc?.isPlain)
    .map(({ file, line, name }): InitProblem => ({
      rule: 'statement-left-out',
      message: `${name ?? 'this search'} is left out: an ORM or a client library builds its SQL`,
      help: 'put the SQL that it sends in a .sql file, and name that under queries',
      position: { file, line },
    }));
  const madeUp = queries
    .filter(({ starter }) => starter && isMadeUp(starter, searches))
    .map(({ name, sql }): InitProblem => ({
      rule: 'statement-guessed',
      query: name,
      message: `${name} is made up, so no command will give a verdict until you replace or confirm it`,
      help: "put the SQL that the application sends in this file, or delete init's comment there if it sends exactly this",
      position: { file: sql },
    }));
  return { ...draft, queries, problems: [...draft.problems, ...calls, ...madeUp] };
}
