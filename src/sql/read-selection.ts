// Reads a SELECT as a `Selection`. Unlike `Level`, it drops nothing that could change the rows:
// whatever it does not understand becomes an opaque term that holds the whole construct.
import type { JoinExpr, Node, RangeVar, SelectStmt, SubLink } from 'libpg-query';
import { at, VECTOR_TYPES } from '../core/index.js';
import { splitClauses, splitConjuncts } from './clauses.js';
import { defaultName } from './level.js';
import {
  aliased,
  inside,
  usingConditions,
  withCtes,
  type NameScope,
  type SchemaEnvironment,
  type ScopeOutput,
  type ScopeRelation,
  type SecuredTable,
} from './name-scope.js';
import { lastNameOf } from './nodes.js';
import { aggregatesIn } from './obstacles.js';
import { findNodes, namesOf, type Script } from './parse.js';
import { distancesIn, isNearestFirst } from './ranking.js';
import { ascending, ExpressionReader, isZeroConstant, type Subquery } from './read-expression.js';
import { readConstant } from './read-term.js';
import { parseCondition } from './search.js';
import {
  addCondition,
  addWhole,
  columnName,
  emptySelection,
  enclose,
  include,
  type NormalForm,
} from './selection.js';
import { textOf } from './source.js';
import { columnsIn, compound, opaque, type Term } from './term.js';
import { conjunctTexts } from './tokens.js';

/** `setAside` is a SELECT inside the statement that is compared by itself, and so is not read. */
export function normalizeSelect(
  script: Script,
  select: SelectStmt,
  environment: SchemaEnvironment,
  setAside?: SelectStmt,
): NormalForm {
  const selection = emptySelection();
  // The outermost LIMIT only picks among the rows, and measuring shows whether it picks the right ones.
  const unlimited = { ...select, limitCount: undefined, limitOffset: undefined };
  new Reader(environment, setAside).select(
    unlimited,
    { relations: [], ctes: [], securing: [], script },
    selection,
  );
  return selection;
}

class Reader {
  private readonly expressions: ExpressionReader;

  constructor(
    private readonly environment: SchemaEnvironment,
    private readonly setAside: SelectStmt | undefined,
  ) {
    this.expressions = new ExpressionReader(environment, (select, scope) => this.subquery(select, scope));
  }

  /** Adds a SELECT to a selection: its own tables and conditions if it passes rows on one by one, or else itself as a whole. */
  select(select: SelectStmt, outer: NameScope, into: NormalForm): ScopeRelation {
    if (select === this.setAside) {
      return { alias: '', outputs: [], row: addWhole(into, opaque('search'), 'the search') };
    }
    const own = emptySelection();
    const relations: ScopeRelation[] = [];
    const base = withCtes(select, outer);
    for (const item of select.fromClause ?? []) {
      relations.push(...this.from(item, inside(base, relations), base, own));
    }
    const scope = inside(base, relations);
    for (const node of conjunctNodes(select.whereClause)) {
      this.condition(node, scope, own, writtenAs(node, select, scope));
    }

    const arms = [select.larg, select.rarg].flatMap((arm) => (arm ? this.subquery(arm, base) : []));
    const outputs = arms[0]?.outputs ?? this.outputs(select, scope);
    const keys = (select.sortClause ?? []).map((key) => this.sortKey(key, outputs, scope));
    const ranked = (
      keys[0] ? [keys[0]] : outputs.map(({ term }) => term).filter(({ kind }) => kind === 'opaque')
    )
      .flatMap(distancesIn)
      .flatMap(({ stored }) => columnsIn(stored));
    own.sortedBy.push(...ranked.map(columnName));

    const {
      limitCount,
      limitOffset,
      groupClause,
      havingClause,
      distinctClause,
      valuesLists = [],
      op,
      all,
    } = select;
    const isOrdered = keys[0] ? isNearestFirst(keys[0]) : this.keepsOrder(select, relations, scope);
    const isCut = !isOrdered && (limitCount !== undefined || !isZeroConstant(limitOffset));
    const isMerged = Boolean(
      groupClause ?? havingClause ?? distinctClause ?? aggregatesIn(select)[0] ?? arms[0] ?? valuesLists[1],
    );
    const passed = { alias: '', outputs, isOrdered, row: relations.find(({ row }) => row)?.row };
    if (!isCut && !isMerged) {
      include(into, own);
      return passed;
    }

    const { rows, localize } = enclose(own);
    const cut = isCut ? { limitCount, limitOffset, option: select.limitOption } : {};
    const parts = [
      this.expressions.verbatim(
        { groupClause, havingClause, distinctClause, valuesLists, op, all, ...cut },
        scope,
      ),
      ...(isCut || distinctClause ? keys.map((key, index) => opaque(sortOptions(select, index), key)) : []),
      ...(isMerged ? outputs.map(({ term }) => term) : []),
      ...arms.map((arm) => opaque('arm', arm.rows, ...arm.outputs.map(({ term }) => term))),
    ];
    const whole = opaque('select', rows, ...parts.map(localize));
    if (!isMerged) {
      // Its rows meet its conditions, and are among those that it picks.
      const picked = own.members.map(({ use }): Term => ({
        kind: 'column',
        use,
        column: at(use.table.columns, 0),
      }));
      include(into, own);
      into.conditions.push({
        term: opaque('picked by', whole, ...picked),
        text: 'a LIMIT that does not go by distance',
      });
      return passed;
    }
    const row = addWhole(into, whole, 'a grouping, DISTINCT or UNION with the conditions inside it');
    return {
      alias: '',
      outputs: outputs.map(({ name }, index) => ({ name, term: opaque(`column ${index}`, row) })),
    };
  }

