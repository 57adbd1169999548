import type { ColumnRef, CommonTableExpr, Node, RangeVar, ResTarget, SelectStmt, SortBy } from 'libpg-query';
import { lastNameOf } from './nodes.js';
import { findNodes, namesOf } from './parse.js';
import { readConstant, readTerm } from './read-term.js';
import { compound, unknownTerm, type TableShape, type TableUse, type Term } from './term.js';

export type FindTable = (schema: string | undefined, name: string) => TableShape | undefined;

export interface Output {
  readonly name: string;
  readonly term: Term;
  /** The item of the select list that it comes from, unless that is a star. */
  readonly target?: ResTarget;
}

/** What a SELECT reads: a table, a subquery, CTE or arm of a UNION, or (with neither) a view or function. */
export interface Relation {
  readonly alias: string;
  readonly outputs: readonly Output[];
  readonly use?: TableUse;
  readonly level?: QueryLevel;
  readonly cte?: CommonTableExpr;
  /** An outer join makes up rows that are not its own. */
  readonly optional?: boolean;
}

interface Surroundings {
  readonly findTable: FindTable;
  readonly ctes: readonly CommonTableExpr[];
  /** The relations that a LATERAL subquery can see. */
  readonly outer: readonly Relation[];
}

/** One SELECT of a statement, with the names that it can see. */
export class QueryLevel {
  readonly relations: Relation[] = [];
  /** The conditions of its inner joins. */
  readonly joinConditions: Node[] = [];
  readonly outputs: readonly Output[];
  /** The CTEs that it can read and that are defined outside it. */
  readonly inherited: readonly CommonTableExpr[];
  private readonly around: Surroundings;

  static of(select: SelectStmt, findTable: FindTable): QueryLevel {
    return new QueryLevel(select, { findTable, ctes: [], outer: [] });
  }

  private constructor(
    readonly select: SelectStmt,
    around: Surroundings,
  ) {
    const own = (select.withClause?.ctes ?? []).flatMap((cte) =>
      'CommonTableExpr' in cte ? cte.CommonTableExpr : [],
    );
    this.around = { ...around, ctes: [...around.ctes, ...own] };
    this.inherited = around.ctes;
    for (const item of select.fromClause ?? []) this.addRelation(item);
    for (const arm of [select.larg, select.rarg]) {
      if (arm) this.relations.push(this.nested({ SelectStmt: arm }, '', undefined, {}));
    }
    this.outputs = this.readOutputs();
  }

  term(node: Node | undefined): Term {
    return readTerm(
      node,
      (reference) => this.resolve(reference),
      (select) => this.scalar(select),
    );
  }

  /** The subqueries in its select list and WHERE clause. */
  subqueries(): Relation[] {
    const links = findNodes([this.select.targetList, this.select.whereClause], 'SubLink');
    const inner = new Set(
      findNodes(
        links.map(({ subselect }) => subselect),
        'SubLink',
      ),
    );
    const outer = [...this.relations, ...this.around.outer];
    return links
      .filter((link) => !inner.has(link))
      .map(({ subselect }) => this.nested(subselect, '', undefined, { outer }));
  }

  /** Whether it gives exactly one row, made of parameters and constants. */
  isConstant(): boolean {
    const { whereClause, op, valuesLists = [] } = this.select;
    const isPlain = !whereClause && op === 'SETOP_NONE' && valuesLists.length <= 1;
    return isPlain && this.relations.every(({ level }) => level?.isConstant());
  }

  /** Its sort keys. With a LIMIT and no ORDER BY, rows come in the order of its one window, if that ranks them. */
  sortKeys(): { node: SortBy; term: Term }[] {
    const { sortClause, limitCount, targetList } = this.select;
    const written = (sortClause ?? []).flatMap((key) => ('SortBy' in key ? key.SortBy : []));
    if (written.length > 0 || !limitCount) {
      return written.map((node) => ({ node, term: this.sortTerm(node.node) }));
    }
    const windows = findNodes(targetList, 'FuncCall').filter(({ over }) => over);
    const terms = windows.map((FuncCall) => this.term({ FuncCall }));
    return terms
      .filter((term) => terms.length === 1 && 'name' in term && term.name === 'rank')
      .map((term) => ({ node: {}, term }));
  }

  /** In ORDER BY, a number or a bare name means an output column first. */
  sortTerm(node: Node | undefined): Term {
    return this.outputs[this.sortedOutput(node)]?.term ?? this.term(node);
  }

  /** The index of the output that a sort key names, or -1. */
  sortedOutput(node: Node | undefined): number {
    if (node && 'A_Const' in node) return Number(readConstant(node.A_Const).value) - 1;
    const names = node && 'ColumnRef' in node ? namesOf(node.ColumnRef.fields) : [];
    return names.length === 1 ? this.outputs.findIndex((output) => output.name === names[0]) : -1;
  }

