// Postgres keeps a NULL where a scope's value goes, with its type, so its own text can be the template.
import { at } from '../../../core/index.js';
import type { ForEachDdl } from '../../../postgres/index.js';
import { applyEdits, errorAt, tokenize, tokensOf, type Source } from '../../../sql/index.js';
import type { IndexPerScope } from './plan.js';

/** A for-each statement for no scope at all. */
export function withNullScope({ source, variables }: ForEachDdl): Source {
  const on = tokenize(source).tokens.find(({ keyword }) => keyword === 'ON')?.start ?? 0;
  const edits = variables.map((variable) => {
    if (variable.as === 'literal') return { ...variable, text: ' NULL' };
    // Each index is given a name of ours in any case.
    if (variable.start < on) return { ...variable, text: ' per_scope' };
    const message = "no safe migration can be written where a scope's value names a table or a column";
    throw errorAt(source, variable.start, message, `compare with :'${variable.column}' in the WHERE clause`);
  });
  return { ...source, text: applyEdits(source.text, edits) };
}

/** `body` is what Postgres made of `withNullScope`. */
export function extractIndexTemplate(
  body: string,
  { source, variables, forEach }: ForEachDdl,
): IndexPerScope['template'] {
  const tokens = tokensOf(body);
  const nulls = tokens.filter(({ keyword }, index) => keyword === 'NULL' && tokens[index + 1]?.text === '::');
  const values = variables.filter(({ as }) => as === 'literal');
  if (nulls.length !== values.length) {
    const message = "the places of the scope's values cannot be told in Postgres's form of this index";
    throw errorAt(source, 0, message, "compare with each value plainly, as in WHERE column = :'column'");
  }
  const parts = nulls.flatMap(({ start }, index) => [
    body.slice(nulls[index - 1]?.end ?? 0, start),
    forEach.columns.indexOf(at(values, index).column),
  ]);
  return [...parts, body.slice(nulls.at(-1)?.end ?? 0)];
}
