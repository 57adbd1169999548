// Resolves the names in a SELECT, so that a search can be followed from the result down to its table.
// It keeps the statement's nesting, and skips what it does not understand. To compare the rows of two
// statements, use `normalizeSelect`, which removes the nesting and skips nothing.
import type { ColumnRef, CommonTableExpr, Node, RangeVar, ResTarget, SelectStmt, SortBy } from 'libpg-query';
import { at } from '../../core/index.js';
import {
  findNodes,
  lastNameOf,
  namesOf,
  ownCtes,
  parseScript,
  starQualifier,
  type Script,
} from '../syntax/parse.js';
import { errorAt, type Source } from '../syntax/source.js';
import { distancesIn } from '../terms/ranking.js';
import { readConstant, readTerm } from '../terms/read-term.js';
import {
  ascendingKey,
  columnsIn,
  isVectorColumn,
  mapColumns,
  opaque,
  unknownTerm,
  withoutCasts,
  type NamedTerm,
  type TableShape,
  type TableUse,
  type Term,
} from '../terms/term.js';

export type FindTable = (schema: string | undefined, name: string) => TableShape | undefined;

interface OutputColumn extends NamedTerm {
  /** The select list item that gives the column. For a star, it is in an inner SELECT, if anywhere. */
  readonly target?: ResTarget;
}

/** Something that a SELECT reads rows from. A view or a function has neither `use` nor `level`. */
export interface Relation {
  readonly alias: string;
  readonly outputs: readonly OutputColumn[];
  /** Only a table has this. */
  readonly use?: TableUse;
  /** Only a subquery, a CTE or an arm of a UNION has this. */
  readonly level?: QueryLevel;
  readonly cte?: CommonTableExpr;
  /** True on the nullable side of an outer join. */
  readonly optional?: boolean;
}

/** What a SELECT can refer to outside itself. */
interface OuterNames {
  readonly findTable: FindTable;
  readonly ctes: readonly CommonTableExpr[];
  /** The relations of enclosing SELECTs, which a LATERAL or correlated subquery can see. */
  readonly relations: readonly Relation[];
}

/** One SELECT of a statement, with the names that it can see. */
export class QueryLevel {
  readonly relations: Relation[] = [];
  /** The ON conditions of its inner joins. */
  readonly joinConditions: Node[] = [];
  readonly outputs: readonly OutputColumn[];
  /** The CTEs that it can read and that are defined outside it. */
  readonly outerCtes: readonly CommonTableExpr[];
  private readonly outer: OuterNames;

  /** Reads the outermost SELECT of a statement. */
  static of(select: SelectStmt, findTable: FindTable): QueryLevel {
    return new QueryLevel(select, { findTable, ctes: [], relations: [] });
  }

  private constructor(
    readonly select: SelectStmt,
    outer: OuterNames,
  ) {
    this.outer = { ...outer, ctes: [...outer.ctes, ...ownCtes(select)] };
    this.outerCtes = outer.ctes;
    for (const item of select.fromClause ?? []) this.addRelation(item);
    for (const arm of [select.larg, select.rarg]) {
      if (arm) this.relations.push(this.readSubquery({ SelectStmt: arm }, {}));
    }
    this.outputs = this.readOutputs();
  }

  /** Reads an expression that stands in this SELECT. */
  term(node: Node | undefined): Term {
    return readTerm(
      node,
      (reference) => this.resolveColumn(reference),
      (each) => this.readScalarSubquery(each),
    );
  }

  /** The subqueries in its select list, WHERE clause and sort keys, without those that are nested in them. */
  subqueries(): Relation[] {
    const selects = findNodes(
      [this.select.targetList, this.select.whereClause, this.select.sortClause],
      'SubLink',
    ).map((link) => link.subselect);
    const nested = new Set(findNodes(selects, 'SubLink').map((link) => link.subselect));
    return selects
      .filter((select) => !nested.has(select))
      .map((select) => this.readSubquery(select, { relations: this.visibleRelations() }));
  }

  /** Whether it gives exactly one row, made of parameters and constants. */
  isConstant(): boolean {
    const { whereClause, op, valuesLists = [] } = this.select;
    const isOneRow = !whereClause && op === 'SETOP_NONE' && valuesLists.length <= 1;
    return isOneRow && this.relations.every(({ level }) => level?.isConstant());
  }