  /** Without ORDER BY, rows come as its windows sort them, or else as its only source gives them. */
  private keepsOrder(select: SelectStmt, relations: readonly ScopeRelation[], scope: NameScope): boolean {
    if (select.groupClause ?? select.distinctClause ?? select.windowClause) return false;
    const windows = findNodes(select.targetList, 'FuncCall').filter(
      ({ over }) => over?.orderClause ?? over?.partitionClause,
    );
    return windows.length > 0
      ? windows.every((FuncCall) => isNearestFirst(this.expressions.term({ FuncCall }, scope)))
      : relations.length === 1 && at(relations, 0).isOrdered === true;
  }

  private subquery(select: SelectStmt, scope: NameScope): Subquery {
    const own = emptySelection();
    const { outputs } = this.select(select, scope, own);
    const { rows, localize } = enclose(own);
    const isConstant = own.members.length + own.conditions.length === 0;
    return { rows, isConstant, outputs: outputs.map(({ name, term }) => ({ name, term: localize(term) })) };
  }

  /** `lateral` is what a LATERAL item can see, and `base` what any other can. */
  private from(
    item: Node | undefined,
    lateral: NameScope,
    base: NameScope,
    into: NormalForm,
  ): ScopeRelation[] {
    if (!item) return [];
    if ('JoinExpr' in item) {
      const relations = this.join(item.JoinExpr, lateral, base, into);
      const { alias } = item.JoinExpr;
      return alias
        ? [aliased({ alias: '', outputs: relations.flatMap(({ outputs }) => outputs) }, alias)]
        : relations;
    }
    if ('RangeVar' in item) return [aliased(this.named(item.RangeVar, base, into), item.RangeVar.alias)];
    const { subquery, alias, lateral: isLateral } = 'RangeSubselect' in item ? item.RangeSubselect : {};
    if (subquery && 'SelectStmt' in subquery) {
      return [aliased(this.select(subquery.SelectStmt, isLateral ? lateral : base, into), alias)];
    }
    const name = lastNameOf(findNodes(item, 'FuncCall')[0]?.funcname);
    const row = addWhole(
      into,
      this.expressions.verbatim(item, lateral),
      `the rows of ${name || 'an item in FROM'}`,
    );
    const given = 'RangeFunction' in item ? item.RangeFunction.alias : undefined;
    return [aliased({ alias: name, outputs: [], row }, given)];
  }

