// Reduces a SELECT to its `NormalForm`. Unlike `QueryLevel`, which only finds the way to a search, it drops
// nothing that could change the rows.
import type { JoinExpr, Node, RangeVar, SelectStmt, SubLink } from 'libpg-query';
import { at, VECTOR_TYPES } from '../../core/index.js';
import { readSelectList, renameColumns, sortedOutputIndex, tableColumns } from '../search/query-level.js';
import { conjunctTexts, whereSpans } from '../syntax/extents.js';
import {
  aggregatesIn,
  findNodes,
  lastNameOf,
  namesOf,
  ownCtes,
  parseCondition,
  type Script,
} from '../syntax/parse.js';
import { textOf } from '../syntax/source.js';
import { distancesIn, isNearestFirst } from '../terms/ranking.js';
import {
  ascendingKey,
  columnsIn,
  compound,
  opaque,
  qualifiedColumnName,
  type NamedTerm,
  type Term,
} from '../terms/term.js';
import {
  addCondition,
  addForm,
  addOpaqueSource,
  emptyForm,
  formToTerm,
  type NormalForm,
} from './normal-form.js';
import {
  ExpressionNormalizer,
  isZeroOrAbsent,
  resolveInNamespace,
  type Namespace,
  type NamespaceItem,
  type NormalizedSubquery,
  type SchemaEnvironment,
  type SecuredTable,
} from './normalize-expression.js';

/** `excluded` is an inner SELECT that is compared separately. A fixed placeholder stands for it. */
export function normalizeSelect(
  script: Script,
  select: SelectStmt,
  environment: SchemaEnvironment,
  excluded?: SelectStmt,
): NormalForm {
  const form = emptyForm();
  // The outermost LIMIT only picks among the rows, and measuring shows whether it picks the right ones.
  const unlimited = { ...select, limitCount: undefined, limitOffset: undefined };
  const namespace = { relations: [], ctes: [], insidePolicies: [], script };
  new SelectNormalizer(environment, excluded).addSelect(unlimited, namespace, form);
  return form;
}

/** Each `add` method adds a part of a statement to the form `into`, and returns the names that it provides. */
class SelectNormalizer {
  private readonly expressions: ExpressionNormalizer;

  constructor(
    private readonly environment: SchemaEnvironment,
    private readonly excluded: SelectStmt | undefined,
  ) {
    this.expressions = new ExpressionNormalizer(environment, (select, outer) =>
      this.readSubquery(select, outer),
    );
  }

  /**
   * A SELECT that passes rows on one by one adds its tables and conditions. One that combines rows is opaque.
   */
  addSelect(select: SelectStmt, outer: Namespace, into: NormalForm): NamespaceItem {
    if (select === this.excluded) {
      return { alias: '', outputs: [], row: addOpaqueSource(into, opaque('search'), 'the search') };
    }
    const own = emptyForm();
    const items: NamespaceItem[] = [];
    const base = withCtes(outer, select);
    for (const item of select.fromClause ?? []) {
      items.push(...this.addFromItem(item, withItems(base, items), base, own));
    }
    const namespace = withItems(base, items);
    for (const node of conjunctNodes(select.whereClause)) {
      this.addFilter(node, namespace, own, writtenCondition(node, select, namespace));
    }

    const arms = [select.larg, select.rarg].flatMap((arm) => (arm ? this.readSubquery(arm, base) : []));
    const outputs =
      arms[0]?.outputs ?? readSelectList(select, items, (node) => this.expressions.term(node, namespace));
    const values = outputs.map(({ term }) => term);
    const keys = (select.sortClause ?? []).map((key) => this.readSortKey(key, outputs, namespace));
    // Without ORDER BY, a window function among the outputs may still sort by distance.
    const sortTerms = keys[0] ? [keys[0]] : values.filter(({ kind }) => kind === 'opaque');
    const vectors = sortTerms.flatMap(distancesIn).flatMap(({ stored }) => columnsIn(stored));
    own.sortedBy.push(...vectors.map(qualifiedColumnName));

    const { groupClause, havingClause, distinctClause, valuesLists = [], op, all } = select;
    const { limitCount, limitOffset, limitOption } = select;
    const isOrdered = keys[0] ? isNearestFirst(keys[0]) : this.keepsOrder(select, items, namespace);
    const hasOtherLimit = !isOrdered && (limitCount !== undefined || !isZeroOrAbsent(limitOffset));
    const combinesRows = Boolean(
      groupClause ?? havingClause ?? distinctClause ?? aggregatesIn(select)[0] ?? arms[0] ?? valuesLists[1],
    );
    const wholeSelect = () => {
      const { rows, localize } = formToTerm(own);
      const limits = hasOtherLimit ? { limitCount, limitOffset, option: limitOption } : {};
      const clauses = { groupClause, havingClause, distinctClause, valuesLists, op, all, ...limits };
      const parts = [
        this.expressions.verbatim(clauses, namespace),
        ...(hasOtherLimit || distinctClause
          ? keys.map((key, index) => opaque(sortOptions(select, index), key))
          : []),
        ...(combinesRows ? values : []),
        ...arms.map((arm) => opaque('arm', arm.rows, ...arm.outputs.map(({ term }) => term))),
      ];
      return opaque('select', rows, ...parts.map(localize));
    };

    if (combinesRows) {
      const text = 'a grouping, DISTINCT or UNION with the conditions inside it';
      const names = outputs.map(({ name }) => name);
      return { alias: '', outputs: columnsOfRow(addOpaqueSource(into, wholeSelect(), text), names) };
    }
    addForm(into, own);
    if (hasOtherLimit) {
      // Being picked by the LIMIT is one more condition on the rows. One column stands for each table's row.
      const rows = own.members.map(({ use }) => at(tableColumns(use), 0).term);
      const term = opaque('picked by', wholeSelect(), ...rows);
      into.conditions.push({ term, text: 'a LIMIT that does not go by distance' });
    }
    return { alias: '', outputs, isOrdered, row: items.find(({ row }) => row)?.row };
  }

