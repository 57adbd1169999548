// Refuses a statement that can match no row with the config's values. Its plan reads no table, and so would pass for
// that of a statement which can use no index.
import { AdvisorError, list } from '../../core/index.js';
import { setupSql, type BoundQuery, type StatementInput } from '../../postgres/index.js';
import { markedSql, syntheticSource } from '../../sql/index.js';
import { explainInTransaction } from '../probe/explain.js';
import { isInSandbox, type Subject } from '../probe/subject.js';
import { NO_PARTITION_PRUNING } from './index-use.js';

/** @throws AdvisorError if the planner sees from the fixed value of a parameter that no row can match. */
export async function checkValuesCanMatch(
  subject: Subject<BoundQuery>,
  input: StatementInput,
): Promise<void> {
  const { query, statement } = subject;
  const fixed = query.parameters.flatMap(({ kind }, index) => (kind === 'value' ? index + 1 : []));
  if (fixed.length === 0 || statement.unfollowed !== undefined) return;
  const isEmptyWith = (shown: readonly number[]) =>
    isPlanEmpty(
      subject,
      input,
      fixed.filter((number) => !shown.includes(number)),
    );
  if (!(await isEmptyWith(fixed)) || (await isEmptyWith([]))) return;

  // Each value that the empty plan does not depend on is left out in turn.
  let causes = fixed;
  for (const number of fixed) {
    const others = causes.filter((each) => each !== number);
    if (await isEmptyWith(others)) causes = others;
  }
  const labels = causes.map((number) => query.placeholders[number - 1]?.key ?? String(number));
  throw new AdvisorError(
    `${query.name} can match no row with the value of parameter ${list(labels)}, so its plan says nothing about its indexes`,
    { help: `under params, give ${list(labels)} a value with which the application finds rows` },
  );
}

/** Plans the statement with some parameters in subqueries, where the planner cannot see their values. */
async function isPlanEmpty(
  subject: Subject<BoundQuery>,
  input: StatementInput,
  hidden: readonly number[],
): Promise<boolean> {
  const { database, query, statement } = subject;
  const source = statement.whole?.script.source ?? statement.source;
  const text = source.text.replace(/(?<![\w$])\$(\d+)\b/g, (placeholder, digits: string) => {
    const parameter = hidden.includes(Number(digits)) && query.parameters[Number(digits) - 1];
    return parameter ? `((SELECT ${placeholder})::${parameter.sqlType})` : placeholder;
  });
  const planned = syntheticSource(source, 0, isInSandbox(subject) ? text : markedSql(text));
  const plan = await database.inRolledBackTransaction(
    () => explainInTransaction(subject, planned, input, { generic: false, analyze: false }),
    setupSql(statement.innerSetup, input.scope, NO_PARTITION_PRUNING),
  );
  return !plan.readsTable;
}
