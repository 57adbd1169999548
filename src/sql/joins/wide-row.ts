// Builds the wide row of a search: every table that its statement, its policies and their helper functions
// read, and the conditions on those tables' rows as flat SQL. flat-sql.ts explains both terms.
import type { ColumnRef, JoinExpr, Node, SelectStmt } from 'libpg-query';
import { at } from '../../core/index.js';
import { findTable, type Catalog, type Table } from '../catalog.js';
import { QueryLevel, type Relation } from '../search/query-level.js';
import { findQueryRow, readsQueryRow, type QueryRow } from '../search/query-row.js';
import { isCorrelated, tableStep, type Search } from '../search/search.js';
import {
  conjunctTexts,
  onClauseTokens,
  splitClauses,
  splitList,
  tokenText,
  whereSpans,
  withoutAlias,
} from '../syntax/extents.js';
import { findNodes, lastNameOf, namesOf, parseExpression, type Script } from '../syntax/parse.js';
import { textOf } from '../syntax/source.js';
import { printTerm } from '../terms/print.js';
import { distancesIn } from '../terms/ranking.js';
import {
  columnsIn,
  compound,
  conjunctsIn,
  equatedBy,
  isVectorColumn,
  mapColumns,
  mapTerm,
  parametersIn,
  readsOtherRows,
  unionArms,
  unknownTerm,
  withoutScalars,
  type ColumnTerm,
  type TableUse,
  type Term,
} from '../terms/term.js';
import { flatColumnNamed, flatName, ROW_PRESENT_COLUMN, SEARCHED_MENTION } from './flat-sql.js';
import {
  CannotFlatten,
  flattenExpression,
  tryFlatten,
  type AddedSubquery,
  type FlatCondition,
  type FlatNames,
  type FlattenTarget,
} from './flatten.js';
import { expandViews, keepsEachRow } from './views.js';

/** One occurrence of a table in the statement, in a policy or in a function that they call. */
export interface TableMention {
  readonly table: Table;
  readonly alias: string;
  /** How the table is reached. Only a scalar subquery fails if it finds several rows. */
  readonly by: 'join' | 'subquery' | 'scalar subquery';
  /** False if the table is mentioned in a policy or a function. */
  readonly inStatement: boolean;
}

export interface JoinContext {
  readonly search: Search;
  readonly catalog: Catalog;
  readonly searchPath: readonly string[];
}

/** One condition of a join. */
interface JoinCondition {
  /** The text of a part of ON, or an equality that USING stands for. */
  readonly on: string | Term;
  /** True if the condition only decides which rows an outer join adds, and so rules out none. */
  readonly outer: boolean;
}

export class WideRow implements FlattenTarget {
  /** The searched table comes first. It has only that one mention, however often it is named. */
  readonly mentions: TableMention[];
  readonly conditions: FlatCondition[] = [];
  readonly helpers;
  private readonly searched: ColumnTerm;
  /** The row that the query vector is read from is not part of the wide row, since each probe picks its own. */
  private readonly queryRow: QueryRow | undefined;
  private readonly mentionByUse = new Map<TableUse, number>();
  /** The script of each SELECT. A subquery is parsed by itself, so its CTEs may be in another script. */
  private readonly scripts = new Map<SelectStmt, Script>();
  /** The mentions on the nullable side of an outer join. */
  private readonly nullable = new Set<number>();

  constructor(
    private readonly context: JoinContext,
    private readonly policiesFor: (table: Table) => readonly string[],
  ) {
    const { catalog, searchPath } = context;
    const search = expandViews(context.search, catalog, searchPath);
    const { script, steps, column } = search;
    this.searched = column;
    this.queryRow = findQueryRow(search);
    const { alias } = tableStep(search).through;
    this.helpers = catalog.helpers;
    this.mentions = [{ table: column.use.table as Table, alias, by: 'join', inStatement: true }];
    this.mentionByUse.set(column.use, SEARCHED_MENTION);
    const ctes = steps.flatMap(({ level }) => level.select.withClause?.ctes ?? []);
    const names: FlatNames = { column: () => undefined, searchPath, ctes, expanding: [] };
    // Inner steps normally go first. A LATERAL search reads the tables of the steps above it, so then those
    // do.
    for (const { level, through } of steps.some(isCorrelated) ? steps : steps.toReversed()) {
      this.conditions.push(...this.addLevel(script, level, this.namesInside(level, names), 'join', through));
    }
    this.conditions.push(...this.policyConditions(SEARCHED_MENTION, names));
  }

