// Finds the statements that a live database is sent: those of the config, of the logs, and of pg_stat_statements.
import {
  AdvisorError,
  count,
  formatPosition,
  groupBy,
  sum,
  type AuditedStatement,
} from '../../core/index.js';
import { maySearch, Pacer } from '../../postgres/index.js';
import {
  readLogs,
  type LogContents,
  type LoggedCall,
  type LoggedSearch,
  type ProjectQuery,
} from '../../project/index.js';
import {
  restoreNormalized,
  withoutComments,
  withParameterTypes,
  type Catalog,
  type Source,
} from '../../sql/index.js';
import { mergeSources, shapeOf } from './merge.js';
import {
  findSeenSettings,
  readStatStatements,
  type CountedStatement,
  type SeenSettings,
} from './stat-statements.js';

/** One of the application's statements, with all that its source shows of how it is run. */
export interface ApplicationSearch {
  readonly source: AuditedStatement['source'];
  /** Where the statement was found, and its text. The parameters of a logged one are numbered as in `samples`. */
  readonly statement: Source;
  /** The statement's text without the casts that stand for the types which the client declares. */
  readonly sql?: string;
  readonly types?: LoggedSearch['types'];
  readonly calls: number | null;
  /** The statement as the config has it, if it is from there. */
  readonly configured?: ProjectQuery;
  /** The role that logs in, and the one that it then switches to. */
  readonly user?: string;
  readonly role?: string;
  readonly prepared: boolean;
  /** The numbers of the parameters that are constants in the text which the application sends. */
  readonly lifted?: readonly number[];
  readonly samples: readonly LoggedCall[];
  /** The mean rows that a call returned, if pg_stat_statements has it. */
  readonly meanRows?: number;
  /** The settings that pg_stat_statements shows, where the statement's own source may miss some. */
  readonly seen?: SeenSettings;
  /** If the statement runs under several roles or settings, this tells each way but the plainest from the others. */
  readonly variant?: string;
  /** Why the statement cannot be run. */
  readonly problem?: AdvisorError;
}

interface Sources {
  readonly catalog: Catalog;
  readonly configured: readonly ProjectQuery[];
  readonly logs: readonly string[];
  readonly signal?: AbortSignal;
}

/** Lists the searches with the most called first. A statement that several sources have is taken from the best of them. */
export async function findLiveSearches(
  pacer: Pacer,
  { catalog, configured, logs, signal }: Sources,
): Promise<{ searches: ApplicationSearch[]; caveats: string[]; isLogPartial: boolean }> {
  const { session } = pacer;
  const words = catalog.routines.filter(({ language }) => language !== 'view').map(({ name }) => name);
  const isWanted = (sql: string) => maySearch(sql, words);
  const stats = await pacer.step(() => readStatStatements(session, words));
  const [database] = await pacer.step(() =>
    session.query<{ name: string }>('SELECT current_database() AS name'),
  );
  const log =
    logs.length > 0
      ? await pacer.offTheClock(() => readLogs(logs, { isWanted, database: database?.name, signal }))
      : undefined;

  const fromConfig = configured.map((query): ApplicationSearch => {
    const { source: statement, prepared } = query;
    return { source: 'config', statement, calls: null, configured: query, prepared, samples: [] };
  });
  const fromLogs = (log?.searches ?? []).map((search): ApplicationSearch => {
    // A SET for a whole session may be older than the log.
    const seen = findSeenSettings(stats, search, { onlyOfSessions: !log?.isPartial });
    const ofOthers = (log?.sessionSettings ?? []).flatMap(({ user, name }) =>
      user === search.user ? name : [],
    );
    return {
      ...fromLoggedSearch(search),
      seen: { ...seen, unknown: [...seen.unknown, ...ofOthers] },
    };
  });
  const counted = stats.searches.filter(({ text }) => isWanted(text)).flatMap(toApplicationSearch);
  // The view has one entry for each length of an IN list, and for each way in which a driver types the parameters.
  const fromStats = groupBy(counted, (each) => JSON.stringify([each.user, shapeOf(each)])).map((entries) => {
    const calls = sum(entries.map((each) => each.calls ?? 0));
    const rows = sum(entries.map((each) => (each.calls ?? 0) * (each.meanRows ?? 0)));
    const seen = findSeenSettings(stats, { user: entries[0].user, calls });
    return { ...entries[0], calls, meanRows: rows / calls, seen };
  });

  const searches = mergeSources(fromConfig, fromLogs, fromStats);
  const isOnlySource = fromConfig.length + fromLogs.length === 0;
  return {
    searches,
    isLogPartial: log?.isPartial ?? false,
    caveats: [...(isOnlySource && stats.caveat ? [stats.caveat] : []), ...(log ? describeLog(log) : [])],
  };
}

export function fromLoggedSearch(search: LoggedSearch): ApplicationSearch {
  const { sql, position, types } = search;
  const text = withParameterTypes(sql, byNumber(types));
  return { ...search, source: 'log', statement: { file: formatPosition(position), text, generated: true } };
}

/** A statement that is not a SELECT is no search of the application's, and is left out. */
function toApplicationSearch(counted: CountedStatement): ApplicationSearch | [] {
  const { user, calls, rows, text } = counted;
  const source = 'pg_stat_statements';
  const found = {
    source,
    calls,
    user,
    samples: [],
    meanRows: rows / calls,
  } as const;
  const statement = { file: source, text: withoutComments(text).trim(), generated: true };
  if (!/^[\s(]*(?:select|with|prepare)\b/i.test(statement.text)) return [];
  try {
    const { sql, types } = restoreNormalized({ ...statement, text });
    if (!/^[\s(]*(?:select|with)\b/i.test(sql)) return [];
    const typed = withParameterTypes(sql, byNumber(types ?? []));
    // The view numbers a statement's constants after the parameters that its PREPARE declares.
    const numbers = [...sql.matchAll(/\$(\d+)/g)].map(([, number]) => Number(number));
    const lifted = types && numbers.filter((number) => number > types.length);
    return { ...found, statement: { ...statement, text: typed }, prepared: types !== undefined, lifted };
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    const problem = new AdvisorError(
      `pg_stat_statements hides its constants, and it cannot be read without them: ${error.message}`,
      {
        help: LOG_HELP,
      },
    );
    return { ...found, statement, prepared: false, problem };
  }
}

export const LOG_HELP =
  'give --log with a log that has the statement, or add it under queries in advisor.yaml';

function byNumber(types: readonly (string | undefined)[]): Map<number, string> {
  return new Map(types.flatMap((type, index) => (type && type !== 'unknown' ? [[index + 1, type]] : [])));
}

function describeLog({ statements, searches, skipped, omittedCalls }: LogContents): string[] {
  const caveats = [
    statements === 0 &&
      'The log has no statements of this database. Set log_min_duration_statement = 0 to record them.',
    statements > 0 &&
      searches.length === 0 &&
      `The log has ${count(statements, 'statement')}, and no vector search.`,
    skipped.writing > 0 &&
      `${count(skipped.writing, 'logged statement')} with a distance did more than SELECT, so advisor did not run ${skipped.writing === 1 ? 'it' : 'them'}.`,
    skipped.unreadable > 0 && `${count(skipped.unreadable, 'logged statement')} could not be read.`,
    omittedCalls > 0 &&
      `The log has so many different searches that ${count(omittedCalls, 'call')} were left out.`,
  ];
  return caveats.filter((caveat) => caveat !== false);
}
