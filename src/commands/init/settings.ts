// The settings that policies and filters read, and what each must be for a probe to see its scope.
import type { FuncCall, Node } from 'libpg-query';
import { groupBy, uniqueBy } from '../../core/index.js';
import { printAsScope, resolveScope } from '../../postgres/index.js';
import {
  equalitySides,
  findNodes,
  helpersNamed,
  literal,
  namesOf,
  parseExpression,
  readConstant,
  uncastNode,
  WideRow,
  type HelperFunction,
  type JoinContext,
} from '../../sql/index.js';
import type { DraftEntry, DraftSetting } from './draft.js';
import { wordPattern } from './find-statements.js';

interface Reading {
  readonly name: string;
  /** Without it set, the statement fails. */
  readonly isRequired: boolean;
}

/** A setting, or a path into its JSON, and the scope that it is compared with. */
interface Match {
  readonly name: string;
  readonly path: readonly string[];
  readonly scope: string;
}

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
    // A helper that is too long to read through, and is handed the column.
    ...findNodes(conditions, 'FuncCall').map((FuncCall) => [{ FuncCall }, FuncCall.args?.[0]]),
  ];
  const matches = bothWays(comparisons).flatMap(([side, other]): Match[] => {
    const [setting] = readingsIn(uncastNode(side), helpers);
    const scope = setting && readingsIn(other, helpers).length === 0 ? printAsScope(other, row) : undefined;
    return setting && scope
      ? [{ name: setting.name, path: pathIn(side, setting.name), scope: resolveScope(scope, context).label }]
      : [];
  });

  const settings: Record<string, DraftEntry<DraftSetting>> = {};
  for (const { name } of readingsIn(conditions, helpers).filter(({ isRequired }) => isRequired)) {
    settings[name] = { value: '0', guess: 'it is read, and nothing shows what it should be' };
  }
  for (const [side, other] of bothWays(conditions.map(equalitySides))) {
    const [[setting], constant] = [readingsIn(side, helpers), uncastNode(other)];
    const value = constant && 'A_Const' in constant ? readConstant(constant.A_Const).value : null;
    if (setting && value !== null) {
      settings[setting.name] = { value, guess: 'no row can be seen with another value' };
    }
  }
  // A joined table's policy often reads the same setting, and the searched table's own column is simpler.
  matches.sort((a, b) => Number(a.scope.includes('.')) - Number(b.scope.includes('.')));
  for (const own of groupBy(matches, ({ name }) => name)) {
    settings[own[0].name] = { value: { scope: scopeFor(own) }, guess: `it is compared with ${own[0].scope}` };
  }
  return settings;
}

function bothWays(pairs: readonly (Node | undefined)[][]): (Node | undefined)[][] {
  return pairs.flatMap(([left, right]) =>
    left && right
      ? [
          [left, right],
          [right, left],
        ]
      : [],
  );
}

/** The application's own settings that an expression reads, itself or through helper functions. */
function readingsIn(tree: unknown, helpers: readonly HelperFunction[]): Reading[] {
  const readings = findNodes(tree, 'FuncCall').flatMap((call) => {
    const [name, missingOk] = namesOf(call.funcname).at(-1) === 'current_setting' ? (call.args ?? []) : [];
    if (name) return { name: stringIn(name), isRequired: !missingOk };
    return readingsBehind(call, helpers);
  });
  return readings.filter(({ name }) => name.includes('.'));
}

function readingsBehind(call: FuncCall, helpers: readonly HelperFunction[]): Reading[] {
  const reached = new Set(helpersNamed(call, helpers));
  for (const { body } of reached) {
    for (const helper of helpers) {
      if (new RegExp(`${wordPattern(helper.name)}\\s*\\(`, 'i').test(body)) reached.add(helper);
    }
  }
  return [...reached]
    .flatMap(({ body }) => [...body.matchAll(/current_setting\(\s*'([^']+)'[^,)]*(,?)/gi)])
    .map(([, name = '', comma]) => ({ name, isRequired: !comma }));
}

/** The keys in `claims -> 'a' ->> 'b'`, where it is this setting that holds the JSON. */
function pathIn(side: Node | undefined, setting: string): string[] {
  const steps = findNodes(side, 'A_Expr').filter(({ name }) => /^->>?$/.test(namesOf(name).join()));
  const own = steps.filter(({ lexpr }) =>
    findNodes(lexpr, 'A_Const').some((each) => each.sval?.sval === setting),
  );
  return own.reverse().map(({ rexpr }) => stringIn(rexpr));
}

function scopeFor(matches: readonly [Match, ...Match[]]): string {
  if (matches[0].path.length === 0) return matches[0].scope;
  const pairs = groupBy(
    uniqueBy(matches, ({ path }) => path.join()),
    ({ path }) => path[0],
  ).map(([first, ...others]) => {
    const below = (match: Match) => ({ ...match, path: match.path.slice(1) });
    return `${literal(first.path[0] ?? '')}, ${scopeFor([below(first), ...others.map(below)])}`;
  });
  return `jsonb_build_object(${pairs.join(', ')})`;
}

function stringIn(node: Node | undefined): string {
  return findNodes(node, 'A_Const')[0]?.sval?.sval ?? '';
}