  /**
   * Adds the tables that a statement joins to the searched rows only after it has fused or grouped them. `whole` is that
   * statement, of which the wide row holds the inner search. Without those tables, its result would be empty.
   */
  addOuterJoins(whole: Search): void {
    const { table } = at(this.mentions, SEARCHED_MENTION);
    const names: FlatNames = {
      column: () => undefined,
      searchPath: this.context.searchPath,
      ctes: [],
      expanding: [],
    };
    for (const { level } of whole.steps) {
      const equalities = [...level.joinConditions, level.select.whereClause].flatMap((node) =>
        conjunctsIn(level.term(node)),
      );
      for (const { use, alias } of level.relations) {
        if (!use || this.mentions.some((each) => each.table === use.table)) continue;
        const links = equalities.flatMap((term) => {
          const sides = equatedBy(term)
            .flatMap(unionArms)
            .filter((each) => each.kind === 'column');
          const [from, to] = [
            sides.find((each) => each.use.table === table),
            sides.find((each) => each.use === use),
          ];
          return from && to ? compound('operator', '=', { ...from, use: this.searched.use }, to) : [];
        });
        if (links.length === 0) continue;
        this.conditions.push(...this.addMention(use, alias, names, 'join'));
        this.conditions.push(
          ...links.map((link) => ({ text: printTerm(link) ?? '', sql: this.printFlat(link), outer: false })),
        );
      }
    }
  }

  addSubquery(script: Script, select: SelectStmt, outside: FlatNames, isScalar: boolean): AddedSubquery {
    if (select.larg ?? select.groupClause ?? select.havingClause ?? select.valuesLists) {
      throw new CannotFlatten();
    }
    const ctes = [...outside.ctes, ...(select.withClause?.ctes ?? [])];
    const level = QueryLevel.of({ ...select, withClause: { ctes } }, (schema, name) =>
      findTable(this.context.catalog, outside.searchPath, schema, name),
    );
    if (level.relations.some(({ use, level }) => !use && !passesRowsOn(level))) throw new CannotFlatten();
    const names = this.namesInside(level, { ...outside, ctes });
    const conditions = this.addLevel(script, level, names, isScalar ? 'scalar subquery' : 'subquery');
    return { output: firstOutputText(script, select), conditions, names };
  }

  /** Adds a SELECT's tables and returns its conditions. `through` is the relation that leads to the search. */
  private addLevel(
    script: Script,
    level: QueryLevel,
    names: FlatNames,
    by: TableMention['by'],
    through?: Relation,
  ): FlatCondition[] {
    for (const select of findNodes(script.statements, 'SelectStmt')) this.scripts.set(select, script);
    const { joins, optional } = readJoins(script, level, through);
    const conditions = level.relations.flatMap((relation) => {
      const { use, alias } = relation;
      const outer = optional.has(relation);
      if (use && use.node === this.queryRow?.vector.use.node) return [];
      if (use) return this.addMention(use, alias, names, by).map((each) => ({ ...each, outer }));
      const inner = relation === through || outer || level.select.larg ? undefined : relation.level;
      if (!passesRowsOn(inner)) return [];
      const innerScript = this.scripts.get(inner.select) ?? script;
      return this.addLevel(innerScript, inner, this.namesInside(inner, names), by);
    });

    for (const { on, outer } of joins.filter(({ on }) => this.isRowFilter(on, level))) {
      const flat =
        typeof on === 'string'
          ? this.flattenCondition(on, names)
          : [{ text: printTerm(on) ?? 'USING', sql: this.printFlat(on) }];
      conditions.push(...flat.map((each) => ({ ...each, outer })));
    }
    for (const { use } of optional) {
      this.nullable.add((use && this.mentionByUse.get(use)) ?? SEARCHED_MENTION);
    }
    for (const text of whereSpans(script, level.select).map((span) => textOf(script.source, span))) {
      if (this.isRowFilter(text, level)) conditions.push(...this.flattenCondition(text, names));
    }
    return conditions;
  }

  /** Adds a table, and returns the conditions that it has a row and that its policies allow that row. */
  private addMention(
    use: TableUse,
    alias: string,
    names: FlatNames,
    by: TableMention['by'],
  ): FlatCondition[] {
    const table = use.table as Table;
    const isSearched = table === at(this.mentions, SEARCHED_MENTION).table;
    const mention = isSearched ? SEARCHED_MENTION : this.mentions.length;
    this.mentionByUse.set(use, mention);
    if (isSearched) return [];
    this.mentions.push({ table, alias, by, inStatement: names.expanding.length === 0 });
    const text = `the join to ${table.name}`;
    const present = { text, sql: flatName(mention, ROW_PRESENT_COLUMN), outer: false };
    return [present, ...this.policyConditions(mention, names)];
  }

  private policyConditions(mention: number, { expanding, bypassesPolicies }: FlatNames): FlatCondition[] {
    const { table } = at(this.mentions, mention);
    if (bypassesPolicies === true || expanding.includes(table)) return [];
    const column = ({ fields }: ColumnRef) => {
      const index = flatColumnNamed(table, mention, lastNameOf(fields)).column;
      return index < 0 ? undefined : flatName(mention, index);
    };
    // Postgres printed the policies under the sandbox's own search path, and not under the statement's.
    const names: FlatNames = { column, searchPath: ['public'], ctes: [], expanding: [...expanding, table] };
    return this.policiesFor(table)
      .flatMap((policy) => conjunctTexts(policy))
      .flatMap((text) => this.flattenCondition(text, names));
  }

