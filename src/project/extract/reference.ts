// What follows the # in `src/store.py#recall`.
import { AdvisorError, didYouMean, list, unique } from '../../core/index.js';
import { DISTANCE_PATTERN, errorAt, positionAt, type Source } from '../../sql/index.js';
import type { FoundStatement } from './statements.js';

/** Names that say nothing about the statement, and so make a poor reference. */
const GENERIC =
  /^_?(?:sql|query|q|stmt|statement|text|rows?|res|results?|data|cur|cursor)(?:_?(?:sql|text|str|string|query))?$/i;

/** The statements that a name can mean. The first kind of name that fits any is the one that counts. */
export function findStatementsNamed(name: string, statements: readonly FoundStatement[]): FoundStatement[] {
  const searches = statements.filter(({ roughText }) => DISTANCE_PATTERN.test(roughText));
  const isWithin = ({ within }: FoundStatement) => within.some((each) => each.name === name);
  const assigned = ({ variable }: FoundStatement) => variable === name;
  const kinds = [
    statements.filter(({ markers }) => markers.some((marker) => canonical(marker) === canonical(name))),
    searches.filter(assigned),
    statements.filter(assigned),
    searches.filter(isWithin),
    statements.filter(isWithin),
    searches.filter((_, index) => String(index + 1) === name),
  ];
  return kinds.find((kind) => kind.length > 0) ?? [];
}

export function requireStatementNamed(
  name: string,
  statements: readonly FoundStatement[],
  file: Source,
): FoundStatement {
  const [first, second] = findStatementsNamed(name, statements);
  const help = `put a comment that says advisor: ${/\D/.test(name) ? name : 'NAME'} just above the statement`;
  if (first && !second) return first;
  if (first && second) {
    const cause = `${name} can mean this statement or the one on line ${positionAt(file, first.offset).line}`;
    throw errorAt(file, second.offset, cause, `${help} that you mean, and above no other`);
  }
  const known = unique(
    statements.flatMap(({ markers, variable = [], within }) =>
      [...markers, variable, ...within.map((each) => each.name)].flat(),
    ),
  );
  throw new AdvisorError(`no SELECT in this file is marked, assigned to or inside ${name}`, {
    position: { file: file.file },
    help:
      didYouMean(name, known) ??
      (known.length > 0 ? `${help}, or name one of ${list(known.slice(0, 8))}` : help),
  });
}

/** The most telling name that means this statement alone. */
export function chooseReferenceName(
  statement: FoundStatement,
  statements: readonly FoundStatement[],
): string | undefined {
  const { markers, variable = '', within } = statement;
  const functions = within.filter(({ isFunction }) => isFunction).map(({ name }) => name);
  const others = [variable, ...within.map(({ name }) => name)];
  const position =
    statements.filter(({ roughText }) => DISTANCE_PATTERN.test(roughText)).indexOf(statement) + 1;
  return [...markers, ...functions, ...others.filter(isDescriptiveName), ...others, String(position)].find(
    (name) => {
      const meant = findStatementsNamed(name, statements);
      return meant.length === 1 && meant[0] === statement;
    },
  );
}

export function isDescriptiveName(name: string): boolean {
  return /\D/.test(name) && !GENERIC.test(name);
}

/** aiosql reads `find-near` as `find_near`. */
function canonical(name: string): string {
  return name.toLowerCase().replaceAll('-', '_');
}
