// Guesses the role and the settings that a statement needs in order to see its scope's rows, from the row-level
// security policies and the filters that read settings.
import type { FuncCall, Node } from 'libpg-query';
import { escapeRegExp, groupBy, list, uniqueBy } from '../../core/index.js';
import { printAsScope, resolveScope, type Database } from '../../postgres/index.js';
import {
  equalitySides,
  findNodes,
  helpersNamed,
  lastNameOf,
  literal,
  namesOf,
  parseExpression,
  readConstant,
  uncastNode,
  WideRow,
  type HelperFunction,
  type JoinContext,
  type Table,
} from '../../sql/index.js';
import type { DraftEntry, DraftSetting } from './draft.js';

/** A call of `current_setting`. */
interface SettingRead {
  readonly name: string;
  /** Whether the statement fails if the setting is not set, as it does without the `missing_ok` argument. */
  readonly isRequired: boolean;
}

/** A setting, or a path into the JSON that it holds, and the scope that it is compared with. */
interface ScopeComparison {
  readonly name: string;
  readonly path: readonly string[];
  readonly scope: string;
}

/**
 * Lists the roles that may read a table, are subject to its policies, and have a policy that lets them see rows.
 * The role that is likeliest to be the application's comes first.
 */
const READERS = `
  SELECT r.rolname AS name
  FROM pg_roles r, pg_class c, LATERAL (
    SELECT bool_or(r.oid = ANY (polroles)) AS named, bool_or(pg_get_expr(polqual, polrelid) = 'true') AS unfiltered
    FROM pg_policy WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND polpermissive AND EXISTS (
      SELECT FROM unnest(polroles) AS role WHERE CASE WHEN role = 0 THEN true ELSE pg_has_role(r.oid, role, 'USAGE') END)
  ) AS policy
  WHERE c.oid = $1 AND r.rolname !~ '^pg_' AND NOT r.rolsuper AND NOT r.rolbypassrls AND policy.named IS NOT NULL
    AND has_any_column_privilege(r.oid, c.oid, 'SELECT') AND has_schema_privilege(r.oid, c.relnamespace, 'USAGE')
    AND (c.relforcerowsecurity OR NOT pg_has_role(r.oid, c.relowner, 'USAGE'))
    -- On a shared server, a grant to PUBLIC reaches other projects' roles too.
    AND EXISTS (SELECT FROM pg_shdepend s JOIN pg_database d ON d.oid = s.dbid
                WHERE d.datname = current_database() AND s.refclassid = 'pg_authid'::regclass
                  AND pg_has_role(r.oid, s.refobjid, 'USAGE'))
  ORDER BY policy.unfiltered, r.rolname ~* 'admin|migrat|owner|anon|report|analy', NOT policy.named,
    r.rolname !~* 'app|api|authenticated', r.rolname`;

/** The guess for a setting that must have a value, if nothing shows which. */
export const UNKNOWN_SETTING = '0';

/**
 * Guesses a value for each setting that the conditions read. A comparison with a scope wins over one with a
 * constant, and a required setting with neither gets 0.
 */
export function guessSettings(
  context: JoinContext,
  underPolicies: boolean,
): Record<string, DraftEntry<DraftSetting>> {
  const { helpers } = context.catalog;
  const row = new WideRow(context, ({ policies }) => (underPolicies ? policies : []));
  const conditions = row.conditions.flatMap(({ sql, text }) => parseExpression(sql ?? text).node ?? []);
  const comparisons = [
    ...findNodes(conditions, 'A_Expr').map((A_Expr) => equalitySides({ A_Expr })),
    ...findNodes(conditions, 'SubLink').map((SubLink) => equalitySides({ SubLink })),
    // A helper function that could not be inlined is taken to compare its setting with its first argument.
    ...findNodes(conditions, 'FuncCall').map((FuncCall) => [{ FuncCall }, FuncCall.args?.[0]]),
  ];
  const matches = bothWays(comparisons).flatMap(([side, other]): ScopeComparison[] => {
    const [setting] = findSettingReads(uncastNode(side), helpers);
    if (!setting || findSettingReads(other, helpers).length > 0) return [];
    const { name } = setting;
    const scope = printAsScope(other, row);
    return scope ? [{ name, path: findJsonPath(side, name), scope: resolveScope(scope, context).label }] : [];
  });

  const settings: Record<string, DraftEntry<DraftSetting>> = {};
  for (const { name } of findSettingReads(conditions, helpers).filter(({ isRequired }) => isRequired)) {
    settings[name] = {
      value: UNKNOWN_SETTING,
      guess: 'the search reads this setting, and init could not tell its value',
    };
  }
  for (const [side, other] of bothWays(conditions.map(equalitySides))) {
    const [setting] = findSettingReads(side, helpers);
    const constant = uncastNode(other);
    const value = constant && 'A_Const' in constant ? readConstant(constant.A_Const).value : null;
    if (setting && value !== null) {
      settings[setting.name] = { value, guess: 'no row can be seen with another value' };
    }
  }
  // Columns of the searched table come first. A joined table's policy often reads the same setting, less directly.
  matches.sort((a, b) => Number(a.scope.includes('.')) - Number(b.scope.includes('.')));
  for (const own of groupBy(matches, ({ name }) => name)) {
    const [{ name, scope }] = own;
    settings[name] = { value: { scope: scopeExpression(own) }, guess: `it is compared with ${scope}` };
  }
  return settings;
}