  private scalar(select: SelectStmt): Term | undefined {
    const level = new QueryLevel(select, {
      ...this.around,
      outer: [...this.relations, ...this.around.outer],
    });
    const [output] = level.outputs;
    if (output && level.isConstant()) return compound('opaque', 'scalar', output.term);
    // What a subquery reads from a CTE still stands for the table's rows.
    if (!output || !level.relations.some(({ cte }) => cte)) return undefined;
    const [first] = select.limitCount ? level.sortKeys() : [];
    if (!first) return compound('opaque', 'subquery', output.term);
    const key = first.node.sortby_dir === 'SORTBY_DESC' ? compound('operator', '-', first.term) : first.term;
    return compound('opaque', 'min', key, output.term);
  }

  private resolve(reference: ColumnRef): Term {
    const [name, alias] = namesOf(reference.fields).reverse();
    const found = [...this.relations, ...this.around.outer]
      .filter((relation) => alias === undefined || relation.alias === alias)
      .flatMap((relation) => relation.outputs)
      .find((output) => output.name === name);
    return found?.term ?? unknownTerm();
  }

  private addRelation(item: Node | undefined, optional = false): void {
    if (!item) return;
    if ('JoinExpr' in item) {
      const { larg, rarg, jointype, quals } = item.JoinExpr;
      this.addRelation(larg, optional || jointype === 'JOIN_FULL' || jointype === 'JOIN_RIGHT');
      this.addRelation(rarg, optional || jointype === 'JOIN_FULL' || jointype === 'JOIN_LEFT');
      if (quals && jointype === 'JOIN_INNER') this.joinConditions.push(quals);
    } else if ('RangeVar' in item) {
      this.relations.push({ ...this.namedRelation(item.RangeVar), optional });
    } else if ('RangeSubselect' in item) {
      const { subquery, alias, lateral } = item.RangeSubselect;
      const outer = [...(lateral ? this.relations : []), ...this.around.outer];
      this.relations.push({
        ...this.nested(subquery, alias?.aliasname ?? '', alias?.colnames, { outer }),
        optional,
      });
    } else {
      this.relations.push({ alias: '', outputs: [] });
    }
  }

  private namedRelation(node: RangeVar): Relation {
    const { schemaname, relname = '', alias } = node;
    const name = alias?.aliasname ?? relname;
    const index = schemaname ? -1 : this.around.ctes.findLastIndex((cte) => cte.ctename === relname);
    const cte = this.around.ctes[index];
    if (cte) {
      const ctes = this.around.ctes.slice(0, index);
      return { ...this.nested(cte.ctequery, name, alias?.colnames ?? cte.aliascolnames, { ctes }), cte };
    }
    const table = this.around.findTable(schemaname, relname);
    if (!table) return { alias: name, outputs: [] };
    const use = { table, node };
    const outputs = table.columns.map((column) => ({
      name: column.name,
      term: { kind: 'column', use, column } as const,
    }));
    return { alias: name, use, outputs: renamed(outputs, alias?.colnames) };
  }

  private nested(
    query: Node | undefined,
    alias: string,
    names: Node[] | undefined,
    around: Partial<Surroundings>,
  ) {
    if (!query || !('SelectStmt' in query)) return { alias, outputs: [] };
    const level = new QueryLevel(query.SelectStmt, { ...this.around, ...around });
    return { alias, level, outputs: renamed(level.outputs, names) };
  }

  private readOutputs(): Output[] {
    if (this.select.larg) {
      return (this.relations[0]?.outputs ?? []).map(({ name }, index) => ({
        name,
        term: compound('opaque', '', ...this.relations.flatMap(({ outputs }) => outputs[index]?.term ?? [])),
      }));
    }
    const [row, ...moreRows] = this.select.valuesLists ?? [];
    if (row && 'List' in row && moreRows.length === 0) {
      return (row.List.items ?? []).map((item, index) => ({
        name: `column${index + 1}`,
        term: this.term(item),
      }));
    }
    return (this.select.targetList ?? []).flatMap((item) => {
      const target = 'ResTarget' in item ? item.ResTarget : {};
      const { name, val } = target;
      if (val && 'ColumnRef' in val && findNodes(val, 'A_Star').length > 0) {
        const alias = namesOf(val.ColumnRef.fields).at(-1);
        return this.relations
          .filter((each) => !alias || each.alias === alias)
          .flatMap((each) => each.outputs);
      }
      return { name: name ?? defaultName(val), term: this.term(val), target };
    });
  }
}

function renamed(outputs: readonly Output[], aliases: Node[] | undefined): Output[] {
  const names = namesOf(aliases);
  return outputs.map((output, index) => ({ ...output, name: names[index] ?? output.name }));
}

export function defaultName(node: Node | undefined): string {
  if (node && 'TypeCast' in node) return defaultName(node.TypeCast.arg);
  if (node && 'FuncCall' in node) return lastNameOf(node.FuncCall.funcname);
  return (node && 'ColumnRef' in node ? namesOf(node.ColumnRef.fields).at(-1) : undefined) ?? '?column?';
}
