import {
  bindParameters,
  callsFunction,
  prepareAndExecuteSql,
  rethrowAtSource,
  type BoundQuery,
  type QueryReply,
  type SettingOverrides,
  type StatementInput,
  type TextRow,
} from '../postgres/index.js';
import type { Source } from '../sql/index.js';
import { parsePlan, type QueryPlan } from './plan.js';
import { subjectSetupSql, type Subject } from './subject.js';

/** Leaves the vector index as the only way to get sorted rows. With only seqscan off, a btree would win. */
export const FORCE_INDEX: SettingOverrides = { enable_sort: 'off', jit: 'off' };

export const STATEMENT_HELP =
  "correct the statement so that it runs with the query's own parameters and role";

/** Has each statement that a function runs send its plan as a notice. */
const AUTO_EXPLAIN: SettingOverrides = {
  'auto_explain.log_min_duration': '0',
  'auto_explain.log_nested_statements': 'on',
  'auto_explain.log_analyze': 'on',
  'auto_explain.log_timing': 'off',
  'auto_explain.log_format': 'json',
  'auto_explain.log_level': 'notice',
  client_min_messages: 'notice',
};

/** Since Postgres 16 each plan would repeat the query vector. Postgres 15 has no such setting. */
const LOAD_AUTO_EXPLAIN = `LOAD 'auto_explain';
  SELECT pg_catalog.set_config('auto_explain.log_parameter_max_length', '0', false)
  WHERE pg_catalog.current_setting('server_version_num')::int >= 160000`;

interface Options {
  readonly analyze?: boolean;
  readonly generic?: boolean;
}

/** Plans the statement in a transaction of its own, with the same text and settings as a run. */
export async function explain(
  subject: Subject,
  input: StatementInput,
  overrides: SettingOverrides,
  { analyze = false } = {},
): Promise<QueryPlan> {
  const { database, statement, generic } = subject;
  const isHidden = callsFunction(statement);
  if (isHidden) {
    const help =
      "a function's plan can be seen only through auto_explain: connect as a superuser, or use the embedded engine";
    await database.query(LOAD_AUTO_EXPLAIN).catch(rethrowAtSource(statement.source, help, null));
  }
  return database.inRolledBackTransaction(
    () => explainInTransaction(subject, statement.source, input, { analyze: analyze || isHidden, generic }),
    subjectSetupSql(subject, input.scope, isHidden ? { ...overrides, ...AUTO_EXPLAIN } : overrides),
  );
}

/** Plans a statement in the transaction that is open. */
export async function explainInTransaction(
  subject: Subject<BoundQuery>,
  source: Source,
  input: StatementInput,
  { analyze = false, generic = false }: Options,
): Promise<QueryPlan> {
  const prefix = `EXPLAIN (FORMAT JSON${analyze ? ', ANALYZE, BUFFERS, TIMING OFF' : ''}) `;
  const { rows, notices } = generic
    ? await explainPrepared(subject, prefix, source, input)
    : await subject.database
        .queryText({ text: prefix + source.text, ...bindParameters(subject.query, input) })
        .catch(rethrowAtSource(source, STATEMENT_HELP, prefix));
  const logged = notices.flatMap(
    ({ message = '' }) => /^duration: .*? plan:\n(.*)/s.exec(message)?.[1] ?? [],
  );
  // The statement itself ends last.
  return parsePlan(subject, rows[0]?.[0] ?? '[]', logged.slice(0, -1));
}

/** EXPLAIN with bound values always sees them, so a generic plan has to be prepared by name. */
async function explainPrepared(
  { database, query }: Subject<BoundQuery>,
  explaining: string,
  source: Source,
  input: StatementInput,
): Promise<QueryReply<TextRow>> {
  const { prefix: preparing, call } = prepareAndExecuteSql('advisor_generic', query, input);
  const prefix = `${preparing} `;
  await database.query(prefix + source.text).catch(rethrowAtSource(source, STATEMENT_HELP, prefix));
  const text = `SET LOCAL plan_cache_mode = force_generic_plan;
    ${explaining} ${call}; DEALLOCATE advisor_generic`;
  return database.queryText({ text }).catch(rethrowAtSource(source, STATEMENT_HELP, null));
}
