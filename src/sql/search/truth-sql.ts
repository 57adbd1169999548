// Writes the variants of a statement that advisor runs itself, to learn its true answer and which rows it found.
import { at, groupBy, lastOf } from '../../core/index.js';
import { limitClauseTokens, nameSpan, spanOf, splitClauses, tokenText } from '../syntax/extents.js';
import { findNodes, namesOf, parseScript, starQualifier, tokensOf } from '../syntax/parse.js';
import { applyEdits, type Edit } from '../syntax/source.js';
import { identifier, printTerm } from '../terms/print.js';
import { compound, constant } from '../terms/term.js';
import { addConditions, editedStatement, insertAfter, resizeShortlist, withArms } from './rewrite.js';
import {
  findVectorScan,
  isScoreGap,
  tableStep,
  whereConjuncts,
  type Search,
  type SelectStep,
} from './search.js';

/** The names under which `keyedSql` and `unrankedSql` return the columns of the table's key. */
export function keyNames(key: readonly string[]): string[] {
  return key.map((_, index) => `advisor_key_${index + 1}`);
}

/** Makes the statement also return the key of each row, whatever its select list holds. */
export function keyedSql(search: Search, key: readonly string[]): string {
  return editedStatement(search, addKeyOutputs(search, key));
}

/** Removes the sorts and limits, so that the statement returns the key of every eligible row, in no order. */
export function unrankedSql(search: Search, key: readonly string[], { withoutGap = false } = {}): string {
  const removals = search.steps.flatMap((step): Edit[] => {
    const { ORDER, LIMIT, OFFSET, FETCH, FOR } = splitClauses(search.script, step.level.select);
    const clauses = [ORDER, LIMIT, OFFSET, FETCH, FOR].filter((tokens) => tokens !== undefined);
    const gaps = withoutGap ? whereConjuncts(search, step).filter(isScoreGap) : [];
    return [
      ...clauses.map((tokens) => ({ ...spanOf(tokens), text: '' })),
      ...gaps.map((gap) => ({ ...gap, text: 'true' })),
    ];
  });
  const eligible = editedStatement(search, [...addKeyOutputs(search, key), ...removals]);
  return `SELECT ${keyNames(key).join(', ')} FROM (${eligible}\n) AS eligible`;
}

/** What `nearestForEachSql` needs to know of a statement's search. */
interface NearestRows {
  readonly key: readonly string[];
  /** The distance, over the table's row and the statement's parameters. */
  readonly distanceSql: string;
  /** The type of each parameter that is given the query vector, by number. */
  readonly vectorTypes: ReadonlyMap<number, string>;
  /** How many parameters the statement has. */
  readonly parameters: number;
  /** How many of the nearest rows to return for each vector. */
  readonly rows: number;
}

/**
 * Writes a statement that finds the nearest eligible rows for many query vectors in one pass over the table. Each row of
 * its result has the number of a vector from 1, a distance and a key. After the statement's own parameters it takes:
 *
 * 1. The largest distance of interest for each vector. Only the rows within it are sorted.
 * 2. The most pairs of a row and a vector to look at, or NULL for all.
 * 3. The keys that must be returned if they are tied with the nearest rows, with their columns joined by chr(31).
 * 4. For each of `vectorTypes`, the vectors as text.
 */
export function nearestForEachSql(search: Search, nearest: NearestRows): string {
  const { key, distanceSql, vectorTypes, parameters, rows } = nearest;
  const keys = keyNames(key).join(', ');
  const vectors = [...vectorTypes].map(([number, type], index) => {
    return { name: `advisor_vector_${number}`, type, given: `$${parameters + 4 + index}::text[]` };
  });
  const { name } = search.column.column;
  const ofOneVector = `SELECT ${keys}, ${distanceSql} AS distance
    FROM (${unrankedSql(search, [...key, name])}) AS eligible (${keys}, ${identifier(name)})`;
  const uses = tokensOf(ofOneVector).filter(
    ({ text }) => /^\$\d/.test(text) && vectorTypes.has(Number(text.slice(1))),
  );
  const ofEach = applyEdits(
    ofOneVector,
    uses.map((token) => ({ ...token, text: `advisor_truth.advisor_vector_${token.text.slice(1)}` })),
  );
  return `WITH advisor_truth AS MATERIALIZED (
    SELECT advisor_number, advisor_bound, ${vectors.map(({ name, type }) => `${name}::${type}`).join(', ')}
    FROM unnest($${parameters + 1}::float8[], ${vectors.map(({ given }) => given).join(', ')}) WITH ORDINALITY
      AS given (advisor_bound, ${vectors.map(({ name }) => name).join(', ')}, advisor_number))
  SELECT advisor_number, distance, ${keys} FROM (
    SELECT *, row_number() OVER nearest AS place, rank() OVER nearest AS rank
    FROM (
      SELECT advisor_number, found.* FROM advisor_truth, LATERAL (${ofEach}) AS found
      WHERE distance <= advisor_bound LIMIT $${parameters + 2}
    ) AS pairs
    WINDOW nearest AS (PARTITION BY advisor_number ORDER BY distance ROWS UNBOUNDED PRECEDING)
  ) AS ranked
  WHERE rank <= ${rows} AND (place <= ${rows} OR concat_ws(chr(31), ${keys}) = ANY ($${parameters + 3}::text[]))`;
}