  /**
   * The keys of its ORDER BY. If it has a LIMIT but no ORDER BY, and its only window function is a rank,
   * rows come out in that window's order, so the rank counts as the key.
   */
  sortKeys(): { node: SortBy; term: Term }[] {
    const { sortClause, limitCount, targetList } = this.select;
    const written = (sortClause ?? []).flatMap((key) => ('SortBy' in key ? key.SortBy : []));
    if (written.length > 0 || !limitCount) {
      return written.map((node) => ({ node, term: this.sortTerm(node.node) }));
    }
    const windows = findNodes(targetList, 'FuncCall').filter(({ over }) => over);
    const term = windows.length === 1 ? this.term({ FuncCall: at(windows, 0) }) : undefined;
    return term && 'name' in term && term.name === 'rank' ? [{ node: {}, term }] : [];
  }

  /** Reads an expression as ORDER BY does, where it may refer to an output column. */
  sortTerm(node: Node | undefined): Term {
    return this.outputs[sortedOutputIndex(node, this.outputs)]?.term ?? this.term(node);
  }

  private visibleRelations(): Relation[] {
    return [...this.relations, ...this.outer.relations];
  }

  private resolveColumn(reference: ColumnRef): Term {
    const [name, alias] = namesOf(reference.fields).reverse();
    const findIn = (relations: readonly Relation[]) =>
      relations
        .filter((relation) => alias === undefined || relation.alias === alias)
        .flatMap((relation) => relation.outputs)
        .find((output) => output.name === name)?.term;
    return findIn(this.relations) ?? withFixedVectors(findIn(this.outer.relations) ?? unknownTerm());
  }

  /** Reads a scalar subquery of constants, of a stored vector, or over a CTE, whose columns may come from the searched table. */
  private readScalarSubquery(node: Node): Term | undefined {
    if (!('SubLink' in node) || node.SubLink.subLinkType !== 'EXPR_SUBLINK') return undefined;
    const { level } = this.readSubquery(node.SubLink.subselect, { relations: this.visibleRelations() });
    const output = level?.outputs[0];
    if (!output) return undefined;
    if (level.isConstant()) return opaque('scalar', output.term);
    const isVector =
      columnsIn(output.term).some(({ column }) => isVectorColumn(column)) &&
      distancesIn(output.term).length === 0;
    if (isVector) return opaque('subquery', withFixedVectors(output.term));
    if (!level.relations.some(({ cte }) => cte)) return undefined;
    const [key] = level.select.limitCount ? level.sortKeys() : [];
    return key
      ? opaque('min', ascendingKey(key.term, key.node), output.term)
      : opaque('subquery', output.term);
  }

  private addRelation(item: Node | undefined, optional = false): void {
    if (!item) return;
    if ('JoinExpr' in item) {
      const { larg, rarg, jointype, quals } = item.JoinExpr;
      this.addRelation(larg, optional || jointype === 'JOIN_FULL' || jointype === 'JOIN_RIGHT');
      this.addRelation(rarg, optional || jointype === 'JOIN_FULL' || jointype === 'JOIN_LEFT');
      if (quals && jointype === 'JOIN_INNER') this.joinConditions.push(quals);
    } else if ('RangeVar' in item) {
      this.relations.push({ ...this.readTableOrCte(item.RangeVar), optional });
    } else if ('RangeSubselect' in item) {
      const { subquery, alias, lateral } = item.RangeSubselect;
      const relations = lateral ? this.visibleRelations() : this.outer.relations;
      const relation = this.readSubquery(subquery, { relations }, alias?.aliasname, alias?.colnames);
      this.relations.push({ ...relation, optional });
    } else {
      this.relations.push({ alias: '', outputs: [] });
    }
  }

  private readTableOrCte(node: RangeVar): Relation {
    const { schemaname, relname = '', alias } = node;
    const name = alias?.aliasname ?? relname;
    const index = schemaname ? -1 : this.outer.ctes.findLastIndex((cte) => cte.ctename === relname);
    const cte = this.outer.ctes[index];
    if (cte) {
      const ctes = this.outer.ctes.slice(0, index);
      const columns = alias?.colnames ?? cte.aliascolnames;
      return { ...this.readSubquery(cte.ctequery, { ctes }, name, columns), cte };
    }
    const table = this.outer.findTable(schemaname, relname);
    if (!table) return { alias: name, outputs: [] };
    const use = { table, node };
    const isOneRow = this.equatesWithParameter(name, table.key?.join());
    const columns = tableColumns(use).map((each) =>
      isOneRow ? { ...each, term: withFixedVectors(each.term) } : each,
    );
    return { alias: name, use, outputs: renameColumns(columns, alias?.colnames) };
  }

