import { at, freeName, unique } from '../core/index.js';
import { splitClauses, splitList, withoutDirection } from './clauses.js';
import { spanOf, type Token } from './parse.js';
import { printName } from './print.js';
import { editedStatement } from './rewrite.js';
import { findVectorScan, type Search } from './search.js';
import { textOf } from './source.js';

/**
 * The statement with its result sorted again, as a scan in relaxed order needs. Undefined where the
 * sort is not the outermost, or the result's columns cannot be told apart by name.
 */
export function resortedSql(search: Search): string | undefined {
  const { step } = findVectorScan(search);
  const { level } = step;
  const { SELECT = [], ORDER } = splitClauses(search.script, level.select);
  const names = level.outputs.map(({ name }) => name);
  const isKnown = level.relations.every(({ outputs }) => outputs.length > 0);
  if (step !== search.steps[0] || !ORDER || !isKnown || unique(names).length < names.length) return undefined;

  const textIn = (tokens: readonly Token[]) =>
    tokens.length > 0 ? textOf(search.script.source, spanOf(tokens)) : '';
  const added: string[] = [];
  const columns = [...names];
  // In ORDER BY, an output's name would hide an input's.
  const inputs = level.relations.flatMap(({ outputs }) => outputs.map(({ name }) => name));
  const keys = splitList(ORDER.slice(2)).map((tokens, position) => {
    const expression = withoutDirection(tokens);
    let name = names[level.sortedOutput(at(level.sortKeys(), position).node.node)];
    if (name === undefined) {
      name = freeName(position === 0 ? 'distance' : 'tiebreak', (each) =>
        [...columns, ...inputs].includes(each),
      );
      columns.push(name);
      added.push(`, ${textIn(expression)} AS ${name}`);
    }
    // Without + 0 the planner takes the rows to be sorted already.
    return `${printName(name)}${position === 0 ? ' + 0' : ''} ${textIn(tokens.slice(expression.length))}`.trim();
  });

  const { end } = spanOf(SELECT);
  const inner = editedStatement(search, [{ start: end, end, text: added.join('') }]);
  // Indenting would change a string that spans lines.
  const body = search.script.tokens.some(({ text }) => text.includes('\n'))
    ? inner
    : inner.replace(/^/gm, '  ');
  // Postgres names an expression's column by rules of its own, so such names are given outright.
  const isNamed = level.outputs.every(({ target, term }) => target?.name ?? term.kind === 'column');
  return `WITH nearest${isNamed ? '' : ` (${columns.map(printName).join(', ')})`} AS MATERIALIZED (
${body}
)
SELECT ${names.map(printName).join(', ')}
FROM nearest
ORDER BY ${keys.join(', ')}`;
}