/** Matches each statement that advisor itself sends to a live database, and that could be taken for an application's. */
export const OWN_STATEMENT = /advisor_(?:probe|setup|truth|types|generic)/;

/**
 * Wraps a SELECT so that a server's log and pg_stat_statements show it as advisor's own, apart from the application's
 * calls of it. Postgres plans it as before.
 */
export function markedSql(text: string): string {
  const { start, end } = at(parseScript({ file: '', text }).statements, 0);
  return `SELECT * FROM (${text.slice(start, end)}\n) AS advisor_probe`;
}

/**
 * Writes the statement whose exact result is a true answer. Rows without a vector are left out, since no index holds
 * them, and with `skipsZeros` so are those whose vector has no distance from itself. With `keepsTies`, every LIMIT and rank lets tied rows through, and with `liftsShortlist` the first search has no LIMIT.
 */
export function referenceSql(
  searches: readonly [Search, ...Search[]],
  { keepsTies = false, liftsShortlist = false, skipsZeros = false },
): string {
  const [search] = searches;
  const conditions = groupBy(searches, (each) => tableStep(each).level.select).flatMap((own) => {
    const tests = own
      .filter((each) => !tableStep(each).through.optional)
      .flatMap((each) => {
        const { column } = each;
        const { operator, schema } = findVectorScan(each).distance ?? {};
        const toItself = { ...compound('operator', '<=>', column, column), schema };
        if (skipsZeros && operator === '<=>') {
          return compound('operator', '<', toItself, constant('1', 'int4'));
        }
        return column.column.notNull ? [] : compound('is', 'not null', column);
      })
      .flatMap((term) => printTerm(term, { qualified: true }) ?? []);
    return tests.length > 0 ? addConditions(own[0], tests) : [];
  });
  const lifted = liftsShortlist ? resizeShortlist(search, Infinity) : [];
  const ties = keepsTies ? keepTies(search).filter(({ start }) => start !== lifted[0]?.start) : [];
  return editedStatement(search, [...conditions, ...lifted, ...ties]);
}

/**
 * Passes the key up through every step. It goes last, so positions and lists of column aliases keep their
 * meaning.
 */
function addKeyOutputs(search: Search, key: readonly string[]): Edit[] {
  const names = keyNames(key);
  return search.steps.flatMap((step) => {
    const isTable = step === tableStep(search);
    if (!isTable && passesAllColumns(step)) return [];
    const { alias, outputs, use } = step.through;
    const added = key.map((column, index) => {
      const aliased =
        outputs[use?.table.columns.findIndex(({ name }) => name === column) ?? -1]?.name ?? column;
      const name = at(names, index);
      return `, ${alias && `${identifier(alias)}.`}${isTable ? `${identifier(aliased)} AS ${name}` : name}`;
    });
    return insertAfter(splitClauses(search.script, step.level.select).SELECT ?? [], added.join(''));
  });
}

function passesAllColumns({ level, through }: SelectStep): boolean {
  return (level.select.targetList ?? []).some((item) => {
    const qualifier = 'ResTarget' in item ? starQualifier(item.ResTarget.val) : undefined;
    return qualifier === '' || qualifier === through.alias;
  });
}

/** Turns each LIMIT after a sort into FETCH ... WITH TIES, and each row_number() into rank(). A scalar subquery must keep to one row. */
function keepTies({ script }: Search): Edit[] {
  const { statements, tokens, source } = script;
  const scalars = findNodes(statements, 'SubLink').filter(
    ({ subLinkType }) => subLinkType === 'EXPR_SUBLINK',
  );
  const inScalars = new Set(findNodes(scalars, 'SelectStmt'));
  const selects = findNodes(statements, 'SelectStmt')
    .filter((select) => !inScalars.has(select))
    .flatMap(withArms);
  const limits = selects.flatMap((select) => {
    const { sortClause, groupClause, distinctClause, larg, all, limitCount, limitOption, lockingClause } =
      select;
    const clause =
      limitCount && limitOption === 'LIMIT_OPTION_COUNT' && !lockingClause
        ? limitClauseTokens(script, limitCount)
        : [];
    if (clause.length < 2 || clause[1]?.keyword === 'ALL') return [];
    // Rows that have been merged and not sorted are all tied.
    if (!sortClause) {
      return (groupClause ?? distinctClause ?? (larg && !all))
        ? { ...spanOf(clause), text: 'LIMIT ALL' }
        : [];
    }
    if (clause[0]?.keyword === 'FETCH') return { ...lastOf(clause), text: 'WITH TIES' };
    return { ...spanOf(clause), text: `FETCH FIRST (${tokenText(source, clause.slice(1))}) ROWS WITH TIES` };
  });
  const ranks = findNodes(statements, 'FuncCall')
    .filter(({ funcname, over }) => namesOf(funcname).join() === 'row_number' && over?.orderClause)
    .map(({ location = 0 }) => ({ ...nameSpan(tokens, location, 1), text: 'rank' }));
  return [...limits, ...ranks];
}