  /** Whether a SELECT without ORDER BY inherits nearest-first order from its windows or its only source. */
  private keepsOrder(select: SelectStmt, items: readonly NamespaceItem[], namespace: Namespace): boolean {
    if (select.groupClause ?? select.distinctClause ?? select.windowClause) return false;
    const windows = findNodes(select.targetList, 'FuncCall').filter(
      ({ over }) => over?.orderClause ?? over?.partitionClause,
    );
    return windows.length > 0
      ? windows.every((FuncCall) => isNearestFirst(this.expressions.term({ FuncCall }, namespace)))
      : items.length === 1 && at(items, 0).isOrdered === true;
  }

  private readSubquery(select: SelectStmt, outer: Namespace): NormalizedSubquery {
    const own = emptyForm();
    const { outputs } = this.addSelect(select, outer, own);
    const { rows, localize } = formToTerm(own);
    const isConstant = own.members.length + own.conditions.length === 0;
    return { rows, isConstant, outputs: outputs.map(({ name, term }) => ({ name, term: localize(term) })) };
  }

  private readSortKey(key: Node, outputs: readonly NamedTerm[], namespace: Namespace): Term {
    const sortBy = 'SortBy' in key ? key.SortBy : {};
    const output = outputs[sortedOutputIndex(sortBy.node, outputs)];
    return ascendingKey(output?.term ?? this.expressions.term(sortBy.node, namespace), sortBy);
  }

  /** A LATERAL item or a function sees the names in `lateral`. Any other item sees those in `base`. */
  private addFromItem(
    item: Node | undefined,
    lateral: Namespace,
    base: Namespace,
    into: NormalForm,
  ): NamespaceItem[] {
    if (!item) return [];
    if ('JoinExpr' in item) {
      const items = this.addJoin(item.JoinExpr, lateral, base, into);
      const { alias } = item.JoinExpr;
      return alias
        ? [withAlias({ alias: '', outputs: items.flatMap(({ outputs }) => outputs) }, alias)]
        : items;
    }
    if ('RangeVar' in item) {
      return [withAlias(this.addRelation(item.RangeVar, base, into), item.RangeVar.alias)];
    }
    const { subquery, alias, lateral: isLateral } = 'RangeSubselect' in item ? item.RangeSubselect : {};
    if (subquery && 'SelectStmt' in subquery) {
      return [withAlias(this.addSelect(subquery.SelectStmt, isLateral ? lateral : base, into), alias)];
    }
    const name = lastNameOf(findNodes(item, 'FuncCall')[0]?.funcname);
    const definition = this.expressions.verbatim(item, lateral);
    const row = addOpaqueSource(into, definition, `the rows of ${name || 'an item in FROM'}`);
    const functionAlias = 'RangeFunction' in item ? item.RangeFunction.alias : undefined;
    return [withAlias({ alias: name, outputs: [], row }, functionAlias)];
  }

