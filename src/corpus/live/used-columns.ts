import type { ColumnRef, Node, ResTarget, SelectStmt } from 'libpg-query';
import {
  findNodes,
  lastNameOf,
  namesOf,
  parseExpression,
  parseScript,
  type Catalog,
  type Column,
  type Table,
} from '../../sql/index.js';

/**
 * Collects the tables and columns that decide which rows some SQL returns. A column that is only returned is not
 * included. Columns are matched by name and are not resolved, so when in doubt this finds too many.
 */
export class UsedColumns {
  /** Each table that is read, and how often the SQL names it. */
  readonly tables = new Map<Table, number>();
  private readonly references: { qualifier: string | undefined; name: string }[] = [];
  /** The tables that each alias may stand for. Null for an alias that also stands for a subquery, a CTE or a view. */
  private readonly aliases = new Map<string, Table[] | null>();
  /** Output columns with an alias. Their expressions count only once something refers to the alias. */
  private outputs: ResTarget[] = [];
  private readonly visited = new Set<object>();

  constructor(
    private readonly catalog: Catalog,
    private readonly searchPath: readonly string[],
    private readonly policiesOf: (table: Table) => readonly string[],
  ) {}

  add(tree: unknown): void {
    this.walk(tree);
    for (;;) {
      const used = this.outputs.filter(({ name }) => this.references.some((each) => each.name === name));
      if (used.length === 0) return;
      this.outputs = this.outputs.filter((each) => !used.includes(each));
      this.walk(used);
    }
  }

  columnsOf(table: Table): Column[] {
    const names = this.references.flatMap(({ qualifier, name }) => {
      const isWholeRow = qualifier === undefined && this.aliases.get(name)?.includes(table);
      const isColumn = [...this.tables.keys()].some(({ columns }) =>
        columns.some((each) => each.name === name),
      );
      if (isWholeRow && !isColumn) return table.columns.map((each) => each.name);
      return (this.aliases.get(qualifier ?? '')?.includes(table) ?? true) ? name : [];
    });
    return table.columns.filter(({ name }) => names.includes(name));
  }

  private walk(tree: unknown, outputsDecide = false): void {
    if (typeof tree !== 'object' || tree === null) return;
    const node = tree as Node;
    if ('ColumnRef' in node) this.addReference(node.ColumnRef);
    else if ('RangeVar' in node) {
      const { schemaname, relname = '', alias } = node.RangeVar;
      this.addRelation(relname, alias?.aliasname ?? relname, schemaname);
    } else if ('SubLink' in node) {
      this.walk(node.SubLink.testexpr);
      this.walk(node.SubLink.subselect, node.SubLink.subLinkType !== 'EXISTS_SUBLINK');
    } else if ('SelectStmt' in node) this.walkSelect(node.SelectStmt, outputsDecide);
    else {
      if ('RangeSubselect' in node) this.aliases.set(node.RangeSubselect.alias?.aliasname ?? '', null);
      if ('FuncCall' in node) this.addFunction(lastNameOf(node.FuncCall.funcname));
      if ('JoinExpr' in node) {
        for (const each of node.JoinExpr.usingClause ?? []) this.addReference({ fields: [each] });
      }
      for (const child of Object.values(tree)) this.walk(child);
    }
  }

  private walkSelect({ targetList = [], larg, rarg, ...clauses }: SelectStmt, outputsDecide: boolean): void {
    const { sortClause, groupClause = [], distinctClause = [], op, all } = clauses;
    // UNION and a plain DISTINCT compare all output columns, so all of them decide which rows are returned.
    const comparesAll =
      (op !== 'SETOP_NONE' && !all) || distinctClause.some((each) => Object.keys(each).length === 0);
    const ordinals = [
      ...findNodes(sortClause, 'SortBy').map(({ node }) => node),
      ...groupClause,
      ...distinctClause,
    ].map((key) => (key && 'A_Const' in key ? key.A_Const.ival?.ival : undefined));
    this.walk(clauses);
    for (const side of [larg, rarg]) if (side) this.walkSelect(side, outputsDecide || comparesAll);
    targetList.forEach((target, index) => {
      if (outputsDecide || comparesAll || ordinals.includes(index + 1)) this.walk(target);
      else {
        if ('ResTarget' in target && target.ResTarget.name) this.outputs.push(target.ResTarget);
        // A subquery in the select list is part of the statement's work, so its tables need rows.
        this.walk(findNodes(target, 'SubLink').map(({ subselect }) => subselect));
      }
    });
  }

  private addReference({ fields = [] }: ColumnRef): void {
    const [name, qualifier] = namesOf(fields).reverse();
    if (name !== undefined) this.references.push({ qualifier, name });
  }

  private addRelation(name: string, alias: string, schema?: string): void {
    const named = this.catalog.tables.filter(
      (each) => each.name === name && each.schema === (schema ?? each.schema),
    );
    const onPath = named.filter((each) => this.searchPath.includes(each.schema));
    const tables = onPath.length > 0 ? onPath : named;
    const known = this.aliases.get(alias);
    this.aliases.set(alias, known === null || tables.length === 0 ? null : [...(known ?? []), ...tables]);
    for (const table of tables) {
      this.tables.set(table, 1 + (this.tables.get(table) ?? 0));
      if (this.isFirstVisit(table)) {
        this.walk(this.policiesOf(table).map((text) => parseExpression(text).node));
      }
    }
    for (const view of this.catalog.views.filter((each) => each.name === name && this.isFirstVisit(each))) {
      this.walk(parseScript({ file: name, text: view.body }).statements);
    }
  }

  /** A function's body may be PL/pgSQL and is not parsed, so each word in it counts as a column, a table and a function. */
  private addFunction(name: string): void {
    for (const { body } of this.catalog.helpers.filter(
      (each) => each.name === name && this.isFirstVisit(each),
    )) {
      const words = [...body.matchAll(/"([^"]+)"|[\p{L}\d_$]+/gu)].map(
        ([word, quoted]) => quoted ?? word.toLowerCase(),
      );
      for (const word of new Set(words)) {
        this.references.push({ qualifier: undefined, name: word });
        this.addRelation(word, '');
        this.addFunction(word);
      }
      this.aliases.set('', null);
    }
  }

  private isFirstVisit(item: object): boolean {
    return !this.visited.has(item) && Boolean(this.visited.add(item));
  }
}
