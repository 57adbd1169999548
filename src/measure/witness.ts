import { keyOf } from '../corpus/stored-rows.js';
import type { Followed } from '../query/follow.js';
import { bind, type Input, type Overrides } from '../query/session.js';
import { blame } from '../sandbox/blame.js';
import type { TextRow } from '../sandbox/database.js';
import type { Reply } from '../sandbox/protocol.js';
import { SelfCheckError } from '../self-check.js';
import { answerOf } from '../sql/answer.js';
import { keyedSql, keyNames } from '../sql/keyed.js';
import { errorAt } from '../sql/source.js';
import { count, integer } from '../words.js';
import { countersSql, difference, watchedIndexes, type Counters } from './counters.js';
import { FORCE_INDEX } from './explain.js';
import type { Plan } from './plan.js';
import { enterAs, type Subject } from './subject.js';

/** One run of a statement, and what it was run with. */
export interface Run {
  readonly statement: Followed;
  readonly input: Input;
  readonly overrides: Overrides;
  readonly plan: Plan;
  readonly result: Reply<TextRow>;
  readonly counters: Counters;
}

const witnesses = new WeakMap<Followed, string>();

/**
 * The key of each row that a run found. Where its result does not show that, a witness is run: the
 * same search under the same kind of plan, with the key added. The same graph gives the same rows.
 */
export async function keysOf(subject: Subject, run: Run): Promise<string[]> {
  const { database, query } = subject;
  if (query.keyOutputs) return keysIn(run.result, query.keyOutputs);

  const { statement, input, overrides, plan } = run;
  const text = witnesses.get(statement) ?? witnessSql(subject, statement);
  witnesses.set(statement, text);
  const counting = countersSql(subject, watchedIndexes(subject, plan));
  const pinned = plan.vectorIndexes.length > 0 ? FORCE_INDEX : { enable_indexscan: 'off' };
  const [before, result, after] = await database.tentatively(
    async () =>
      [
        await database.queryText({ text: counting }),
        await database.queryText({ text, ...bind(query, input) }).catch(blame(statement.source, HELP, null)),
        await database.queryText({ text: counting }),
      ] as const,
    enterAs(subject, input.scope, { ...overrides, ...pinned }, statement.innerSession),
  );
  checkWitness(subject, run, result.rowCount, difference(before.rows, after.rows));
  return keysIn(result, keyNames(query.key));
}

const HELP = "add the table's key to the select list";

function keysIn({ rows, columns }: Reply<TextRow>, names: readonly string[]): string[] {
  const positions = names.map((name) => columns.indexOf(name));
  const keys = rows.map((row) => positions.map((position) => row[position] ?? null));
  // An outer join to the table makes up rows that have no key.
  return keys.filter(([first]) => first !== null).map(keyOf);
}

function witnessSql({ query }: Subject, { whole, channel, source }: Followed): string {
  const search = (query.channel && channel?.search) ?? whole;
  if (!search) {
    throw errorAt(
      source,
      0,
      'the rows of this statement cannot be told apart',
      'keep it a search of the same table',
    );
  }
  answerOf(search);
  return keyedSql(search, query.key);
}

function checkWitness(
  { query }: Subject,
  { statement, plan, result, counters }: Run,
  rows: number,
  own: Counters,
): void {
  const fail = (cause: string) =>
    new SelfCheckError('stand-in', `with its key added, ${cause}`, HELP, statement.source.file);
  if (!query.channel && rows !== result.rowCount) {
    throw fail(`the statement returned ${count(rows, 'row')}, and without it ${integer(result.rowCount)}`);
  }
  for (const { oid, name } of plan.vectorIndexes) {
    const [theirs, ours] = [counters.get(oid)?.rows ?? 0, own.get(oid)?.rows ?? 0];
    // What reads a channel may stop early, or rank more rows than it keeps.
    const agree = query.channel ? theirs === 0 || ours > 0 : theirs === ours;
    if (!agree) {
      throw fail(`the search read ${count(ours, 'row')} from ${name}, and without it ${integer(theirs)}`);
    }
  }
}
