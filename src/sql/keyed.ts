// Forms of a statement that also return the key of each row, whatever its own select list holds.
import { splitClauses } from './clauses.js';
import { findNodes, namesOf, spanOf } from './parse.js';
import { identifier } from './quote.js';
import { editedStatement } from './rewrite.js';
import { isScoreGap, tableStep, whereConjuncts, type Search, type SelectStep } from './search.js';
import type { Edit } from './source.js';

export function keyNames(key: readonly string[]): string[] {
  return key.map((_, index) => `advisor_key_${index + 1}`);
}

export function keyedSql(search: Search, key: readonly string[]): string {
  return editedStatement(search, keyEdits(search, key));
}

/** Without its sorts and limits: the key of each eligible row, in no order. */
export function unrankedSql(search: Search, key: readonly string[], { withoutGap = false } = {}): string {
  const lifted = search.steps.flatMap((step): Edit[] => {
    const { ORDER, LIMIT, OFFSET, FETCH, FOR } = splitClauses(search.script, step.level.select);
    const gaps = withoutGap ? whereConjuncts(search, step).filter(isScoreGap) : [];
    return [
      ...[ORDER, LIMIT, OFFSET, FETCH, FOR].flatMap((tokens) =>
        tokens ? { ...spanOf(tokens), text: '' } : [],
      ),
      ...gaps.map((gap) => ({ ...gap, text: 'true' })),
    ];
  });
  return `SELECT ${keyNames(key).join(', ')} FROM (${editedStatement(search, [...keyEdits(search, key), ...lifted])}\n) AS eligible`;
}

/** New outputs go last, so that positions and lists of column aliases keep their meaning. */
function keyEdits(search: Search, key: readonly string[]): Edit[] {
  const names = keyNames(key);
  return search.steps.flatMap((step) => {
    const isTable = step === tableStep(search);
    if (!isTable && passesAllColumns(step)) return [];
    const { alias, outputs, use } = step.through;
    const added = key.map((column, index) => {
      const own = outputs[use?.table.columns.findIndex(({ name }) => name === column) ?? -1]?.name ?? column;
      const name = names[index] ?? '';
      return `, ${alias && `${identifier(alias)}.`}${isTable ? `${identifier(own)} AS ${name}` : name}`;
    });
    const { end } = spanOf(splitClauses(search.script, step.level.select).SELECT ?? []);
    return { start: end, end, text: added.join('') };
  });
}

function passesAllColumns({ level, through }: SelectStep): boolean {
  return (level.select.targetList ?? []).some((item) => {
    const value = 'ResTarget' in item ? item.ResTarget.val : undefined;
    if (!value || !('ColumnRef' in value) || findNodes(value, 'A_Star').length === 0) return false;
    return (namesOf(value.ColumnRef.fields).at(-1) ?? through.alias) === through.alias;
  });
}
