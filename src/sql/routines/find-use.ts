import type { FuncCall, RangeVar } from 'libpg-query';
import type { Routine } from '../catalog.js';
import { lastNameOf } from '../nodes.js';
import { findNodes, namesOf, type Script } from '../parse.js';
import { DISTANCE_PATTERN } from '../ranking.js';
import { readTerm } from '../read-term.js';
import { errorAt } from '../source.js';
import { unknownTerm } from '../term.js';
import type { KnownParameters } from './constants.js';
import type { RoutineCall } from './inline.js';

type Use = { readonly routine: Routine; readonly offset: number } & (
  RoutineCall | { readonly view: RangeVar }
);

/** The first function or view that a statement takes a distance or rows from, of those that have to do with vectors. */
export function findRoutineUse(
  script: Script,
  routines: readonly Routine[],
  path: readonly string[],
  known: KnownParameters,
): Use | undefined {
  const named = (schema: string | undefined, name: string | undefined) =>
    (schema === undefined ? path : [schema]).flatMap((each) =>
      routines.filter((routine) => routine.schema === each && routine.name === name),
    );

  const wrappers = routines.filter(isDistanceWrapper);
  const wrapped = findNodes(script.statements, 'FuncCall').filter(({ funcname }) =>
    wrappers.some(({ name }) => name === lastNameOf(funcname)),
  );
  for (const use of [...wrapped.map((call) => ({ call })), ...callsIn(script)]) {
    const { funcname, location: offset = 0 } = use.call;
    const [name, schema] = namesOf(funcname).reverse();
    const fits = named(schema, name).filter((routine) => takes(routine, use.call));
    const exact = fits.filter((routine) => matchesTypes(routine, use.call, known));
    const [routine, overload] = exact.length > 0 ? exact : fits;
    if (routine && overload?.schema === routine.schema) {
      throw errorAt(
        script.source,
        offset,
        `more than one function ${routine.name} fits this call`,
        'cast each argument to its type',
      );
    }
    if (routine) return { ...use, routine, offset };
  }

  const ctes = findNodes(script.statements, 'CommonTableExpr').map(({ ctename }) => ctename);
  for (const view of findNodes(script.statements, 'RangeVar')) {
    const routine = named(view.schemaname, view.relname).find(({ language }) => language === 'view');
    if (routine && !ctes.includes(view.relname)) return { routine, offset: view.location ?? 0, view };
  }
  return undefined;
}

export function isDistanceWrapper({ isExpression, body }: Routine): boolean {
  return isExpression && DISTANCE_PATTERN.test(body);
}

function callsIn({ statements }: Script): RoutineCall[] {
  const [select] = findNodes(statements, 'SelectStmt');
  const { fromClause, whereClause, limitCount, targetList = [] } = select ?? {};
  const isBare = targetList.length === 1 && !(fromClause ?? whereClause ?? limitCount);
  const [bare] =
    isBare && findNodes(targetList, 'SubLink').length === 0 ? findNodes(targetList, 'FuncCall') : [];
  if (bare) return [{ call: bare }];
  return findNodes(statements, 'RangeFunction')
    .filter(({ ordinality, is_rowsfrom, coldeflist }) => !(ordinality ?? is_rowsfrom ?? coldeflist))
    .flatMap((item) =>
      findNodes(item.functions, 'FuncCall')
        .slice(0, 1)
        .map((call) => ({ call, item })),
    );
}

function takes({ language, arguments: all }: Routine, { args = [] }: FuncCall): boolean {
  return (
    language !== 'view' &&
    args.length <= all.length &&
    args.length >= all.filter((each) => each.default === null).length &&
    findNodes(args, 'NamedArgExpr').every(({ name }) => all.some((each) => each.name === name))
  );
}

/** Postgres has given each bare parameter the type of the function that it picked. */
function matchesTypes({ arguments: all }: Routine, { args = [] }: FuncCall, known: KnownParameters): boolean {
  return args.every((node, position) => {
    const { name, arg = node } = 'NamedArgExpr' in node ? node.NamedArgExpr : {};
    const term = readTerm(arg, unknownTerm);
    const type =
      term.kind === 'parameter' ? known[term.number - 1]?.type : term.kind === 'cast' ? term.name : undefined;
    const wanted = (all.find((each) => each.name === name) ?? all[position])?.sqlType.replace(/^.*\.|"/g, '');
    return type === undefined || type.replace(/\(.*\)/, '').replace(/^(.*)\[\]$/, '_$1') === wanted;
  });
}