  /**
   * Returns a condition after those hoisted out of it. If it cannot be flattened, the tables it added are
   * removed.
   */
  private flattenCondition(text: string, names: FlatNames): FlatCondition[] {
    const mentionCount = this.mentions.length;
    const hoisted: FlatCondition[] = [];
    const sql = tryFlatten(() => flattenExpression(text, names, this, hoisted));
    if (sql !== undefined) return [...hoisted, { text, sql, outer: false }];
    this.mentions.length = mentionCount;
    return [{ text, sql, outer: false }];
  }

  private namesInside(level: QueryLevel, outside: FlatNames): FlatNames {
    const column = (ColumnRef: ColumnRef) =>
      this.printFlat(level.term({ ColumnRef })) ?? outside.column(ColumnRef);
    return { ...outside, column };
  }

  /** Prints a term as flat SQL. A column on an outer join's nullable side is NULL if its row is absent. */
  private printFlat(term: Term): string | undefined {
    // Of a UNION, the wide row holds only the arm that leads to the search.
    const isHeld = (arm: Term) => columnsIn(arm).some(({ use }) => this.mentionByUse.has(use));
    const inArm = mapTerm(term, (each) =>
      unionArms(each).length > 1 ? unionArms(each).find(isHeld) : undefined,
    );
    const renamed = mapColumns(withoutScalars(inArm), (each) => {
      const mention = this.mentionByUse.get(each.use);
      if (mention === undefined) return unknownTerm();
      const name = flatName(mention, each.use.table.columns.indexOf(each.column)).slice(1, -1);
      return { ...each, column: { ...each.column, name } };
    });
    const sql = printTerm(renamed);
    const mention = term.kind === 'column' ? this.mentionByUse.get(term.use) : undefined;
    const mayBeAbsent = mention !== undefined && mention !== SEARCHED_MENTION && this.nullable.has(mention);
    return (
      sql && `(${mayBeAbsent ? `CASE WHEN ${flatName(mention, ROW_PRESENT_COLUMN)} THEN ${sql} END` : sql})`
    );
  }

  /** Whether the choice of a row's ordinary values can meet a condition. It cannot meet one on a distance, a rank or a group. */
  private isRowFilter(condition: string | Term, level: QueryLevel): boolean {
    const term = typeof condition === 'string' ? level.term(parseExpression(condition).node) : condition;
    const readsVector = columnsIn(term).some(
      ({ use, column }) => use === this.searched.use && isVectorColumn(column),
    );
    const isDistanceBound = readsVector && (parametersIn(term).length > 0 || distancesIn(term).length > 0);
    return !isDistanceBound && !readsOtherRows(term) && !readsQueryRow(term, this.queryRow);
  }
}

/** Reads a SELECT's join conditions, and which relations may have no row even though `through` has one. */
function readJoins(script: Script, level: QueryLevel, through?: Relation) {
  const joins: JoinCondition[] = [];
  const optional = new Set<Relation>();
  // The level lists its relations in the order in which this walk reaches them.
  const unvisited = [...level.relations];
  const { FROM = [] } = splitClauses(script, level.select);

  const visit = (item: Node | undefined): Relation[] => {
    if (!item || !('JoinExpr' in item)) return unvisited.splice(0, 1);
    const join = item.JoinExpr;
    const left = visit(join.larg);
    const right = visit(join.rarg);
    const sides = { JOIN_LEFT: [right], JOIN_RIGHT: [left], JOIN_FULL: [left, right] }[String(join.jointype)];
    const nullable = (sides ?? []).filter((side) => !through || !side.includes(through)).flat();
    for (const relation of nullable) optional.add(relation);
    const texts = conjunctTexts(script.source.text, onClauseTokens(join, FROM));
    for (const on of [...texts, ...usingEqualities(join, left, right)]) {
      joins.push({ on, outer: nullable.length > 0 });
    }
    return [...left, ...right];
  };
  for (const item of level.select.fromClause ?? []) visit(item);
  return { joins, optional };
}

function usingEqualities({ usingClause, isNatural }: JoinExpr, left: Relation[], right: Relation[]): Term[] {
  const leftOutputs = left.flatMap(({ outputs }) => outputs);
  return right
    .flatMap(({ outputs }) => outputs)
    .filter(({ name }) => isNatural === true || namesOf(usingClause).includes(name))
    .flatMap(({ name, term }) => {
      const other = leftOutputs.find((output) => output.name === name);
      return other ? compound('operator', '=', other.term, term) : [];
    });
}

function passesRowsOn(level: QueryLevel | undefined): level is QueryLevel {
  return level !== undefined && keepsEachRow(level.select);
}

function firstOutputText(script: Script, select: SelectStmt): string {
  const [tokens = []] = splitList(splitClauses(script, select).SELECT ?? []);
  return tokenText(script.source, withoutAlias(tokens, findNodes(select.targetList, 'ResTarget')[0])) || '1';
}