  private addJoin(join: JoinExpr, lateral: Namespace, base: Namespace, into: NormalForm): NamespaceItem[] {
    const { jointype, quals } = join;
    const [first, second] = jointype === 'JOIN_RIGHT' ? [join.rarg, join.larg] : [join.larg, join.rarg];
    const leftForm = emptyForm();
    const rightForm = emptyForm();
    const left = this.addFromItem(first, lateral, base, leftForm);
    const right = this.addFromItem(second, withItems(lateral, left), base, rightForm);
    const namespace = withItems(base, [...left, ...right]);
    for (const node of conjunctNodes(quals)) this.addFilter(node, namespace, rightForm);
    for (const term of usingConditions(join, left, right)) addCondition(rightForm, term);
    if (jointype === 'JOIN_INNER') {
      addForm(into, leftForm);
      addForm(into, rightForm);
      return [...left, ...right];
    }

    const text = `the outer join to ${right.map(({ alias }) => alias).join(', ')}`;
    const nullable = addNullableSide(leftForm, rightForm, right, text);
    if (jointype === 'JOIN_FULL') return addNullableSide(into, leftForm, [...left, ...nullable], text);
    addForm(into, leftForm);
    return [...left, ...nullable];
  }

  /** Adds a CTE, a table or a view. A view, like a recursive CTE inside itself, is opaque. */
  private addRelation(node: RangeVar, namespace: Namespace, into: NormalForm): NamespaceItem {
    const { schemaname, relname: alias = '' } = node;
    const found = schemaname ? undefined : namespace.ctes.findLast(({ cte }) => cte.ctename === alias);
    const query = found?.cte.ctequery;
    if (found?.namespace && query && 'SelectStmt' in query) {
      const item = this.addSelect(query.SelectStmt, found.namespace, into);
      return withAlias(item, { aliasname: alias, colnames: found.cte.aliascolnames });
    }
    const table = found ? undefined : this.environment.findTable(schemaname, alias);
    if (table) return this.addTable(table, node, namespace, into);

    const definition = opaque(`${alias} ${this.environment.fingerprint(alias)}`);
    const row = addOpaqueSource(into, definition, `the rows of ${alias}`);
    const columns = found ? undefined : this.environment.viewColumns(alias);
    const outputs = (columns ?? []).map((name) => ({ name, term: opaque(name, row) }));
    return { alias, outputs, row: columns ? undefined : row };
  }

  /** Adds a table and its policies. A generated column, unless it is a vector, is read as its expression. */
  private addTable(table: SecuredTable, node: RangeVar, outer: Namespace, into: NormalForm): NamespaceItem {
    const { name: alias, sqlName } = table;
    const use = { table, node };
    const identity = node.inh ? sqlName : `ONLY ${sqlName}`;
    into.members.push({ use, identity, text: `the join to ${alias}`, isJoined: true });
    const namespaceWith = (outputs: readonly NamedTerm[]): Namespace => ({
      relations: [[{ alias, outputs }]],
      ctes: [],
      insidePolicies: [...outer.insidePolicies, sqlName],
    });
    const stored = tableColumns(use);
    const outputs = table.columns.map(({ name, type, generated }, index) => {
      if (!generated || [...VECTOR_TYPES, 'bit'].includes(type)) return at(stored, index);
      const term = this.expressions.term(parseCondition(generated), namespaceWith(stored));
      return { name, term: ['text', 'bool'].includes(type) ? term : compound('cast', type, term) };
    });
    if (outer.insidePolicies.includes(sqlName)) return { alias, outputs };

    const policies = emptyForm();
    for (const text of table.conditions.flatMap((each) => conjunctTexts(each))) {
      this.addFilter(parseCondition(text), namespaceWith(outputs), policies, text);
    }
    const conditions = policies.conditions.map(({ term, text }) => ({ term, text: `the policy ${text}` }));
    addForm(into, { ...policies, conditions });
    return { alias, outputs };
  }

  /** A subquery that must find a row is read as a join, so that the two ways to write it compare equal. */
  private addFilter(node: Node | undefined, namespace: Namespace, into: NormalForm, text?: string): void {
    const { subselect, testexpr, operName } = (node && asSemiJoin(node)) ?? {};
    if (!subselect || !('SelectStmt' in subselect)) {
      addCondition(into, this.expressions.term(node, namespace), text);
      return;
    }
    const own = emptyForm();
    const [output] = this.addSelect(subselect.SelectStmt, namespace, own).outputs;
    addForm(into, { ...own, members: own.members.map((member) => ({ ...member, isJoined: false })) });
    if (!testexpr) return;
    const tested = this.expressions.term(testexpr, namespace);
    const value = output?.term ?? this.expressions.verbatim(subselect, namespace);
    addCondition(into, compound('operator', lastNameOf(operName) || '=', tested, value), text);
  }
}

