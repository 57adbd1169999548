import { count, formatInteger, SelfCheckError } from '../core/index.js';
import { rowKey } from '../corpus/index.js';
import {
  bindParameters,
  callsFunction,
  refuseSecondSearch,
  rethrowAtSource,
  type InlinedStatement,
  type QueryReply,
  type SettingOverrides,
  type StatementInput,
  type TextRow,
} from '../postgres/index.js';
import { defineTrueAnswer, errorAt, isVectorIndex, keyedSql, keyNames } from '../sql/index.js';
import { counterDeltas, countersSql, watchedIndexes, type StatCounters } from './counters.js';
import { FORCE_INDEX } from './explain.js';
import type { QueryPlan } from './plan.js';
import { subjectSetupSql, type Subject } from './subject.js';

interface Seen {
  readonly result: QueryReply<TextRow>;
  readonly counters: StatCounters;
}

/** One run of a statement, and what it was run with. */
interface Run extends Seen {
  readonly statement: InlinedStatement;
  readonly input: StatementInput;
  readonly overrides: SettingOverrides;
  readonly plan: QueryPlan;
}

const HELP = "add the table's key to the select list";
const witnesses = new WeakMap<InlinedStatement, string>();

/**
 * The key of each row that a run found. Where its result does not show that, a witness is run: the
 * same search under the same kind of plan, with the key added. The same graph gives the same rows.
 */
export async function keysOf(subject: Subject, run: Run): Promise<string[]> {
  const { query } = subject;
  if (query.keyOutputs) return keysIn(run.result, query.keyOutputs);

  // The key makes rows wider, which can tip the planner away from the index.
  const nudges = run.plan.vectorIndexes.length > 0 ? [{}, FORCE_INDEX] : [{ enable_indexscan: 'off' }];
  let mismatch: string | undefined;
  for (const nudge of nudges) {
    const witness = await runWitness(subject, run, nudge);
    mismatch = mismatchOf(subject, run, witness);
    if (!mismatch) return keysIn(witness.result, keyNames(query.key));
  }
  throw new SelfCheckError(
    'stand-in',
    `with its key added, ${mismatch ?? ''}`,
    HELP,
    run.statement.source.file,
  );
}

async function runWitness(
  subject: Subject,
  { statement, input, overrides, plan }: Run,
  nudge: SettingOverrides,
): Promise<Seen> {
  const { database, query } = subject;
  const text = witnesses.get(statement) ?? witnessSql(subject, statement);
  witnesses.set(statement, text);
  const counting = { text: countersSql(subject, watchedIndexes(subject, plan)) };
  return database.inRolledBackTransaction(
    async () => {
      const before = await database.queryText(counting);
      const result = await database
        .queryText({ text, ...bindParameters(query, input) })
        .catch(rethrowAtSource(statement.source, HELP, null));
      return { result, counters: counterDeltas(before.rows, (await database.queryText(counting)).rows) };
    },
    subjectSetupSql(subject, input.scope, { ...overrides, ...nudge }, statement.innerSetup),
  );
}

function keysIn({ rows, columns }: QueryReply<TextRow>, names: readonly string[]): string[] {
  const positions = names.map((name) => columns.indexOf(name));
  const keys = rows.map((row) => positions.map((position) => row[position] ?? null));
  // An outer join to the table makes up rows that have no key.
  return keys.filter(([first]) => first !== null).map(rowKey);
}

function witnessSql({ query }: Subject, statement: InlinedStatement): string {
  const { whole, channel, source } = statement;
  refuseSecondSearch(statement);
  const search = (query.channel && channel?.search) ?? whole;
  if (!search) {
    throw errorAt(
      source,
      0,
      'the rows of this statement cannot be told apart',
      'keep it a search of the same table',
    );
  }
  defineTrueAnswer(search);
  return keyedSql(search, query.key);
}

function mismatchOf(subject: Subject, run: Run, witness: Seen): string | undefined {
  const { channel } = subject.query;
  if (!channel && witness.result.rowCount !== run.result.rowCount) {
    return `the statement returned ${count(witness.result.rowCount, 'row')}, and without it ${formatInteger(run.result.rowCount)}`;
  }
  for (const index of watchedIndexes(subject, run.plan).filter(isVectorIndex)) {
    const [theirs = 0, ours = 0] = [run, witness].map(({ counters }) => counters.get(index.oid)?.rows);
    // A function reads all of its rows though the caller may not, and what reads a channel may stop early.
    const mayDiffer = theirs > 0 && (channel !== undefined || callsFunction(run.statement));
    const agree = mayDiffer ? ours > 0 : ours === theirs;
    if (!agree) {
      return `the search read ${count(ours, 'row')} from ${index.name}, and without it ${formatInteger(theirs)}`;
    }
  }
  return undefined;
}