  private join(join: JoinExpr, lateral: NameScope, base: NameScope, into: NormalForm): ScopeRelation[] {
    const { jointype, quals } = join;
    const [first, second] = jointype === 'JOIN_RIGHT' ? [join.rarg, join.larg] : [join.larg, join.rarg];
    const [kept, optional] = [emptySelection(), emptySelection()];
    const left = this.from(first, lateral, base, kept);
    const right = this.from(second, inside(lateral, left), base, optional);
    const scope = inside(base, [...left, ...right]);
    for (const node of conjunctNodes(quals)) this.condition(node, scope, optional);
    for (const term of usingConditions(join, left, right)) addCondition(optional, term);
    if (jointype === 'JOIN_INNER') {
      include(into, kept);
      include(into, optional);
      return [...left, ...right];
    }

    const text = `the outer join to ${right.map(({ alias }) => alias).join(', ')}`;
    const nullable = addOptional(kept, optional, right, text);
    if (jointype === 'JOIN_FULL') return addOptional(into, kept, [...left, ...nullable], text);
    include(into, kept);
    return [...left, ...nullable];
  }

  private named(node: RangeVar, scope: NameScope, into: NormalForm): ScopeRelation {
    const { schemaname, relname: alias = '' } = node;
    const found = schemaname ? undefined : scope.ctes.findLast(({ cte }) => cte.ctename === alias);
    const query = found?.cte.ctequery;
    if (found?.scope && query && 'SelectStmt' in query) {
      return aliased(this.select(query.SelectStmt, found.scope, into), {
        aliasname: alias,
        colnames: found.cte.aliascolnames,
      });
    }
    const table = found ? undefined : this.environment.findTable(schemaname, alias);
    if (table) return this.table(table, node, scope, into);

    const row = addWhole(
      into,
      opaque(`${alias} ${this.environment.fingerprint(alias)}`),
      `the rows of ${alias}`,
    );
    const columns = found ? undefined : this.environment.viewColumns(alias);
    const outputs = (columns ?? []).map((name) => ({ name, term: opaque(name, row) }));
    return { alias, outputs, row: columns ? undefined : row };
  }

  private table(
    table: SecuredTable,
    node: RangeVar,
    { securing }: NameScope,
    into: NormalForm,
  ): ScopeRelation {
    const { name: alias, sqlName } = table;
    const use = { table, node };
    const identity = node.inh ? sqlName : `ONLY ${sqlName}`;
    into.members.push({ use, identity, text: `the join to ${alias}`, isJoined: true });
    const scopeOf = (outputs: readonly ScopeOutput[]): NameScope => ({
      relations: [[{ alias, outputs }]],
      ctes: [],
      securing: [...securing, sqlName],
    });
    const stored = table.columns.map((column): ScopeOutput => ({
      name: column.name,
      term: { kind: 'column', use, column },
    }));
    const outputs = table.columns.map(({ name, type, generated }, index) => {
      if (!generated || [...VECTOR_TYPES, 'bit'].includes(type)) return at(stored, index);
      const term = this.expressions.term(parseCondition(generated), scopeOf(stored));
      return { name, term: ['text', 'bool'].includes(type) ? term : compound('cast', type, term) };
    });

    const policies = emptySelection();
    for (const text of securing.includes(sqlName)
      ? []
      : table.conditions.flatMap((each) => conjunctTexts(each))) {
      this.condition(parseCondition(text), scopeOf(outputs), policies, text);
    }
    const conditions = policies.conditions.map(({ term, text }) => ({ term, text: `the policy ${text}` }));
    include(into, { ...policies, conditions });
    return { alias, outputs };
  }

