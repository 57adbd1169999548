import type { Node } from 'libpg-query';
import { parametersIn, printTerm, withoutScalars, type Search, type SelectStep } from '../../sql/index.js';
import { PostgresError } from '../protocol.js';
import type { Session } from '../session.js';
import type { BoundQuery, RowWindow, StatementSetup } from './query.js';
import { bindParameters, setupSql } from './session.js';

export interface StepWindow extends RowWindow {
  readonly step: SelectStep;
}

/** The LIMIT and OFFSET of each step, innermost first. Undefined if one is not the same for every probe. */
export async function readStepWindows(
  database: Session,
  query: BoundQuery,
  { steps }: Search,
  { settings }: StatementSetup,
): Promise<StepWindow[] | undefined> {
  const sqlOf = ({ level }: SelectStep, node: Node | undefined) => {
    if (!node) return 'NULL';
    const term = withoutScalars(level.term(node));
    return parametersIn(term).every((number) => query.parameters[number - 1]?.kind === 'value')
      ? printTerm(term)
      : undefined;
  };
  const expressions = steps.flatMap((step) => [
    sqlOf(step, step.level.select.limitCount),
    sqlOf(step, step.level.select.limitOffset),
  ]);
  if (!expressions.every((sql) => sql !== undefined)) return undefined;

  const text = `SELECT ${expressions.map((sql) => `(${sql})::int8`).join(', ')}`;
  try {
    const { rows } = await database.inRolledBackTransaction(
      () => database.queryText({ text, ...bindParameters(query, { vector: null, scope: {} }) }),
      setupSql({ settings }, {}),
    );
    const [values = []] = rows;
    if (values.some((value) => Number(value) < 0)) return undefined;
    return steps
      .map((step, index) => ({
        step,
        limit: Number(values[2 * index] ?? Infinity),
        offset: Number(values[2 * index + 1] ?? 0),
      }))
      .reverse();
  } catch (error) {
    if (error instanceof PostgresError) return undefined;
    throw error;
  }
}

/** What several cuts leave, one after the other. */
export function combineWindows(cuts: readonly RowWindow[]): RowWindow {
  return cuts.reduce<RowWindow>(
    (inner, { limit, offset }) => ({
      offset: inner.offset + offset,
      limit: Math.min(Math.max(0, inner.limit - offset), limit),
    }),
    { offset: 0, limit: Infinity },
  );
}