  private equatesWithParameter(alias: string, column: string | undefined): boolean {
    const clauses = [this.select.whereClause, this.select.fromClause];
    const nested = new Set(findNodes(findNodes(clauses, 'SelectStmt'), 'A_Expr'));
    return findNodes(clauses, 'A_Expr')
      .filter((each) => !nested.has(each))
      .some(({ name, lexpr, rexpr }) => {
        const [named, qualifier = alias] = namesOf(
          lexpr && 'ColumnRef' in lexpr ? lexpr.ColumnRef.fields : [],
        ).reverse();
        const isParameter = withoutCasts(readTerm(rexpr, unknownTerm)).kind === 'parameter';
        return lastNameOf(name) === '=' && isParameter && qualifier === alias && named === (column ?? '');
      });
  }

  private readSubquery(
    query: Node | undefined,
    outer: Partial<OuterNames>,
    alias = '',
    columns?: Node[],
  ): Relation {
    if (!query || !('SelectStmt' in query)) return { alias, outputs: [] };
    const level = new QueryLevel(query.SelectStmt, { ...this.outer, ...outer });
    return { alias, level, outputs: renameColumns(level.outputs, columns) };
  }

  private readOutputs(): OutputColumn[] {
    if (this.select.larg) {
      return (this.relations[0]?.outputs ?? []).map(({ name }, index) => ({
        name,
        term: opaque('union', ...this.relations.flatMap(({ outputs }) => outputs[index]?.term ?? [])),
      }));
    }
    const hasManyRows = (this.select.valuesLists?.length ?? 0) > 1;
    return hasManyRows ? [] : readSelectList(this.select, this.relations, (node) => this.term(node));
  }
}

/** Parses a source that must hold exactly one SELECT. */
export function parseSelect(source: Source, findTable: FindTable): { script: Script; level: QueryLevel } {
  const script = parseScript(source);
  const [first, second] = script.statements;
  const help = "give the application's one SELECT";
  if (!first) throw errorAt(source, 0, 'there is no statement here', help);
  if (second) {
    const cause = 'there is more than one statement here';
    throw errorAt(source, second.start, cause, `${help}; a SET belongs under settings`);
  }
  if (!('SelectStmt' in first.node) || first.node.SelectStmt.intoClause) {
    throw errorAt(source, first.start, 'this statement is not a plain SELECT', help);
  }
  return { script, level: QueryLevel.of(first.node.SelectStmt, findTable) };
}

/** Reads the result columns of a SELECT, with stars expanded, or those of the first row of a VALUES list. */
export function readSelectList(
  { targetList = [], valuesLists = [] }: SelectStmt,
  relations: readonly Pick<Relation, 'alias' | 'outputs'>[],
  read: (node: Node | undefined) => Term,
): OutputColumn[] {
  const [row] = valuesLists;
  if (row && 'List' in row) {
    return (row.List.items ?? []).map((item, index) => ({ name: `column${index + 1}`, term: read(item) }));
  }
  return targetList.flatMap((item) => {
    const target = 'ResTarget' in item ? item.ResTarget : {};
    const { name, val } = target;
    const qualifier = starQualifier(val);
    if (qualifier === undefined) return { name: name ?? defaultColumnName(val), term: read(val), target };
    return relations
      .filter(({ alias }) => !qualifier || alias === qualifier)
      .flatMap(({ outputs }) => outputs);
  });
}

/** In ORDER BY, a number or a bare name refers to an output column. Returns that column's index, or -1. */
export function sortedOutputIndex(key: Node | undefined, outputs: readonly NamedTerm[]): number {
  if (key && 'A_Const' in key) return Number(readConstant(key.A_Const).value) - 1;
  const names = key && 'ColumnRef' in key ? namesOf(key.ColumnRef.fields) : [];
  return names.length === 1 ? outputs.findIndex(({ name }) => name === names[0]) : -1;
}

export function tableColumns(use: TableUse): NamedTerm[] {
  return use.table.columns.map((column) => ({ name: column.name, term: { kind: 'column', use, column } }));
}

/** Applies a list of column aliases, as in `AS t (a, b)`. */
export function renameColumns(outputs: readonly OutputColumn[], aliases: Node[] | undefined): OutputColumn[] {
  const names = namesOf(aliases);
  return outputs.map((output, index) => ({ ...output, name: names[index] ?? output.name }));
}

function withFixedVectors(term: Term): Term {
  if (!columnsIn(term).some(({ column }) => isVectorColumn(column))) return term;
  return mapColumns(term, (each) => (isVectorColumn(each.column) ? { ...each, isFixed: true } : undefined));
}

function defaultColumnName(node: Node | undefined): string {
  if (node && 'TypeCast' in node) return defaultColumnName(node.TypeCast.arg);
  if (node && 'FuncCall' in node) return lastNameOf(node.FuncCall.funcname);
  return (node && 'ColumnRef' in node ? namesOf(node.ColumnRef.fields).at(-1) : undefined) ?? '?column?';
}
