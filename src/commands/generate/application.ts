// The parts of a candidate that an application makes in its own code.
import type { ApplicationChange, CandidateReport } from '../../core/index.js';
import type { Candidate, ProjectQuery } from '../../project/index.js';
import { restorePlaceholders } from '../../sql/index.js';
import { oneLineLiteral } from './sql-text.js';

/** Writes a candidate's settings and statements as SQL to paste, in the application's own style of placeholder. */
export function applicationChanges(
  candidate: Candidate,
  fallbacks: CandidateReport['fallbacks'],
  queries: readonly ProjectQuery[],
): ApplicationChange[] {
  return queries.flatMap(({ name: query, source: { file }, placeholders }) => {
    const settings = candidate.settings.filter((setting) => setting.queries.includes(query));
    const rewritten = candidate.replacements.get(query);
    const parts = [
      ['setting', settings.map(({ name, value }) => setLocal(name, value)).join('\n')],
      ['statement', rewritten && restorePlaceholders(rewritten.text, placeholders)],
      ['fallback', candidate.fallback && fallbacks.find((each) => each.query === query)?.sql],
    ] as const;
    return parts.flatMap(([kind, sql]) => (sql ? { query, file, kind, sql } : []));
  });
}

/** Uses set_config for an unusual name or a list of values, because SET would read a quoted list as one item. */
function setLocal(name: string, value: string): string {
  const isPlain = /^[a-z_][\w.]*$/.test(name) && !value.includes(',');
  if (!isPlain) return `SELECT set_config(${oneLineLiteral(name)}, ${oneLineLiteral(value)}, true);`;
  return `SET LOCAL ${name} = ${/^(\d+(\.\d+)?|on|off|\w+_order)$/.test(value) ? value : oneLineLiteral(value)};`;
}