  /** A subquery that must find a row is read as a join, so that the two ways to write it compare equal. */
  private condition(node: Node | undefined, scope: NameScope, into: NormalForm, text?: string): void {
    const { subselect, testexpr, operName } = (node && semiJoinIn(node)) ?? {};
    if (!subselect || !('SelectStmt' in subselect)) {
      addCondition(into, this.expressions.term(node, scope), text);
      return;
    }
    const own = emptySelection();
    const [output] = this.select(subselect.SelectStmt, scope, own).outputs;
    include(into, { ...own, members: own.members.map((member) => ({ ...member, isJoined: false })) });
    if (!testexpr) return;
    const sides = [
      this.expressions.term(testexpr, scope),
      output?.term ?? this.expressions.verbatim(subselect, scope),
    ];
    addCondition(into, compound('operator', lastNameOf(operName) || '=', ...sides), text);
  }

  private outputs({ targetList = [], valuesLists = [] }: SelectStmt, scope: NameScope): ScopeOutput[] {
    const [row] = valuesLists;
    if (row && 'List' in row) {
      return (row.List.items ?? []).map((item, index) => ({
        name: `column${index + 1}`,
        term: this.expressions.term(item, scope),
      }));
    }
    return targetList.flatMap((item) => {
      const { name, val } = 'ResTarget' in item ? item.ResTarget : {};
      if (!val || !('ColumnRef' in val) || findNodes(val, 'A_Star').length === 0) {
        return { name: name ?? defaultName(val), term: this.expressions.term(val, scope) };
      }
      const alias = lastNameOf(val.ColumnRef.fields);
      return at(scope.relations, 0)
        .filter((relation) => !alias || relation.alias === alias)
        .flatMap(({ outputs }) => outputs);
    });
  }

  /** In ORDER BY, a number or a bare name means an output column first. */
  private sortKey(key: Node, outputs: readonly ScopeOutput[], scope: NameScope): Term {
    const sortBy = 'SortBy' in key ? key.SortBy : {};
    const { node } = sortBy;
    const names = node && 'ColumnRef' in node ? namesOf(node.ColumnRef.fields) : [];
    const output =
      node && 'A_Const' in node
        ? outputs[Number(readConstant(node.A_Const).value) - 1]
        : outputs.find(({ name }) => names.length === 1 && name === names[0]);
    return ascending(output?.term ?? this.expressions.term(node, scope), sortBy);
  }
}

/** Adds the side of an outer join that may have no row, and returns its relations as they look from outside. */
function addOptional(
  into: NormalForm,
  side: NormalForm,
  relations: readonly ScopeRelation[],
  text: string,
): ScopeRelation[] {
  const { rows, localize } = enclose(side);
  const row = addWhole(into, opaque('optional', rows), text);
  const seen = (term: Term) => opaque('or null', row, localize(term));
  return relations.map((relation) => ({
    alias: relation.alias,
    outputs: relation.outputs.map(({ name, term }) => ({ name, term: seen(term) })),
    row: relation.row && seen(relation.row),
  }));
}

/** EXISTS, IN or ANY over a subquery, or `= ANY (ARRAY(SELECT ...))`, for one value. */
function semiJoinIn(node: Node): SubLink | undefined {
  if ('SubLink' in node) {
    const { subLinkType, testexpr } = node.SubLink;
    const isAny = subLinkType === 'ANY_SUBLINK' && testexpr && !('RowExpr' in testexpr);
    return isAny || subLinkType === 'EXISTS_SUBLINK' ? node.SubLink : undefined;
  }
  const { kind, name, lexpr, rexpr } = 'A_Expr' in node ? node.A_Expr : {};
  const link = kind === 'AEXPR_OP_ANY' && rexpr && 'SubLink' in rexpr ? rexpr.SubLink : undefined;
  return link?.subLinkType === 'ARRAY_SUBLINK' ? { ...link, testexpr: lexpr, operName: name } : undefined;
}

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

/** The text of one of the conditions in a WHERE clause. */
function writtenAs(node: Node, select: SelectStmt, { script }: NameScope): string | undefined {
  const [{ location = -1 } = {}] = Object.values(node) as { location?: number }[];
  const tokens = script && splitClauses(script, select).WHERE?.slice(1);
  const span = tokens && splitConjuncts(tokens).find(({ start, end }) => start <= location && location < end);
  return span && textOf(script.source, span).replace(/\s+/g, ' ');
}