/** Adds an outer join's nullable side as one opaque source, and returns its items as seen from outside. */
function addNullableSide(
  into: NormalForm,
  side: NormalForm,
  items: readonly NamespaceItem[],
  text: string,
): NamespaceItem[] {
  const { rows, localize } = formToTerm(side);
  const row = addOpaqueSource(into, opaque('optional', rows), text);
  const orNull = (term: Term) => opaque('or null', row, localize(term));
  return items.map((item) => ({
    alias: item.alias,
    outputs: item.outputs.map(({ name, term }) => ({ name, term: orNull(term) })),
    row: item.row && orNull(item.row),
  }));
}

/** Recognises EXISTS, and a test of one value with IN, ANY or `= ANY (ARRAY(SELECT ...))` over a subquery. */
function asSemiJoin(node: Node): SubLink | undefined {
  if ('SubLink' in node) {
    const { subLinkType, testexpr } = node.SubLink;
    const isAny = subLinkType === 'ANY_SUBLINK' && testexpr && !('RowExpr' in testexpr);
    return isAny || subLinkType === 'EXISTS_SUBLINK' ? node.SubLink : undefined;
  }
  const { kind, name, lexpr, rexpr } = 'A_Expr' in node ? node.A_Expr : {};
  const link = kind === 'AEXPR_OP_ANY' && rexpr && 'SubLink' in rexpr ? rexpr.SubLink : undefined;
  return link?.subLinkType === 'ARRAY_SUBLINK' ? { ...link, testexpr: lexpr, operName: name } : undefined;
}

/** The equalities that USING or NATURAL stands for. */
function usingConditions(
  { usingClause, isNatural }: JoinExpr,
  left: NamespaceItem[],
  right: NamespaceItem[],
): Term[] {
  const columnNames = (items: NamespaceItem[]) =>
    items.flatMap(({ outputs }) => outputs.map(({ name }) => name));
  const shared = columnNames(right).filter((name) => columnNames(left).includes(name));
  return (isNatural ? shared : namesOf(usingClause)).map((name) => {
    const reference = { fields: [{ String: { sval: name } }] };
    return compound('operator', '=', ...[left, right].map((side) => resolveInNamespace(reference, side)));
  });
}

function withItems(namespace: Namespace, items: readonly NamespaceItem[]): Namespace {
  return { ...namespace, relations: [items, ...namespace.relations] };
}

function withCtes(outer: Namespace, select: SelectStmt): Namespace {
  let namespace = outer;
  for (const cte of ownCtes(select)) {
    const inner = select.withClause?.recursive
      ? { ...namespace, ctes: [...namespace.ctes, { cte }] }
      : namespace;
    namespace = { ...namespace, ctes: [...namespace.ctes, { cte, namespace: inner }] };
  }
  return namespace;
}

function withAlias(item: NamespaceItem, alias: RangeVar['alias']): NamespaceItem {
  const outputs =
    item.outputs.length === 0 && item.row
      ? columnsOfRow(item.row, namesOf(alias?.colnames))
      : renameColumns(item.outputs, alias?.colnames);
  return { ...item, alias: alias?.aliasname ?? item.alias, outputs };
}

/** The columns of an opaque source are identified by position, so that their names do not matter. */
function columnsOfRow(row: Term, names: readonly string[]): NamedTerm[] {
  return names.map((name, index) => ({ name, term: opaque(`column ${index}`, row) }));
}

/** The NULLS and USING options of one sort key, as text. */
function sortOptions({ sortClause = [] }: SelectStmt, index: number): string {
  const key = at(sortClause, index);
  const { sortby_nulls = '', useOp } = 'SortBy' in key ? key.SortBy : {};
  return `${sortby_nulls} ${lastNameOf(useOp)}`;
}

function conjunctNodes(node: Node | undefined): Node[] {
  if (!node) return [];
  const isAnd = 'BoolExpr' in node && node.BoolExpr.boolop === 'AND_EXPR';
  return isAnd ? (node.BoolExpr.args ?? []).flatMap(conjunctNodes) : [node];
}

/** The user's text for one of the conditions in a WHERE clause, on one line. */
function writtenCondition(node: Node, select: SelectStmt, { script }: Namespace): string | undefined {
  const [{ location = -1 } = {}] = Object.values(node) as { location?: number }[];
  const span =
    script && whereSpans(script, select).find(({ start, end }) => start <= location && location < end);
  return span && textOf(script.source, span).replace(/\s+/g, ' ');
}