/** The role with which the application most likely reads these tables, if any of them has a policy. */
export async function guessRole(
  database: Database,
  tables: readonly Table[],
): Promise<DraftEntry<string> | undefined> {
  for (const table of tables.filter(({ policies }) => policies.length > 0)) {
    const readers = await database.query<{ name: string }>(READERS, [table.oid]);
    const [value, ...others] = readers.map(({ name }) => name);
    const also = others.length > 0 ? `, as can ${list(others.slice(0, 3))}` : '';
    if (value !== undefined) return { value, guess: `it can read ${table.name} under its policies${also}` };
  }
  return undefined;
}

/** Whether some table's policies filter rows, and no role is known that could read it under them. */
export async function lacksRole(database: Database, tables: readonly Table[]): Promise<boolean> {
  const secured = await database.query<{ oid: number }>('SELECT oid FROM pg_class WHERE relrowsecurity');
  const bound = tables.filter(
    (table) => secured.some(({ oid }) => oid === table.oid) && table.policies.some((each) => each !== 'true'),
  );
  return bound.length > 0 && !(await guessRole(database, bound));
}

/** Each complete pair in both orders, since a setting can be on either side of a comparison. */
function bothWays(pairs: readonly (Node | undefined)[][]): [Node, Node][] {
  const ordered: [Node, Node][] = [];
  for (const [left, right] of pairs) {
    if (left && right) ordered.push([left, right], [right, left]);
  }
  return ordered;
}

/** The custom settings (those with a dot) that an expression reads, directly or through helper functions. */
function findSettingReads(tree: unknown, helpers: readonly HelperFunction[]): SettingRead[] {
  const reads = findNodes(tree, 'FuncCall').flatMap((call) => {
    const [name, missingOk] = lastNameOf(call.funcname) === 'current_setting' ? (call.args ?? []) : [];
    if (name) return { name: firstString(name), isRequired: !missingOk };
    return findReadsInHelpers(call, helpers);
  });
  return reads.filter(({ name }) => name.includes('.'));
}

function findReadsInHelpers(call: FuncCall, helpers: readonly HelperFunction[]): SettingRead[] {
  const reached = new Set(helpersNamed(call, helpers));
  for (const { body } of reached) {
    for (const helper of helpers) {
      if (new RegExp(String.raw`(?<!\w)${escapeRegExp(helper.name)}\s*\(`, 'i').test(body)) {
        reached.add(helper);
      }
    }
  }
  return [...reached]
    .flatMap(({ body }) => [...body.matchAll(/current_setting\(\s*'([^']+)'[^,)]*(,?)/gi)])
    .map(([, name = '', comma]) => ({ name, isRequired: !comma }));
}

/** The keys in an expression such as `claims -> 'a' ->> 'b'`, if the JSON comes from this setting. */
function findJsonPath(side: Node | undefined, setting: string): string[] {
  const steps = findNodes(side, 'A_Expr').filter(({ name }) => /^->>?$/.test(namesOf(name).join()));
  const own = steps.filter(({ lexpr }) =>
    findNodes(lexpr, 'A_Const').some((each) => each.sval?.sval === setting),
  );
  return own.reverse().map(({ rexpr }) => firstString(rexpr));
}

/** The scope expression for one setting: the scope itself, or a JSON object with each scope at its path. */
function scopeExpression(matches: readonly [ScopeComparison, ...ScopeComparison[]]): string {
  if (matches[0].path.length === 0) return matches[0].scope;
  const pairs = groupBy(
    uniqueBy(matches, ({ path }) => path.join()),
    ({ path }) => path[0],
  ).map(([first, ...others]) => {
    const below = (match: ScopeComparison) => ({ ...match, path: match.path.slice(1) });
    return `${literal(first.path[0] ?? '')}, ${scopeExpression([below(first), ...others.map(below)])}`;
  });
  return `jsonb_build_object(${pairs.join(', ')})`;
}

function firstString(node: Node | undefined): string {
  return findNodes(node, 'A_Const')[0]?.sval?.sval ?? '';
}
