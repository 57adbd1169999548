import type { ColumnRef, SelectStmt } from 'libpg-query';
import { AdvisorError, at, VECTOR_TYPES } from '../../core/index.js';
import { findTable, type Catalog, type Table } from '../catalog.js';
import { splitClauses } from '../clauses.js';
import { QueryLevel, type Relation } from '../level.js';
import { lastNameOf } from '../nodes.js';
import { isCorrelated } from '../obstacles.js';
import { findNodes, type Script } from '../parse.js';
import { printTerm } from '../print.js';
import type { Search } from '../search.js';
import {
  columnsIn,
  compound,
  mapTerm,
  parametersIn,
  unknownTerm,
  withoutScalars,
  type TableUse,
  type Term,
} from '../term.js';
import { conjunctTexts } from '../tokens.js';
import { flatColumnNamed, flatName, parseExpression, ROW_PRESENT_COLUMN, SEARCHED_MENTION } from './flat.js';
import {
  flatten,
  NotFollowed,
  type FlatCondition,
  type FlatNames,
  type Opened,
  type Subqueries,
} from './flatten.js';
import { joinsOf } from './from-clause.js';
import { firstOutput, isPlain } from './select-parts.js';

/** One mention of a table, in a FROM clause of the statement, of a policy or of a function that they call. */
export interface TableMention {
  readonly table: Table;
  readonly alias: string;
  /** A scalar subquery fails if it finds more than one row. */
  readonly by: 'join' | 'subquery' | 'scalar subquery';
  readonly inStatement: boolean;
}

export interface JoinContext {
  readonly search: Search;
  readonly catalog: Catalog;
  readonly searchPath: readonly string[];
}

/** The tables on the way to a search, and all that is asked of their rows. */
export class WideRow implements Subqueries {
  /** The searched table first. However often that is named, it is one mention. */
  readonly mentions: TableMention[];
  readonly conditions: FlatCondition[] = [];
  readonly helpers;
  private readonly numbers = new Map<TableUse, number>();
  /** A subquery is parsed by itself, and a CTE that it reads stands in another text. */
  private readonly scripts = new Map<SelectStmt, Script>();
  /** Those on the far side of an outer join. */
  private readonly nullable = new Set<number>();

  constructor(
    private readonly around: JoinContext,
    private readonly policiesOf: (table: Table) => readonly string[],
  ) {
    const { script, steps, column } = around.search;
    this.helpers = around.catalog.helpers;
    this.mentions = [
      {
        table: column.use.table as Table,
        alias: steps.at(-1)?.through.alias ?? '',
        by: 'join',
        inStatement: true,
      },
    ];
    const ctes = steps.flatMap(({ level }) => level.select.withClause?.ctes ?? []);
    const outside: FlatNames = { column: () => undefined, searchPath: around.searchPath, ctes, within: [] };
    this.numbers.set(column.use, SEARCHED_MENTION);
    // A LATERAL search reads tables of the steps above it, so those must be known first.
    for (const { level, through } of steps.some(isCorrelated) ? steps : steps.toReversed()) {
      this.conditions.push(...this.read(script, level, this.inside(level, outside), 'join', through));
    }
    this.conditions.push(...this.policies(SEARCHED_MENTION, outside));
  }

  open(script: Script, select: SelectStmt, outside: FlatNames, isScalar: boolean): Opened {
    if (select.larg ?? select.groupClause ?? select.havingClause ?? select.valuesLists) {
      throw new NotFollowed();
    }
    const ctes = [...outside.ctes, ...(select.withClause?.ctes ?? [])];
    const level = QueryLevel.of({ ...select, withClause: { ctes } }, (schema, name) =>
      findTable(this.around.catalog, outside.searchPath, schema, name),
    );
    if (level.relations.some(({ use, level }) => !use && !isPlain(level))) throw new NotFollowed();
    const names = this.inside(level, { ...outside, ctes });
    const conditions = this.read(script, level, names, isScalar ? 'scalar subquery' : 'subquery');
    return { output: firstOutput(script, select), conditions, names };
  }

