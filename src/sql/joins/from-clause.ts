import type { JoinExpr, Node } from 'libpg-query';
import { splitClauses } from '../clauses.js';
import type { QueryLevel, Relation } from '../level.js';
import { findNodes, namesOf, type Script, type Token } from '../parse.js';
import { applyEdits } from '../source.js';
import type { Term } from '../term.js';
import { conjunctTexts, tokensOf } from '../tokens.js';

/** One condition of a join: its text, or the two sides that USING equates. */
export interface JoinCondition {
  readonly on: string | readonly [Term, Term];
  /** It decides which details an outer join adds, and rules no row out. */
  readonly outer: boolean;
}

const JOIN_WORDS = ['JOIN', 'INNER', 'LEFT', 'RIGHT', 'FULL', 'CROSS', 'NATURAL', 'ON'];

/** How a SELECT joins its relations, as seen from a row of `through`, which is taken to be there. */
export function joinsOf(script: Script, level: QueryLevel, through?: Relation) {
  const conditions: JoinCondition[] = [];
  const optional = new Set<Relation>();
  const waiting = [...level.relations];
  const tokens = splitClauses(script, level.select).FROM ?? [];

  const visit = (item: Node | undefined): Relation[] => {
    if (!item || !('JoinExpr' in item)) return waiting.splice(0, 1);
    const join = item.JoinExpr;
    const [left, right] = [visit(join.larg), visit(join.rarg)];
    const sides = { JOIN_LEFT: [right], JOIN_RIGHT: [left], JOIN_FULL: [left, right] }[String(join.jointype)];
    const details = (sides ?? []).filter((side) => !through || !side.includes(through)).flat();
    for (const relation of details) optional.add(relation);
    const texts = conjunctTexts(script.source.text, onClause(join, tokens));
    conditions.push(
      ...[...texts, ...using(join, left, right)].map((on) => ({ on, outer: details.length > 0 })),
    );
    return [...left, ...right];
  };
  for (const item of level.select.fromClause ?? []) visit(item);
  return { conditions, optional };
}

/** Turns `SELECT FROM` into `SELECT 1 FROM`, since a SELECT's clauses are found from its first output. */
export function withSelectLists(text: string): string {
  const tokens = tokensOf(text);
  const bare = tokens.filter(
    ({ keyword }, index) => keyword === 'SELECT' && tokens[index + 1]?.keyword === 'FROM',
  );
  return applyEdits(
    text,
    bare.map(({ end }) => ({ start: end, end, text: ' 1' })),
  );
}

/** The parse tree says only where the condition's parts start, so its extent is read from the tokens. */
function onClause({ quals }: JoinExpr, tokens: readonly Token[]): Token[] {
  const first = Math.min(...findNodes(quals, 'ColumnRef').map(({ location = 0 }) => location));
  const on = tokens.findLastIndex(({ keyword, start }) => keyword === 'ON' && start < first);
  if (first === Infinity) return [];
  const rest = tokens.slice(on + 1);
  let depth = 0;
  const end = rest.findIndex(({ text, keyword = '' }, index) => {
    depth += Number(['(', '['].includes(text)) - Number([')', ']'].includes(text));
    const isName =
      rest[index - 1]?.text === '.' || (/LEFT|RIGHT/.test(keyword) && rest[index + 1]?.text === '(');
    return depth < 0 || (depth === 0 && (text === ',' || (JOIN_WORDS.includes(keyword) && !isName)));
  });
  return end < 0 ? rest : rest.slice(0, end);
}

function using({ usingClause, isNatural }: JoinExpr, left: Relation[], right: Relation[]): [Term, Term][] {
  const lefts = left.flatMap(({ outputs }) => outputs);
  return right
    .flatMap(({ outputs }) => outputs)
    .filter(({ name }) => isNatural === true || namesOf(usingClause).includes(name))
    .flatMap(({ name, term }) => {
      const other = lefts.find((output) => output.name === name);
      return other ? [[other.term, term] satisfies [Term, Term]] : [];
    });
}
