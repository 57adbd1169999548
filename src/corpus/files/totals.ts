// The row of totals that a spreadsheet has below its data.
import type { RefuseSpace } from '../space.js';
import { excerpt } from './numbers.js';

const LABEL =
  /^\s*(?:grand |sub-?)?(?:totals?|totale|totaal|sum|summe|somme|suma|gesamt(?:summe|ergebnis)?|итого|合計|合计)(?:\s*$|\s*[:(]|\s+\d)/iu;

/** A row's first value, if that is a word for totals. */
export function totalsLabel(fields: readonly (string | null)[]): string | undefined {
  const first = fields.find((field) => field?.trim());
  return first && LABEL.test(first) ? first : undefined;
}

export function totalsError(label: string, refuse: RefuseSpace): Error {
  return refuse(
    `this looks like a totals row: it starts with "${excerpt(label)}", and has no vector`,
    'delete it. If it is a row of the table, give it every field and move it up from the end of the file',
  );
}