  private read(
    script: Script,
    level: QueryLevel,
    names: FlatNames,
    by: TableMention['by'],
    through?: Relation,
  ): FlatCondition[] {
    for (const select of findNodes(script.statements, 'SelectStmt')) this.scripts.set(select, script);
    const { conditions: joins, optional } = joinsOf(script, level, through);
    const conditions = level.relations.flatMap((relation) => {
      const outer = optional.has(relation);
      if (relation.use) {
        return this.mention(relation, relation.use, names, by).map((each) => ({ ...each, outer }));
      }
      const inner = relation === through || outer || level.select.larg ? undefined : relation.level;
      return isPlain(inner)
        ? this.read(this.scripts.get(inner.select) ?? script, inner, this.inside(inner, names), by)
        : [];
    });

    for (const { on, outer } of joins) {
      const own = typeof on === 'string' ? this.conditionsOf(on, names) : [this.using(on)];
      conditions.push(...own.map((each) => ({ ...each, outer })));
    }
    for (const { use } of optional) this.nullable.add((use && this.numbers.get(use)) ?? SEARCHED_MENTION);
    const where = conjunctTexts(script.source.text, splitClauses(script, level.select).WHERE?.slice(1) ?? []);
    return [
      ...conditions,
      ...where.flatMap((text) => (this.isFloor(text, level) ? [] : this.conditionsOf(text, names))),
    ];
  }

  private mention(
    { alias }: Relation,
    use: TableUse,
    names: FlatNames,
    by: TableMention['by'],
  ): FlatCondition[] {
    const table = use.table as Table;
    const number =
      table === at(this.mentions, SEARCHED_MENTION).table
        ? SEARCHED_MENTION
        : this.mentions.push({ table, alias, by, inStatement: names.within.length === 0 }) - 1;
    this.numbers.set(use, number);
    if (number === SEARCHED_MENTION) return [];
    const present = {
      text: `the join to ${table.name}`,
      sql: flatName(number, ROW_PRESENT_COLUMN),
      outer: false,
    };
    return [present, ...this.policies(number, names)];
  }

  private policies(number: number, { within, bypassesPolicies }: FlatNames): FlatCondition[] {
    const { table } = at(this.mentions, number);
    if (bypassesPolicies === true || within.includes(table)) return [];
    const column = ({ fields }: ColumnRef) => {
      const place = flatColumnNamed(table, number, lastNameOf(fields));
      return place.column < 0 ? undefined : flatName(number, place.column);
    };
    // Postgres printed them for the sandbox's own search path.
    const names: FlatNames = { column, searchPath: ['public'], ctes: [], within: [...within, table] };
    return this.policiesOf(table)
      .flatMap((policy) => conjunctTexts(policy))
      .flatMap((text) => this.conditionsOf(text, names));
  }

  private conditionsOf(text: string, names: FlatNames): FlatCondition[] {
    const [known, hoisted] = [this.mentions.length, [] as FlatCondition[]];
    try {
      const sql = flatten(text, names, this, hoisted);
      return [...hoisted, { text, sql, outer: false }];
    } catch (error) {
      if (!(error instanceof NotFollowed || error instanceof AdvisorError)) throw error;
      this.mentions.length = known;
      return [{ text, sql: undefined, outer: false }];
    }
  }

  private using(sides: readonly Term[]): FlatCondition {
    const term = compound('operator', '=', ...sides);
    return { text: printTerm(term) ?? 'USING', sql: this.print(term), outer: false };
  }

  private inside(level: QueryLevel, outside: FlatNames): FlatNames {
    return {
      ...outside,
      column: (ColumnRef) => this.print(level.term({ ColumnRef })) ?? outside.column(ColumnRef),
    };
  }

  private print(term: Term): string | undefined {
    const renamed = mapTerm(withoutScalars(term), (each) => {
      if (each.kind !== 'column') return undefined;
      const number = this.numbers.get(each.use);
      if (number === undefined) return unknownTerm();
      const name = flatName(number, each.use.table.columns.indexOf(each.column)).slice(1, -1);
      return { ...each, column: { ...each.column, name } };
    });
    const sql = printTerm(renamed);
    const number = term.kind === 'column' ? this.numbers.get(term.use) : undefined;
    const mayBeAbsent = number !== undefined && number !== SEARCHED_MENTION && this.nullable.has(number);
    return (
      sql && `(${mayBeAbsent ? `CASE WHEN ${flatName(number, ROW_PRESENT_COLUMN)} THEN ${sql} END` : sql})`
    );
  }

  /** A condition on the distance is met by where the vectors lie, and not by other values. */
  private isFloor(text: string, level: QueryLevel): boolean {
    const term = level.term(parseExpression(text).node);
    const { use, column } = this.around.search.column;
    const isVector = (type: string) => type === column.type || VECTOR_TYPES.includes(type);
    return (
      parametersIn(term).length > 0 &&
      columnsIn(term).some((each) => each.use === use && isVector(each.column.type))
    );
  }
}
