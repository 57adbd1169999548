// What each name stands for at one place in a statement that is read as a `Selection`.
import type { ColumnRef, CommonTableExpr, JoinExpr, RangeVar, SelectStmt } from 'libpg-query';
import { namesOf, type Script } from './parse.js';
import { compound, opaque, type ColumnShape, type TableShape, type Term } from './term.js';

/** What the names in a statement stand for, in one version of a schema. */
export interface SchemaEnvironment {
  findTable(schema: string | undefined, name: string): SecuredTable | undefined;
  viewColumns(name: string): readonly string[] | undefined;
  /** Text that differs whenever a function, view or setting of this name does. Empty for a built-in. */
  fingerprint(name: string): string;
  parameter(number: number): Term;
  readonly role: string;
}

export interface SecuredTable extends TableShape {
  readonly sqlName: string;
  readonly columns: readonly (ColumnShape & { readonly generated?: string | null })[];
  /** What row-level security asks of each row. */
  readonly conditions: readonly string[];
}

export interface ScopeOutput {
  readonly name: string;
  readonly term: Term;
}

export interface ScopeRelation {
  readonly alias: string;
  readonly outputs: readonly ScopeOutput[];
  /** Set where its columns are not known, as for a function. */
  readonly row?: Term;
  /** Whether its rows come nearest first. */
  readonly isOrdered?: boolean;
}

export interface NameScope {
  /** Those of the innermost SELECT first. */
  readonly relations: readonly (readonly ScopeRelation[])[];
  /** A CTE has no `scope` inside itself. */
  readonly ctes: readonly { readonly cte: CommonTableExpr; readonly scope?: NameScope }[];
  /** The tables whose policies are being read. */
  readonly securing: readonly string[];
  /** Absent inside a policy. */
  readonly script?: Script;
}

export function resolve({ fields }: ColumnRef, { relations }: NameScope): Term {
  const [name = '', alias] = namesOf(fields).reverse();
  const visible = relations.flat().filter((relation) => alias === undefined || relation.alias === alias);
  const output = visible.flatMap(({ outputs }) => outputs).find((each) => each.name === name);
  if (output) return output.term;
  // It is a whole row, a system column, a column of a function or a function's variable.
  const rows = visible.flatMap((relation) => {
    const whole = relation.alias === name || alias !== undefined ? relation.outputs[0]?.term : undefined;
    return relation.row ?? whole ?? [];
  });
  return opaque(name, ...rows);
}

export function usingConditions(
  { usingClause, isNatural }: JoinExpr,
  left: readonly ScopeRelation[],
  right: readonly ScopeRelation[],
): Term[] {
  const lefts = left.flatMap(({ outputs }) => outputs);
  const rights = right.flatMap(({ outputs }) => outputs);
  const shared = rights.map(({ name }) => name).filter((name) => lefts.some((each) => each.name === name));
  return (isNatural ? shared : namesOf(usingClause)).map((name) => {
    const sides = [left, right].map((relations) =>
      resolve({ fields: [{ String: { sval: name } }] }, { relations: [relations], ctes: [], securing: [] }),
    );
    return compound('operator', '=', ...sides);
  });
}

export function inside(scope: NameScope, relations: readonly ScopeRelation[]): NameScope {
  return { ...scope, relations: [relations, ...scope.relations] };
}

export function withCtes({ withClause }: SelectStmt, outer: NameScope): NameScope {
  return (withClause?.ctes ?? [])
    .flatMap((each) => ('CommonTableExpr' in each ? each.CommonTableExpr : []))
    .reduce((scope: NameScope, cte): NameScope => {
      const own = withClause?.recursive ? { ...scope, ctes: [...scope.ctes, { cte }] } : scope;
      return { ...scope, ctes: [...scope.ctes, { cte, scope: own }] };
    }, outer);
}

export function aliased(relation: ScopeRelation, alias: RangeVar['alias']): ScopeRelation {
  const names = namesOf(alias?.colnames);
  const { outputs, row } = relation;
  return {
    ...relation,
    alias: alias?.aliasname ?? relation.alias,
    outputs:
      outputs.length === 0 && row
        ? names.map((name, index) => ({ name, term: opaque(`column ${index}`, row) }))
        : outputs.map((output, index) => ({ ...output, name: names[index] ?? output.name })),
  };
}
